//! What a tool call can do to the world.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// How far a call reaches. It decides what happens to a call whose result was lost in a crash.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, sqlx::Type)]
#[serde(rename_all = "snake_case")]
#[sqlx(type_name = "text", rename_all = "snake_case")]
pub(crate) enum Effect {
    /// Running it again, on the files of the last snapshot, is harmless.
    Repeatable,
    /// It changes the workspace and nothing else, so restoring the last snapshot undoes it.
    Confined,
    /// It may have reached the outside world, so only a person can say what happened.
    Outside,
}

/// How much harm a call can do. Approval policies ask by it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Risk {
    Low,
    High,
    Destructive,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ApprovalMode {
    /// Never ask.
    #[default]
    Auto,
    /// Ask for what the policy lists.
    Risk,
    /// Ask for every call.
    Step,
}
