//! What was learned about a project.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{EvidenceId, ExecutionId, FactId, FactStatus, Refusal, TaskId, field};

const MAX_EVIDENCE: usize = 10;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Fact {
    pub(crate) id: FactId,
    pub(crate) project: String,
    /// The task that learned it.
    pub(crate) task_id: Option<TaskId>,
    pub(crate) execution_id: Option<ExecutionId>,
    /// Agents are shown only VALID facts.
    pub(crate) status: FactStatus,
    pub(crate) statement: String,
    pub(crate) evidence: Vec<EvidenceId>,
    /// A token's name, or `agent:NAME`.
    pub(crate) recorded_by: String,
    pub(crate) created_at: DateTime<Utc>,
    /// Why it no longer holds.
    pub(crate) reason: Option<String>,
    pub(crate) superseded_by: Option<FactId>,
    pub(crate) invalidated_by: Option<String>,
    pub(crate) invalidated_at: Option<DateTime<Utc>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewFact {
    pub(crate) statement: String,
    /// By default that of the task or of the superseded fact, or the token's project, or else `default`.
    pub(crate) project: Option<String>,
    pub(crate) task_id: Option<TaskId>,
    /// Evidence of the same project.
    #[serde(default)]
    pub(crate) evidence: Vec<EvidenceId>,
    /// A valid fact that this one invalidates.
    pub(crate) supersedes: Option<FactId>,
    /// Why that fact no longer holds. Required with `supersedes`.
    pub(crate) reason: Option<String>,
}

impl NewFact {
    pub(crate) fn validate(&self) -> Result<(), Refusal> {
        field::note("statement", &self.statement)?;
        field::optional_line("project", self.project.as_deref())?;
        if self.evidence.len() > MAX_EVIDENCE {
            return Err(Refusal::invalid("evidence", format!("must hold at most {MAX_EVIDENCE} ids")));
        }
        match (self.supersedes, &self.reason) {
            (Some(_), reason) => field::note("reason", reason.as_deref().unwrap_or_default()),
            (None, Some(_)) => Err(Refusal::invalid("reason", "is only for replacing an earlier fact")),
            (None, None) => Ok(()),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Invalidation {
    /// Why the fact no longer holds.
    pub(crate) reason: String,
}

impl Invalidation {
    pub(crate) fn validate(&self) -> Result<(), Refusal> {
        field::note("reason", &self.reason)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct FactQuery {
    pub(crate) project: Option<String>,
    pub(crate) task: Option<TaskId>,
    pub(crate) status: Option<FactStatus>,
    /// The first digits of an id.
    pub(crate) prefix: Option<String>,
    pub(crate) limit: Option<u16>,
    pub(crate) cursor: Option<String>,
}
