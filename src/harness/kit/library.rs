//! All that one agent's executions share: the layers outside the workspace, the stored skills, and the MCP
//! servers on the daemon's host.

use std::{
    collections::{BTreeMap, HashMap},
    convert::Infallible,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use async_trait::async_trait;
use parking_lot::Mutex;

use super::{
    cache::Cache,
    layer::{Layer, Place, Reader},
    settings::{FileSettings, McpSettings, Source},
    tree::{Folder, Tree, Workspace},
};
use crate::{
    domain::{ExecutionId, InvocationId, NewSkill, ProjectId, Repo, SkillId},
    harness::skills::{Card, Home},
    runtime::{Halt, Slice},
    sandbox::SandboxError,
    tool::{
        ToolError,
        mcp::{Server, ServerSpec, Site},
    },
};

const RETRY_FETCH_AFTER: Duration = Duration::from_secs(30);

/// What takes a database or git.
#[async_trait]
pub(crate) trait KitStore: Send + Sync {
    /// The id, name and description of each of the project's promoted skills.
    async fn skills(&self, project: ProjectId) -> Result<Vec<(SkillId, String, String)>, Halt>;

    /// Its `SKILL.md`, and its other files by path.
    async fn skill(&self, id: SkillId) -> Result<(String, BTreeMap<String, String>), ToolError>;

    /// Stores a draft, once however often the call is made.
    async fn propose(
        &self,
        execution: ExecutionId,
        call: InvocationId,
        new: &NewSkill,
    ) -> Result<SkillId, ToolError>;

    async fn checkout(&self, repo: &Repo) -> Checkout;
}

#[derive(Clone)]
pub(crate) struct Checkout {
    /// The latest that this host has.
    pub(crate) folder: Option<PathBuf>,
    /// Why it could not be brought up to date.
    pub(crate) trouble: Option<String>,
}

#[derive(Default)]
pub(crate) struct Library {
    files: FileSettings,
    pub(super) mcp: McpSettings,
    pub(in crate::harness) store: Option<Arc<dyn KitStore>>,
    checkouts: Cache<usize, Checkout>,
    /// The second part is the user, for that layer.
    layers: Cache<(Place, String), Arc<Layer>>,
    stored: Cache<ProjectId, Arc<[Card]>>,
    /// By folder and name.
    servers: Mutex<HashMap<(PathBuf, String), RunningServer>>,
}

type RunningServer = (ServerSpec, Arc<Server>);

impl std::fmt::Debug for Library {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Library").field("files", &self.files).finish_non_exhaustive()
    }
}

impl Library {
    pub(crate) fn new(files: FileSettings, mcp: McpSettings, store: Option<Arc<dyn KitStore>>) -> Self {
        Self { files, mcp, store, ..Self::default() }
    }

    /// Lowest first.
    pub(super) fn places(&self) -> impl Iterator<Item = Place> + use<> {
        let FileSettings { sources, folder, repository, users, .. } = &self.files;
        let own = [
            (Place::Agent, folder.is_some()),
            (Place::Repository, *repository),
            (Place::User, users.is_some()),
        ];
        (0..sources.len())
            .map(Place::Source)
            .chain(own.into_iter().filter_map(|(place, is_on)| is_on.then_some(place)))
    }

    /// The folder of a layer that the operator keeps on this host.
    pub(super) fn own_folder(&self, place: Place, user: &str) -> Option<PathBuf> {
        match place {
            Place::Source(index) => match self.files.sources.get(index)? {
                Source::Folder(path) => Some(path.clone()),
                Source::Git { .. } => None,
            },
            Place::Agent => self.files.folder.clone(),
            // Some users' names are chosen by whoever sends a message.
            Place::User if Path::new(user).file_name() == Some(user.as_ref()) => {
                Some(self.files.users.as_ref()?.join(user))
            }
            Place::User | Place::Repository => None,
        }
    }

    pub(in crate::harness) async fn tree(&self, place: Place, slice: &Slice<'_>) -> Option<Box<dyn Tree>> {
        match place {
            Place::Repository => Some(Box::new(Workspace(slice.files?.clone()))),
            _ => Some(Box::new(self.folder(place, &slice.session.user).await.0?)),
        }
    }

    /// With what a warning puts before its files' paths, and a warning of its own.
    async fn folder(&self, place: Place, user: &str) -> (Option<Folder>, String, Option<String>) {
        if let Place::Source(index) = place
            && let Some(Source::Git { repo, path }) = self.files.sources.get(index)
        {
            let Checkout { folder, trouble } = self.checkout(index, repo).await;
            let outcome = if folder.is_some() { "An earlier copy is used." } else { "It is not used." };
            let warning =
                trouble.map(|cause| format!("The source {} cannot be fetched: {cause}. {outcome}", repo.url));
            let folder = folder.map(|folder| Folder { root: folder.join(path), fence: Some(folder) });
            return (folder, format!("{}: {}", repo.url, path.join("").display()), warning);
        }
        let root = self.own_folder(place, user);
        let prefix = root.as_ref().map(|root| root.join("").display().to_string()).unwrap_or_default();
        (root.map(|root| Folder { root, fence: None }), prefix, None)
    }

    async fn checkout(&self, index: usize, repo: &Repo) -> Checkout {
        let fetch = async {
            let checkout = match &self.store {
                Some(store) => store.checkout(repo).await,
                None => {
                    Checkout { folder: None, trouble: Some("only the daemon reads git sources".to_owned()) }
                }
            };
            let life = self.files.git_refresh;
            let life = if checkout.trouble.is_some() { life.min(RETRY_FETCH_AFTER) } else { life };
            Ok::<_, Infallible>((checkout, life))
        };
        let Ok(checkout) = self.checkouts.get(index, fetch).await;
        checkout
    }

    /// Any but the repository's.
    pub(super) async fn layer(&self, place: Place, user: &str) -> Result<Arc<Layer>, SandboxError> {
        let load = async {
            let (folder, prefix, warning) = self.folder(place, user).await;
            let mut layer = match folder {
                Some(folder) if folder.root.is_dir() => self.read(&folder, place, prefix).await?,
                Some(_) if place != Place::User => Layer {
                    warnings: vec![format!("There is no folder {prefix}, which the settings name.")],
                    ..Layer::default()
                },
                Some(_) | None => Layer::default(),
            };
            layer.warnings.extend(warning);
            Ok((Arc::new(layer), self.files.refresh))
        };
        let owner = if place == Place::User { user } else { "" };
        self.layers.get((place, owner.to_owned()), load).await
    }

    pub(super) async fn read(
        &self,
        tree: &dyn Tree,
        place: Place,
        prefix: String,
    ) -> Result<Layer, SandboxError> {
        Reader { tree, place, prefix, max_tokens: self.files.max_tokens, layer: Layer::default() }
            .read()
            .await
    }

    pub(super) async fn stored_skills(&self, project: ProjectId) -> Result<Arc<[Card]>, Halt> {
        let Some(store) = &self.store else { return Ok(Arc::default()) };
        let load = async {
            let cards = store.skills(project).await?.into_iter();
            let cards =
                cards.map(|(id, name, description)| Card { name, description, home: Home::Stored(id) });
            Ok((cards.collect(), self.files.refresh))
        };
        self.stored.get(project, load).await
    }

    /// The servers that the operator declared, each with its folder. The settings win over files.
    pub(super) async fn host_servers(
        &self,
        user: &str,
    ) -> Result<BTreeMap<String, (ServerSpec, PathBuf)>, SandboxError> {
        let mut servers = BTreeMap::new();
        for place in self.places() {
            if let Some(folder) = self.own_folder(place, user) {
                for (name, declared) in &self.layer(place, user).await?.servers {
                    servers.insert(name.clone(), (declared.spec.clone(), folder.clone()));
                }
            }
        }
        let configured = self.mcp.servers.iter();
        servers
            .extend(configured.map(|(name, spec)| (name.clone(), (spec.clone(), self.mcp.folder.clone()))));
        Ok(servers)
    }

    pub(super) fn shared_server(
        &self,
        name: &str,
        spec: &ServerSpec,
        folder: &Path,
    ) -> Result<Arc<Server>, String> {
        let (mut servers, key) = (self.servers.lock(), (folder.to_owned(), name.to_owned()));
        if let Some((_, server)) = servers.get(&key).filter(|(running, _)| running == spec) {
            return Ok(server.clone());
        }
        let endpoint = spec.endpoint(&self.mcp.variables)?;
        let server =
            Arc::new(Server::new(name, endpoint, Site::Host(folder.to_owned()), self.mcp.timeouts()));
        servers.insert(key, (spec.clone(), server.clone()));
        Ok(server)
    }
}
