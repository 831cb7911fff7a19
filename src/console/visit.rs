//! Reading a request: who makes it, and its path, query and form.
//!
//! A sign-in has two halves. The cookie is enough to read. An action also needs the key, which the script keeps in
//! the origin's storage and sends in a header. That stops forged requests, and more: a browser sends a host's cookies
//! to all of its ports, and an agent may be listening on one. The cookie is the key's hash, so it does not give it away.

use axum::{
    Json,
    body::Bytes,
    extract::{self, FromRequest, FromRequestParts, Request},
    http::{HeaderMap, StatusCode, header, request::Parts},
    response::{IntoResponse, Response},
};
use secrecy::{ExposeSecret, SecretString};
use serde::{Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};

use super::{
    Console,
    fault::{Fault, Result},
};
use crate::{
    domain::{Actor, Refusal},
    ledger::{Caller, Ledger},
};

pub(super) const KEY_HEADER: &str = "longhaul-key";

pub(super) fn cookie_of(key: &str) -> String {
    hex::encode(Sha256::digest(key))
}

pub(super) fn header_text<'a>(headers: &'a HeaderMap, name: &str) -> &'a str {
    headers.get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

/// It has the port in it, or else two daemons on one host would sign each other out.
pub(super) fn cookie_name(headers: &HeaderMap) -> String {
    let port = header_text(headers, "host").rsplit_once(':').and_then(|(_, port)| port.parse::<u16>().ok());
    port.map_or("longhaul".to_owned(), |port| format!("longhaul-{port}"))
}

/// A request from a browser that is signed in.
pub(super) struct Visit {
    pub(super) ledger: Ledger,
    pub(super) actor: Actor,
    pub(super) cookie: SecretString,
}

impl FromRequestParts<Console> for Visit {
    type Rejection = Fault;

    async fn from_request_parts(parts: &mut Parts, console: &Console) -> Result<Self> {
        let start = cookie_name(&parts.headers) + "=";
        let sent = parts.headers.get_all(header::COOKIE).into_iter();
        let mut cookies = sent.flat_map(|line| line.as_bytes().split(|byte| *byte == b';'));
        let cookie = cookies.find_map(|cookie| str::from_utf8(cookie).ok()?.trim().strip_prefix(&start));
        let cookie = SecretString::from(cookie.ok_or_else(Fault::signed_out)?);
        let actor =
            console.ledger.signed_in(&cookie, &console.admin_token).await?.ok_or_else(Fault::signed_out)?;
        Ok(Self { ledger: console.ledger.clone(), actor, cookie })
    }
}

/// A form that the console's own script has sent.
pub(super) struct Action<T> {
    pub(super) ledger: Ledger,
    pub(super) caller: Caller,
    pub(super) cookie: SecretString,
    pub(super) form: T,
}

impl<T: DeserializeOwned> FromRequest<Console> for Action<T> {
    type Rejection = Fault;

    async fn from_request(request: Request, console: &Console) -> Result<Self> {
        let (mut parts, body) = request.into_parts();
        let Visit { ledger, actor, cookie } = Visit::from_request_parts(&mut parts, console).await?;
        if cookie_of(header_text(&parts.headers, KEY_HEADER)) != cookie.expose_secret() {
            return Err(Fault::new(
                StatusCode::UNAUTHORIZED,
                "The request lacks the key of this browser's sign-in.",
            ));
        }
        let (key, uri) = (parts.headers.remove("idempotency-key"), parts.uri.clone());
        let body = read_body(Request::from_parts(parts, body)).await?;
        let caller = Caller::of_request(actor, key.as_ref().map(|key| key.as_bytes()), uri.path(), &body)?;
        Ok(Self { ledger, caller, cookie, form: read_fields(&body)? })
    }
}

pub(super) async fn read_body(request: Request) -> Result<Bytes> {
    Bytes::from_request(request, &()).await.map_err(|error| Fault::new(error.status(), error.body_text()))
}

/// A field that was left blank counts as left out.
pub(super) fn read_fields<T: DeserializeOwned>(encoded: &[u8]) -> Result<T> {
    let filled = url::form_urlencoded::parse(encoded).filter(|(_, value)| !value.trim().is_empty());
    let filled = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(filled).finish();
    let fields = serde_urlencoded::Deserializer::new(url::form_urlencoded::parse(filled.as_bytes()));
    serde_path_to_error::deserialize(fields).map_err(|error| {
        let field = error.path().iter().next().map_or("request".to_owned(), ToString::to_string);
        Refusal::invalid(field, error.inner().to_string()).into()
    })
}

/// What the script does after an action: it shows the notice, on this page read again or on another.
#[derive(Serialize)]
pub(super) struct Done {
    notice: String,
    go: Option<String>,
}

impl Done {
    pub(super) fn saying(notice: impl Into<String>) -> Result<Self> {
        Ok(Self { notice: notice.into(), go: None })
    }

    pub(super) fn going(go: String, notice: impl Into<String>) -> Result<Self> {
        Ok(Self { notice: notice.into(), go: Some(go) })
    }
}

impl IntoResponse for Done {
    fn into_response(self) -> Response {
        Json(self).into_response()
    }
}

/// A path's parameters. One that is malformed names no page.
pub(super) struct Path<T>(pub(super) T);

impl<T: DeserializeOwned + Send> FromRequestParts<Console> for Path<T> {
    type Rejection = Fault;

    async fn from_request_parts(parts: &mut Parts, console: &Console) -> Result<Self> {
        let path = extract::Path::from_request_parts(parts, console).await;
        Ok(Self(path.map_err(|_| Refusal::NotFound("page"))?.0))
    }
}

pub(super) struct Query<T>(pub(super) T);

impl<T: DeserializeOwned> FromRequestParts<Console> for Query<T> {
    type Rejection = Fault;

    async fn from_request_parts(parts: &mut Parts, _: &Console) -> Result<Self> {
        read_fields(parts.uri.query().unwrap_or_default().as_bytes()).map(Self)
    }
}
