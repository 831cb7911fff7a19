//! The HTTP door. Handlers read a request, call one ledger verb and write its answer.

mod auth;
mod claims;
mod decisions;
mod document;
mod doors;
mod evidence;
mod executions;
mod extract;
mod facts;
mod github;
mod health;
mod limits;
mod messages;
mod notifiers;
mod patience;
mod problem;
mod projects;
mod scrape;
mod session_reader;
mod sessions;
mod sign_in;
mod skills;
mod steering;
mod streams;
mod submissions;
mod tasks;
mod tokens;
mod waits;

use std::sync::Arc;

use axum::{
    Router,
    extract::{DefaultBodyLimit, State},
    http::{StatusCode, header::CONTENT_TYPE},
    middleware,
    response::{IntoResponse, Response},
    routing::get,
};
use metrics_exporter_prometheus::PrometheusHandle;
use secrecy::SecretString;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;
use tower_http::catch_panic::CatchPanicLayer;
use utoipa_axum::router::OpenApiRouter;

use self::{patience::time_limit, problem::ApiError};
use crate::{
    domain::{Channel, Commit, Refusal, Scope, SessionOptions, field::MAX_BODY_BYTES},
    ledger::{Ledger, LedgerError},
};

pub(crate) use self::{auth::client_token, doors::behind_token, limits::Limits};

/// The agents and models that the daemon's settings offer.
pub(crate) trait Catalog: Send + Sync {
    /// Refuses a choice that no worker could run.
    fn check(&self, agent: &str, model: Option<&str>) -> Result<(), Refusal>;

    /// Refuses options that the agent's settings forbid, and says who shares its sessions' files.
    fn admit(&self, agent: &str, options: &SessionOptions) -> Result<Scope, Refusal>;

    fn channel(&self, name: &str) -> Option<&Channel>;

    /// Those of the models that this choice may use whose cost is not known.
    fn unpriced(&self, agent: &str, model: Option<&str>) -> Vec<String>;
}

/// Compares snapshots, which takes git and a disk.
#[async_trait::async_trait]
pub(crate) trait Patches: Send + Sync {
    /// What leads to `head` from `base`, or from `since`, which must be an earlier snapshot of the same files.
    async fn patch(
        &self,
        url: Option<&str>,
        base: &Commit,
        since: Option<&str>,
        head: &Commit,
    ) -> Result<Vec<u8>, LedgerError>;
}

#[derive(Clone)]
pub(crate) struct Api {
    pub(crate) ledger: Ledger,
    pub(crate) catalog: Arc<dyn Catalog>,
    pub(crate) patches: Arc<dyn Patches>,
    pub(crate) admin_token: SecretString,
    /// Signs the events of GitHub's webhook.
    pub(crate) github_secret: Option<SecretString>,
    pub(crate) metrics: PrometheusHandle,
    /// Why the embedded database is down, while that is known.
    pub(crate) database_trouble: Option<watch::Receiver<Option<String>>>,
    /// Ends the event streams, which would otherwise keep the server from stopping.
    pub(crate) shutdown: CancellationToken,
}

pub(crate) fn router(api: Api) -> Router {
    let (router, document) = OpenApiRouter::with_openapi(document::blank())
        .merge(health::routes(api.ledger.clone()))
        .merge(scrape::routes())
        .merge(tasks::routes())
        .merge(steering::routes())
        .merge(executions::routes())
        .merge(sessions::routes())
        .merge(messages::routes())
        .merge(waits::routes())
        .merge(submissions::routes())
        .merge(claims::routes())
        .merge(facts::routes())
        .merge(decisions::routes())
        .merge(evidence::routes())
        .merge(skills::routes())
        .merge(streams::routes())
        .merge(notifiers::routes())
        .merge(github::routes())
        .merge(projects::routes())
        .merge(tokens::routes())
        .merge(sign_in::routes())
        .split_for_parts();
    let document = document::finish(&document);
    router
        .route("/openapi.json", get(async move || ([(CONTENT_TYPE, "application/json")], document)))
        .fallback(async || ApiError::from(Refusal::NotFound("route")))
        .method_not_allowed_fallback(async || {
            ApiError::new(
                StatusCode::METHOD_NOT_ALLOWED,
                "method_not_allowed",
                "This route does not take that method.",
            )
        })
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .layer(middleware::from_fn(time_limit))
        .layer(middleware::map_response_with_state(api.clone(), explain_outage))
        .layer(CatchPanicLayer::custom(|_| ApiError::internal().into_response()))
        .with_state(api)
}

/// A client that cannot connect learns only that. The server's supervisor knows why.
async fn explain_outage(State(api): State<Api>, response: Response) -> Response {
    let trouble = api.database_trouble.filter(|_| response.status() == StatusCode::SERVICE_UNAVAILABLE);
    match trouble.and_then(|trouble| trouble.borrow().clone()) {
        Some(cause) => ApiError::from(LedgerError::Unavailable(cause)).into_response(),
        None => response,
    }
}

/// All that a daemon without the API's role answers.
pub(crate) fn health_router(api: Api) -> Router {
    Router::from(health::routes(api.ledger.clone()).merge(scrape::routes()).with_state(api))
        .layer(middleware::from_fn(time_limit))
}
