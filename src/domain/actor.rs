//! Who acts, and what each role may do.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{ProjectId, Refusal, Role, TokenId, field};

/// Known from a token, never from a request's body.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Actor {
    pub(crate) name: String,
    pub(crate) role: Role,
    /// The only project that this actor can see, if its token is limited to one.
    pub(crate) project: Option<ProjectId>,
}

/// Something that a role may be allowed to do. Every role may read.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Power {
    /// File work, and start, guide, retry or cancel it.
    Steer,
    /// Review a submission, answer an approval, reconcile a call.
    Judge,
    /// Tokens, contracts, local paths, and acting for other users.
    Administer,
}

impl Actor {
    pub(crate) fn of_admin_token() -> Self {
        Self { name: "admin".to_owned(), role: Role::Admin, project: None }
    }

    pub(crate) fn may(&self, power: Power) -> bool {
        match self.role {
            Role::Admin => true,
            Role::Reviewer => matches!(power, Power::Steer | Power::Judge),
            Role::Submitter => matches!(power, Power::Steer),
            Role::Viewer | Role::Agent | Role::Worker => false,
        }
    }

    /// `wish` completes "may not …".
    pub(crate) fn require(&self, power: Power, wish: &str) -> Result<(), Refusal> {
        if self.may(power) {
            return Ok(());
        }
        Err(Refusal::Forbidden(format!("A token with the role {} may not {wish}.", self.role)))
    }

    /// Another project's record looks the same as one that does not exist.
    pub(crate) fn sees(&self, project: ProjectId, noun: &'static str) -> Result<(), Refusal> {
        if self.project.is_none_or(|own| own == project) { Ok(()) } else { Err(Refusal::NotFound(noun)) }
    }

    /// The name by which private work is picked for it. Those who judge see all.
    pub(crate) fn limited_to(&self) -> Option<&str> {
        (!self.may(Power::Judge)).then_some(&self.name)
    }

    /// Whose memory and sandboxes a request uses.
    pub(crate) fn user<'a>(&'a self, asked: Option<&'a str>) -> Result<&'a str, Refusal> {
        match asked {
            Some(user) if user != self.name => {
                self.require(Power::Administer, "act for another user").map(|()| user)
            }
            _ => Ok(&self.name),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewToken {
    /// Recorded as the actor of all that the token does.
    pub(crate) name: String,
    pub(crate) role: Role,
    /// Limits the token to this project.
    pub(crate) project: Option<String>,
}

impl NewToken {
    pub(crate) fn validate(&self) -> Result<(), Refusal> {
        field::line("name", &self.name)?;
        field::optional_line("project", self.project.as_deref())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Token {
    pub(crate) id: TokenId,
    pub(crate) name: String,
    pub(crate) role: Role,
    pub(crate) project: Option<String>,
    pub(crate) created_at: DateTime<Utc>,
    pub(crate) revoked_at: Option<DateTime<Utc>>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub(crate) struct IssuedToken {
    /// The secret. It is shown this once; only its hash is stored.
    pub(crate) token: String,
    #[serde(flatten)]
    pub(crate) details: Token,
}

/// Signs one browser in to the console, as the token that asked for it.
#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub(crate) struct SignInLink {
    /// Put the daemon's URL before it. It works once.
    pub(crate) path: String,
    pub(crate) expires_at: DateTime<Utc>,
}
