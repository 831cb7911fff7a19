//! What a model reads and writes, in a form that belongs to no provider.
//!
//! A [`Reply`] is stored in the journal as it is serialized here, so its fields are a stored format.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::InvocationId;

/// One item of a model's context.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Message {
    User(Arc<str>),
    Assistant(Arc<Reply>),
    /// The results of every call in the reply before it, in the order of the calls.
    Results(Vec<CallResult>),
}

/// The answer to one tool call, as the model sees it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct CallResult {
    pub(crate) call: InvocationId,
    pub(crate) text: Arc<str>,
    pub(crate) is_error: bool,
}

/// One whole answer of a model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Reply {
    pub(crate) parts: Vec<Part>,
    pub(crate) origin: Origin,
    pub(crate) finish: Finish,
    pub(crate) usage: TokenUsage,
}

impl Reply {
    pub(crate) fn calls(&self) -> impl Iterator<Item = &ToolCall> {
        self.parts.iter().filter_map(|part| match part {
            Part::Call(call) => Some(call),
            Part::Text { .. } | Part::Thinking { .. } | Part::Opaque { .. } => None,
        })
    }

    pub(crate) fn thinking(&self) -> String {
        let texts = self.parts.iter().filter_map(|part| match part {
            Part::Thinking { text, .. } => Some(text.as_str()),
            Part::Text { .. } | Part::Call(_) | Part::Opaque { .. } => None,
        });
        texts.collect()
    }

    /// The text meant for the reader, without thinking.
    pub(crate) fn text(&self) -> String {
        let texts = self.parts.iter().filter_map(|part| match part {
            Part::Text { text, .. } => Some(text.as_str()),
            Part::Call(_) | Part::Thinking { .. } | Part::Opaque { .. } => None,
        });
        texts.collect()
    }
}

/// A piece of a reply. `native` is the provider's own form of it, with any signature; it goes back
/// verbatim to the model that made it and to no other.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Part {
    Text {
        text: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        native: Option<Value>,
    },
    Thinking {
        text: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        native: Option<Value>,
    },
    Call(ToolCall),
    /// Something that only the provider understands.
    Opaque {
        native: Value,
    },
}

/// A model's request to run a tool.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ToolCall {
    /// Our own id. Providers' ids can be missing or repeat.
    pub(crate) id: InvocationId,
    pub(crate) provider_id: String,
    pub(crate) name: String,
    pub(crate) arguments: Value,
    /// The arguments as sent, when they were not whole JSON. Such a call never runs.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) invalid_arguments: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) native: Option<Value>,
}

/// Which model wrote a reply.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub(crate) provider: String,
    pub(crate) model: String,
}

/// Why a model stopped writing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Finish {
    /// It had said all that it wanted to, tool calls included.
    Stop,
    /// It reached the output limit.
    Length,
    /// The provider withheld or cut the reply.
    Filtered,
    Other(String),
}

/// The tokens of one model call.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct TokenUsage {
    /// The whole prompt, cached or not.
    pub(crate) input: u64,
    pub(crate) output: u64,
    /// The part of `input` that was read from the provider's cache.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) cached: u64,
    /// Billionths of a dollar, if the model has a price.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) nano_usd: Option<u64>,
    /// The provider reported nothing, so these are counted from the text's length.
    #[serde(skip_serializing_if = "is_default")]
    pub(crate) estimated: bool,
}

impl std::ops::Add for TokenUsage {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self {
            input: self.input.saturating_add(other.input),
            output: self.output.saturating_add(other.output),
            cached: self.cached.saturating_add(other.cached),
            nano_usd: self.nano_usd.zip(other.nano_usd).map(|(ours, theirs)| ours.saturating_add(theirs)),
            estimated: self.estimated || other.estimated,
        }
    }
}

pub(super) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

/// A tool as it is described to a model.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ToolSpec {
    pub(crate) name: String,
    pub(crate) description: String,
    /// A JSON Schema of the arguments.
    pub(crate) parameters: Value,
}
