//! Routes for evidence and its attachments.

use axum::{
    Json,
    extract::State,
    http::{StatusCode, header},
    response::IntoResponse,
};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    Api,
    auth::Auth,
    extract::{Change, Idempotency, Path, Query},
    problem::{Answered, ApiError, Created, Problems},
};
use crate::domain::{EvidenceDetails, EvidenceId, EvidenceQuery, Page, Testimony};

pub(super) fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new()
        .routes(routes!(record_evidence, list_evidence))
        .routes(routes!(get_evidence))
        .routes(routes!(get_attachment))
}

/// Records evidence as a person's word.
#[utoipa::path(
    post, path = "/v1/evidence", tag = "evidence", params(Idempotency), request_body = Testimony,
    responses((status = 201, body = EvidenceDetails), Problems),
)]
async fn record_evidence(
    State(api): State<Api>,
    Change(caller, new): Change<Testimony>,
) -> Created<EvidenceDetails> {
    Ok((StatusCode::CREATED, Json(api.ledger.record_evidence(&caller, &new).await?)))
}

/// Lists evidence, newest first.
#[utoipa::path(
    get, path = "/v1/evidence", tag = "evidence", params(EvidenceQuery),
    responses((status = 200, body = Page<EvidenceDetails>), Problems),
)]
async fn list_evidence(
    State(api): State<Api>,
    auth: Auth,
    Query(query): Query<EvidenceQuery>,
) -> Answered<Page<EvidenceDetails>> {
    Ok(Json(api.ledger.list_evidence(&auth.actor, &query).await?))
}

/// Reads a piece of evidence.
#[utoipa::path(
    get, path = "/v1/evidence/{id}", tag = "evidence", params(("id" = EvidenceId, Path)),
    responses((status = 200, body = EvidenceDetails), Problems),
)]
async fn get_evidence(
    State(api): State<Api>,
    auth: Auth,
    Path(id): Path<EvidenceId>,
) -> Answered<EvidenceDetails> {
    Ok(Json(api.ledger.evidence(&auth.actor, id).await?))
}

/// Downloads an attachment.
#[utoipa::path(
    get, path = "/v1/evidence/{id}/attachments/{number}", tag = "evidence", params(("id" = EvidenceId, Path), ("number" = i32, Path)),
    responses((status = 200, content_type = "application/octet-stream"), Problems),
)]
async fn get_attachment(
    State(api): State<Api>,
    auth: Auth,
    Path((id, number)): Path<(EvidenceId, i32)>,
) -> Result<impl IntoResponse, ApiError> {
    let file = api.ledger.attachment(&auth.actor, id, number).await?;
    // An agent may have chosen the name and the bytes, so no browser may take them for a path or a page.
    let name = file.name.rsplit('/').next().unwrap_or_default();
    let name = name.replace(|c: char| !c.is_ascii_alphanumeric() && !".-".contains(c), "_");
    let headers = [
        (header::CONTENT_TYPE, "application/octet-stream".to_owned()),
        (header::CONTENT_DISPOSITION, format!("attachment; filename=\"{name}\"")),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff".to_owned()),
    ];
    Ok((headers, file.content))
}
