//! A session as its host sets it up, and as it is shown.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use utoipa::{IntoParams, ToSchema};

use super::{
    ApprovalMode, Entry, Execution, ExecutionId, Refusal, Repo, Risk, SessionId, TaskId, Wait, field,
};

const MAX_CONTEXT_BYTES: usize = 16 << 10;

/// What a host may set for one session. It can narrow what the agent's settings allow, and never widen it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct SessionOptions {
    /// Replaces the agent's, unless its settings forbid that.
    pub(crate) system_prompt: Option<String>,
    /// The only tools to offer, of those that the agent has.
    pub(crate) tools: Option<Vec<String>>,
    /// Asks about these calls too.
    pub(crate) approval: Option<ApprovalRules>,
    /// Whatever the host knows, such as the organisation. The model, handlers and context sources see it.
    #[schema(value_type = Object)]
    pub(crate) context: Map<String, Value>,
    /// Change nothing before a plan is approved.
    pub(crate) plan: bool,
}

/// The same as an agent's `approval` setting.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ApprovalRules {
    pub(crate) mode: ApprovalMode,
    pub(crate) tools: Vec<String>,
    pub(crate) commands: Vec<String>,
    pub(crate) allow_commands: Vec<String>,
    pub(crate) levels: Vec<Risk>,
}

impl SessionOptions {
    pub(crate) fn validate(&self) -> Result<(), Refusal> {
        self.system_prompt
            .as_deref()
            .map_or(Ok(()), |prompt| field::text("options.system_prompt", prompt))?;
        self.tools.iter().flatten().try_for_each(|tool| field::line("options.tools", tool))?;
        if serde_json::to_string(&self.context).is_ok_and(|text| text.len() > MAX_CONTEXT_BYTES) {
            return Err(Refusal::invalid(
                "options.context",
                format!("must be at most {MAX_CONTEXT_BYTES} bytes as JSON"),
            ));
        }
        Ok(())
    }

    pub(crate) fn allows(&self, tool: &str) -> bool {
        self.tools.as_ref().is_none_or(|allowed| allowed.iter().any(|name| name == tool))
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct NewSession {
    pub(crate) project: Option<String>,
    pub(crate) agent: Option<String>,
    /// Replaces the agent's model: a name from the daemon's settings, or `provider:model`.
    pub(crate) model: Option<String>,
    /// The project's repository by default.
    pub(crate) repo: Option<Repo>,
    /// Whose memory and files it uses. The token's own name by default; only an admin may name another.
    pub(crate) user: Option<String>,
    pub(crate) options: SessionOptions,
}

impl NewSession {
    pub(crate) fn validate(&self) -> Result<(), Refusal> {
        field::optional_lines(&[
            ("project", &self.project),
            ("agent", &self.agent),
            ("model", &self.model),
            ("user", &self.user),
        ])?;
        self.repo.as_ref().map_or(Ok(()), Repo::validate)?;
        self.options.validate()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Session {
    pub(crate) id: SessionId,
    pub(crate) project: String,
    pub(crate) agent: String,
    pub(crate) model: Option<String>,
    pub(crate) user: String,
    pub(crate) repo: Option<Repo>,
    pub(crate) options: SessionOptions,
    /// Those that have not ended, in their order.
    pub(crate) open_executions: Vec<ExecutionId>,
    /// Its task, while that is unfinished.
    pub(crate) task_id: Option<TaskId>,
    pub(crate) created_at: DateTime<Utc>,
    /// A closed session can be read, and takes no more messages.
    pub(crate) closed_at: Option<DateTime<Utc>>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct SessionQuery {
    pub(crate) project: Option<String>,
    /// The token's own by default.
    pub(crate) user: Option<String>,
    pub(crate) limit: Option<u16>,
    pub(crate) cursor: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewMessage {
    pub(crate) text: String,
    /// Answer with server-sent events: the transcript as it grows, and last an `end` that holds the turn.
    #[serde(default)]
    pub(crate) stream: bool,
}

/// The execution of a message, once it has ended or a person is needed.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Turn {
    #[serde(flatten)]
    pub(crate) execution: Execution,
    /// What has to be answered for it to go on.
    pub(crate) waits: Vec<Wait>,
}

/// A line of an exported session, and of the library's journal file. A stored format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct JournalLine {
    pub(crate) seq: i32,
    pub(crate) at: DateTime<Utc>,
    pub(crate) format: i16,
    pub(crate) entry: Entry,
}

impl JournalLine {
    pub(crate) fn to_line(&self) -> String {
        serde_json::to_string(self).expect("entries have string keys") + "\n"
    }
}

/// How a session's patch begins. The snapshot that it leads to follows, on the same line.
pub(crate) const PATCH_HEADING: &str = "Snapshot: ";

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct DiffQuery {
    /// The snapshot that an earlier patch named. By default the commit that the session began at.
    pub(crate) since: Option<String>,
}
