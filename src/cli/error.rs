//! Why a command failed.

use std::{fmt::Display, io};

use crate::{
    client::{Address, ClientError},
    domain::Refusal,
};

#[derive(Debug, thiserror::Error)]
pub(crate) enum CliError {
    #[error(transparent)]
    Client(#[from] ClientError),
    #[error(transparent)]
    Refused(#[from] Refusal),
    #[error("{action}: {error}")]
    Io { action: String, error: io::Error },
    #[error("{0}")]
    Cannot(String),
}

impl CliError {
    /// For `map_err`. `action` is what could not be done, as in "cannot read FILE".
    pub(super) fn io(action: impl Display) -> impl FnOnce(io::Error) -> Self {
        move |error| Self::Io { action: action.to_string(), error }
    }

    /// Adds the command that mends the fault, where the daemon is this user's to start and stop.
    pub(super) fn with_remedy(self, address: &Address, program: &str) -> Self {
        let remedy = match &self {
            _ if address.is_given() => return self,
            Self::Client(error) if error.is_absence() => format!("start one with `{program} start`"),
            Self::Client(ClientError::Refused(problem))
                if problem.field.as_deref() == Some("model") && problem.detail.contains("restart") =>
            {
                format!("`{program} stop` stops it, and the next `run` starts it with your variables")
            }
            _ => return self,
        };
        Self::Cannot(format!("{self}; {remedy}"))
    }
}
