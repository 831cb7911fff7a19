//! Why a call of the library failed.

use crate::{domain::ReasonCode, runtime::Halt};

/// Any error of the host's own.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

#[derive(Clone, Debug, thiserror::Error)]
#[error("{halt}")]
#[non_exhaustive]
pub struct Error {
    kind: ErrorKind,
    pub(super) halt: Halt,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ErrorKind {
    /// A setting, an argument or a file is wrong, or the call does not fit the session's state.
    Usage,
    /// It may work later, as after a provider's outage. [`Agent::resume`](super::Agent::resume) goes on.
    Unavailable,
    /// The turn cannot go on as it is: a bad key, a loop, or a middleware's refusal.
    Stopped,
}

impl Error {
    /// For a middleware that ends the turn.
    pub fn stop(message: impl Into<String>) -> Self {
        Self::halted(Halt::Failed(ReasonCode::Cancelled.because(message)))
    }

    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    pub(super) fn usage(message: impl ToString) -> Self {
        Self { kind: ErrorKind::Usage, ..Self::stop(message.to_string()) }
    }

    pub(super) fn halted(halt: Halt) -> Self {
        let may_pass = matches!(halt, Halt::Fault(_) | Halt::Outage { .. });
        Self { kind: if may_pass { ErrorKind::Unavailable } else { ErrorKind::Stopped }, halt }
    }
}
