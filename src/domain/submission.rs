//! An agent's claim that a commit is ready, and what the daemon and people made of it.

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    ChangedFile, Commit, Evidence, ExecutionId, Flag, FlaggedFile, GateKind, GateStatus, LineComment,
    NewLineComment, Refusal, ReviewId, SubmissionId, SubmissionStatus, TaskId, Verdict, field, text::counted,
};

/// Each item of evidence becomes a record, in the transaction that files the submission.
const MAX_CLAIM_ITEMS: usize = 100;

// The comments below are what a model reads about the submission tool's arguments.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Claim {
    /// What you changed and why, for the person who reviews it. It becomes the commit message.
    pub(crate) summary: String,
    /// What shows that it works: ids from harness_evidence_record, or one observation per item.
    #[serde(default)]
    pub(crate) evidence: Vec<String>,
    /// What the goal asked for that is not done.
    #[serde(default)]
    pub(crate) known_gaps: Vec<String>,
    /// What could go wrong, or needs a careful look.
    #[serde(default)]
    pub(crate) risks: Vec<String>,
}

impl Claim {
    pub(crate) fn validate_lists(&self) -> Result<(), Refusal> {
        let lists = [("evidence", &self.evidence), ("known_gaps", &self.known_gaps), ("risks", &self.risks)];
        match lists.iter().find(|(_, items)| items.len() > MAX_CLAIM_ITEMS) {
            Some((name, _)) => {
                Err(Refusal::invalid(*name, format!("must hold at most {MAX_CLAIM_ITEMS} items")))
            }
            None => Ok(()),
        }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Submission {
    pub(crate) id: SubmissionId,
    pub(crate) task_id: TaskId,
    pub(crate) execution_id: ExecutionId,
    pub(crate) status: SubmissionStatus,
    pub(crate) commit: Commit,
    /// What the gates run on and what lands: `commit`, or its merge with work that has come since.
    pub(crate) candidate: Commit,
    /// The commit that the diff starts from.
    pub(crate) base: Commit,
    pub(crate) summary: String,
    pub(crate) known_gaps: Vec<String>,
    pub(crate) risks: Vec<String>,
    pub(crate) files: Vec<ChangedFile>,
    /// Those of the files that are tests or build files.
    pub(crate) flagged: Vec<FlaggedFile>,
    /// The diff stops early because it was too large to keep.
    pub(crate) diff_truncated: bool,
    /// The latest attempt at each gate, in the order in which they run.
    pub(crate) gates: Vec<Gate>,
    /// What the agent cited, and the output of every attempt at a gate.
    pub(crate) evidence: Vec<Evidence>,
    pub(crate) reviews: Vec<Review>,
    pub(crate) completed_by: Option<String>,
    pub(crate) created_at: DateTime<Utc>,
}

impl Submission {
    /// As in "2 files, +10 -3".
    pub(crate) fn size(&self) -> String {
        if self.files.is_empty() {
            return "no files changed".to_owned();
        }
        let added: u64 = self.files.iter().filter_map(|file| file.added).sum();
        let removed: u64 = self.files.iter().filter_map(|file| file.removed).sum();
        format!("{}, +{added} -{removed}", counted(self.files.len(), "file"))
    }

    pub(crate) fn flag_of(&self, file: &ChangedFile) -> Option<Flag> {
        let is_it = |flagged: &&FlaggedFile| {
            flagged.path == file.path || Some(&flagged.path) == file.renamed_from.as_ref()
        };
        self.flagged.iter().find(is_it).map(|flagged| flagged.flag)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct Gate {
    pub(crate) name: String,
    pub(crate) kind: GateKind,
    /// Its command, or a description of its rule or of who posts it.
    pub(crate) run: String,
    pub(crate) commit: Commit,
    pub(crate) status: GateStatus,
    pub(crate) attempt: i32,
    pub(crate) exit_code: Option<i32>,
    pub(crate) output: String,
    pub(crate) started_at: Option<DateTime<Utc>>,
    pub(crate) ended_at: Option<DateTime<Utc>>,
}

/// A trusted system's word on a gate that the contract gives to it.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct PostedGate {
    pub(crate) name: String,
    /// The whole name of the commit that was checked. It must be the submission's candidate.
    pub(crate) commit: Commit,
    /// PASSED or FAILED.
    pub(crate) status: GateStatus,
    /// With FAILED, this goes to the agent.
    pub(crate) output: Option<String>,
}

impl PostedGate {
    pub(crate) fn validate(&self) -> Result<(), Refusal> {
        if !matches!(self.status, GateStatus::Passed | GateStatus::Failed) {
            return Err(Refusal::invalid("status", "must be PASSED or FAILED"));
        }
        field::line("name", &self.name)?;
        field::comment("output", self.output.as_deref())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewReview {
    pub(crate) verdict: Verdict,
    /// With CHANGES_REQUESTED, this goes to the agent.
    pub(crate) comment: Option<String>,
    /// So do these, each with its file, its line's number and the line itself.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) comments: Vec<NewLineComment>,
}

impl NewReview {
    pub(crate) fn new(verdict: Verdict, comment: Option<String>) -> Self {
        Self { verdict, comment, comments: Vec::new() }
    }

    pub(crate) fn validate(&self) -> Result<(), Refusal> {
        field::comment("comment", self.comment.as_deref())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Review {
    pub(crate) id: ReviewId,
    pub(crate) verdict: Verdict,
    pub(crate) comment: Option<String>,
    pub(crate) comments: Vec<LineComment>,
    pub(crate) reviewer: String,
    pub(crate) created_at: DateTime<Utc>,
}
