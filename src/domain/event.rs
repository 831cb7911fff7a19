//! The feed of lifecycle events.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    Commit, DecisionId, DecisionStatus, EvidenceId, ExecutionId, ExecutionStatus, FactId, GateStatus, Reason,
    Role, SkillId, SkillStatus, SliceOutcome, SubmissionId, TaskId, TaskStatus, TokenId, Verdict, WaitId,
    WaitKind, WaitStatus,
};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Event {
    /// Its place in the feed. Numbers are given after the commit, so a reader that goes by them misses none.
    pub(crate) id: i64,
    pub(crate) at: DateTime<Utc>,
    pub(crate) project: Option<String>,
    pub(crate) task_id: Option<TaskId>,
    pub(crate) execution_id: Option<ExecutionId>,
    /// The name of the token that caused it; null when the daemon did.
    pub(crate) actor: Option<String>,
    #[serde(flatten)]
    pub(crate) happened: Happened,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema, strum::IntoStaticStr)]
#[serde(tag = "type", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Happened {
    TaskCreated {
        title: String,
    },
    TaskChanged {
        status: TaskStatus,
        reason: Option<Reason>,
    },
    GuidanceGiven,
    TaskEdited,
    DependencyAdded {
        depends_on: TaskId,
    },
    DependencyRemoved {
        depends_on: TaskId,
    },
    SignalSent {
        name: String,
    },
    Completed {
        submission_id: SubmissionId,
    },
    ExecutionCreated,
    SliceEnded {
        outcome: SliceOutcome,
        worker: String,
    },
    /// A worker died or froze, and its lease was taken back.
    LeaseRevoked {
        worker: String,
    },
    ExecutionEnded {
        status: ExecutionStatus,
        reason: Option<Reason>,
    },
    WaitOpened {
        wait_id: WaitId,
        kind: WaitKind,
    },
    WaitClosed {
        wait_id: WaitId,
        status: WaitStatus,
    },
    Submitted {
        submission_id: SubmissionId,
        commit: Commit,
    },
    GateChanged {
        submission_id: SubmissionId,
        name: String,
        status: GateStatus,
    },
    Reviewed {
        submission_id: SubmissionId,
        verdict: Verdict,
    },
    /// Or opened again.
    PullRequestOpened {
        url: String,
    },
    /// Its CI or its reviewers sent the task back to its agent.
    PullRequestReturned {
        submission_id: SubmissionId,
        cause: String,
    },
    Delivered {
        submission_id: SubmissionId,
        branch: String,
        commit: Commit,
    },
    FactRecorded {
        fact_id: FactId,
    },
    FactInvalidated {
        fact_id: FactId,
    },
    DecisionProposed {
        decision_id: DecisionId,
        title: String,
    },
    DecisionJudged {
        decision_id: DecisionId,
        status: DecisionStatus,
    },
    /// By an agent or a person. A gate's output comes with `gate_changed`.
    EvidenceRecorded {
        evidence_id: EvidenceId,
    },
    /// A stored skill was proposed, promoted or retired.
    SkillChanged {
        skill_id: SkillId,
        name: String,
        status: SkillStatus,
    },
    ProjectChanged,
    TokenIssued {
        token_id: TokenId,
        name: String,
        role: Role,
    },
    TokenRevoked {
        token_id: TokenId,
    },
}
