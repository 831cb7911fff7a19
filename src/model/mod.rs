//! Asking a language model for its next reply.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;

use crate::domain::{Message, Reply, ToolSpec};

/// Everything that a model is shown. Equal requests are sent as equal bytes.
#[derive(Clone, Debug)]
pub(crate) struct Request {
    pub(crate) system: Arc<str>,
    pub(crate) messages: Arc<Vec<Message>>,
    pub(crate) tools: Vec<Arc<ToolSpec>>,
}

#[async_trait]
pub(crate) trait Model: Send + Sync {
    /// Returns one whole reply or an error, never a part of one. Dropping the future ends the call.
    async fn reply(&self, request: &Request, observer: &dyn Observer) -> Result<Reply, ModelError>;
}

/// Hears of a model call while it runs.
#[async_trait]
pub(crate) trait Observer: Send + Sync {
    /// More of the reply's text has arrived.
    fn delta(&self, text: &str);

    /// An attempt failed and another follows; text heard so far is void. `message` is a sentence
    /// for people that names the model, the error and what happens next.
    async fn setback(&self, message: String);
}

/// Why a model gave no reply. The text is the provider's own message where there is one.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum ModelError {
    /// Rate limits, overload, timeouts and broken streams: the same request may work later.
    #[error("{message}")]
    Unavailable { message: String, retry_after: Option<Duration> },
    /// The request does not fit the model's context window.
    #[error("{0}")]
    Overflow(String),
    /// A bad key, an unknown model or an invalid request: asking again cannot help.
    #[error("{0}")]
    Refused(String),
}
