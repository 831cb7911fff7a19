//! What a provider's error means: try again, shorten the context, or give up.

use std::{error::Error, iter, time::Duration};

use chrono::{DateTime, Utc};
use reqwest::{StatusCode, header::HeaderMap};
use rig_core::{ProviderError, ProviderResponseError, error::retryable_status, http_client};
use serde_json::Value;

use super::ModelError;

const OVERFLOW_CODES: [&str; 4] =
    ["context_length_exceeded", "exceed_context_size_error", "request_too_large", "string_above_max_length"];

/// Anthropic, Gemini, DeepSeek, Qwen, Ollama and vLLM have no code for an overflow, only words.
const OVERFLOW_PHRASES: [&str; 7] = [
    "prompt is too long",
    "context length",
    "context window",
    "context limit",
    "maximum model length",
    "exceeds the maximum number of tokens",
    "range of input length",
];

/// An error inside a stream has no status. It is taken to pass unless it has one of these codes.
const LASTING_CODES: [&str; 6] = [
    "invalid_request_error",
    "invalid_prompt",
    "authentication_error",
    "permission_error",
    "not_found_error",
    "billing_error",
];

/// A provider's word cannot park a task for longer than this.
const MAX_RETRY_AFTER: Duration = Duration::from_hours(24);

pub(super) fn classify(error: &ProviderError) -> ModelError {
    let unavailable = |message| ModelError::Unavailable { message, retry_after: None };
    if let Some(response) = error.provider_response() {
        return classify_response(response);
    }
    match error {
        ProviderError::Http(cause) => match &**cause {
            http_client::Error::InvalidContentType(kind) => {
                ModelError::Refused(format!("the server sent {kind:?} in place of a stream; check base_url"))
            }
            cause if error.is_retryable() => {
                unavailable(format!("the connection failed: {}", root_cause(cause)))
            }
            cause => ModelError::Refused(root_cause(cause)),
        },
        ProviderError::Request(cause) => ModelError::Refused(cause.to_string()),
        ProviderError::UnsupportedOption(option) => ModelError::Refused(option.to_string()),
        ProviderError::Truncated => unavailable("the stream ended before the reply did".to_owned()),
        error => unavailable(format!("the reply could not be read: {error}")),
    }
}

/// The outer errors say only that a request failed, and quote its URL, where Gemini's key is.
pub(super) fn root_cause(error: &(dyn Error + 'static)) -> String {
    iter::successors(Some(error), |&error| error.source()).last().unwrap_or(error).to_string()
}

fn classify_response(response: &ProviderResponseError) -> ModelError {
    let body = serde_json::from_str(&response.body).unwrap_or_else(|_| Value::from(response.body.trim()));
    let places = ["/error", "/response/error", "/0/error", "/detail"];
    let error = places.iter().filter_map(|place| body.pointer(place)).find(|error| !error.is_null());
    let error = error.unwrap_or(&body);
    let text = error["message"].as_str().or(error.as_str()).map_or_else(|| error.to_string(), str::to_owned);
    let has_code = |codes: &[&str]| {
        ["code", "type"].iter().filter_map(|field| error[field].as_str()).any(|code| codes.contains(&code))
    };
    let status_in_body = || StatusCode::from_u16(error["code"].as_u64()?.try_into().ok()?).ok();
    let status = response.status.filter(|status| !status.is_success());
    let status =
        status.or_else(|| status_in_body().filter(|code| code.is_client_error() || code.is_server_error()));

    let lower_case = text.to_lowercase();
    let says_overflow =
        has_code(&OVERFLOW_CODES) || OVERFLOW_PHRASES.iter().any(|words| lower_case.contains(words));
    let message = match status {
        Some(status) if text.is_empty() => format!("HTTP {status}"),
        Some(status) => format!("HTTP {}: {text}", status.as_u16()),
        None => text,
    };
    let status = status.map(|status| status.as_u16());
    let may_pass = match status {
        Some(_) => retryable_status(status),
        None => !response.refusal && !has_code(&LASTING_CODES),
    };
    // Gateways pass an overflow on as a 500. A rate limit may speak of the context too, and is none.
    if status == Some(413) || says_overflow && matches!(status, None | Some(400 | 422 | 500)) {
        ModelError::Overflow(message)
    } else if may_pass {
        let asked = response.headers.as_ref().and_then(retry_after).or_else(|| google_retry_delay(error));
        ModelError::Unavailable { message, retry_after: asked.map(|delay| delay.min(MAX_RETRY_AFTER)) }
    } else {
        ModelError::Refused(message)
    }
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let value = headers.get("retry-after")?.to_str().ok()?;
    match DateTime::parse_from_rfc2822(value) {
        Ok(date) => (date.to_utc() - Utc::now()).to_std().ok(),
        Err(_) => seconds(value),
    }
}

fn google_retry_delay(error: &Value) -> Option<Duration> {
    let delay = error["details"].as_array()?.iter().find_map(|detail| detail["retryDelay"].as_str())?;
    seconds(delay.strip_suffix('s')?)
}

fn seconds(text: &str) -> Option<Duration> {
    Duration::try_from_secs_f64(text.parse().ok()?).ok()
}
