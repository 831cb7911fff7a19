//! Routes that give an agent a message and follow its answer. The work goes on if the caller goes away.

use axum::{
    Json,
    extract::State,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use futures::stream;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    Api,
    auth::Auth,
    extract::{Change, Idempotency, Path},
    patience::{POLL, until_answered},
    problem::{ApiError, Problems},
    session_reader::SessionReader,
    streams::{After, Start, frame, respond},
};
use crate::{
    domain::{
        ChannelMessage, Execution, ExecutionId, NewExecution, NewMessage, Refusal, Scope, SessionId,
        SessionOptions, TranscriptEntry, Turn, field,
    },
    ledger::{Live, Topic},
};

pub(super) fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new()
        .routes(routes!(send_message))
        .routes(routes!(send_channel_message))
        .routes(routes!(stream_execution_events))
}

/// Sends a message, and answers once the agent has replied or needs a person.
///
/// If the agent has asked a question, this answers it. To go on following after a disconnect or an approval,
/// send the same request with the same `Idempotency-Key` and, for a stream, a `Last-Event-ID`.
#[utoipa::path(
    post, path = "/v1/sessions/{id}/messages", tag = "sessions", params(("id" = SessionId, Path), Idempotency, Start), request_body = NewMessage,
    responses((status = 200, content((Turn = "application/json"), (TranscriptEntry = "text/event-stream"))), Problems),
)]
async fn send_message(
    State(api): State<Api>,
    auth: Auth,
    Path(session): Path<SessionId>,
    after: After,
    Change(caller, message): Change<NewMessage>,
) -> Result<Response, ApiError> {
    field::text("text", &message.text)?;
    let new = NewExecution { input: message.text, session_id: Some(session), ..NewExecution::default() };
    let execution = api.ledger.create_execution(&caller, &new, Scope::Session).await?;
    follow(api, auth, &execution, message.stream.then_some(after)).await
}

/// Gives a chat system's message to the agent that the channel's bindings pick.
///
/// It is answered as a session's message is. If the channel has a webhook and no stream is asked for, it is
/// answered at once with 202, and the reply goes there.
#[utoipa::path(
    post, path = "/v1/channels/{name}/messages", tag = "sessions", params(("name" = String, Path), Idempotency, Start), request_body = ChannelMessage,
    responses((status = 200, content((Turn = "application/json"), (TranscriptEntry = "text/event-stream"))), (status = 202, body = Execution), Problems),
)]
async fn send_channel_message(
    State(api): State<Api>,
    auth: Auth,
    Path(name): Path<String>,
    after: After,
    Change(caller, message): Change<ChannelMessage>,
) -> Result<Response, ApiError> {
    let route = api.catalog.channel(&name).ok_or(Refusal::NotFound("channel"))?.route(
        &name,
        &caller.actor,
        &message,
    )?;
    api.catalog.check(&route.agent, None)?;
    let execution = api
        .ledger
        .receive(&caller, &route, api.catalog.admit(&route.agent, &SessionOptions::default())?)
        .await?;
    if route.reply_to.is_some() {
        return Ok((StatusCode::ACCEPTED, Json(execution)).into_response());
    }
    follow(api, auth, &execution, message.stream.then_some(after)).await
}

/// Follows an execution as a message's stream does: its session's transcript, and last an `end` that holds the turn.
#[utoipa::path(
    get, path = "/v1/executions/{id}/events", tag = "events", params(("id" = ExecutionId, Path), Start),
    responses((status = 200, body = TranscriptEntry, content_type = "text/event-stream"), Problems),
)]
async fn stream_execution_events(
    State(api): State<Api>,
    auth: Auth,
    Path(id): Path<ExecutionId>,
    after: After,
) -> Result<Response, ApiError> {
    let execution = api.ledger.execution(&auth.actor, id).await?;
    api.ledger.admit_reader(&auth.actor, execution.session_id).await?;
    api.ledger.require_journal(execution.session_id).await?;
    follow(api, auth, &execution, Some(after)).await
}

/// With `stream`, as events from there, or else from the execution's input.
async fn follow(
    api: Api,
    Auth { actor, token }: Auth,
    execution: &Execution,
    stream: Option<After>,
) -> Result<Response, ApiError> {
    let id = execution.id;
    let Some(After(after)) = stream else {
        let turn = until_answered(&api, || api.ledger.turn(&actor, id)).await?;
        return Ok(Json(turn).into_response());
    };
    let events = api.ledger.hints().listen(Topic::Events);
    let after = if after > 0 { after } else { api.ledger.position_before(id).await?.into() };
    let state = Some((
        SessionReader::new(&api.ledger, execution.session_id, after, execution.created_at),
        api.ledger.clone(),
        actor,
        events,
    ));
    let batches = stream::unfold(state, move |state| async move {
        let (mut reader, ledger, actor, mut events) = state?;
        let live = tokio::select! {
            biased;
            live = reader.wait() => live,
            () = events.wait(POLL) => Live::Appended,
        };
        // Asked first, so that what is read after it holds all that led to it.
        let turn =
            if matches!(live, Live::Appended) { ledger.turn(&actor, id).await.ok().flatten() } else { None };
        let mut frames = reader.read(live).await;
        let end = turn.filter(|_| reader.has_read_all());
        frames.extend(end.as_ref().map(|turn| frame("end", turn)));
        Some((frames, end.is_none().then_some((reader, ledger, actor, events))))
    });
    Ok(respond(api, token, batches))
}
