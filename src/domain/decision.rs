//! What an agent chose and why, and a person's verdict on it.

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{DecisionId, DecisionStatus, Entry, ExecutionId, InputSource, Refusal, SessionId, TaskId, field};

const MAX_ALTERNATIVES: usize = 5;

// The comments below are what a model reads about the decision tool's arguments.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Proposal {
    /// The question that you settled, in one short line.
    pub(crate) title: String,
    /// What you chose. At most 2000 bytes, as are the rationale and each alternative.
    pub(crate) choice: String,
    /// Why, and what it costs.
    pub(crate) rationale: String,
    /// Up to 5 options that you turned down, each with the reason.
    #[serde(default)]
    pub(crate) alternatives: Vec<String>,
}

impl Proposal {
    pub(crate) fn validate(&self) -> Result<(), Refusal> {
        field::line("title", &self.title)?;
        field::note("choice", &self.choice)?;
        field::note("rationale", &self.rationale)?;
        if self.alternatives.len() > MAX_ALTERNATIVES {
            return Err(Refusal::invalid("alternatives", format!("must hold at most {MAX_ALTERNATIVES}")));
        }
        let mut alternatives = self.alternatives.iter().enumerate();
        alternatives.try_for_each(|(index, text)| field::note(&format!("alternatives[{index}]"), text))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Decision {
    pub(crate) id: DecisionId,
    pub(crate) project: String,
    pub(crate) task_id: Option<TaskId>,
    pub(crate) execution_id: ExecutionId,
    pub(crate) status: DecisionStatus,
    pub(crate) title: String,
    pub(crate) choice: String,
    pub(crate) rationale: String,
    pub(crate) alternatives: Vec<String>,
    /// `agent:NAME`.
    pub(crate) proposed_by: String,
    pub(crate) created_at: DateTime<Utc>,
    /// What came with the verdict.
    pub(crate) comment: Option<String>,
    pub(crate) judged_by: Option<String>,
    pub(crate) judged_at: Option<DateTime<Utc>>,
}

/// What a person sends with a verdict on a decision.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Ruling {
    /// It goes to the agent, if that is still at work.
    pub(crate) comment: Option<String>,
}

impl Ruling {
    /// The comment, unless it is blank.
    pub(crate) fn comment(&self) -> Result<Option<&str>, Refusal> {
        let comment = self.comment.as_deref().filter(|comment| !comment.trim().is_empty());
        comment.map(|comment| field::note("comment", comment).map(|()| comment)).transpose()
    }
}

/// What the agent is told of a verdict. A bare acceptance changes nothing for it, and is not worth a step.
pub(crate) fn verdict_for_agent(title: &str, is_accepted: bool, comment: Option<&str>) -> Option<Entry> {
    let text = if is_accepted {
        format!(include_str!("prompts/decision_accepted.md"), title = title, comment = comment?)
    } else {
        let comment = comment.unwrap_or("(They left no comment.)");
        format!(include_str!("prompts/decision_rejected.md"), title = title, comment = comment)
    };
    Some(Entry::input(InputSource::Review, text.trim_end()))
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct DecisionQuery {
    pub(crate) project: Option<String>,
    pub(crate) task: Option<TaskId>,
    pub(crate) session: Option<SessionId>,
    pub(crate) status: Option<DecisionStatus>,
    /// The first digits of an id.
    pub(crate) prefix: Option<String>,
    pub(crate) limit: Option<u16>,
    pub(crate) cursor: Option<String>,
}
