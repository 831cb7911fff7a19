//! Tasks as an agent asks for them. It gives goals and checks; all else is inherited.

use schemars::JsonSchema;
use serde::Deserialize;

use super::{Check, Refusal, field, text::headline, validate_checks};

pub(crate) const MAX_TREE_DEPTH: i64 = 4;
pub(crate) const MAX_TREE_TASKS: i64 = 200;

// The comments below are what a model reads.
#[derive(Clone, Debug, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Subtask {
    /// All that its agent needs to know: it sees nothing of your conversation.
    pub(crate) goal: String,
    /// One line. Other subtasks of this call can name it in `depends_on`.
    pub(crate) title: Option<String>,
    /// Shell commands that must pass on its result.
    #[serde(default)]
    pub(crate) checks: Vec<Check>,
    /// Titles of other subtasks of this call, or ids of tasks. It starts when they are DONE, from their work.
    #[serde(default)]
    pub(crate) depends_on: Vec<String>,
}

impl Subtask {
    pub(crate) fn validate(&self) -> Result<(), Refusal> {
        field::text("goal", &self.goal)?;
        field::optional_line("title", self.title.as_deref())?;
        validate_checks("checks", &self.checks)
    }

    pub(crate) fn title(&self) -> String {
        self.title.clone().unwrap_or_else(|| headline(&self.goal, 72))
    }
}

/// What an agent may change about its own task's title, or about one of its children.
#[derive(Clone, Debug, Default)]
pub(crate) struct TaskUpdate {
    pub(crate) title: Option<String>,
    pub(crate) guidance: Option<String>,
    pub(crate) cancel: bool,
}

impl TaskUpdate {
    pub(crate) fn validate(&self) -> Result<(), Refusal> {
        if self.title.is_none() && self.guidance.is_none() && !self.cancel {
            return Err(Refusal::invalid("update", "needs `title`, `guidance` or `cancel`"));
        }
        field::optional_line("title", self.title.as_deref())?;
        self.guidance.as_deref().map_or(Ok(()), |guidance| field::text("guidance", guidance))
    }
}
