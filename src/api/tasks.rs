//! Routes for tasks and the inbox.

use axum::{
    Json,
    extract::State,
    http::{StatusCode, header::CONTENT_TYPE},
    response::{IntoResponse, Response},
};
use serde::Deserialize;
use utoipa::{IntoParams, ToSchema};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    Api,
    auth::Auth,
    extract::{Change, Idempotency, Path, Query},
    problem::{Answered, ApiError, Created, Problems},
};
use crate::domain::{
    DEFAULT_AGENT, Filed, Fork, InboxItem, NewTask, Page, PageQuery, Power, Report, Task, TaskId, TaskQuery,
};

pub(super) fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new()
        .routes(routes!(create_task, list_tasks))
        .routes(routes!(get_task))
        .routes(routes!(get_report))
        .routes(routes!(fork_task))
        .routes(routes!(get_inbox))
}

/// Files a task.
#[utoipa::path(
    post, path = "/v1/tasks", tag = "tasks", params(Idempotency), request_body = NewTask,
    responses((status = 201, body = Filed), Problems),
)]
async fn create_task(State(api): State<Api>, Change(caller, new): Change<NewTask>) -> Created<Filed> {
    if caller.actor.may(Power::Steer) {
        new.validate()?;
        api.catalog.check(new.agent.as_deref().unwrap_or(DEFAULT_AGENT), new.model.as_deref())?;
    }
    let task = api.ledger.create_task(&caller, &new).await?;
    let unpriced = api.catalog.unpriced(&task.agent, task.model.as_deref());
    Ok((StatusCode::CREATED, Json(Filed::new(task, &unpriced))))
}

/// Lists tasks, newest first.
#[utoipa::path(
    get, path = "/v1/tasks", tag = "tasks", params(TaskQuery),
    responses((status = 200, body = Page<Task>), Problems),
)]
async fn list_tasks(
    State(api): State<Api>,
    auth: Auth,
    Query(query): Query<TaskQuery>,
) -> Answered<Page<Task>> {
    Ok(Json(api.ledger.tasks(&auth.actor, &query).await?))
}

/// Reads a task.
#[utoipa::path(
    get, path = "/v1/tasks/{id}", tag = "tasks", params(("id" = TaskId, Path)),
    responses((status = 200, body = Task), Problems),
)]
async fn get_task(State(api): State<Api>, auth: Auth, Path(id): Path<TaskId>) -> Answered<Task> {
    Ok(Json(api.ledger.task(&auth.actor, id).await?))
}

#[derive(Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
struct ReportQuery {
    #[param(inline)]
    format: Option<ReportFormat>,
}

#[derive(Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
enum ReportFormat {
    Json,
    Markdown,
}

/// Sums a task up: goal, outcome, changes, gates, decisions, gaps and spend.
#[utoipa::path(
    get, path = "/v1/tasks/{id}/report", tag = "tasks", params(("id" = TaskId, Path), ReportQuery),
    responses((status = 200, content((Report = "application/json"), (String = "text/markdown"))), Problems),
)]
async fn get_report(
    State(api): State<Api>,
    auth: Auth,
    Path(id): Path<TaskId>,
    Query(query): Query<ReportQuery>,
) -> Result<Response, ApiError> {
    let report = api.ledger.report(&auth.actor, id).await?;
    Ok(match query.format {
        None | Some(ReportFormat::Json) => Json(report).into_response(),
        Some(ReportFormat::Markdown) => {
            ([(CONTENT_TYPE, "text/markdown; charset=utf-8")], report.markdown()).into_response()
        }
    })
}

/// Files a new task that goes on from a step of this one, with its conversation and its files.
#[utoipa::path(
    post, path = "/v1/tasks/{id}/fork", tag = "tasks", params(("id" = TaskId, Path), Idempotency), request_body = Fork,
    responses((status = 201, body = Task), Problems),
)]
async fn fork_task(
    State(api): State<Api>,
    Path(id): Path<TaskId>,
    Change(caller, fork): Change<Fork>,
) -> Created<Task> {
    if caller.actor.may(Power::Steer) && (fork.agent.is_some() || fork.model.is_some()) {
        fork.validate()?;
        let old = api.ledger.task(&caller.actor, id).await?;
        api.catalog.check(fork.agent.as_deref().unwrap_or(&old.agent), fork.model.as_deref())?;
    }
    Ok((StatusCode::CREATED, Json(api.ledger.fork_task(&caller, id, &fork).await?)))
}

/// Lists all that needs a person, oldest first.
#[utoipa::path(
    get, path = "/v1/inbox", tag = "tasks", params(PageQuery),
    responses((status = 200, body = Page<InboxItem>), Problems),
)]
async fn get_inbox(
    State(api): State<Api>,
    auth: Auth,
    Query(query): Query<PageQuery>,
) -> Answered<Page<InboxItem>> {
    Ok(Json(api.ledger.inbox(&auth.actor, query.window()?).await?))
}
