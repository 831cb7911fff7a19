//! The `sandbox` table of the settings.

use std::path::PathBuf;

use bytesize::ByteSize;
use serde::{Deserialize, Deserializer, de::Error};

use crate::domain::Effect;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SandboxSettings {
    pub(crate) kind: SandboxKind,
    /// The kind that checks run in, if it is another.
    pub(crate) checks: Option<SandboxKind>,
    pub(crate) network: bool,
    /// More of the daemon's variables to pass to commands, by name.
    #[serde(deserialize_with = "variable_names")]
    pub(crate) env: Vec<String>,
    /// More paths that commands may read.
    #[serde(deserialize_with = "absolute_paths")]
    pub(crate) mounts: Vec<PathBuf>,
    /// This and the rest are for `docker`.
    #[serde(deserialize_with = "image")]
    pub(crate) image: String,
    #[serde(deserialize_with = "cpus")]
    pub(crate) cpus: f64,
    #[serde(deserialize_with = "memory")]
    pub(crate) memory: ByteSize,
    /// Threads count too.
    #[serde(deserialize_with = "processes")]
    pub(crate) processes: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum SandboxKind {
    /// Bubblewrap.
    #[default]
    Local,
    Docker,
    /// Files, and no commands.
    Store,
    /// No confinement.
    Host,
}

impl Default for SandboxSettings {
    fn default() -> Self {
        Self {
            kind: SandboxKind::default(),
            checks: None,
            network: true,
            env: Vec::new(),
            mounts: Vec::new(),
            image: "buildpack-deps:bookworm".to_owned(),
            cpus: 2.0,
            memory: ByteSize::gib(4),
            processes: 2048,
        }
    }
}

impl SandboxSettings {
    /// How far a shell command can reach. None if there is no shell.
    pub(crate) fn shell_effect(&self) -> Option<Effect> {
        match (self.kind, self.network) {
            (SandboxKind::Local | SandboxKind::Docker, false) => Some(Effect::Confined),
            (SandboxKind::Local | SandboxKind::Docker, true) | (SandboxKind::Host, _) => {
                Some(Effect::Outside)
            }
            (SandboxKind::Store, _) => None,
        }
    }

    pub(crate) fn for_checks(&self) -> Self {
        Self { kind: self.checks.unwrap_or(self.kind), ..self.clone() }
    }
}

fn image<'de, D: Deserializer<'de>>(deserializer: D) -> Result<String, D::Error> {
    let is_name = |name: &String| !name.is_empty() && !name.contains(char::is_whitespace);
    checked(deserializer, is_name, "`image` must be a name such as \"python:3.13\"")
}

fn cpus<'de, D: Deserializer<'de>>(deserializer: D) -> Result<f64, D::Error> {
    checked(deserializer, |cpus| (0.01..=10_000.0).contains(cpus), "`cpus` must be from 0.01 to 10000")
}

fn memory<'de, D: Deserializer<'de>>(deserializer: D) -> Result<ByteSize, D::Error> {
    let rule = "`memory` must be at least \"32MiB\"; a number with no unit is bytes";
    checked(deserializer, |memory| *memory >= ByteSize::mib(32), rule)
}

/// Docker needs a few itself to enter the container.
fn processes<'de, D: Deserializer<'de>>(deserializer: D) -> Result<u32, D::Error> {
    checked(deserializer, |processes| *processes >= 32, "`processes` must be at least 32")
}

fn checked<'de, D: Deserializer<'de>, T: Deserialize<'de>>(
    deserializer: D,
    holds: impl FnOnce(&T) -> bool,
    rule: &str,
) -> Result<T, D::Error> {
    Some(T::deserialize(deserializer)?).filter(holds).ok_or_else(|| D::Error::custom(rule))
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
