//! One id type per noun.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use utoipa::ToSchema;
use uuid::Uuid;

macro_rules! ids {
    ($generate:path: $($name:ident),+) => {$(
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
        #[derive(Serialize, Deserialize, ToSchema, sqlx::Type)]
        #[serde(transparent)]
        #[sqlx(transparent)]
        pub(crate) struct $name(pub(crate) Uuid);

        impl $name {
            #[allow(dead_code, reason = "some ids are only ever derived from a call's")]
            pub(crate) fn generate() -> Self {
                Self($generate())
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }

        impl FromStr for $name {
            type Err = uuid::Error;

            fn from_str(text: &str) -> Result<Self, Self::Err> {
                text.parse().map(Self)
            }
        }
    )+};
}

// People type these, so they are random from the first digit and a short prefix names one.
ids!(Uuid::new_v4: TaskId, WaitId, SubmissionId, TokenId, NotifierId);
ids!(Uuid::new_v4: FactId, DecisionId, EvidenceId, SkillId, ClaimId);

// These key the busiest indexes, so they grow with time and inserts stay on recent pages.
ids!(Uuid::now_v7: ProjectId, SessionId, ExecutionId, InvocationId, WorkspaceId);
ids!(Uuid::now_v7: GateId, ReviewId, JobId, WorkerId, HostId);

/// The first eight digits of an id: how the CLI and branch names show it.
pub(crate) fn short(id: impl fmt::Display) -> String {
    id.to_string().chars().take(8).collect()
}

/// A git object name, in hex.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize, ToSchema, sqlx::Type)]
#[serde(transparent)]
#[sqlx(transparent)]
pub(crate) struct Commit(pub(crate) String);

impl fmt::Display for Commit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

/// The same bytes always give the same id.
pub(crate) fn id_of(bytes: impl AsRef<[u8]>) -> Uuid {
    let hash = Sha256::digest(bytes);
    uuid::Builder::from_random_bytes(std::array::from_fn(|index| hash[index])).into_uuid()
}
