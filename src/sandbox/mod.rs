//! The files and processes that an agent or a check may touch.

mod backchannel;
mod bubblewrap;
mod commands;
mod docker;
mod environment;
mod files;
#[cfg(test)]
pub(crate) mod fixture;
mod home;
mod kit;
mod launch;
mod open;
mod output;
mod ownership;
mod processes;
mod record;
mod settings;
mod shim;
mod stdio;
#[cfg(test)]
mod tests;
mod toolchains;
mod walk;

use std::{fmt, io, time::Duration};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use uuid::Uuid;

pub(crate) use self::{
    backchannel::{Backchannel, run_dial},
    bubblewrap::tool_folders,
    commands::{CommandRecord, Commands},
    docker::{Container, Containers, run_contained},
    open::{Place, Sandboxes},
    settings::{SandboxKind, SandboxSettings},
    shim::run_shim,
    stdio::{Group, Pipes, Program},
};

/// Where a confined command sees its workspace.
const WORKSPACE: &str = "/workspace";

/// A workspace's files, and commands that run among them.
///
/// Paths are relative to the workspace, or absolute below the place where commands see it. A path
/// that leads out of it, by `..` or by a symlink, is refused.
#[async_trait]
pub(crate) trait Sandbox: Send + Sync {
    async fn read(&self, path: &str) -> Result<Vec<u8>, SandboxError>;

    /// Creates or replaces a file, and the folders above it.
    async fn write(&self, path: &str, content: Vec<u8>) -> Result<(), SandboxError>;

    /// The selected paths, sorted; a folder's ends in `/`. Over `limit`, the shallowest are kept.
    async fn list(&self, selection: Selection, limit: usize) -> Result<Found<String>, SandboxError>;

    /// Up to `limit` matching lines of the selected text files, sorted by path and line.
    async fn search(&self, search: Search, limit: usize) -> Result<Found<MatchingLine>, SandboxError>;

    /// Starts `command` unless one with its id was ever started on this host.
    async fn start(&self, command: Command) -> Result<(), SandboxError>;

    /// Waits up to `patience` for a command to end, and says how it stands.
    async fn wait(&self, id: CommandId, patience: Duration) -> Result<CommandState, SandboxError>;

    /// Starts a program that is talked to over its standard streams, from the workspace's root. Unlike a
    /// command it has no record: it ends with its [`Pipes`], and with the daemon.
    async fn connect(&self, program: Program) -> Result<Pipes, SandboxError>;

    /// The same, for a program that may call the daemon, also with the network off.
    async fn connect_with_backchannel(&self, program: Program) -> Result<(Pipes, Backchannel), SandboxError>;

    /// Ends a command and all that it started, and returns when they are gone.
    async fn stop(&self, id: CommandId) -> Result<(), SandboxError>;
}

/// Part of a workspace, without `.git` and what `.gitignore` files exclude.
#[derive(Clone, Debug, Default)]
pub(crate) struct Selection {
    /// A folder or a file; empty for the root. It is selected even if it is ignored.
    pub(crate) path: String,
    /// Without a `/` it is matched against names; with one, against paths from `path` or from the root.
    pub(crate) glob: Option<String>,
    /// How many levels below `path` to go.
    pub(crate) depth: Option<usize>,
}

#[derive(Clone, Debug)]
pub(crate) struct Search {
    pub(crate) within: Selection,
    pub(crate) regex: String,
    pub(crate) ignore_case: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Found<T> {
    pub(crate) items: Vec<T>,
    /// A limit was reached, so there may be more.
    pub(crate) truncated: bool,
    /// How many files and folders were too large or could not be read.
    pub(crate) skipped: usize,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct MatchingLine {
    pub(crate) path: String,
    /// Counted from 1.
    pub(crate) number: u64,
    pub(crate) text: String,
}

/// Names one run of one command, on every host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct CommandId(pub(crate) Uuid);

impl fmt::Display for CommandId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Command {
    pub(crate) id: CommandId,
    /// Shell source, run from the workspace's root.
    pub(crate) script: String,
    pub(crate) timeout: Duration,
    /// It is meant to outlive the tool call that started it.
    pub(crate) background: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum CommandState {
    /// This host has no record of it.
    NeverStarted,
    Running {
        output: String,
    },
    Ended {
        end: CommandEnd,
        output: String,
    },
    /// It started, and vanished without a result: the host or the shim went down.
    Lost {
        output: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum CommandEnd {
    /// The exit code; 128 plus the signal's number if a signal ended it.
    Exited(i32),
    TimedOut,
    Stopped,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum SandboxError {
    /// The request was wrong, and its author can correct it: a missing file, a path outside the workspace.
    #[error("{0}")]
    Invalid(String),
    /// The sandbox cannot work on this host until a person changes something.
    #[error("{0}")]
    Unavailable(String),
    /// The host failed, for instance with a full disk. The same request may work later.
    #[error("{action}: {source}")]
    Io { action: String, source: io::Error },
}

impl SandboxError {
    /// For `map_err`: the host failed at `action`.
    fn io(action: impl Into<String>) -> impl FnOnce(io::Error) -> Self {
        move |source| Self::Io { action: action.into(), source }
    }
}

/// Runs disk or process work off the async runtime.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T, SandboxError> + Send + 'static,
) -> Result<T, SandboxError> {
    let joined = tokio::task::spawn_blocking(work).await;
    joined.map_err(io::Error::from).map_err(SandboxError::io("sandbox work was cut short"))?
}
