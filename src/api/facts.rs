//! Routes for facts.

use axum::{Json, extract::State, http::StatusCode};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    Api,
    auth::Auth,
    extract::{Change, Idempotency, Path, Query},
    problem::{Answered, Created, Problems},
};
use crate::domain::{Fact, FactId, FactQuery, Invalidation, NewFact, Page};

pub(super) fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new()
        .routes(routes!(record_fact, list_facts))
        .routes(routes!(get_fact))
        .routes(routes!(invalidate_fact))
}

/// Records a fact, which may supersede an earlier one.
#[utoipa::path(
    post, path = "/v1/facts", tag = "facts", params(Idempotency), request_body = NewFact,
    responses((status = 201, body = Fact), Problems),
)]
async fn record_fact(State(api): State<Api>, Change(caller, new): Change<NewFact>) -> Created<Fact> {
    Ok((StatusCode::CREATED, Json(api.ledger.record_fact(&caller, &new).await?)))
}

/// Lists facts, newest first.
#[utoipa::path(
    get, path = "/v1/facts", tag = "facts", params(FactQuery),
    responses((status = 200, body = Page<Fact>), Problems),
)]
async fn list_facts(
    State(api): State<Api>,
    auth: Auth,
    Query(query): Query<FactQuery>,
) -> Answered<Page<Fact>> {
    Ok(Json(api.ledger.facts(&auth.actor, &query).await?))
}

/// Reads a fact.
#[utoipa::path(
    get, path = "/v1/facts/{id}", tag = "facts", params(("id" = FactId, Path)),
    responses((status = 200, body = Fact), Problems),
)]
async fn get_fact(State(api): State<Api>, auth: Auth, Path(id): Path<FactId>) -> Answered<Fact> {
    Ok(Json(api.ledger.fact(&auth.actor, id).await?))
}

/// Invalidates a fact.
///
/// It is kept, and no longer shown to agents. Invalidating it again changes nothing.
#[utoipa::path(
    post, path = "/v1/facts/{id}/invalidate", tag = "facts", params(("id" = FactId, Path), Idempotency), request_body = Invalidation,
    responses((status = 200, body = Fact), Problems),
)]
async fn invalidate_fact(
    State(api): State<Api>,
    Path(id): Path<FactId>,
    Change(caller, body): Change<Invalidation>,
) -> Answered<Fact> {
    Ok(Json(api.ledger.invalidate_fact(&caller, id, &body).await?))
}
