//! What a session's journal holds. The serialized form is a stored format, numbered by [`Entry::FORMAT`].

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    Answer, Claim, Commit, Compaction, Effect, ExecutionId, InputSource, InvocationId, PLAN, Reply, TODOS,
    TaskId, WaitId, WaitRequest, message::is_default,
};

/// `call` is always the id of a call in the latest reply.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Entry {
    /// Text for the model, from a person or from the daemon.
    Input {
        source: InputSource,
        text: Arc<str>,
    },
    Reply(Arc<Reply>),
    /// Handlers have seen an open call, and it goes on with these arguments.
    CallRewritten {
        call: InvocationId,
        arguments: Value,
    },
    /// The intent to act, recorded first. The first try at a call has the call's own id.
    CallStarted {
        call: InvocationId,
        invocation: InvocationId,
        effect: Effect,
    },
    /// The latest try at a call will never give a result, and its changes to the files are undone.
    CallLost {
        call: InvocationId,
    },
    CallEnded(CallEnd),
    WaitOpened {
        call: InvocationId,
        wait: WaitId,
        request: WaitRequest,
    },
    WaitAnswered {
        wait: WaitId,
        answer: Answer,
    },
    /// The workspace as it is from here on, and the commit that its own work is measured from.
    Snapshot {
        commit: Commit,
        base: Commit,
    },
    /// Text that is put into requests under `name` from here on. `text` is left out if it has not changed.
    Context {
        name: String,
        sha256: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        text: Option<Arc<str>>,
        execution: ExecutionId,
    },
    Compacted(Arc<Compaction>),
    /// All before this was copied from another task.
    Forked {
        task: TaskId,
        step: u32,
    },
    /// For people only, such as a model call that is being tried again.
    Notice {
        text: String,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct CallEnd {
    pub(crate) call: InvocationId,
    pub(crate) text: Arc<str>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub(crate) is_error: bool,
    /// The result, if it was too large to show and `text` is its head and tail.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) whole: Option<Arc<str>>,
    /// The call submitted the work, so the execution ends with this step.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) claim: Option<Claim>,
}

impl Entry {
    pub(crate) const FORMAT: i16 = 1;

    /// For a copy that goes to another user: takes out what came from this one's memory and files.
    pub(crate) fn forget_injected(&mut self) {
        let is_agents_own = |name: &str| [PLAN, TODOS].contains(&name);
        match self {
            Self::Context { name, text, .. } if !is_agents_own(name) => *text = Some("".into()),
            Self::Compacted(compaction) => {
                Arc::make_mut(compaction).lasting.contexts.retain(|name, _| is_agents_own(name))
            }
            _ => {}
        }
    }

    pub(crate) fn input(source: InputSource, text: impl Into<Arc<str>>) -> Self {
        Self::Input { source, text: text.into() }
    }

    pub(crate) fn call_ended(call: InvocationId, text: String, is_error: bool, claim: Option<Claim>) -> Self {
        Self::CallEnded(CallEnd { call, text: text.into(), is_error, whole: None, claim })
    }
}
