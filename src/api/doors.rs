//! The API's token check and its limits, for routes that are not its own.

use axum::{
    Router,
    body::Body,
    extract::{DefaultBodyLimit, Request},
    middleware::{self, Next},
    response::Response,
};

use super::{Api, auth::Auth, explain_outage, extract::read_body, patience::time_limit, problem::ApiError};
use crate::{domain::field::MAX_BODY_BYTES, ledger::Caller};

/// Lets only a known token through to `door`, whose requests get a [`Caller`] as an extension.
pub(crate) fn behind_token(api: Api, door: Router) -> Router {
    door.route_layer(middleware::from_fn_with_state(api.clone(), admit))
        .route_layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .route_layer(middleware::from_fn(time_limit))
        .route_layer(middleware::map_response_with_state(api, explain_outage))
}

async fn admit(Auth { actor, .. }: Auth, request: Request, next: Next) -> Result<Response, ApiError> {
    let (mut parts, body) = request.into_parts();
    let body = read_body(Request::from_parts(parts.clone(), body)).await?;
    let key = parts.headers.get("idempotency-key").map(|key| key.as_bytes());
    let caller = Caller::of_request(actor, key, parts.uri.path(), &body)?;
    parts.extensions.insert(caller);
    Ok(next.run(Request::from_parts(parts, Body::from(body))).await)
}
