//! The forge of the settings, with its secrets from the environment.

use std::sync::Arc;

use anyhow::Result;
use secrecy::SecretString;

use crate::{config::Settings, workspace::GitHub};

pub(super) fn github(settings: &Settings) -> Result<Option<Arc<GitHub>>> {
    let Some(github) = &settings.github else { return Ok(None) };
    let Some(token) = secret("token_env", &github.token_env) else { return Ok(None) };
    Ok(Some(Arc::new(GitHub::new(github, token)?)))
}

pub(super) fn webhook_secret(settings: &Settings) -> Option<SecretString> {
    secret("webhook_secret_env", settings.github.as_ref()?.webhook_secret_env.as_ref()?)
}

/// As with a model's key, work that does not need it goes on without it.
fn secret(setting: &str, variable: &str) -> Option<SecretString> {
    let value = std::env::var(variable).ok().filter(|value| !value.trim().is_empty());
    if value.is_none() {
        tracing::warn!("github.{setting} names the variable {variable}, which is not set");
    }
    value.map(|value| value.trim().into())
}
