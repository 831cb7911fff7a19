//! A journal as readers are shown it. It is kept apart from [`Entry`] so that the stored format can change.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::{Answer, Commit, Entry, InputSource, InvocationId, JournalLine, SessionId, WaitId, WaitRequest};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct TranscriptEntry {
    /// Its position in the session, from 1 and without gaps.
    pub(crate) seq: i32,
    pub(crate) at: DateTime<Utc>,
    #[serde(flatten)]
    pub(crate) said: Said,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema, strum::IntoStaticStr)]
#[serde(tag = "type", rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Said {
    Input {
        source: InputSource,
        text: String,
    },
    /// `model` is `provider:name`.
    Reply {
        model: String,
        text: String,
        /// What the model showed of its reasoning.
        #[serde(default, skip_serializing_if = "String::is_empty")]
        thinking: String,
        calls: Vec<Call>,
    },
    CallStarted {
        call_id: InvocationId,
        invocation_id: InvocationId,
    },
    CallLost {
        call_id: InvocationId,
    },
    CallEnded {
        call_id: InvocationId,
        text: String,
        is_error: bool,
    },
    Snapshot {
        commit: Commit,
    },
    /// Handlers have seen the call, and it goes on with these arguments.
    CallRewritten {
        call_id: InvocationId,
        arguments: Value,
    },
    /// Text was put into the model's requests, such as a workspace's instructions.
    Context {
        name: String,
        sha256: String,
    },
    /// From here on, the model sees this in place of the older steps.
    Compacted {
        summary: String,
    },
    WaitOpened {
        wait_id: WaitId,
        request: WaitRequest,
    },
    WaitAnswered {
        wait_id: WaitId,
        answer: Answer,
    },
    Notice {
        text: String,
    },
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Call {
    pub(crate) id: InvocationId,
    pub(crate) tool: String,
    pub(crate) arguments: Value,
}

/// An entry of a subagent's own session.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct SubagentEntry {
    pub(crate) subagent: String,
    pub(crate) session_id: SessionId,
    pub(crate) entry: TranscriptEntry,
}

/// A piece of a reply that is still being written. It is not stored and may be dropped.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Delta {
    /// The position of the last entry before it.
    pub(crate) after: i32,
    pub(crate) text: String,
}

impl From<JournalLine> for TranscriptEntry {
    fn from(JournalLine { seq, at, entry, .. }: JournalLine) -> Self {
        Self { seq, at, said: entry.into() }
    }
}

impl From<Entry> for Said {
    fn from(entry: Entry) -> Self {
        match entry {
            Entry::Input { source, text } => Self::Input { source, text: text.to_string() },
            Entry::Reply(reply) => Self::Reply {
                model: format!("{}:{}", reply.origin.provider, reply.origin.model),
                text: reply.text(),
                thinking: reply.thinking(),
                calls: reply
                    .calls()
                    .map(|call| Call {
                        id: call.id,
                        tool: call.name.clone(),
                        arguments: call.arguments.clone(),
                    })
                    .collect(),
            },
            Entry::CallStarted { call, invocation, .. } => {
                Self::CallStarted { call_id: call, invocation_id: invocation }
            }
            Entry::CallRewritten { call, arguments } => Self::CallRewritten { call_id: call, arguments },
            Entry::Context { name, sha256, .. } => Self::Context { name, sha256 },
            Entry::Compacted(compaction) => Self::Compacted { summary: compaction.summary.to_string() },
            Entry::CallLost { call } => Self::CallLost { call_id: call },
            Entry::CallEnded(end) => {
                Self::CallEnded { call_id: end.call, text: end.text.to_string(), is_error: end.is_error }
            }
            Entry::WaitOpened { wait, request, .. } => Self::WaitOpened { wait_id: wait, request },
            Entry::WaitAnswered { wait, answer } => Self::WaitAnswered { wait_id: wait, answer },
            Entry::Snapshot { commit, .. } => Self::Snapshot { commit },
            Entry::Forked { task, step } => {
                Self::Notice { text: format!("Forked from task {task} after its step {step}.") }
            }
            Entry::Notice { text } => Self::Notice { text },
        }
    }
}
