//! Routes for clients that work on a task outside the daemon.

use axum::{
    Json,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    Api,
    auth::Auth,
    extract::{AnyJson, Change, Idempotency, Nothing, Path, Query},
    problem::{Answered, ApiError, Created, Problems},
};
use crate::{
    domain::{ClaimId, HandIn, NewClaim, Offer, OfferQuery, Page, TaskClaim, ToolAnswer},
    gateway,
};

pub(super) fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new()
        .routes(routes!(list_offers))
        .routes(routes!(claim_task))
        .routes(routes!(get_claim))
        .routes(routes!(get_claim_bundle))
        .routes(routes!(renew_claim))
        .routes(routes!(release_claim))
        .routes(routes!(call_claim_tool))
        .routes(routes!(submit_claim))
}

/// Lists the first hundred tasks that can be claimed, in the order in which they are handed out.
#[utoipa::path(
    get, path = "/v1/offers", tag = "claims", params(OfferQuery),
    responses((status = 200, body = Page<Offer>), Problems),
)]
async fn list_offers(
    State(api): State<Api>,
    auth: Auth,
    Query(query): Query<OfferQuery>,
) -> Answered<Page<Offer>> {
    Ok(Json(Page { items: api.ledger.offers(&auth.actor, &query, None).await?, next_cursor: None }))
}

/// Claims a task of an external agent, under a lease that expires.
#[utoipa::path(
    post, path = "/v1/claims", tag = "claims", params(Idempotency), request_body = NewClaim,
    responses((status = 201, body = TaskClaim), Problems),
)]
async fn claim_task(State(api): State<Api>, Change(caller, new): Change<NewClaim>) -> Created<TaskClaim> {
    Ok((StatusCode::CREATED, Json(api.ledger.claim_task(&caller, &new).await?)))
}

/// Reads a claim of one's own.
#[utoipa::path(
    get, path = "/v1/claims/{id}", tag = "claims", params(("id" = ClaimId, Path)),
    responses((status = 200, body = TaskClaim), Problems),
)]
async fn get_claim(State(api): State<Api>, auth: Auth, Path(id): Path<ClaimId>) -> Answered<TaskClaim> {
    Ok(Json(api.ledger.task_claim(&auth.actor, id).await?))
}

/// Downloads a git bundle whose branch `start` is the claim's start.
#[utoipa::path(
    get, path = "/v1/claims/{id}/bundle", tag = "claims", params(("id" = ClaimId, Path)),
    responses((status = 200, content_type = "application/octet-stream"), Problems),
)]
async fn get_claim_bundle(
    State(api): State<Api>,
    auth: Auth,
    Path(id): Path<ClaimId>,
) -> Result<impl IntoResponse, ApiError> {
    Ok(([(CONTENT_TYPE, "application/octet-stream")], api.ledger.claim_bundle(&auth.actor, id).await?))
}

/// Starts a claim's time again, and shows the guidance that has come.
#[utoipa::path(
    post, path = "/v1/claims/{id}/renew", tag = "claims", params(("id" = ClaimId, Path), Idempotency),
    responses((status = 200, body = TaskClaim), Problems),
)]
async fn renew_claim(
    State(api): State<Api>,
    Path(id): Path<ClaimId>,
    Change(caller, _): Change<Nothing>,
) -> Answered<TaskClaim> {
    Ok(Json(api.ledger.renew_claim(&caller.actor, id).await?))
}

/// Gives a claim up, so that another client can take the task.
#[utoipa::path(
    post, path = "/v1/claims/{id}/release", tag = "claims", params(("id" = ClaimId, Path), Idempotency),
    responses((status = 200, body = TaskClaim), Problems),
)]
async fn release_claim(
    State(api): State<Api>,
    Path(id): Path<ClaimId>,
    Change(caller, _): Change<Nothing>,
) -> Answered<TaskClaim> {
    Ok(Json(api.ledger.release_claim(&caller.actor, id).await?))
}

/// Calls `harness_context_get`, `harness_fact_record`, `harness_decision_propose` or `harness_evidence_record`.
#[utoipa::path(
    post, path = "/v1/claims/{id}/tools/{name}", tag = "claims",
    params(("id" = ClaimId, Path), ("name" = String, Path), Idempotency), request_body = Object,
    responses((status = 200, body = ToolAnswer), Problems),
)]
async fn call_claim_tool(
    State(api): State<Api>,
    Path((id, name)): Path<(ClaimId, String)>,
    AnyJson(caller, arguments): AnyJson,
) -> Answered<ToolAnswer> {
    Ok(Json(gateway::claimed::call(&api.ledger, &caller, id, &name, &arguments).await?))
}

/// Ends a claim with a commit. The answer is SUBMITTED, RETURNED, or HANDED_IN if no worker has got to it yet.
#[utoipa::path(
    post, path = "/v1/claims/{id}/submit", tag = "claims", params(("id" = ClaimId, Path), Idempotency), request_body = HandIn,
    responses((status = 200, body = TaskClaim), Problems),
)]
async fn submit_claim(
    State(api): State<Api>,
    Path(id): Path<ClaimId>,
    Change(caller, work): Change<HandIn>,
) -> Answered<TaskClaim> {
    Ok(Json(api.ledger.hand_in(&caller.actor, id, &work).await?))
}
