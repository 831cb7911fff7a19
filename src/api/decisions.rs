//! Routes for decisions.

use axum::{Json, extract::State};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    Api,
    auth::Auth,
    extract::{Change, Idempotency, Path, Query},
    problem::{Answered, Problems},
};
use crate::domain::{Decision, DecisionId, DecisionQuery, Page, Ruling};

pub(super) fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new()
        .routes(routes!(list_decisions))
        .routes(routes!(get_decision))
        .routes(routes!(accept_decision))
        .routes(routes!(reject_decision))
}

/// Lists decisions, newest first.
#[utoipa::path(
    get, path = "/v1/decisions", tag = "decisions", params(DecisionQuery),
    responses((status = 200, body = Page<Decision>), Problems),
)]
async fn list_decisions(
    State(api): State<Api>,
    auth: Auth,
    Query(query): Query<DecisionQuery>,
) -> Answered<Page<Decision>> {
    Ok(Json(api.ledger.decisions(&auth.actor, &query).await?))
}

/// Reads a decision.
#[utoipa::path(
    get, path = "/v1/decisions/{id}", tag = "decisions", params(("id" = DecisionId, Path)),
    responses((status = 200, body = Decision), Problems),
)]
async fn get_decision(State(api): State<Api>, auth: Auth, Path(id): Path<DecisionId>) -> Answered<Decision> {
    Ok(Json(api.ledger.decision(&auth.actor, id).await?))
}

/// Accepts a decision.
///
/// Accepting it again changes nothing; accepting a rejected one is a conflict.
#[utoipa::path(
    post, path = "/v1/decisions/{id}/accept", tag = "decisions", params(("id" = DecisionId, Path), Idempotency), request_body = Ruling,
    responses((status = 200, body = Decision), Problems),
)]
async fn accept_decision(
    State(api): State<Api>,
    Path(id): Path<DecisionId>,
    Change(caller, body): Change<Ruling>,
) -> Answered<Decision> {
    Ok(Json(api.ledger.accept_decision(&caller, id, &body).await?))
}

/// Rejects a decision.
///
/// Rejecting it again changes nothing; rejecting an accepted one is a conflict.
#[utoipa::path(
    post, path = "/v1/decisions/{id}/reject", tag = "decisions", params(("id" = DecisionId, Path), Idempotency), request_body = Ruling,
    responses((status = 200, body = Decision), Problems),
)]
async fn reject_decision(
    State(api): State<Api>,
    Path(id): Path<DecisionId>,
    Change(caller, body): Change<Ruling>,
) -> Answered<Decision> {
    Ok(Json(api.ledger.reject_decision(&caller, id, &body).await?))
}
