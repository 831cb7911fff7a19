//! Sets up what clients outside the daemon use: the HTTP doors, and the agents whose tasks they claim.

use std::sync::Arc;

use async_trait::async_trait;
use axum::Router;

use crate::{
    api::{self, Api, Patches},
    config::Settings,
    console::{self, Console},
    domain::{Commit, DEFAULT_AGENT, NewTask, Refusal},
    ledger::{Ledger, LedgerError},
    mcp,
    sandbox::{SandboxKind, SandboxSettings},
    worker::{AgentSetup, External, Packs},
    workspace::{Source, WorkspaceError, Workspaces},
};

pub(super) fn router(api: Api, agents: Vec<String>) -> Router {
    let catalog = api.catalog.clone();
    let admit = move |new: &NewTask| {
        let (agent, model) = (new.agent.as_deref().unwrap_or(DEFAULT_AGENT), new.model.as_deref());
        catalog.check(agent, model).map(|()| catalog.unpriced(agent, model))
    };
    let admit = Arc::new(admit);
    let console = console::router(Console {
        ledger: api.ledger.clone(),
        admit: admit.clone(),
        agents: agents.into(),
        admin_token: api.admin_token.clone(),
        shutdown: api.shutdown.clone(),
    });
    let mcp = mcp::router(api.ledger.clone(), admit);
    api::router(api.clone()).merge(api::behind_token(api, mcp)).merge(console)
}

/// Its own `sandbox` setting is for the checks; nothing else of it runs here.
pub(super) fn external_agent() -> Arc<AgentSetup> {
    Arc::new(AgentSetup {
        runtime: Arc::new(External),
        is_external: true,
        scribe: None,
        sandbox: SandboxSettings { kind: SandboxKind::Store, ..SandboxSettings::default() },
        tools: Default::default(),
        allowance: Default::default(),
    })
}

/// It shares the objects that this host's workers have, if there are any.
pub(super) fn patches(settings: &Settings, ledger: &Ledger) -> Arc<dyn Patches> {
    let workspaces = Workspaces::new(settings.data_dir().0.join("host/workspaces"));
    Arc::new(Snapshots { workspaces, ledger: ledger.clone() })
}

struct Snapshots {
    workspaces: Workspaces,
    ledger: Ledger,
}

#[async_trait]
impl Patches for Snapshots {
    async fn patch(
        &self,
        url: Option<&str>,
        base: &Commit,
        since: Option<&str>,
        head: &Commit,
    ) -> Result<Vec<u8>, LedgerError> {
        let source = Source { url: url.map(str::to_owned), base: base.clone() };
        match self.workspaces.patch(&source, since, head, &Packs(&self.ledger)).await {
            Ok(Some(patch)) => Ok(patch),
            Ok(None) => Err(Refusal::invalid("since", "is not a snapshot of this session's files").into()),
            Err(WorkspaceError::Refused(message)) => {
                Err(Refusal::Conflict { code: "no_patch", message }.into())
            }
            Err(WorkspaceError::Failed(cause)) => Err(LedgerError::Unavailable(cause)),
        }
    }
}
