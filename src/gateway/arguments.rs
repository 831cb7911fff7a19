//! Making a model's arguments fit for the ledger.

use std::str::FromStr;

use serde::de::DeserializeOwned;
use serde_json::Value;
use uuid::Uuid;

use crate::{
    domain::{InvocationId, id_of},
    tool::{ToolError, parse},
};

/// The id of what a call records, so that a repeat after a crash records nothing new. It is a hash because
/// people name records by their first digits, which neighbouring calls have in common.
pub(super) fn record_id(invocation: InvocationId) -> Uuid {
    id_of(invocation.0)
}

/// A model may quote a NUL that a command printed. No text column holds one, and it is not worth a refusal.
pub(super) fn without_nul(text: &str) -> String {
    text.replace('\0', "\u{fffd}")
}

/// Reads arguments that are all to be stored as text.
pub(super) fn parse_text<A: DeserializeOwned>(arguments: &Value) -> Result<A, ToolError> {
    fn clean(value: &Value) -> Value {
        match value {
            Value::String(text) => without_nul(text).into(),
            Value::Array(items) => items.iter().map(clean).collect(),
            Value::Object(fields) => fields.iter().map(|(name, value)| (name, clean(value))).collect(),
            Value::Null | Value::Bool(_) | Value::Number(_) => value.clone(),
        }
    }
    parse(&clean(arguments))
}

pub(super) fn whole_id<T: FromStr>(field: &str, text: &str) -> Result<T, ToolError> {
    text.trim()
        .parse()
        .map_err(|_| ToolError::Invalid(format!("{field}: must be a whole id, as you were given it")))
}
