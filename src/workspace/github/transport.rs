//! Requests to GitHub's REST API: pages, rate limits, and what a failure means.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use chrono::Utc;
use parking_lot::Mutex;
use reqwest::{
    Client, Method, StatusCode,
    header::{ETAG, HeaderMap, HeaderValue, IF_NONE_MATCH},
    redirect::Policy,
};
use secrecy::{ExposeSecret, SecretString};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use super::{ForgeError, Result};
use crate::domain::text::headline;

const TIMEOUT: Duration = Duration::from_secs(30);
const PAGE: usize = 100;
const MAX_PAGES: usize = 50;
const CACHE_BYTES: usize = 32 << 20;

pub(super) struct Transport {
    http: Client,
    root: Url,
    token: SecretString,
    /// GitHub may ban a token that goes on asking while it is limited.
    quiet_until: Mutex<Instant>,
    /// By path. An answer that has not changed does not count against the rate limit.
    answers: Mutex<HashMap<String, (HeaderValue, Vec<u8>)>>,
}

impl Transport {
    pub(super) fn new(root: Url, token: SecretString) -> reqwest::Result<Self> {
        let http = Client::builder()
            .user_agent(concat!("longhaul/", env!("CARGO_PKG_VERSION")))
            .redirect(Policy::none())
            .timeout(TIMEOUT);
        Ok(Self {
            http: http.build()?,
            root,
            token,
            quiet_until: Instant::now().into(),
            answers: Mutex::default(),
        })
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, path: &str) -> Result<T> {
        self.send(Method::GET, path, None).await
    }

    /// Pages are asked for by number: an unchanged page can come to have a successor, and no `Link` says so.
    pub(super) async fn list<P: DeserializeOwned, T>(
        &self,
        path: &str,
        items: fn(P) -> Vec<T>,
    ) -> Result<Vec<T>> {
        let mut all = Vec::new();
        for page in 1..=MAX_PAGES {
            all.extend(items(self.get(&format!("{path}?per_page={PAGE}&page={page}")).await?));
            if all.len() < page * PAGE {
                return Ok(all);
            }
        }
        Err(ForgeError::Refused(format!("GitHub lists {} or more items at {path}", all.len())))
    }

    pub(super) async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        body: Option<Value>,
    ) -> Result<T> {
        let left = self.quiet_until.lock().saturating_duration_since(Instant::now());
        if !left.is_zero() {
            return Err(ForgeError::Limited(left));
        }
        let mut request = self
            .http
            .request(method.clone(), format!("{}/{path}", self.root.as_str().trim_end_matches('/')))
            .bearer_auth(self.token.expose_secret())
            .header("accept", "application/vnd.github+json")
            .header("x-github-api-version", "2022-11-28");
        let known = self.answers.lock().get(path).filter(|_| method == Method::GET).cloned();
        if let Some((tag, _)) = &known {
            request = request.header(IF_NONE_MATCH, tag);
        }
        if let Some(body) = &body {
            request = request.json(body);
        }
        let what = format!("{method} /{}", path.split('?').next().unwrap_or_default());
        let lost = |error: reqwest::Error| {
            ForgeError::Failed(format!("GitHub did not answer {what}: {}", error.without_url()))
        };
        let response = request.send().await.map_err(lost)?;
        let (status, headers) = (response.status(), response.headers().clone());
        let mut bytes = Vec::from(response.bytes().await.map_err(lost)?);
        match (known, headers.get(ETAG)) {
            (Some((_, same)), _) if status == StatusCode::NOT_MODIFIED => bytes = same,
            _ if !status.is_success() => return Err(self.judge(&what, status, &headers, &bytes)),
            (_, Some(tag)) if method == Method::GET => {
                let mut answers = self.answers.lock();
                if answers.values().map(|(_, bytes)| bytes.len()).sum::<usize>() > CACHE_BYTES {
                    answers.clear();
                }
                answers.insert(path.to_owned(), (tag.clone(), bytes.clone()));
            }
            _ => {}
        }
        serde_json::from_slice(&bytes)
            .map_err(|error| ForgeError::Failed(format!("GitHub's answer to {what} cannot be read: {error}")))
    }

    fn judge(&self, what: &str, status: StatusCode, headers: &HeaderMap, body: &[u8]) -> ForgeError {
        let body: Value = serde_json::from_slice(body).unwrap_or_default();
        let errors = body["errors"].as_array().into_iter().flatten();
        let details =
            errors.map(|error| error["message"].as_str().map_or_else(|| error.to_string(), str::to_owned));
        let said: Vec<_> = body["message"].as_str().map(str::to_owned).into_iter().chain(details).collect();
        let said = headline(&said.join("; "), 500);
        if let Some(delay) = rate_limit(status, headers, &said) {
            *self.quiet_until.lock() = Instant::now() + delay;
            return ForgeError::Limited(delay);
        }
        let message = format!("GitHub answered {what} with {status}: {said}");
        if status.is_server_error() { ForgeError::Failed(message) } else { ForgeError::Refused(message) }
    }
}

/// A 403 is also the answer to a token that lacks a permission.
fn rate_limit(status: StatusCode, headers: &HeaderMap, said: &str) -> Option<Duration> {
    let number = |name: &str| headers.get(name)?.to_str().ok()?.parse::<i64>().ok();
    let seconds = match (
        status.as_u16(),
        number("retry-after"),
        number("x-ratelimit-remaining"),
        number("x-ratelimit-reset"),
    ) {
        (403 | 429, Some(seconds), ..) => seconds,
        (403 | 429, _, Some(0), Some(reset)) => reset.saturating_sub(Utc::now().timestamp()),
        (429, ..) => 60,
        (403, ..) if said.to_lowercase().contains("rate limit") => 60,
        _ => return None,
    };
    Some(Duration::from_secs(seconds.clamp(1, 3600).unsigned_abs()))
}
