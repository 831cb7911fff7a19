//! Errors as RFC 9457 problems.

use std::collections::BTreeMap;

use axum::{
    Json,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use utoipa::{
    IntoResponses,
    openapi::{self, Content, Ref, RefOr, ResponseBuilder},
};

use crate::{
    domain::{Problem, Refusal},
    ledger::LedgerError,
};

const MEDIA_TYPE: &str = "application/problem+json";

pub(super) type Answered<T> = Result<Json<T>, ApiError>;
pub(super) type Created<T> = Result<(StatusCode, Json<T>), ApiError>;

#[derive(Debug)]
pub(super) struct ApiError {
    status: StatusCode,
    code: &'static str,
    detail: String,
    field: Option<String>,
}

impl ApiError {
    pub(super) fn new(status: StatusCode, code: &'static str, detail: impl Into<String>) -> Self {
        Self { status, code, detail: detail.into(), field: None }
    }

    pub(super) fn unavailable(cause: &str) -> Self {
        let detail = format!("{cause} Try again; with an Idempotency-Key that is safe for every request.");
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "unavailable", detail)
    }

    pub(super) fn internal() -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "internal", "The daemon failed. Its log has the cause.")
    }
}

impl From<Refusal> for ApiError {
    fn from(refusal: Refusal) -> Self {
        let detail = refusal.to_string();
        let (status, code, field) = match refusal {
            Refusal::NotFound(_) => (StatusCode::NOT_FOUND, "not_found", None),
            Refusal::Forbidden(_) => (StatusCode::FORBIDDEN, "forbidden", None),
            Refusal::Invalid { field, .. } => (StatusCode::UNPROCESSABLE_ENTITY, "invalid", Some(field)),
            Refusal::Conflict { code, .. } => (StatusCode::CONFLICT, code, None),
        };
        Self { status, code, detail, field }
    }
}

impl From<LedgerError> for ApiError {
    fn from(error: LedgerError) -> Self {
        match error {
            LedgerError::Refused(refusal) => refusal.into(),
            LedgerError::LeaseLost => {
                Self::new(StatusCode::CONFLICT, "lease_lost", "The lease is no longer held.")
            }
            LedgerError::Unavailable(cause) => {
                Self::unavailable(&format!("The database is unavailable: {cause}."))
            }
            LedgerError::Broken(cause) => {
                tracing::error!(cause, "a request failed");
                Self::internal()
            }
        }
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let Self { status, code, detail, field } = self;
        let title = status.canonical_reason().unwrap_or_default().to_owned();
        let problem = Problem { title, status: status.as_u16(), code: code.to_owned(), detail, field };
        let mut response = (status, [(header::CONTENT_TYPE, MEDIA_TYPE)], Json(problem)).into_response();
        let advice = match status {
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, "Bearer")),
            StatusCode::SERVICE_UNAVAILABLE | StatusCode::TOO_MANY_REQUESTS => {
                Some((header::RETRY_AFTER, "1"))
            }
            _ => None,
        };
        response.headers_mut().extend(advice.map(|(name, value)| (name, HeaderValue::from_static(value))));
        response
    }
}

/// The errors of every route, for the OpenAPI document.
pub(super) struct Problems;

impl IntoResponses for Problems {
    fn responses() -> BTreeMap<String, RefOr<openapi::Response>> {
        let response = |description| {
            let content = Content::new(Some(Ref::from_schema_name("Problem")));
            ResponseBuilder::new().description(description).content(MEDIA_TYPE, content).into()
        };
        BTreeMap::from([
            ("4XX".to_owned(), response("The request was refused and changed nothing.")),
            ("503".to_owned(), response("The database is unavailable.")),
        ])
    }
}
