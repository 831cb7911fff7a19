//! Routes for sessions.

use axum::{
    Json,
    body::Body,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::IntoResponse,
};
use futures::stream;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    Api,
    auth::Auth,
    extract::{Change, Idempotency, Nothing, Path, Query},
    problem::{Answered, ApiError, Created, Problems},
    submissions::plain_text,
};
use crate::{
    domain::{
        DEFAULT_AGENT, DiffQuery, JournalLine, NewSession, PATCH_HEADING, Page, Power, Refusal, Session,
        SessionId, SessionQuery,
    },
    ledger::LedgerError,
    tool::ApprovalPolicy,
};

pub(super) fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new()
        .routes(routes!(create_session, list_sessions))
        .routes(routes!(get_session))
        .routes(routes!(close_session))
        .routes(routes!(export_session))
        .routes(routes!(get_session_diff))
}

/// Starts a conversation with an agent.
#[utoipa::path(
    post, path = "/v1/sessions", tag = "sessions", params(Idempotency), request_body = NewSession,
    responses((status = 201, body = Session), Problems),
)]
async fn create_session(State(api): State<Api>, Change(caller, new): Change<NewSession>) -> Created<Session> {
    caller.actor.require(Power::Steer, "start a session")?;
    new.validate()?;
    new.options
        .approval
        .as_ref()
        .map(ApprovalPolicy::try_from)
        .transpose()
        .map_err(|fault| Refusal::invalid("options.approval", fault))?;
    let agent = new.agent.as_deref().unwrap_or(DEFAULT_AGENT);
    api.catalog.check(agent, new.model.as_deref())?;
    let scope = api.catalog.admit(agent, &new.options)?;
    Ok((StatusCode::CREATED, Json(api.ledger.create_session(&caller, &new, scope).await?)))
}

/// Lists a user's sessions that have no task, newest first.
#[utoipa::path(
    get, path = "/v1/sessions", tag = "sessions", params(SessionQuery),
    responses((status = 200, body = Page<Session>), Problems),
)]
async fn list_sessions(
    State(api): State<Api>,
    auth: Auth,
    Query(query): Query<SessionQuery>,
) -> Answered<Page<Session>> {
    Ok(Json(api.ledger.sessions(&auth.actor, &query).await?))
}

/// Reads a session.
#[utoipa::path(
    get, path = "/v1/sessions/{id}", tag = "sessions", params(("id" = SessionId, Path)),
    responses((status = 200, body = Session), Problems),
)]
async fn get_session(State(api): State<Api>, auth: Auth, Path(id): Path<SessionId>) -> Answered<Session> {
    Ok(Json(api.ledger.session(&auth.actor, id).await?))
}

/// Closes a session to new messages.
#[utoipa::path(
    post, path = "/v1/sessions/{id}/close", tag = "sessions", params(("id" = SessionId, Path), Idempotency),
    responses((status = 200, body = Session), Problems),
)]
async fn close_session(
    State(api): State<Api>,
    Path(id): Path<SessionId>,
    Change(caller, _): Change<Nothing>,
) -> Answered<Session> {
    Ok(Json(api.ledger.close_session(&caller, id).await?))
}

/// Downloads a session's whole journal, one entry to a line.
///
/// It holds the user's memory, so only that user and an admin may.
#[utoipa::path(
    get, path = "/v1/sessions/{id}/export", tag = "sessions", params(("id" = SessionId, Path)),
    responses((status = 200, body = str, content_type = "application/jsonl"), Problems),
)]
async fn export_session(
    State(api): State<Api>,
    auth: Auth,
    Path(id): Path<SessionId>,
) -> Result<impl IntoResponse, ApiError> {
    auth.actor.user(Some(&api.ledger.session(&auth.actor, id).await?.user))?;
    api.ledger.require_journal(id).await?;
    let pages = stream::try_unfold((api.ledger, 0), move |(ledger, after)| async move {
        let lines = ledger.journal_lines(id, after, 200).await?;
        let page: String = lines.iter().map(JournalLine::to_line).collect();
        Ok::<_, LedgerError>(lines.last().map(|last| (page, (ledger, last.seq))))
    });
    Ok(([(CONTENT_TYPE, "application/jsonl")], Body::from_stream(pages)))
}

/// Downloads what has changed in a session's files, as a patch for `git apply`.
///
/// Its first line names the snapshot that it leads to. It is empty if nothing has changed.
#[utoipa::path(
    get, path = "/v1/sessions/{id}/diff", tag = "sessions", params(("id" = SessionId, Path), DiffQuery),
    responses((status = 200, body = str), Problems),
)]
async fn get_session_diff(
    State(api): State<Api>,
    auth: Auth,
    Path(id): Path<SessionId>,
    Query(DiffQuery { since }): Query<DiffQuery>,
) -> Result<impl IntoResponse, ApiError> {
    let url = api.ledger.session(&auth.actor, id).await?.repo.map(|repo| repo.url);
    let Some((base, head)) = api.ledger.session_files(id).await? else { return Ok(plain_text(Vec::new())) };
    let mut patch = api.patches.patch(url.as_deref(), &base, since.as_deref(), &head).await?;
    if !patch.is_empty() {
        patch.splice(..0, format!("{PATCH_HEADING}{head}\n\n").into_bytes());
    }
    Ok(plain_text(patch))
}
