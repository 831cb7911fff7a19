//! Signing in, by a token or a one-time link, and out.

use askama::Template;
use axum::{
    Json, Router,
    extract::{Request, State},
    http::{HeaderMap, StatusCode, header},
    response::IntoResponse,
    routing::{get, post},
};
use serde::{Deserialize, de::IgnoredAny};

use super::{
    Console,
    fault::{Fault, Result},
    page::{Html, Layout},
    visit::{Action, Done, KEY_HEADER, cookie_name, cookie_of, header_text, read_body, read_fields},
};
use crate::{
    domain::Refusal,
    ledger::{COOKIE_LIFE, Credential, generate_secret},
};

pub(super) fn routes() -> Router<Console> {
    Router::new()
        .route("/sign-in", get(async || Layout::bare("Sign in", Html::of(&SignIn))).post(sign_in))
        .route("/sign-out", post(sign_out))
}

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignIn;

#[derive(Deserialize)]
struct Offer {
    token: Option<String>,
    code: Option<String>,
}

fn set_cookie(headers: &HeaderMap, value: &str, seconds: u64) -> [(header::HeaderName, String); 1] {
    let secure = if header_text(headers, "origin").starts_with("https:") { "; Secure" } else { "" };
    let name = cookie_name(headers);
    [(
        header::SET_COOKIE,
        format!("{name}={value}; Max-Age={seconds}; Path=/; HttpOnly; SameSite=Lax{secure}"),
    )]
}

async fn sign_in(State(console): State<Console>, headers: HeaderMap, request: Request) -> Result {
    // There is no key yet, but no other site can send the header at all.
    if !headers.contains_key(KEY_HEADER) {
        return Err(Refusal::Forbidden("Sign in from the console's own page.".to_owned()).into());
    }
    let Offer { token, code } = read_fields(&read_body(request).await?)?;
    let (credential, fault) = match (&token, &code) {
        (None, Some(code)) => (
            Credential::Link(code),
            "This link has been used, or has expired. `longhaul open` makes a new one.",
        ),
        _ => (
            Credential::Token(token.as_deref().unwrap_or_default().trim()),
            "The token is unknown or was revoked.",
        ),
    };
    let key = generate_secret();
    let cookie = cookie_of(&key);
    if !console.ledger.sign_in(credential, &cookie, &console.admin_token).await? {
        return Err(Fault::new(StatusCode::FORBIDDEN, fault));
    }
    Ok((set_cookie(&headers, &cookie, COOKIE_LIFE.as_secs()), Json(serde_json::json!({"key": key})))
        .into_response())
}

async fn sign_out(headers: HeaderMap, action: Action<IgnoredAny>) -> Result {
    action.ledger.sign_out(&action.cookie).await?;
    Ok((set_cookie(&headers, "", 0), Done::going("/sign-in".to_owned(), "Signed out.")).into_response())
}
