//! Which MCP servers an execution gets, and where each runs.

use std::{
    collections::{BTreeMap, BTreeSet, HashMap},
    sync::Arc,
};

use async_trait::async_trait;
use futures::future::join_all;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use super::{
    Library,
    layer::{Layer, Place},
};
use crate::{
    domain::Contract,
    runtime::{Halt, Slice},
    sandbox::Sandbox,
    tool::{
        Tool,
        mcp::{Directory, ListedTool, McpTool, Server, ServerSpec, Site},
    },
};

/// What is journalled. The operator's declarations are not, as they may hold keys.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Catalog {
    pub(super) tools: Vec<ListedTool>,
    repository: BTreeMap<String, ServerSpec>,
}

/// The servers of one slice. The repository's end with it.
pub(super) struct Servers {
    library: Arc<Library>,
    user: String,
    files: Option<Arc<dyn Sandbox>>,
    repository: Mutex<HashMap<String, Result<Arc<Server>, String>>>,
}

impl Servers {
    pub(super) fn new(library: &Arc<Library>, slice: &Slice<'_>) -> Self {
        let (user, files) = (slice.session.user.clone(), slice.files.cloned());
        Self { library: library.clone(), user, files, repository: Mutex::default() }
    }

    /// Starts the servers that may run, and asks each for its tools.
    pub(super) async fn list(
        &self,
        layers: &[(Place, Arc<Layer>)],
        contract: &Contract,
        warnings: &mut Vec<String>,
    ) -> Result<Catalog, Halt> {
        let mut catalog = Catalog::default();
        if !self.library.mcp.enabled {
            return Ok(catalog);
        }
        let on_host = self.library.host_servers(&self.user).await?;
        for (place, layer) in
            layers.iter().filter(|(place, _)| self.library.own_folder(*place, &self.user).is_none())
        {
            for (name, declared) in &layer.servers {
                let refusal = match place {
                    Place::Repository if on_host.contains_key(name) => {
                        Some("the operator has a server of that name".to_owned())
                    }
                    Place::Repository => forbids(contract, name, &declared.spec),
                    _ => Some("a git source cannot start servers".to_owned()),
                };
                match refusal {
                    Some(why) => warnings
                        .push(format!("{}: the MCP server {name} is not started, as {why}.", declared.at)),
                    None => drop(catalog.repository.insert(name.clone(), declared.spec.clone())),
                }
            }
        }
        self.admit(&catalog);
        let trusted = on_host.iter().map(|(name, (spec, _))| (name, spec.trust_hints));
        let wanted: Vec<_> = trusted.chain(catalog.repository.keys().map(|name| (name, false))).collect();
        let asking: Vec<_> =
            wanted.iter().map(|(name, is_trusted)| self.tools_of(name, *is_trusted)).collect();
        let mut taken = BTreeSet::new();
        for ((name, _), listed) in wanted.iter().zip(join_all(asking).await) {
            let tools = listed.unwrap_or_else(|cause| {
                warnings.push(format!("The MCP server {name} cannot be used: {cause}"));
                Vec::new()
            });
            for tool in tools {
                match tool {
                    Ok(tool) if taken.insert(tool.spec.name.clone()) => catalog.tools.push(tool),
                    Ok(tool) => warnings
                        .push(format!("The MCP server {name} has two tools named {}.", tool.spec.name)),
                    Err(cause) => warnings.push(format!("The MCP server {name} is used in part: {cause}")),
                }
            }
        }
        Ok(catalog)
    }

    async fn tools_of(
        &self,
        name: &str,
        is_trusted: bool,
    ) -> Result<Vec<Result<ListedTool, String>>, String> {
        self.server(name).await?.tools(is_trusted).await
    }

    pub(super) fn into_tools(self, catalog: Catalog) -> Vec<Arc<dyn Tool>> {
        if !self.library.mcp.enabled {
            return Vec::new();
        }
        self.admit(&catalog);
        let directory = Arc::new(self);
        catalog.tools.into_iter().map(|tool| Arc::new(McpTool::new(tool, directory.clone())) as _).collect()
    }

    fn admit(&self, catalog: &Catalog) {
        let mcp = &self.library.mcp;
        for (name, spec) in &catalog.repository {
            self.repository.lock().entry(name.clone()).or_insert_with(|| {
                let site = Site::Sandbox(self.files.clone().ok_or("there is no workspace")?);
                Ok(Arc::new(Server::new(
                    name,
                    spec.endpoint(&mcp.repository_variables)?,
                    site,
                    mcp.timeouts(),
                )))
            });
        }
    }
}

/// The daemon itself connects to an endpoint, and an agent can edit the file. So a name cannot vouch for a URL.
fn forbids(contract: &Contract, name: &str, spec: &ServerSpec) -> Option<String> {
    let lists = |entry: &str| contract.mcp_servers.iter().any(|listed| listed == entry);
    let (entry, is_allowed) = match &spec.url {
        Some(url) => (&**url, lists(url)),
        None => (name, lists(name) || lists("*")),
    };
    (!is_allowed).then(|| format!("`mcp_servers` in the project's contract does not list {entry:?}"))
}

#[async_trait]
impl Directory for Servers {
    async fn server(&self, name: &str) -> Result<Arc<Server>, String> {
        if let Some(server) = self.repository.lock().get(name) {
            return server.clone();
        }
        let on_host = self.library.host_servers(&self.user).await.map_err(|error| error.to_string())?;
        let (spec, folder) =
            on_host.get(name).ok_or_else(|| format!("the MCP server {name} has been removed"))?;
        self.library.shared_server(name, spec, folder)
    }
}
