//! Routes for executions.

use axum::{Json, extract::State, http::StatusCode};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    Api,
    auth::Auth,
    extract::{Change, Idempotency, Nothing, Path, Query},
    patience::until_answered,
    problem::{Answered, Created, Problems},
};
use crate::domain::{
    DEFAULT_AGENT, Execution, ExecutionId, Invocation, NewExecution, Page, PageQuery, Power, Scope,
    SessionOptions, SliceReport,
};

pub(super) fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new()
        .routes(routes!(create_execution))
        .routes(routes!(get_execution))
        .routes(routes!(run_slice))
        .routes(routes!(cancel_execution))
        .routes(routes!(list_invocations))
}

/// Gives an agent one input to work on.
#[utoipa::path(
    post, path = "/v1/executions", tag = "executions", params(Idempotency), request_body = NewExecution,
    responses((status = 201, body = Execution), Problems),
)]
async fn create_execution(
    State(api): State<Api>,
    Change(caller, new): Change<NewExecution>,
) -> Created<Execution> {
    let mut scope = Scope::Session;
    if caller.actor.may(Power::Steer)
        && new.session_id.is_none()
        && (new.task_id.is_none() || new.agent.is_some())
    {
        new.validate()?;
        let agent = new.agent.as_deref().unwrap_or(DEFAULT_AGENT);
        api.catalog.check(agent, None)?;
        scope = api.catalog.admit(agent, &SessionOptions::default())?;
    }
    Ok((StatusCode::CREATED, Json(api.ledger.create_execution(&caller, &new, scope).await?)))
}

/// Reads an execution.
#[utoipa::path(
    get, path = "/v1/executions/{id}", tag = "executions", params(("id" = ExecutionId, Path)),
    responses((status = 200, body = Execution), Problems),
)]
async fn get_execution(
    State(api): State<Api>,
    auth: Auth,
    Path(id): Path<ExecutionId>,
) -> Answered<Execution> {
    Ok(Json(api.ledger.execution(&auth.actor, id).await?))
}

/// Runs one slice of an execution with `auto_resume: false`, and answers when it has ended.
///
/// The slice goes on if the caller disconnects. Asking again while it runs waits for that same slice.
#[utoipa::path(
    post, path = "/v1/executions/{id}/slices", tag = "executions", params(("id" = ExecutionId, Path), Idempotency),
    responses((status = 200, body = SliceReport), Problems),
)]
async fn run_slice(
    State(api): State<Api>,
    Path(id): Path<ExecutionId>,
    Change(caller, _): Change<Nothing>,
) -> Answered<SliceReport> {
    api.ledger.allow_slice(&caller, id).await?;
    Ok(Json(until_answered(&api, || api.ledger.slice_report(&caller.actor, id)).await?))
}

/// Cancels an execution that has no task.
#[utoipa::path(
    post, path = "/v1/executions/{id}/cancel", tag = "executions", params(("id" = ExecutionId, Path), Idempotency),
    responses((status = 200, body = Execution), Problems),
)]
async fn cancel_execution(
    State(api): State<Api>,
    Path(id): Path<ExecutionId>,
    Change(caller, _): Change<Nothing>,
) -> Answered<Execution> {
    Ok(Json(api.ledger.cancel_execution(&caller, id).await?))
}

/// Lists an execution's calls that are not safe to repeat, oldest first.
#[utoipa::path(
    get, path = "/v1/executions/{id}/invocations", tag = "executions", params(("id" = ExecutionId, Path), PageQuery),
    responses((status = 200, body = Page<Invocation>), Problems),
)]
async fn list_invocations(
    State(api): State<Api>,
    auth: Auth,
    Path(id): Path<ExecutionId>,
    Query(query): Query<PageQuery>,
) -> Answered<Page<Invocation>> {
    Ok(Json(api.ledger.invocations(&auth.actor, id, query.window()?).await?))
}
