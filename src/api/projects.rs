//! Routes for projects.

use axum::{Json, extract::State};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    Api,
    auth::Auth,
    extract::{Change, Path, Query},
    problem::{Answered, Problems},
};
use crate::domain::{Page, PageQuery, Project, ProjectSettings};

pub(super) fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new().routes(routes!(list_projects)).routes(routes!(get_project, set_project))
}

/// Lists projects, oldest first.
#[utoipa::path(
    get, path = "/v1/projects", tag = "projects", params(PageQuery),
    responses((status = 200, body = Page<Project>), Problems),
)]
async fn list_projects(
    State(api): State<Api>,
    auth: Auth,
    Query(query): Query<PageQuery>,
) -> Answered<Page<Project>> {
    Ok(Json(api.ledger.projects(&auth.actor, query.window()?).await?))
}

/// Reads a project.
#[utoipa::path(
    get, path = "/v1/projects/{name}", tag = "projects", params(("name" = String, Path)),
    responses((status = 200, body = Project), Problems),
)]
async fn get_project(State(api): State<Api>, auth: Auth, Path(name): Path<String>) -> Answered<Project> {
    Ok(Json(api.ledger.project(&auth.actor, &name).await?))
}

/// Sets a project's repository and contract.
///
/// Tasks that are already filed keep the contract that they were filed under.
#[utoipa::path(
    put, path = "/v1/projects/{name}", tag = "projects", params(("name" = String, Path)), request_body = ProjectSettings,
    responses((status = 200, body = Project), Problems),
)]
async fn set_project(
    State(api): State<Api>,
    Path(name): Path<String>,
    Change(caller, settings): Change<ProjectSettings>,
) -> Answered<Project> {
    Ok(Json(api.ledger.set_project(&caller.actor, &name, &settings).await?))
}
