//! Routes for tokens.

use axum::{Json, extract::State, http::StatusCode};
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    Api,
    auth::Auth,
    extract::{Change, Path, Query},
    problem::{Answered, ApiError, Created, Problems},
};
use crate::domain::{IssuedToken, NewToken, Page, PageQuery, Refusal, Token, TokenId};

pub(super) fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new().routes(routes!(create_token, list_tokens)).routes(routes!(revoke_token))
}

/// Issues a token.
#[utoipa::path(
    post, path = "/v1/tokens", tag = "tokens", request_body = NewToken,
    responses((status = 201, body = IssuedToken), Problems),
)]
async fn create_token(State(api): State<Api>, Change(caller, new): Change<NewToken>) -> Created<IssuedToken> {
    if caller.key.is_some() {
        return Err(Refusal::invalid(
            "Idempotency-Key",
            "cannot be used here, as a token is shown only once",
        )
        .into());
    }
    Ok((StatusCode::CREATED, Json(api.ledger.issue_token(&caller.actor, &new).await?)))
}

/// Lists tokens, oldest first.
#[utoipa::path(
    get, path = "/v1/tokens", tag = "tokens", params(PageQuery),
    responses((status = 200, body = Page<Token>), Problems),
)]
async fn list_tokens(
    State(api): State<Api>,
    auth: Auth,
    Query(query): Query<PageQuery>,
) -> Answered<Page<Token>> {
    Ok(Json(api.ledger.tokens(&auth.actor, query.window()?).await?))
}

/// Revokes a token.
#[utoipa::path(
    delete, path = "/v1/tokens/{id}", tag = "tokens", params(("id" = TokenId, Path)),
    responses((status = 204), Problems),
)]
async fn revoke_token(
    State(api): State<Api>,
    auth: Auth,
    Path(id): Path<TokenId>,
) -> Result<StatusCode, ApiError> {
    api.ledger.revoke_token(&auth.actor, id).await?;
    Ok(StatusCode::NO_CONTENT)
}
