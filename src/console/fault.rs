//! Failures: a sentence for a form, and a page for a visit.

use askama::Template;
use axum::{
    Extension,
    http::{StatusCode, Uri},
    response::{IntoResponse, Redirect, Response},
};

use super::page::{Html, Layout, link};
use crate::{domain::Refusal, ledger::LedgerError};

pub(super) type Result<T = Response> = std::result::Result<T, Fault>;

#[derive(Clone, Debug, Template)]
#[template(path = "fault.html")]
pub(super) struct Fault {
    status: StatusCode,
    message: String,
}

impl Fault {
    pub(super) fn new(status: StatusCode, message: impl Into<String>) -> Self {
        Self { status, message: message.into() }
    }

    pub(super) fn signed_out() -> Self {
        Self::new(StatusCode::UNAUTHORIZED, "This browser is not signed in.")
    }

    pub(super) fn unavailable(cause: &str) -> Self {
        Self::new(
            StatusCode::SERVICE_UNAVAILABLE,
            format!("The database is unavailable: {cause}. Try again."),
        )
    }

    pub(super) fn internal() -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "The daemon failed. Its log has the cause.")
    }

    fn heading(&self) -> &'static str {
        self.status.canonical_reason().unwrap_or_default()
    }

    pub(super) fn page(self, wanted: &Uri) -> Response {
        if self.status == StatusCode::UNAUTHORIZED {
            let next = wanted.path_and_query().map(|wanted| wanted.as_str()).filter(|wanted| *wanted != "/");
            return Redirect::to(&link("/sign-in", [("next", next)])).into_response();
        }
        (self.status, Layout::bare(self.heading(), Html::of(&self))).into_response()
    }
}

impl From<Refusal> for Fault {
    fn from(refusal: Refusal) -> Self {
        let status = match refusal {
            Refusal::NotFound(_) => StatusCode::NOT_FOUND,
            Refusal::Forbidden(_) => StatusCode::FORBIDDEN,
            Refusal::Invalid { .. } => StatusCode::UNPROCESSABLE_ENTITY,
            Refusal::Conflict { .. } => StatusCode::CONFLICT,
        };
        Self::new(status, refusal.to_string())
    }
}

impl From<LedgerError> for Fault {
    fn from(error: LedgerError) -> Self {
        match error {
            LedgerError::Refused(refusal) => refusal.into(),
            LedgerError::Unavailable(cause) => Self::unavailable(&cause),
            LedgerError::LeaseLost | LedgerError::Broken(_) => {
                tracing::error!(%error, "a request to the console failed");
                Self::internal()
            }
        }
    }
}

impl IntoResponse for Fault {
    fn into_response(self) -> Response {
        (self.status, Extension(self.clone()), self.message).into_response()
    }
}
