//! An agent that another agent starts for a part of its work.

use serde::{Deserialize, Serialize};

use super::{ExecutionId, SessionOptions};

/// A kind of subagent, as a `subagents/NAME.md` file describes it.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SubagentSpec {
    pub(crate) name: String,
    /// When to use it, for the agent that chooses.
    pub(crate) description: String,
    pub(crate) prompt: String,
    /// A name from the settings. Any other, and none, means its parent's.
    pub(crate) model: Option<String>,
    /// All of its parent's by default.
    pub(crate) tools: Option<Vec<String>>,
    pub(crate) steps: Option<u32>,
    pub(crate) workspace: Option<SubagentFiles>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum SubagentFiles {
    /// A copy of its parent's, whose changes return as a merge.
    Isolated,
    /// Its parent's own, while that waits.
    Shared,
}

/// What makes a session a subagent's. It is stored with the session.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct SubagentRole {
    pub(crate) name: String,
    pub(crate) prompt: String,
    pub(crate) steps: Option<u32>,
    /// 1 for the subagent of an agent that is none itself.
    pub(crate) depth: u32,
}

/// A subagent as its parent asks for it.
#[derive(Clone, Debug)]
pub(crate) struct NewSubagent {
    /// That of the call, so that a repeat starts no second one.
    pub(crate) id: ExecutionId,
    pub(crate) role: SubagentRole,
    pub(crate) input: String,
    pub(crate) model: Option<String>,
    pub(crate) options: SessionOptions,
    pub(crate) files: SubagentFiles,
    pub(crate) is_background: bool,
    /// The most subagents that may come of one execution, at all depths together.
    pub(crate) most: u32,
}
