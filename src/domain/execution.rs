//! An execution, and the tool calls of it that act on the world.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::{
    Effect, ExecutionId, ExecutionStatus, InvocationId, InvocationStatus, Reason, Refusal, Repo, SessionId,
    SliceOutcome, TaskId, Usage, field,
};

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewExecution {
    pub(crate) input: String,
    pub(crate) project: Option<String>,
    pub(crate) agent: Option<String>,
    pub(crate) repo: Option<Repo>,
    /// Continues this session, after the executions that it already has.
    pub(crate) session_id: Option<SessionId>,
    /// Takes up this task and its files. It must be PLANNED, BLOCKED, or between two slices that are asked
    /// for. With another `session_id` or `agent` than its own, the task moves to that session or to a new one.
    pub(crate) task_id: Option<TaskId>,
    /// With `false` nothing runs until a slice is asked for, and then only that slice.
    pub(crate) auto_resume: Option<bool>,
    pub(crate) user: Option<String>,
}

impl NewExecution {
    pub(crate) fn validate(&self) -> Result<(), Refusal> {
        field::text("input", &self.input)?;
        field::optional_lines(&[("project", &self.project), ("agent", &self.agent), ("user", &self.user)])?;
        self.repo.as_ref().map_or(Ok(()), Repo::validate)
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Execution {
    pub(crate) id: ExecutionId,
    pub(crate) status: ExecutionStatus,
    pub(crate) reason: Option<Reason>,
    pub(crate) session_id: SessionId,
    pub(crate) task_id: Option<TaskId>,
    /// The execution whose subagent this is.
    pub(crate) parent_id: Option<ExecutionId>,
    /// The agent's final answer, once it is DONE.
    pub(crate) output: Option<String>,
    pub(crate) auto_resume: bool,
    /// How many times a worker has taken it up.
    pub(crate) slices: i32,
    pub(crate) usage: Usage,
    pub(crate) created_by: String,
    pub(crate) created_at: DateTime<Utc>,
    pub(crate) ended_at: Option<DateTime<Utc>>,
}

/// An execution after a slice that was asked for.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct SliceReport {
    pub(crate) outcome: SliceOutcome,
    #[serde(flatten)]
    pub(crate) execution: Execution,
}

/// One try at a call that is not safe to repeat. Calls that are safe are in the journal only.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Invocation {
    pub(crate) id: InvocationId,
    pub(crate) execution_id: ExecutionId,
    pub(crate) tool: String,
    pub(crate) arguments: Value,
    pub(crate) effect: Effect,
    pub(crate) status: InvocationStatus,
    /// A result that came after its execution had ended or moved on, which the model never saw.
    pub(crate) late_result: Option<String>,
    pub(crate) started_at: DateTime<Utc>,
    pub(crate) ended_at: Option<DateTime<Utc>>,
}

/// Why a person is asked about a call whose command vanished.
pub(crate) const COMMAND_LOST: &str =
    "The command started, and its process was lost before it gave a result, as happens when a host restarts.";

/// Why a person is asked about a call whose host cannot be reached.
pub(crate) fn host_unreachable(host: &str) -> String {
    format!(
        "The command was started on the host {host}, which cannot be reached. It may still be running there."
    )
}
