//! Routes for waits.

use axum::{Json, extract::State};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    Api,
    auth::Auth,
    extract::{Change, Idempotency, Path, Query},
    problem::{Answered, Problems},
};
use crate::domain::{NewAnswer, Page, Wait, WaitId, WaitQuery};

pub(super) fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new().routes(routes!(list_waits)).routes(routes!(get_wait)).routes(routes!(answer_wait))
}

/// Lists waits, oldest first.
#[utoipa::path(
    get, path = "/v1/waits", tag = "waits", params(WaitQuery),
    responses((status = 200, body = Page<Wait>), Problems),
)]
async fn list_waits(
    State(api): State<Api>,
    auth: Auth,
    Query(query): Query<WaitQuery>,
) -> Answered<Page<Wait>> {
    Ok(Json(api.ledger.waits(&auth.actor, &query).await?))
}

/// Reads a wait.
#[utoipa::path(
    get, path = "/v1/waits/{id}", tag = "waits", params(("id" = WaitId, Path)),
    responses((status = 200, body = Wait), Problems),
)]
async fn get_wait(State(api): State<Api>, auth: Auth, Path(id): Path<WaitId>) -> Answered<Wait> {
    Ok(Json(api.ledger.wait(&auth.actor, id).await?))
}

/// Answers a wait.
///
/// Giving the same answer again changes nothing; giving another is a conflict.
#[utoipa::path(
    post, path = "/v1/waits/{id}/answer", tag = "waits", params(("id" = WaitId, Path), Idempotency), request_body = NewAnswer,
    responses((status = 200, body = Wait), Problems),
)]
async fn answer_wait(
    State(api): State<Api>,
    Path(id): Path<WaitId>,
    Change(caller, body): Change<NewAnswer>,
) -> Answered<Wait> {
    Ok(Json(api.ledger.answer_wait(&caller, id, &body).await?))
}
