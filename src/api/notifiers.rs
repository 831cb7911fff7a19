//! Routes for the places that notifications go to.

use axum::{Json, extract::State, http::StatusCode};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    Api,
    auth::Auth,
    extract::{Change, Idempotency, Path, Query},
    problem::{Answered, ApiError, Created, Problems},
};
use crate::domain::{AddedNotifier, NewNotifier, Notifier, NotifierId, Page, PageQuery};

pub(super) fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new().routes(routes!(add_notifier, list_notifiers)).routes(routes!(remove_notifier))
}

/// Sends notifications to a URL from now on.
#[utoipa::path(
    post, path = "/v1/notifiers", tag = "notifiers", params(Idempotency), request_body = NewNotifier,
    responses((status = 201, body = AddedNotifier), Problems),
)]
async fn add_notifier(
    State(api): State<Api>,
    Change(caller, new): Change<NewNotifier>,
) -> Created<AddedNotifier> {
    Ok((StatusCode::CREATED, Json(api.ledger.add_notifier(&caller, &new).await?)))
}

/// Lists notifiers, oldest first, without their URLs and secrets.
#[utoipa::path(
    get, path = "/v1/notifiers", tag = "notifiers", params(PageQuery),
    responses((status = 200, body = Page<Notifier>), Problems),
)]
async fn list_notifiers(
    State(api): State<Api>,
    auth: Auth,
    Query(query): Query<PageQuery>,
) -> Answered<Page<Notifier>> {
    Ok(Json(api.ledger.notifiers(&auth.actor, query.window()?).await?))
}

/// Removes a notifier, with all that it has yet to take.
#[utoipa::path(
    delete, path = "/v1/notifiers/{id}", tag = "notifiers", params(("id" = NotifierId, Path)),
    responses((status = 204), Problems),
)]
async fn remove_notifier(
    State(api): State<Api>,
    auth: Auth,
    Path(id): Path<NotifierId>,
) -> Result<StatusCode, ApiError> {
    api.ledger.remove_notifier(&auth.actor, id).await?;
    Ok(StatusCode::NO_CONTENT)
}
