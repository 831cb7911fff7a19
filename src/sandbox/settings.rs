//! The `sandbox` table of the settings.

use std::path::PathBuf;

use serde::{Deserialize, Deserializer, de::Error};

use crate::domain::Effect;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SandboxSettings {
    pub(crate) kind: SandboxKind,
    pub(crate) network: bool,
    /// More of the daemon's variables to pass to commands, by name.
    #[serde(deserialize_with = "variable_names")]
    pub(crate) env: Vec<String>,
    /// More paths that commands may read.
    #[serde(deserialize_with = "absolute_paths")]
    pub(crate) mounts: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum SandboxKind {
    /// Bubblewrap.
    #[default]
    Local,
    /// No confinement.
    Host,
}

impl Default for SandboxSettings {
    fn default() -> Self {
        Self { kind: SandboxKind::default(), network: true, env: Vec::new(), mounts: Vec::new() }
    }
}

impl SandboxSettings {
    /// How far a shell command can reach.
    pub(crate) fn shell_effect(&self) -> Effect {
        match (self.kind, self.network) {
            (SandboxKind::Local, false) => Effect::Confined,
            (SandboxKind::Local, true) | (SandboxKind::Host, _) => Effect::Outside,
        }
    }
}

fn variable_names<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let names = Vec::<String>::deserialize(deserializer)?;
    match names.iter().find_map(|name| name.split_once('=')) {
        Some((name, _)) => Err(D::Error::custom(format!("`env` takes names, not values: write \"{name}\""))),
        None => Ok(names),
    }
}

fn absolute_paths<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<PathBuf>, D::Error> {
    let paths = Vec::<PathBuf>::deserialize(deserializer)?;
    match paths.iter().find(|path| path.is_relative()) {
        Some(path) => Err(D::Error::custom(format!("the mount {} is not an absolute path", path.display()))),
        None => Ok(paths),
    }
}
