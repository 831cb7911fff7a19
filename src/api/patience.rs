//! How long a request may take: a short time, unless it waits for an agent.

use std::time::Duration;

use axum::{
    extract::{MatchedPath, Request},
    middleware::Next,
    response::Response,
};

use super::{Api, problem::ApiError};
use crate::ledger::{LedgerError, Topic};

/// A request that takes this long is stuck on a database that has stopped answering.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
/// How often a request that waits for an agent looks without a hint.
pub(super) const POLL: Duration = Duration::from_millis(500);

pub(super) async fn time_limit(request: Request, next: Next) -> Result<Response, ApiError> {
    // These routes answer when an agent has got somewhere.
    let route = request.extensions().get::<MatchedPath>().map(MatchedPath::as_str);
    if route.is_some_and(|route| route.ends_with("/slices") || route.ends_with("/messages")) {
        return Ok(next.run(request).await);
    }
    in_time(next.run(request)).await
}

pub(super) async fn in_time<T>(work: impl Future<Output = T>) -> Result<T, ApiError> {
    let done = tokio::time::timeout(REQUEST_TIMEOUT, work).await;
    done.map_err(|_| ApiError::unavailable("The request took too long."))
}

/// Asks at each event until there is an answer, also through an outage of the database.
pub(super) async fn until_answered<T, F>(api: &Api, ask: impl Fn() -> F) -> Result<T, ApiError>
where
    F: Future<Output = Result<Option<T>, LedgerError>>,
{
    let mut news = api.ledger.hints().listen(Topic::Events);
    while !api.shutdown.is_cancelled() {
        match ask().await {
            Ok(Some(answer)) => return Ok(answer),
            Ok(None) | Err(LedgerError::Unavailable(_)) => {}
            Err(error) => return Err(error.into()),
        }
        news.wait(POLL).await;
    }
    Err(ApiError::unavailable("The daemon is stopping."))
}
