//! Reading a request's parts, so that each fault is a problem that names its field.

use axum::{
    body::Bytes,
    extract::{self, FromRequest, FromRequestParts, Request},
    http::{StatusCode, request::Parts},
};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;
use utoipa::IntoParams;

use super::{Api, auth::Auth, patience::in_time, problem::ApiError};
use crate::{
    domain::{
        Refusal,
        field::{MAX_BODY_BYTES, MAX_DEPTH, is_too_deep},
    },
    ledger::Caller,
};

/// A path's parameter. One that is malformed names no record.
pub(super) struct Path<T>(pub(super) T);

impl<T: DeserializeOwned + Send> FromRequestParts<Api> for Path<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, api: &Api) -> Result<Self, ApiError> {
        let path = extract::Path::from_request_parts(parts, api).await;
        Ok(Self(path.map_err(|_| Refusal::NotFound("record; the id in the path is malformed"))?.0))
    }
}

pub(super) struct Query<T>(pub(super) T);

impl<T: DeserializeOwned> FromRequestParts<Api> for Query<T> {
    type Rejection = ApiError;

    async fn from_request_parts(parts: &mut Parts, _: &Api) -> Result<Self, ApiError> {
        let pairs = url::form_urlencoded::parse(parts.uri.query().unwrap_or_default().as_bytes());
        let query = serde_path_to_error::deserialize(serde_urlencoded::Deserializer::new(pairs));
        Ok(Self(query.map_err(|error| name_field("query", error.path(), &error.inner().to_string()))?))
    }
}

/// A request that changes something: its JSON body, and who sends it.
pub(super) struct Change<T>(pub(super) Caller, pub(super) T);

/// The body of a request that needs none.
#[derive(Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Nothing {}

/// For the OpenAPI document.
#[derive(IntoParams)]
#[into_params(parameter_in = Header)]
#[expect(dead_code, reason = "it only describes the header that `Change` reads")]
pub(super) struct Idempotency {
    /// Sending the same request with the same key again changes nothing. Each project has its own keys.
    #[param(rename = "Idempotency-Key", nullable = false)]
    key: Option<String>,
}

impl<T: DeserializeOwned + Serialize> FromRequest<Api> for Change<T> {
    type Rejection = ApiError;

    async fn from_request(request: Request, api: &Api) -> Result<Self, ApiError> {
        let (caller, body) = read_change(request, api, |bytes| {
            from_object(parse(if bytes.is_empty() { b"{}" } else { bytes })?)
        })
        .await?;
        Ok(Self(caller, body))
    }
}

/// As [`Change`], for a body of any shape. No body is null.
pub(super) struct AnyJson(pub(super) Caller, pub(super) Value);

impl FromRequest<Api> for AnyJson {
    type Rejection = ApiError;

    async fn from_request(request: Request, api: &Api) -> Result<Self, ApiError> {
        let (caller, body) =
            read_change(request, api, |bytes| parse(if bytes.is_empty() { b"null" } else { bytes })).await?;
        Ok(Self(caller, body))
    }
}

async fn read_change<T: Serialize>(
    request: Request,
    api: &Api,
    read: impl FnOnce(&[u8]) -> Result<T, ApiError>,
) -> Result<(Caller, T), ApiError> {
    let (mut parts, body) = request.into_parts();
    let Auth { actor, .. } = Auth::from_request_parts(&mut parts, api).await?;
    let (key, uri) = (parts.headers.remove("idempotency-key"), parts.uri.clone());
    let body = read(&read_body(Request::from_parts(parts, body)).await?)?;
    let Some(key) = key else { return Ok((Caller { actor, key: None }, body)) };
    // As it was understood, so that its spacing and order do not matter.
    let understood = serde_json::to_vec(&body).unwrap_or_default();
    Ok((Caller::of_request(actor, Some(key.as_bytes()), uri.path(), &understood)?, body))
}

/// It has a time limit also where the request has none, since a large body takes one of few places.
pub(super) async fn read_body(request: Request) -> Result<Bytes, ApiError> {
    let body = in_time(Bytes::from_request(request, &())).await?;
    body.map_err(|error| match error.status() {
        status @ StatusCode::PAYLOAD_TOO_LARGE => ApiError::new(
            status,
            "too_large",
            format!("The body must be at most {MAX_BODY_BYTES} bytes long."),
        ),
        status => ApiError::new(status, "malformed", error.body_text()),
    })
}

fn parse(bytes: &[u8]) -> Result<Value, ApiError> {
    let malformed = |error| {
        ApiError::new(StatusCode::BAD_REQUEST, "malformed", format!("The body is not JSON: {error}."))
    };
    let value = serde_json::from_slice(bytes).map_err(malformed)?;
    if is_too_deep(&value) {
        return Err(
            Refusal::invalid("body", format!("must be nested at most {MAX_DEPTH} levels deep")).into()
        );
    }
    Ok(value)
}

fn from_object<T: DeserializeOwned>(value: Value) -> Result<T, ApiError> {
    if !value.is_object() {
        return Err(Refusal::invalid("body", "must be a JSON object").into());
    }
    Ok(serde_path_to_error::deserialize(value)
        .map_err(|error| name_field("body", error.path(), &error.inner().to_string()))?)
}

fn name_field(whole: &str, path: &serde_path_to_error::Path, message: &str) -> Refusal {
    let path = path.iter().next().map(|_| path.to_string());
    // serde reports a missing field at the object that lacks it.
    match (path, message.strip_prefix("missing field `").and_then(|rest| rest.strip_suffix('`'))) {
        (Some(path), Some(name)) => Refusal::invalid(format!("{path}.{name}"), "is required"),
        (None, Some(name)) => Refusal::invalid(name, "is required"),
        (path, None) => Refusal::invalid(path.as_deref().unwrap_or(whole), message),
    }
}
