//! Routes for stored skills.

use axum::{Json, extract::State, http::StatusCode};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    Api,
    auth::Auth,
    extract::{Change, Idempotency, Nothing, Path, Query},
    problem::{Answered, Created, Problems},
};
use crate::domain::{NewSkill, Page, Skill, SkillDetails, SkillId, SkillQuery};

pub(super) fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new()
        .routes(routes!(add_skill, list_skills))
        .routes(routes!(get_skill))
        .routes(routes!(promote_skill))
        .routes(routes!(retire_skill))
}

/// Stores a draft of a skill.
///
/// No agent sees it until it is promoted.
#[utoipa::path(
    post, path = "/v1/skills", tag = "skills", params(Idempotency), request_body = NewSkill,
    responses((status = 201, body = SkillDetails), Problems),
)]
async fn add_skill(State(api): State<Api>, Change(caller, body): Change<NewSkill>) -> Created<SkillDetails> {
    Ok((StatusCode::CREATED, Json(api.ledger.add_skill(&caller, &body).await?)))
}

/// Lists stored skills, newest first.
#[utoipa::path(
    get, path = "/v1/skills", tag = "skills", params(SkillQuery),
    responses((status = 200, body = Page<Skill>), Problems),
)]
async fn list_skills(
    State(api): State<Api>,
    auth: Auth,
    Query(query): Query<SkillQuery>,
) -> Answered<Page<Skill>> {
    Ok(Json(api.ledger.skills(&auth.actor, &query).await?))
}

/// Reads a stored skill, with its files.
#[utoipa::path(
    get, path = "/v1/skills/{id}", tag = "skills", params(("id" = SkillId, Path)),
    responses((status = 200, body = SkillDetails), Problems),
)]
async fn get_skill(State(api): State<Api>, auth: Auth, Path(id): Path<SkillId>) -> Answered<SkillDetails> {
    Ok(Json(api.ledger.skill(&auth.actor, id).await?))
}

/// Offers a skill to its project's agents.
///
/// The version of that name that was in use is retired.
#[utoipa::path(
    post, path = "/v1/skills/{id}/promote", tag = "skills", params(("id" = SkillId, Path), Idempotency),
    responses((status = 200, body = SkillDetails), Problems),
)]
async fn promote_skill(
    State(api): State<Api>,
    Path(id): Path<SkillId>,
    Change(caller, _): Change<Nothing>,
) -> Answered<SkillDetails> {
    Ok(Json(api.ledger.promote_skill(&caller, id).await?))
}

/// Turns a draft down, or takes a skill out of use.
#[utoipa::path(
    post, path = "/v1/skills/{id}/retire", tag = "skills", params(("id" = SkillId, Path), Idempotency),
    responses((status = 200, body = SkillDetails), Problems),
)]
async fn retire_skill(
    State(api): State<Api>,
    Path(id): Path<SkillId>,
    Change(caller, _): Change<Nothing>,
) -> Answered<SkillDetails> {
    Ok(Json(api.ledger.retire_skill(&caller, id).await?))
}
