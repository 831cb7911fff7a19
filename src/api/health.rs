//! The routes that need no token: is the process up, and can it work?

use std::time::Duration;

use axum::extract::State;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::problem::{ApiError, Problems};
use crate::ledger::{Ledger, LedgerError};

/// A database that is frozen or cut off refuses nothing; it only stays silent.
pub(super) const PROBE_TIME: Duration = Duration::from_secs(5);

pub(super) fn routes<S: Clone + Send + Sync + 'static>(ledger: Ledger) -> OpenApiRouter<S> {
    OpenApiRouter::new().routes(routes!(healthz)).routes(routes!(readyz)).with_state(ledger)
}

/// The process is up.
#[utoipa::path(get, path = "/healthz", tag = "health", security(), responses((status = 200, body = str)))]
async fn healthz() -> &'static str {
    "ok\n"
}

/// The database answers, and is not read-only.
#[utoipa::path(get, path = "/readyz", tag = "health", security(), responses((status = 200, body = str), Problems))]
async fn readyz(State(ledger): State<Ledger>) -> Result<&'static str, ApiError> {
    let answer = tokio::time::timeout(PROBE_TIME, ledger.ping()).await;
    match answer {
        Ok(Ok(())) => Ok("ok\n"),
        // A refused login is a fault to any other route, and to this one a reason not to be ready.
        Ok(Err(LedgerError::Broken(cause))) => Err(LedgerError::Unavailable(cause).into()),
        Ok(Err(error)) => Err(error.into()),
        Err(_) => Err(ApiError::unavailable("The database does not answer.")),
    }
}
