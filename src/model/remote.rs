//! One attempt at a reply from a provider over HTTP, within its deadlines.

use std::{sync::LazyLock, time::Duration};

use async_trait::async_trait;
use futures::TryStreamExt;
use humantime::format_duration;
use rig_core::{
    DynModel, ProviderError,
    catalog::Catalog,
    completion::ReplayTarget,
    message as rig,
    operation::Completion,
    providers::{
        anthropic::AnthropicConfig,
        gemini::GeminiConfig,
        ollama::OllamaConfig,
        openai::{
            OpenAIConfig,
            wire::{Auth, DEEPSEEK, Dialect, OPENAI},
        },
    },
    streaming::{CompletionStream, Item, StreamEvent},
    wire::Wire,
};
use rig_reqwest::ReqwestClient;
use secrecy::{ExposeSecret, SecretString};
use serde_json::{Value, json};
use tokio::time::timeout;
use tracing::{Dispatch, instrument::WithSubscriber};

use super::{
    Model, ModelError, ModelSettings, Observer, Provider, Request, SetupError, decode,
    encode::{self, Target},
    failure,
};
use crate::domain::{Origin, Reply, text::headline};

const QWEN: Dialect =
    Dialect::gateway("qwen", "https://dashscope-intl.aliyuncs.com/compatible-mode/v1", "DASHSCOPE_API_KEY");

/// Anthropic's API requires a limit. This is for models whose own rig does not know.
const ANTHROPIC_OUTPUT_TOKENS: u64 = 8192;
const MAX_ERROR_CHARS: usize = 1000;
/// A shorter key is a placeholder for a server that checks none, and would match ordinary words.
const MIN_SECRET_BYTES: usize = 6;

static HTTP: LazyLock<Result<ReqwestClient, String>> = LazyLock::new(|| {
    let client = reqwest::Client::builder()
        .user_agent(concat!("longhaul/", env!("CARGO_PKG_VERSION")))
        .connect_timeout(Duration::from_secs(20))
        // A redirect would carry the key to a host that the settings do not name.
        .redirect(reqwest::redirect::Policy::none());
    client.build().map(ReqwestClient::from).map_err(|error| failure::root_cause(&error))
});

pub(super) struct Remote {
    model: DynModel<Completion>,
    target: Target,
    settings: ModelSettings,
    extra_fields: Option<Value>,
    key: SecretString,
}

impl Remote {
    pub(super) fn new(settings: &ModelSettings, key: SecretString) -> Result<Self, SetupError> {
        let (model, rig_origin) = rig_model(settings, key.expose_secret())?;
        let origin = Origin { provider: settings.provider.to_string(), model: settings.model.clone() };
        let target = Target { origin, rig_origin };
        Ok(Self { model, target, settings: settings.clone(), extra_fields: extra_fields(settings), key })
    }

    async fn stream(&self, request: &Request, observer: &dyn Observer) -> Result<Reply, ModelError> {
        let mut encoded = encode::request(request, &self.target)?;
        encoded.temperature = self.settings.temperature;
        encoded.max_tokens = self.settings.max_output_tokens;
        encoded.additional_params = self.extra_fields.clone();
        let classify = |error| failure::classify(&error);
        let mut stream = self.model.stream(encoded).map_err(classify)?;
        let idle = self.settings.idle_timeout;
        loop {
            let event = timeout(idle, next_event(&mut stream)).await;
            match event.map_err(|_| late("made no progress for", idle))?.map_err(classify)? {
                Some(StreamEvent::Text { text, .. }) => observer.delta(&text),
                Some(StreamEvent::Reasoning { text, .. }) => observer.thought(&text),
                Some(_) => {}
                None => break,
            }
        }
        let response = stream.finish().await.map_err(classify)?;
        decode::reply(response, request, self.settings.provider, self.target.origin.clone())
    }

    /// Makes a provider's words fit to store and show: one short line, without the key.
    fn tidy(&self, mut error: ModelError) -> ModelError {
        let (ModelError::Unavailable { message, .. }
        | ModelError::Overflow(message)
        | ModelError::Refused(message)) = &mut error;
        let key = self.key.expose_secret();
        if key.len() >= MIN_SECRET_BYTES {
            *message = message.replace(key, "[key]");
        }
        *message = headline(&message.split_whitespace().collect::<Vec<_>>().join(" "), MAX_ERROR_CHARS);
        error
    }
}

#[async_trait]
impl Model for Remote {
    async fn reply(&self, request: &Request, observer: &dyn Observer) -> Result<Reply, ModelError> {
        let limit = self.settings.timeout;
        let outcome = timeout(limit, self.stream(request, observer)).await;
        outcome
            .unwrap_or_else(|_| Err(late("was not finished after", limit)))
            .map_err(|error| self.tidy(error))
    }
}

fn late(how: &str, limit: Duration) -> ModelError {
    ModelError::Unavailable {
        message: format!("the reply {how} {}", format_duration(limit)),
        retry_after: None,
    }
}

/// Skips pings and whatever else adds nothing to the reply.
async fn next_event(stream: &mut CompletionStream) -> Result<Option<StreamEvent>, ProviderError> {
    loop {
        // rig logs a provider's errors verbatim, and those can quote the key.
        match stream.try_next().with_subscriber(Dispatch::none()).await? {
            Some(Item::Event(event)) => return Ok(Some(event)),
            Some(Item::Unknown(_)) => {}
            None => return Ok(None),
        }
    }
}

fn rig_model(settings: &ModelSettings, key: &str) -> Result<(DynModel<Completion>, rig::Origin), SetupError> {
    let http = HTTP.clone().map_err(SetupError::Client)?;
    let name = &settings.model;
    let root_or =
        |usual: &str| settings.base_url.as_ref().map_or(usual.to_owned(), |url| url.root(settings.provider));
    let openai = |dialect: &Dialect| {
        let config = OpenAIConfig::with_key(dialect, key).with_auth(Auth::OptionalBearer);
        config.with_base_url(root_or(dialect.base_url)).connect(http.clone())
    };
    Ok(match settings.provider {
        Provider::Openai => erase(openai(&OPENAI).chat(name)),
        Provider::OpenaiResponses => erase(openai(&OPENAI).responses(name)),
        Provider::Deepseek => erase(openai(&DEEPSEEK).chat(name)),
        Provider::Qwen => erase(openai(&QWEN).chat(name)),
        Provider::Anthropic => {
            let mut config = AnthropicConfig::new(key);
            config.base_url = root_or(&config.base_url);
            let mut model = config.connect(http).completion(name);
            model.wire = model.wire.with_prompt_caching();
            model.wire.default_max_tokens.get_or_insert(ANTHROPIC_OUTPUT_TOKENS);
            erase(model)
        }
        Provider::Gemini => {
            let mut config = GeminiConfig::new(key);
            config.base_url = root_or(&config.base_url);
            erase(config.connect(http).completion(name))
        }
        Provider::Ollama => {
            let mut config = OllamaConfig::new().with_api_key(key);
            config.base_url = root_or(&config.base_url);
            erase(config.connect(http).native_completion(name))
        }
        Provider::Scripted => {
            return Err(SetupError::invalid("provider", "is scripted, which has no server"));
        }
    })
}

fn erase<W>(model: rig_core::Model<W>) -> (DynModel<Completion>, rig::Origin)
where
    W: Wire<Op = Completion> + ReplayTarget,
    rig_core::Model<W>: Into<DynModel<Completion>>,
{
    let origin = rig::Origin::new(model.wire.api(), model.wire.provider(), model.wire.model());
    (model.into(), origin)
}

fn extra_fields(settings: &ModelSettings) -> Option<Value> {
    match settings.provider {
        // Ollama silently drops what does not fit its own, small default window.
        Provider::Ollama => settings.context_window.map(|tokens| json!({ "num_ctx": tokens })),
        // Reasoning then comes back encrypted, so that a history does not depend on what OpenAI
        // still keeps. Models that do not reason may refuse the request for it.
        Provider::OpenaiResponses => {
            let model = Catalog::builtin().resolve(&format!("openai/{}", settings.model));
            model.is_some_and(|model| model.reasoning.supported).then(|| json!({ "store": false }))
        }
        Provider::Openai
        | Provider::Anthropic
        | Provider::Gemini
        | Provider::Deepseek
        | Provider::Qwen
        | Provider::Scripted => None,
    }
}
