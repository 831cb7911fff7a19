//! Sets up what clients outside the daemon use: the HTTP doors, and the agents whose tasks they claim.

use std::sync::Arc;

use axum::Router;

use crate::{
    api::{self, Api},
    domain::{DEFAULT_AGENT, NewTask, Refusal},
    mcp,
    sandbox::{SandboxKind, SandboxSettings},
    worker::{AgentSetup, External},
};

pub(super) fn router(api: Api) -> Router {
    let catalog = api.catalog.clone();
    let admit = move |new: &NewTask| {
        let (agent, model) = (new.agent.as_deref().unwrap_or(DEFAULT_AGENT), new.model.as_deref());
        catalog.check(agent, model).map(|()| catalog.unpriced(agent, model))
    };
    let mcp = mcp::router(api.ledger.clone(), Arc::new(admit));
    api::router(api.clone()).merge(api::behind_token(api, mcp))
}

/// Its own `sandbox` setting is for the checks; nothing else of it runs here.
pub(super) fn external_agent(model: Option<&str>) -> Result<Arc<AgentSetup>, Refusal> {
    if model.is_some() {
        return Err(Refusal::invalid("model", "an external agent chooses its own model"));
    }
    Ok(Arc::new(AgentSetup {
        runtime: Arc::new(External),
        is_external: true,
        scribe: None,
        sandbox: SandboxSettings { kind: SandboxKind::Store, ..SandboxSettings::default() },
        tools: Default::default(),
        allowance: Default::default(),
    }))
}
