//! The console: pages for people, rendered here. Each action calls the ledger verb that the API calls.
//!
//! A page is always read whole. To stay live, the script reads it again when `live` says that something has changed.

mod actions;
mod assets;
mod call;
mod diff;
mod family;
mod fault;
mod filing;
mod inbox;
mod knowledge;
mod live;
mod needs;
mod overview;
mod page;
mod review;
mod sign_in;
mod task;
mod task_list;
mod text;
mod timeline;
mod transcript;
mod visit;

use std::{sync::Arc, time::Duration};

use axum::{
    Router,
    extract::{DefaultBodyLimit, Request},
    http::{HeaderValue, Method, header},
    middleware::{self, Next},
    response::{IntoResponse, Response},
};
use secrecy::SecretString;
use tokio_util::sync::CancellationToken;
use tower_http::catch_panic::CatchPanicLayer;

use self::fault::Fault;
use crate::{
    domain::{Admit, field::MAX_BODY_BYTES},
    ledger::Ledger,
};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(15);
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      form-action 'self'; base-uri 'none'; frame-ancestors 'none'";

#[derive(Clone)]
pub(crate) struct Console {
    pub(crate) ledger: Ledger,
    pub(crate) admit: Admit,
    /// The names of the agents in the settings.
    pub(crate) agents: Arc<[String]>,
    pub(crate) admin_token: SecretString,
    pub(crate) shutdown: CancellationToken,
}

pub(crate) fn router(console: Console) -> Router {
    Router::new()
        .merge(assets::routes())
        .merge(sign_in::routes())
        .merge(live::routes())
        .merge(inbox::routes())
        .merge(task_list::routes())
        .merge(filing::routes())
        .merge(task::routes())
        .merge(transcript::routes())
        .merge(knowledge::routes())
        .merge(review::routes())
        .merge(overview::routes())
        .merge(actions::routes())
        .route_layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .route_layer(CatchPanicLayer::custom(|_| Fault::internal().into_response()))
        .route_layer(middleware::from_fn(frame))
        .with_state(console)
}

/// What holds for every answer: a time limit, a page for a failure, and what the browser may do with it.
async fn frame(request: Request, next: Next) -> Response {
    let wanted = (request.method() == Method::GET).then(|| request.uri().clone());
    let answered = tokio::time::timeout(REQUEST_TIMEOUT, next.run(request)).await;
    let mut response =
        answered.unwrap_or_else(|_| Fault::unavailable("the request took too long").into_response());
    if let Some((fault, wanted)) = response.extensions_mut().remove::<Fault>().zip(wanted) {
        response = fault.page(&wanted);
    }
    let rules = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "same-origin"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    for (name, value) in rules {
        response.headers_mut().entry(name).or_insert(HeaderValue::from_static(value));
    }
    response
}
