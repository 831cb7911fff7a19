//! A `[models.NAME]` table, and the `PROVIDER:MODEL` shorthand for one.

use std::{num::NonZeroU32, path::PathBuf, time::Duration};

use rig_core::catalog::Catalog;
use secrecy::SecretString;
use serde::{Deserialize, Deserializer, de::Error};

use super::{Provider, SetupError, endpoint::BaseUrl, price::Price, scripted};

/// Looks up an environment variable. A blank one counts as unset.
pub(super) type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

pub(super) fn process_environment(name: &str) -> Option<String> {
    std::env::var(name).ok()
}

fn read(environment: Environment, name: &str) -> Option<String> {
    environment(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

/// One model and how to call it. It names the key's variable and never holds the key.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct ModelSettings {
    pub(crate) provider: Provider,
    pub(crate) model: String,
    pub(crate) base_url: Option<BaseUrl>,
    #[serde(default, deserialize_with = "variable_name")]
    pub(crate) api_key_env: Option<String>,
    /// In tokens.
    pub(crate) context_window: Option<u64>,
    pub(crate) temperature: Option<f64>,
    pub(crate) max_output_tokens: Option<u64>,
    /// The longest that one attempt may take.
    #[serde(default = "default_timeout", with = "humantime_serde")]
    pub(crate) timeout: Duration,
    /// The longest that an attempt may go without more of its reply.
    #[serde(default = "default_idle_timeout", with = "humantime_serde")]
    pub(crate) idle_timeout: Duration,
    #[serde(default = "default_attempts")]
    pub(crate) attempts: NonZeroU32,
    #[serde(default = "default_backoff_min", with = "humantime_serde")]
    pub(crate) backoff_min: Duration,
    #[serde(default = "default_backoff_max", with = "humantime_serde")]
    pub(crate) backoff_max: Duration,
    pub(crate) price: Option<Price>,
    /// The most slices that use this model at once, on all daemons together.
    pub(crate) concurrency: Option<NonZeroU32>,
    /// The replies of a scripted model.
    pub(crate) script: Option<PathBuf>,
}

fn default_timeout() -> Duration {
    Duration::from_mins(5)
}

/// Reasoning models and local ones can be silent for minutes before their first token.
fn default_idle_timeout() -> Duration {
    Duration::from_mins(3)
}

fn default_attempts() -> NonZeroU32 {
    const { NonZeroU32::new(3).unwrap() }
}

fn default_backoff_min() -> Duration {
    Duration::from_secs(2)
}

fn default_backoff_max() -> Duration {
    Duration::from_secs(30)
}

/// People paste the key itself here, so the error does not repeat the value.
fn variable_name<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    let name = String::deserialize(deserializer)?;
    if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
        return Err(D::Error::custom("must be the name of an environment variable, not a key"));
    }
    Ok(Some(name))
}

impl ModelSettings {
    /// Settings for `PROVIDER:MODEL`, with the provider's usual variables for its key and URL.
    /// The text may come from an API caller, so it can name no file, URL or variable.
    pub(crate) fn from_shorthand(text: &str) -> Result<Self, SetupError> {
        Self::from_shorthand_in(text, &process_environment)
    }

    pub(super) fn from_shorthand_in(text: &str, environment: Environment) -> Result<Self, SetupError> {
        let parts = text.split_once(':').and_then(|(provider, model)| Some((provider.parse().ok()?, model)));
        let (provider, model): (Provider, _) = parts.ok_or_else(|| SetupError::Shorthand(text.to_owned()))?;
        let key_variable = provider.key_variable().filter(|name| read(environment, name).is_some());
        let settings = Self {
            provider,
            model: model.to_owned(),
            base_url: usual_url(provider, environment)?,
            api_key_env: key_variable.map(str::to_owned),
            context_window: None,
            temperature: None,
            max_output_tokens: None,
            timeout: default_timeout(),
            idle_timeout: default_idle_timeout(),
            attempts: default_attempts(),
            backoff_min: default_backoff_min(),
            backoff_max: default_backoff_max(),
            price: None,
            concurrency: None,
            script: None,
        };
        settings.check()?;
        Ok(settings)
    }

    /// In tokens: as set, or else as the provider publishes it.
    pub(crate) fn window(&self) -> u64 {
        const USUAL: u64 = 128_000;
        let vendor =
            if self.provider == Provider::OpenaiResponses { Provider::Openai } else { self.provider };
        let published =
            || Catalog::builtin().resolve(&format!("{vendor}/{}", self.model))?.context_window.map(u64::from);
        self.context_window.or_else(|| self.base_url.is_none().then(published)?).unwrap_or(USUAL)
    }

    /// Refuses values that the types allow and no call could work with.
    pub(super) fn check(&self) -> Result<(), SetupError> {
        let is_scripted = self.provider == Provider::Scripted;
        let fits_a_path = self.model.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
        let faults = [
            (
                self.price.is_some_and(|price| !price.is_sound()),
                "price",
                "must be dollars per million tokens, from 0 up",
            ),
            (self.model.trim().is_empty(), "model", "must not be empty"),
            (self.model.contains(char::is_control), "model", "must not hold control characters"),
            // Gemini takes the name as a part of the URL, which the name must not be able to change.
            (
                self.provider == Provider::Gemini && !fits_a_path,
                "model",
                "must hold only letters, digits, `-`, `.` and `_` for gemini",
            ),
            (
                is_scripted && self.script.is_none() && self.model != scripted::DEMO,
                "model",
                "must be `demo` for the scripted provider, unless the settings file gives a `script`",
            ),
            (!is_scripted && self.script.is_some(), "script", "is only for the scripted provider"),
            (
                self.temperature.is_some_and(|value| !value.is_finite() || value < 0.0),
                "temperature",
                "must be 0 or more",
            ),
            (self.context_window == Some(0), "context_window", "must be more than 0"),
            (self.max_output_tokens == Some(0), "max_output_tokens", "must be more than 0"),
            (self.timeout.is_zero(), "timeout", "must be more than 0"),
            (self.idle_timeout.is_zero(), "idle_timeout", "must be more than 0"),
        ];
        match faults.into_iter().find(|(is_fault, ..)| *is_fault) {
            Some((_, name, problem)) => Err(SetupError::invalid(name, problem)),
            None => Ok(()),
        }
    }

    /// The key to send, which is empty when there is none. The provider's usual key goes to
    /// another `base_url` only when `api_key_env` says so.
    pub(super) fn key(&self, environment: Environment) -> Result<SecretString, SetupError> {
        let usual = self.provider.key_variable().filter(|_| self.base_url.is_none());
        let Some(variable) = self.api_key_env.as_deref().or(usual) else {
            return Ok(SecretString::default());
        };
        match read(environment, variable) {
            Some(key) if key.chars().all(|c| c.is_ascii_graphic()) => Ok(key.into()),
            Some(_) => Err(SetupError::invalid(variable, "must hold only a key: ASCII with no spaces")),
            None => Err(SetupError::MissingKey { provider: self.provider, variable: variable.to_owned() }),
        }
    }
}

fn usual_url(provider: Provider, environment: Environment) -> Result<Option<BaseUrl>, SetupError> {
    let Some(variable) = provider.url_variable() else { return Ok(None) };
    let parse = if provider == Provider::Ollama { BaseUrl::from_ollama_host } else { BaseUrl::try_from };
    let url = read(environment, variable).map(parse).transpose();
    url.map_err(|problem| SetupError::invalid(variable, problem))
}
