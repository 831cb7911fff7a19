//! The routes that need no token: is the process up, and can it work?

use axum::extract::State;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::problem::{ApiError, Problems};
use crate::ledger::Ledger;

pub(super) fn routes<S: Clone + Send + Sync + 'static>(ledger: Ledger) -> OpenApiRouter<S> {
    OpenApiRouter::new().routes(routes!(healthz)).routes(routes!(readyz)).with_state(ledger)
}

/// The process is up.
#[utoipa::path(get, path = "/healthz", tag = "health", security(), responses((status = 200, body = str)))]
async fn healthz() -> &'static str {
    "ok\n"
}

/// The database answers.
#[utoipa::path(get, path = "/readyz", tag = "health", security(), responses((status = 200, body = str), Problems))]
async fn readyz(State(ledger): State<Ledger>) -> Result<&'static str, ApiError> {
    ledger.ping().await?;
    Ok("ok\n")
}
