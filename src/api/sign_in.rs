//! The route for one-time links into the console.

use axum::{Json, extract::State, http::StatusCode};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    Api,
    auth::Auth,
    problem::{Created, Problems},
};
use crate::domain::SignInLink;

pub(super) fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new().routes(routes!(create_link))
}

/// Makes a link that signs one browser in to the console, as this token.
///
/// Each request makes a new one: it takes no Idempotency-Key.
#[utoipa::path(post, path = "/v1/console-links", tag = "tokens", responses((status = 201, body = SignInLink), Problems))]
async fn create_link(State(api): State<Api>, auth: Auth) -> Created<SignInLink> {
    Ok((StatusCode::CREATED, Json(api.ledger.issue_link(&auth.token).await?)))
}
