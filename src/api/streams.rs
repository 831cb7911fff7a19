//! Server-sent events. Every stream reads the ledger by position, so a reconnect has no gap and no repeat.

use std::{convert::Infallible, time::Duration};

use axum::{
    extract::{FromRequestParts, State},
    http::request::Parts,
    response::{
        IntoResponse, Response,
        sse::{self, KeepAlive, Sse},
    },
};
use futures::{Stream, StreamExt, stream};
use secrecy::SecretString;
use serde::{Deserialize, Serialize};
use utoipa::IntoParams;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    Api,
    auth::Auth,
    extract::{Path, Query},
    problem::{Answered, ApiError, Problems},
    session_reader::SessionReader,
};
use crate::{
    domain::{Event, Page, PageQuery, Refusal, SessionId, TaskId, TranscriptEntry, Window},
    ledger::{LedgerError, Topic},
};

const POLL: Duration = Duration::from_secs(1);
const TOKEN_RECHECK: Duration = Duration::from_secs(10);

pub(super) fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new()
        .routes(routes!(stream_events))
        .routes(routes!(stream_task_events))
        .routes(routes!(stream_session_events))
        .routes(routes!(get_transcript))
}

/// Where a stream starts.
#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(super) struct Start {
    /// Start after the event with this id; from the first by default. A `Last-Event-ID` header comes before it.
    after: Option<u64>,
}

pub(super) struct After(pub(super) i64);

impl FromRequestParts<Api> for After {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, api: &Api) -> Result<Self, ApiError> {
        let Query(Start { after }) = Query::from_request_parts(parts, api).await?;
        let last = parts.headers.get("last-event-id").filter(|id| !id.is_empty()).map(|id| {
            let id = id.to_str().ok().and_then(|id| id.parse().ok());
            id.ok_or_else(|| Refusal::invalid("Last-Event-ID", "must be the id of an event"))
        });
        Ok(Self(last.transpose()?.or(after).unwrap_or_default().try_into().unwrap_or(i64::MAX)))
    }
}

/// Follows the lifecycle events of all that the token can see.
#[utoipa::path(
    get, path = "/v1/events", tag = "events", params(Start),
    responses((status = 200, body = Event, content_type = "text/event-stream"), Problems),
)]
async fn stream_events(State(api): State<Api>, auth: Auth, after: After) -> Result<Response, ApiError> {
    lifecycle(api, auth, None, after).await
}

/// Follows a task's lifecycle events.
#[utoipa::path(
    get, path = "/v1/tasks/{id}/events", tag = "events", params(("id" = TaskId, Path), Start),
    responses((status = 200, body = Event, content_type = "text/event-stream"), Problems),
)]
async fn stream_task_events(
    State(api): State<Api>,
    auth: Auth,
    Path(id): Path<TaskId>,
    after: After,
) -> Result<Response, ApiError> {
    lifecycle(api, auth, Some(id), after).await
}

async fn lifecycle(
    api: Api,
    auth: Auth,
    task: Option<TaskId>,
    After(after): After,
) -> Result<Response, ApiError> {
    let filter = api.ledger.event_filter(&auth.actor, task).await?;
    let reader = (api.ledger.clone(), filter, api.ledger.hints().listen(Topic::Events), after);
    let batches = stream::unfold(reader, async |(ledger, filter, mut news, mut after)| {
        // While the database is away the stream stays open, and goes on from the same place.
        let events = ledger.events(&filter, after).await.inspect_err(log_stall).unwrap_or_default();
        match events.last() {
            Some(last) => after = last.id,
            None => news.wait(POLL).await,
        }
        let frames =
            events.iter().map(|event| frame((&event.happened).into(), event).id(event.id.to_string()));
        Some((frames.collect(), (ledger, filter, news, after)))
    });
    Ok(respond(api, auth.token, batches))
}

/// Follows a session's transcript.
///
/// Between entries come events without an id: `delta` and `thought` hold a `Delta`, and `subagent` a `SubagentEntry`.
#[utoipa::path(
    get, path = "/v1/sessions/{id}/events", tag = "events", params(("id" = SessionId, Path), Start),
    responses((status = 200, body = TranscriptEntry, content_type = "text/event-stream"), Problems),
)]
async fn stream_session_events(
    State(api): State<Api>,
    Auth { actor, token }: Auth,
    Path(session): Path<SessionId>,
    After(after): After,
) -> Result<Response, ApiError> {
    api.ledger.admit_reader(&actor, session).await?;
    api.ledger.require_journal(session).await?;
    let batches = stream::unfold(
        SessionReader::new(&api.ledger, session, after, chrono::Utc::now()),
        async |mut reader| {
            let live = reader.wait().await;
            Some((reader.read(live).await, reader))
        },
    );
    Ok(respond(api, token, batches))
}

/// Reads a session's transcript by pages, oldest first.
#[utoipa::path(
    get, path = "/v1/sessions/{id}/transcript", tag = "events", params(("id" = SessionId, Path), PageQuery),
    responses((status = 200, body = Page<TranscriptEntry>), Problems),
)]
async fn get_transcript(
    State(api): State<Api>,
    auth: Auth,
    Path(session): Path<SessionId>,
    Query(query): Query<PageQuery>,
) -> Answered<Page<TranscriptEntry>> {
    let window = Window::new(query.limit, None)?;
    let after = query
        .cursor
        .map(|cursor| cursor.parse().map_err(|_| Refusal::invalid("cursor", "is not from this list")));
    api.ledger.admit_reader(&auth.actor, session).await?;
    api.ledger.require_journal(session).await?;
    let lines = api.ledger.journal_lines(session, after.transpose()?.unwrap_or(0), window.rows()).await?;
    Ok(axum::Json(window.page_by(lines, |line| line.seq.to_string()).map(TranscriptEntry::from)))
}

/// An outage is logged elsewhere, and ends by itself.
pub(super) fn log_stall(error: &LedgerError) {
    if !matches!(error, LedgerError::Unavailable(_)) {
        tracing::error!(%error, "a stream cannot go on");
    }
}

pub(super) fn frame(name: &str, data: &impl Serialize) -> sse::Event {
    sse::Event::default().event(name).data(serde_json::to_string(data).unwrap_or_default())
}

/// The stream ends when the daemon stops or the token is revoked.
pub(super) fn respond(
    api: Api,
    token: SecretString,
    batches: impl Stream<Item = Vec<sse::Event>> + Send + 'static,
) -> Response {
    let shutdown = api.shutdown.clone();
    let revoked = async move {
        loop {
            tokio::time::sleep(TOKEN_RECHECK).await;
            if matches!(api.identify(&token).await, Ok(None)) {
                return;
            }
        }
    };
    let frames = batches.flat_map(stream::iter).take_until(revoked).take_until(shutdown.cancelled_owned());
    Sse::new(frames.map(Ok::<_, Infallible>)).keep_alive(KeepAlive::default()).into_response()
}
