//! What the journal keeps about the agent's own session, and from that, what the agent must be told.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{calls::gist, session::Opened};
use crate::{
    adapter::{Oversight, keep, recall},
    domain::{Entry, ExecutionId, Message, SessionId, ToolCall, text::retell},
    runtime::Slice,
};

const NAME: &str = "acp_session";
const RECORD_BYTES: usize = 100_000;

#[derive(Default, Serialize, Deserialize)]
pub(super) struct State {
    /// A fork copies the journal, and must not go on in the same session of the agent's.
    owner: (SessionId, String),
    execution: ExecutionId,
    pub(super) acp_session: Option<String>,
    /// How many messages there were at the last prompt.
    told: usize,
    /// The first message of a turn that has not ended in order. The agent may have saved nothing of it.
    unsaved_from: Option<usize>,
    /// Calls that a person approved, each good for one request of this execution.
    passes: Vec<(String, Value)>,
    pub(super) failures: u32,
}

impl State {
    pub(super) fn recall(slice: &Slice<'_>, agent: &str) -> Self {
        let (owner, execution) = ((slice.session.id, agent.to_owned()), slice.session.execution);
        match recall::<Self>(slice, NAME).filter(|state| state.owner == owner) {
            Some(state) if state.execution == execution => state,
            Some(state) => Self { execution, passes: Vec::new(), failures: 0, ..state },
            None => {
                let conversation = slice.journal.conversation();
                let last_word =
                    conversation.messages().iter().rposition(|it| !matches!(it, Message::User(_)));
                Self { owner, execution, told: last_word.map_or(0, |at| at + 1), ..Self::default() }
            }
        }
    }

    pub(super) fn entry(&self, slice: &Slice<'_>) -> Entry {
        keep(slice, NAME, self)
    }

    pub(super) fn add_pass(&mut self, call: &ToolCall) {
        self.passes.push(gist(call));
    }

    pub(super) fn take_pass(&mut self, call: &ToolCall) -> bool {
        let wanted = gist(call);
        self.passes.iter().position(|pass| *pass == wanted).map(|at| self.passes.remove(at)).is_some()
    }

    /// Whether something has come in that the agent has not been told.
    pub(super) fn has_news(&self, slice: &Slice<'_>) -> bool {
        slice
            .journal
            .conversation()
            .messages()
            .iter()
            .skip(self.told)
            .any(|it| matches!(it, Message::User(_)))
    }

    /// Gives the turn's prompt.
    pub(super) fn begin_turn(&mut self, slice: &Slice<'_>, oversight: &Oversight, opened: &Opened) -> String {
        let (messages, summary) = {
            let conversation = slice.journal.conversation();
            (conversation.messages().clone(), conversation.summary().cloned())
        };
        let is_news =
            |(at, message): &(usize, &Message)| *at >= self.told && matches!(message, Message::User(_));
        let first_news = messages.iter().enumerate().find(is_news).map_or(messages.len(), |(at, _)| at);
        let record = |from: usize| {
            let known = messages.iter().enumerate().skip(from).filter(|it| !is_news(it));
            let summary = summary.iter().filter(|_| from == 0).cloned().map(Message::User);
            retell(&summary.chain(known.map(|(_, it)| it.clone())).collect::<Vec<_>>(), RECORD_BYTES)
        };
        let mut parts = Vec::new();
        let unsaved_from = if opened.is_loaded { self.unsaved_from } else { Some(0) };
        if unsaved_from == Some(0) {
            parts.push(oversight.system_prompt(slice) + &slice.host_context());
            parts.extend(
                (slice.is_task && !opened.has_tools).then(|| include_str!("../prompts/no_tools.md").into()),
            );
        }
        match unsaved_from.map(record).filter(|record| !record.is_empty()) {
            Some(record) if self.unsaved_from.is_some() => {
                parts.push(format!(include_str!("../prompts/broken_off.md"), record = record));
            }
            Some(record) => parts.push(format!(include_str!("../prompts/rebuilt.md"), record = record)),
            None => {}
        }
        parts.extend(messages.iter().skip(self.told).filter_map(|message| match message {
            Message::User(text) => Some(text.to_string()),
            Message::Assistant(_) | Message::Results(_) => None,
        }));
        parts.extend((first_news == messages.len()).then(|| include_str!("../prompts/go_on.md").into()));

        self.unsaved_from = unsaved_from.or(Some(first_news));
        (self.told, self.acp_session) = (messages.len(), Some(opened.id.clone()));
        parts.iter().map(|part| part.trim()).collect::<Vec<_>>().join("\n\n")
    }

    /// `is_saved` if the agent answered the prompt, and so had its chance to save the turn.
    pub(super) fn end_turn(&mut self, is_saved: bool) {
        self.failures = 0;
        self.unsaved_from.take_if(|_| is_saved);
    }
}
