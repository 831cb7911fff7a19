//! Asking a language model for its next reply.

mod decode;
mod encode;
mod endpoint;
pub(crate) mod estimate;
mod failure;
mod fallback;
mod price;
mod provider;
mod remote;
mod retry;
mod scripted;
mod settings;
#[cfg(test)]
mod tests;

use std::{io, path::PathBuf, sync::Arc, time::Duration};

use async_trait::async_trait;

pub(crate) use self::{fallback::with_fallbacks, provider::Provider, settings::ModelSettings};
use self::{remote::Remote, retry::Retrying, scripted::Scripted};
use crate::domain::{Message, Reply, ToolSpec};

/// The model that `settings` describe, with its timeouts and retries. This uses no network, but
/// it may read the disk: a script, and on first use the system's certificates.
pub(crate) fn connect(settings: &ModelSettings) -> Result<Arc<dyn Model>, SetupError> {
    connect_in(settings, &settings::process_environment)
}

fn connect_in(
    settings: &ModelSettings,
    environment: settings::Environment,
) -> Result<Arc<dyn Model>, SetupError> {
    settings.check()?;
    let model: Arc<dyn Model> = match settings.provider {
        Provider::Scripted => Arc::new(Scripted::load(settings)?),
        _ => Arc::new(Retrying::new(Remote::new(settings, settings.key(environment)?)?, settings)),
    };
    Ok(match settings.price {
        Some(price) => Arc::new(price::Priced { model, price }),
        None => model,
    })
}

/// Everything that a model is shown. Equal requests are sent as equal bytes.
#[derive(Clone, Debug, Default)]
pub(crate) struct Request {
    pub(crate) system: Arc<str>,
    /// Reference text in the user's role, before the history.
    pub(crate) preamble: Vec<Arc<str>>,
    pub(crate) messages: Arc<Vec<Message>>,
    /// Likewise after the history, where a change does not make the provider's cache miss.
    pub(crate) postscript: Vec<Arc<str>>,
    pub(crate) tools: Vec<Arc<ToolSpec>>,
    /// How many replies the conversation has had. None for a request that is no part of one, such as for a summary.
    pub(crate) turn: Option<usize>,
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

    /// More of the thinking before it has arrived.
    fn thought(&self, _text: &str) {}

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

/// Why settings give no model. No variant holds a key or a URL.
#[derive(Debug, thiserror::Error)]
pub(crate) enum SetupError {
    #[error("`{0}` is not PROVIDER:MODEL; the providers are {names}", names = Provider::names())]
    Shorthand(String),
    #[error("the {provider} provider needs an API key in the environment variable {variable}")]
    MissingKey { provider: Provider, variable: String },
    /// `name` is a setting or an environment variable.
    #[error("{name} {problem}")]
    Invalid { name: String, problem: &'static str },
    #[error("cannot read the script {}: {cause}", path.display())]
    UnreadableScript { path: PathBuf, cause: io::Error },
    #[error("{file}, line {line}: {problem}")]
    Script { file: String, line: usize, problem: String },
    #[error("cannot make an HTTP client: {0}")]
    Client(String),
}

impl SetupError {
    fn invalid(name: &str, problem: &'static str) -> Self {
        Self::Invalid { name: name.to_owned(), problem }
    }
}
