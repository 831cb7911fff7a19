//! The files and processes that an agent or a check may touch.

use std::{io, time::Duration};

use async_trait::async_trait;
use uuid::Uuid;

/// A workspace's files, and commands that run among them.
///
/// Paths are relative to the workspace, or absolute below the place where commands see it. A path
/// that leads out of it, by `..` or by a symlink, is refused.
#[async_trait]
pub(crate) trait Sandbox: Send + Sync {
    async fn read(&self, path: &str) -> Result<Vec<u8>, SandboxError>;

    /// Creates or replaces a file, and the folders above it.
    async fn write(&self, path: &str, content: Vec<u8>) -> Result<(), SandboxError>;

    /// Starts `command` unless one with its id was ever started on this host.
    async fn start(&self, command: Command) -> Result<(), SandboxError>;

    /// Waits up to `patience` for a command to end, and says how it stands.
    async fn wait(&self, id: CommandId, patience: Duration) -> Result<CommandState, SandboxError>;

    /// Ends a command and all that it started, and returns when they are gone.
    async fn stop(&self, id: CommandId) -> Result<(), SandboxError>;
}

/// Names one run of one command, on every host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct CommandId(pub(crate) Uuid);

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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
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
