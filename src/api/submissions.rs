//! Routes for submissions, their reviews and their evidence.

use axum::{Json, extract::State, http::header, response::IntoResponse};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    Api,
    auth::Auth,
    extract::{Change, Idempotency, Path, Query},
    problem::{Answered, ApiError, Problems},
};
use crate::domain::{EvidenceId, NewReview, Page, PostedGate, Submission, SubmissionId, SubmissionQuery};

pub(super) fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new()
        .routes(routes!(list_submissions))
        .routes(routes!(get_submission))
        .routes(routes!(get_diff))
        .routes(routes!(review_submission))
        .routes(routes!(post_gate))
        .routes(routes!(get_evidence_content))
}

/// Lists submissions, oldest first.
#[utoipa::path(
    get, path = "/v1/submissions", tag = "submissions", params(SubmissionQuery),
    responses((status = 200, body = Page<Submission>), Problems),
)]
async fn list_submissions(
    State(api): State<Api>,
    auth: Auth,
    Query(query): Query<SubmissionQuery>,
) -> Answered<Page<Submission>> {
    Ok(Json(api.ledger.submissions(&auth.actor, &query).await?))
}

/// Reads a submission.
#[utoipa::path(
    get, path = "/v1/submissions/{id}", tag = "submissions", params(("id" = SubmissionId, Path)),
    responses((status = 200, body = Submission), Problems),
)]
async fn get_submission(
    State(api): State<Api>,
    auth: Auth,
    Path(id): Path<SubmissionId>,
) -> Answered<Submission> {
    Ok(Json(api.ledger.submission(&auth.actor, id).await?))
}

/// Reads what a submission changes, as a unified diff.
#[utoipa::path(
    get, path = "/v1/submissions/{id}/diff", tag = "submissions", params(("id" = SubmissionId, Path)),
    responses((status = 200, body = str), Problems),
)]
async fn get_diff(
    State(api): State<Api>,
    auth: Auth,
    Path(id): Path<SubmissionId>,
) -> Result<impl IntoResponse, ApiError> {
    Ok(plain_text(api.ledger.diff(&auth.actor, id).await?))
}

/// Posts the result of a gate that the contract gives to this token.
#[utoipa::path(
    post, path = "/v1/submissions/{id}/gates", tag = "submissions", params(("id" = SubmissionId, Path), Idempotency),
    request_body = PostedGate, responses((status = 200, body = Submission), Problems),
)]
async fn post_gate(
    State(api): State<Api>,
    Path(id): Path<SubmissionId>,
    Change(caller, gate): Change<PostedGate>,
) -> Answered<Submission> {
    Ok(Json(api.ledger.post_gate(&caller, id, &gate).await?))
}

/// Approves a submission, or sends it back to the agent.
#[utoipa::path(
    post, path = "/v1/submissions/{id}/reviews", tag = "submissions", params(("id" = SubmissionId, Path), Idempotency), request_body = NewReview,
    responses((status = 200, body = Submission), Problems),
)]
async fn review_submission(
    State(api): State<Api>,
    Path(id): Path<SubmissionId>,
    Change(caller, body): Change<NewReview>,
) -> Answered<Submission> {
    Ok(Json(api.ledger.review(&caller, id, &body).await?))
}

/// Reads the content that a piece of evidence's hash is of.
#[utoipa::path(
    get, path = "/v1/evidence/{id}/content", tag = "submissions", params(("id" = EvidenceId, Path)),
    responses((status = 200, body = str), Problems),
)]
async fn get_evidence_content(
    State(api): State<Api>,
    auth: Auth,
    Path(id): Path<EvidenceId>,
) -> Result<impl IntoResponse, ApiError> {
    Ok(plain_text(api.ledger.evidence_content(&auth.actor, id).await?))
}

/// An agent wrote these bytes, so no browser may take them for a page.
pub(super) fn plain_text(bytes: Vec<u8>) -> impl IntoResponse {
    (
        [(header::CONTENT_TYPE, "text/plain; charset=utf-8"), (header::X_CONTENT_TYPE_OPTIONS, "nosniff")],
        bytes,
    )
}
