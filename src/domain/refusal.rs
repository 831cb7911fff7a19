//! Why a request is turned down. A refused request changes nothing.

use std::fmt;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Refusal {
    /// Also for a record of a project that the actor cannot see.
    #[error("There is no such {0}.")]
    NotFound(&'static str),
    #[error("{0}")]
    Forbidden(String),
    #[error("{field}: {message}")]
    Invalid { field: String, message: String },
    /// The request is sound, but the record's state rules it out. `code` names the rule.
    #[error("{message}")]
    Conflict { code: &'static str, message: String },
}

impl Refusal {
    pub(crate) fn invalid(field: impl Into<String>, message: impl Into<String>) -> Self {
        Self::Invalid { field: field.into(), message: message.into() }
    }

    pub(crate) fn wrong_state(noun: &str, state: impl fmt::Display, wish: &str) -> Self {
        Self::Conflict {
            code: "wrong_state",
            message: format!("The {noun} is {state}, so it cannot {wish}."),
        }
    }
}
