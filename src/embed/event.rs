//! What a host hears of its agent.

use futures::{Stream, stream};
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::mpsc;

use super::Error;
use crate::domain::{self, Entry, WaitId, WaitRequest};

/// Where a call of the agent ended.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Turn {
    /// With its final answer.
    Done(String),
    /// It goes on once these are answered.
    Paused(Vec<Pause>),
}

/// A tool call that waits for a person.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Pause {
    pub tool: String,
    pub arguments: Value,
    pub reason: String,
    /// It began before a crash, and its result is lost. Approving it runs it again.
    pub was_started: bool,
    pub(super) wait: WaitId,
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    pub arguments: Value,
}

#[derive(Clone, Debug)]
#[non_exhaustive]
pub enum Event {
    /// Also when a turn goes on after a pause or an error.
    TurnStarted,
    /// More of the reply that is being written. An [`Event::Notice`] in mid-reply tells of a retry, which starts
    /// the text again.
    Delta(String),
    /// The whole text of a reply.
    Message(String),
    ToolCall(ToolCall),
    #[non_exhaustive]
    ToolResult {
        id: String,
        text: String,
        is_error: bool,
    },
    ApprovalNeeded(Pause),
    /// For people: a retry, a fallback, a broken file or a compaction.
    Notice(String),
    TurnEnded(Turn),
    Error(Error),
    #[non_exhaustive]
    SessionSwitched {
        from: String,
        to: String,
    },
    #[non_exhaustive]
    SessionReplaced {
        from: String,
        to: String,
    },
    #[non_exhaustive]
    SessionClosed {
        id: String,
    },
}

impl ToolCall {
    pub(super) fn of(call: &domain::ToolCall) -> Self {
        Self { id: call.id.to_string(), name: call.name.clone(), arguments: call.arguments.clone() }
    }
}

impl Pause {
    pub(super) fn of(wait: WaitId, request: &WaitRequest) -> Option<Self> {
        let (WaitRequest::Approval(call) | WaitRequest::Reconciliation(call)) = request.clone() else {
            return None;
        };
        let was_started = matches!(request, WaitRequest::Reconciliation(_));
        Some(Self { tool: call.tool, arguments: call.arguments, reason: call.reason, was_started, wait })
    }
}

#[derive(Default)]
pub(super) struct Listeners(Mutex<Vec<mpsc::UnboundedSender<Event>>>);

impl Listeners {
    pub(super) fn subscribe(&self) -> impl Stream<Item = Event> + Send + Unpin + use<> {
        let (sender, mut receiver) = mpsc::unbounded_channel();
        self.0.lock().push(sender);
        stream::poll_fn(move |context| receiver.poll_recv(context))
    }

    /// `event` is made only if somebody listens.
    pub(super) fn tell(&self, event: impl Fn() -> Event) {
        self.0.lock().retain(|listener| listener.send(event()).is_ok());
    }

    pub(super) fn tell_of(&self, entry: &Entry) {
        match entry {
            Entry::Reply(reply) => {
                if !reply.text().is_empty() {
                    self.tell(|| Event::Message(reply.text()));
                }
                reply.calls().for_each(|call| self.tell(|| Event::ToolCall(ToolCall::of(call))));
            }
            Entry::CallEnded(end) => self.tell(|| Event::ToolResult {
                id: end.call.to_string(),
                text: end.text.to_string(),
                is_error: end.is_error,
            }),
            Entry::WaitOpened { wait, request, .. } => Pause::of(*wait, request)
                .into_iter()
                .for_each(|pause| self.tell(|| Event::ApprovalNeeded(pause.clone()))),
            Entry::Notice { text } => self.tell(|| Event::Notice(text.clone())),
            Entry::Compacted(_) => self.tell(|| Event::Notice("Older steps were summarised.".to_owned())),
            _ => {}
        }
    }
}
