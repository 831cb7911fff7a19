//! Routes that tell a task what to do.

use axum::{Json, extract::State};

use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    Api,
    auth::Auth,
    extract::{AnyJson, Change, Idempotency, Nothing, Path},
    problem::{Answered, Problems},
};
use crate::{
    domain::{Guidance, NewDependencies, Task, TaskId, rules::TaskCommand},
    ledger::Caller,
};

pub(super) fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new()
        .routes(routes!(start_task))
        .routes(routes!(guide_task))
        .routes(routes!(retry_task))
        .routes(routes!(cancel_task))
        .routes(routes!(pause_task))
        .routes(routes!(resume_task))
        .routes(routes!(complete_task))
        .routes(routes!(signal_task))
        .routes(routes!(add_dependencies))
        .routes(routes!(remove_dependency))
}

/// Starts a PLANNED task.
#[utoipa::path(
    post, path = "/v1/tasks/{id}/start", tag = "tasks", params(("id" = TaskId, Path), Idempotency),
    responses((status = 200, body = Task), Problems),
)]
async fn start_task(
    State(api): State<Api>,
    Path(id): Path<TaskId>,
    Change(caller, _): Change<Nothing>,
) -> Answered<Task> {
    Ok(Json(api.ledger.command_task(&caller, id, TaskCommand::Start).await?))
}

/// Tells the agent something.
///
/// It is heard at the next step. A task that is IN_REVIEW or BLOCKED goes back to its agent.
#[utoipa::path(
    post, path = "/v1/tasks/{id}/guidance", tag = "tasks", params(("id" = TaskId, Path), Idempotency), request_body = Guidance,
    responses((status = 200, body = Task), Problems),
)]
async fn guide_task(
    State(api): State<Api>,
    Path(id): Path<TaskId>,
    Change(caller, body): Change<Guidance>,
) -> Answered<Task> {
    Ok(Json(api.ledger.guide_task(&caller, id, &body).await?))
}

/// Goes on from whatever left a task BLOCKED.
#[utoipa::path(
    post, path = "/v1/tasks/{id}/retry", tag = "tasks", params(("id" = TaskId, Path), Idempotency),
    responses((status = 200, body = Task), Problems),
)]
async fn retry_task(
    State(api): State<Api>,
    Path(id): Path<TaskId>,
    Change(caller, _): Change<Nothing>,
) -> Answered<Task> {
    Ok(Json(api.ledger.command_task(&caller, id, TaskCommand::Retry).await?))
}

/// Ends a task for good, and stops its commands.
#[utoipa::path(
    post, path = "/v1/tasks/{id}/cancel", tag = "tasks", params(("id" = TaskId, Path), Idempotency),
    responses((status = 200, body = Task), Problems),
)]
async fn cancel_task(
    State(api): State<Api>,
    Path(id): Path<TaskId>,
    Change(caller, _): Change<Nothing>,
) -> Answered<Task> {
    Ok(Json(api.ledger.command_task(&caller, id, TaskCommand::Cancel).await?))
}

/// Holds a task and its descendants at their next step.
#[utoipa::path(
    post, path = "/v1/tasks/{id}/pause", tag = "tasks", params(("id" = TaskId, Path), Idempotency),
    responses((status = 200, body = Task), Problems),
)]
async fn pause_task(
    State(api): State<Api>,
    Path(id): Path<TaskId>,
    Change(caller, _): Change<Nothing>,
) -> Answered<Task> {
    Ok(Json(api.ledger.command_task(&caller, id, TaskCommand::Pause).await?))
}

/// Lets a paused task go on.
#[utoipa::path(
    post, path = "/v1/tasks/{id}/resume", tag = "tasks", params(("id" = TaskId, Path), Idempotency),
    responses((status = 200, body = Task), Problems),
)]
async fn resume_task(
    State(api): State<Api>,
    Path(id): Path<TaskId>,
    Change(caller, _): Change<Nothing>,
) -> Answered<Task> {
    Ok(Json(api.ledger.command_task(&caller, id, TaskCommand::Resume).await?))
}

/// Lets a task be delivered whose contract asks for manual completion.
#[utoipa::path(
    post, path = "/v1/tasks/{id}/complete", tag = "tasks", params(("id" = TaskId, Path), Idempotency),
    responses((status = 200, body = Task), Problems),
)]
async fn complete_task(
    State(api): State<Api>,
    Path(id): Path<TaskId>,
    Change(caller, _): Change<Nothing>,
) -> Answered<Task> {
    Ok(Json(api.ledger.command_task(&caller, id, TaskCommand::Complete).await?))
}

/// Sends a task a named signal, with any JSON as its value. It is kept until a wait takes it.
#[utoipa::path(
    post, path = "/v1/tasks/{id}/signals/{name}", tag = "tasks",
    params(("id" = TaskId, Path), ("name" = String, Path), Idempotency), request_body = serde_json::Value,
    responses((status = 200, body = Task), Problems),
)]
async fn signal_task(
    State(api): State<Api>,
    Path((id, name)): Path<(TaskId, String)>,
    AnyJson(caller, value): AnyJson,
) -> Answered<Task> {
    Ok(Json(api.ledger.signal(&caller, id, &name, &value).await?))
}

/// Makes a task depend on others. It does not start, or complete, before they are DONE, and it gets their work.
#[utoipa::path(
    post, path = "/v1/tasks/{id}/dependencies", tag = "tasks", params(("id" = TaskId, Path), Idempotency),
    request_body = NewDependencies, responses((status = 200, body = Task), Problems),
)]
async fn add_dependencies(
    State(api): State<Api>,
    Path(id): Path<TaskId>,
    Change(caller, new): Change<NewDependencies>,
) -> Answered<Task> {
    Ok(Json(api.ledger.add_dependencies(&caller, id, &new.depends_on).await?))
}

/// Removes a dependency. Work of it that is already merged stays.
#[utoipa::path(
    delete, path = "/v1/tasks/{id}/dependencies/{depends_on}", tag = "tasks",
    params(("id" = TaskId, Path), ("depends_on" = TaskId, Path)), responses((status = 200, body = Task), Problems),
)]
async fn remove_dependency(
    State(api): State<Api>,
    Auth { actor, .. }: Auth,
    Path((id, depends_on)): Path<(TaskId, TaskId)>,
) -> Answered<Task> {
    Ok(Json(api.ledger.remove_dependency(&Caller { actor, key: None }, id, depends_on).await?))
}
