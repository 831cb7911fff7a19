//! A lease that a client outside the daemon takes on a task, and the commit that it hands in.

use base64::{Engine, prelude::BASE64_STANDARD};
use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{Claim, ClaimId, ClaimStatus, Commit, Refusal, SubmissionId, Task, TaskId, field};

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams, JsonSchema)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct OfferQuery {
    pub(crate) project: Option<String>,
    pub(crate) agent: Option<String>,
}

/// A task that can be claimed now.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Offer {
    pub(crate) task_id: TaskId,
    pub(crate) title: String,
    pub(crate) project: String,
    pub(crate) agent: String,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewClaim {
    /// By default the first in the queue that fits `project` and `agent`.
    #[schemars(with = "Option<String>")]
    pub(crate) task_id: Option<TaskId>,
    pub(crate) project: Option<String>,
    pub(crate) agent: Option<String>,
    /// How long the claim lasts from now and from each renewal: 1800 by default, and a day at most.
    pub(crate) seconds: Option<i32>,
}

impl NewClaim {
    pub(crate) fn lifetime_seconds(&self) -> Result<i32, Refusal> {
        Some(self.seconds.unwrap_or(1800))
            .filter(|seconds| (1..=86_400).contains(seconds))
            .ok_or_else(|| Refusal::invalid("seconds", "must be from 1 to 86400"))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct TaskClaim {
    pub(crate) id: ClaimId,
    pub(crate) status: ClaimStatus,
    /// A later claim's is larger.
    pub(crate) fence: i64,
    pub(crate) expires_at: DateTime<Utc>,
    /// The commit that the work must descend from.
    pub(crate) start: Commit,
    /// The repository lacks `start`; the claim's bundle has it.
    pub(crate) has_bundle: bool,
    /// The goal, and then what was said to the agent in this round: failed checks, comments and guidance.
    pub(crate) messages: Vec<String>,
    /// Why the commit was RETURNED.
    pub(crate) reason: Option<String>,
    pub(crate) submission_id: Option<SubmissionId>,
    pub(crate) task: Task,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct HandIn {
    /// All 40 digits. It must descend from the claim's `start`.
    pub(crate) commit: String,
    /// A git bundle with the commit, in base64. Without one, push the commit to the task's repository first.
    pub(crate) bundle: Option<String>,
    /// What you changed and why, for the person who reviews it. It becomes the commit message.
    pub(crate) summary: String,
    /// What shows that it works: ids of recorded evidence, or one observation per item.
    #[serde(default)]
    pub(crate) evidence: Vec<String>,
    /// What the goal asked for that is not done.
    #[serde(default)]
    pub(crate) known_gaps: Vec<String>,
    /// What could go wrong, or needs a careful look.
    #[serde(default)]
    pub(crate) risks: Vec<String>,
}

impl HandIn {
    /// The commit, the bundle's bytes, and the client's word on its work.
    pub(crate) fn read(&self) -> Result<(Commit, Option<Vec<u8>>, Claim), Refusal> {
        let Self { commit, bundle, summary, evidence, known_gaps, risks } = self.clone();
        let commit = commit.trim().to_ascii_lowercase();
        if commit.len() != 40 || !commit.bytes().all(|byte| byte.is_ascii_hexdigit()) {
            return Err(Refusal::invalid(
                "commit",
                "must be all 40 digits, as `git rev-parse HEAD` prints them",
            ));
        }
        field::text("summary", &summary)?;
        // The `base64` program wraps its lines.
        let bundle = bundle.map(|text| BASE64_STANDARD.decode(text.split_whitespace().collect::<String>()));
        let bundle = bundle
            .transpose()
            .map_err(|error| Refusal::invalid("bundle", format!("must be base64: {error}")))?;
        let claim = Claim { summary, evidence, known_gaps, risks };
        claim.validate_lists()?;
        Ok((Commit(commit), bundle, claim))
    }
}

/// What a ledger tool said to a claim's holder.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct ToolAnswer {
    pub(crate) text: String,
}
