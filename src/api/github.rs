//! GitHub's webhook. It only hastens the next look at a pull request: nothing in its body is believed.

use axum::{
    extract::{Request, State},
    http::{HeaderMap, StatusCode},
};
use hmac::{Hmac, KeyInit, Mac};
use secrecy::ExposeSecret;
use serde_json::Value;
use sha2::Sha256;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    Api,
    extract::read_body,
    problem::{ApiError, Problems},
};

pub(super) fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new().routes(routes!(take_github_event))
}

/// Takes an event of a GitHub webhook, which proves itself by `X-Hub-Signature-256` and not by a token.
#[utoipa::path(
    post, path = "/v1/forges/github/events", tag = "forges", security(), request_body = Object,
    responses((status = 204), Problems),
)]
async fn take_github_event(
    State(api): State<Api>,
    headers: HeaderMap,
    request: Request,
) -> Result<StatusCode, ApiError> {
    let body = read_body(request).await?;
    let verify = || {
        let claimed = headers.get("x-hub-signature-256")?.as_bytes().strip_prefix(b"sha256=")?;
        let mac =
            Hmac::<Sha256>::new_from_slice(api.github_secret.as_ref()?.expose_secret().as_bytes()).ok()?;
        mac.chain_update(&body).verify_slice(&hex::decode(claimed).ok()?).ok()
    };
    let unsigned = "The event is not signed with the secret of the settings' github.webhook_secret_env.";
    verify().ok_or_else(|| ApiError::new(StatusCode::UNAUTHORIZED, "unauthorized", unsigned))?;
    let event: Value = serde_json::from_slice(&body).map_err(|_| {
        ApiError::new(
            StatusCode::BAD_REQUEST,
            "malformed",
            "Set the webhook's content type to application/json.",
        )
    })?;
    let commits = [&event["check_run"]["head_sha"], &event["check_suite"]["head_sha"], &event["sha"]];
    let repository = event["repository"]["full_name"].as_str().unwrap_or_default();
    api.ledger
        .hasten_look(
            repository,
            event["pull_request"]["number"].as_i64(),
            commits.into_iter().find_map(Value::as_str),
        )
        .await?;
    Ok(StatusCode::NO_CONTENT)
}
