//! A session as its journal leaves it: what the model has seen, and what is still to do.
//!
//! This fold is the only reader of a journal's meaning, so a fresh start and a resume are the same thing.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::Arc,
};

use sha2::{Digest, Sha256};

use super::{
    Answer, CallEnd, CallQuestion, CallResult, Claim, Commit, Compaction, Effect, Entry, ExecutionId,
    InputSource, InvocationId, Message, Origin, TokenUsage, ToolCall, WaitId, WaitRequest,
    compaction::{Injected, Lasting},
};

/// The context that holds the approved plan. Like a grant, it ends with the request that it was for.
pub(crate) const PLAN: &str = "plan";
pub(crate) const TODOS: &str = "todos";
const REMEMBERED_GUIDANCE: usize = 3;

#[derive(Clone, Debug, Default)]
pub(crate) struct Conversation {
    /// Whole steps only: every call in here has its result.
    messages: Arc<Vec<Message>>,
    /// The calls of the latest reply, until the last of them has a result.
    step: Vec<OpenCall>,
    /// Inputs that came in mid-step. Providers want a call's result straight after the call.
    deferred: Vec<Arc<str>>,
    claim: Option<Claim>,
    /// Stands for the messages before these.
    summary: Option<Arc<str>>,
    lasting: Lasting,
    /// The last that was folded.
    snapshot: Option<Commit>,
    /// That of the last entry.
    position: i32,
    /// For each message, a position from which the journal can be folded to give it and all after it.
    starts: Vec<i32>,
    /// The tokens of the last reply's request and of that reply, and how many messages there were with it.
    measured: Option<(u64, usize)>,
    /// The last step's calls and results, and how many steps in a row had those.
    streak: (u64, u32),
}

/// What an agent should do now.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Next {
    AskModel,
    RunCalls,
    /// The agent has submitted, or has answered without calling a tool.
    Finish(Claim),
}

#[derive(Clone, Debug)]
pub(crate) struct OpenCall {
    pub(crate) call: ToolCall,
    pub(crate) approval: Option<CallWait>,
    /// The latest try, if an intent was recorded.
    pub(crate) attempt: Option<Attempt>,
    /// The latest wait of that try, other than the approval.
    pub(crate) wait: Option<CallWait>,
    /// Handlers have seen it.
    pub(crate) is_screened: bool,
    result: Option<CallResult>,
}

#[derive(Clone, Debug)]
pub(crate) struct CallWait {
    /// The first of these to end gives the answer.
    ids: Vec<WaitId>,
    pub(crate) answer: Option<Answer>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Attempt {
    pub(crate) invocation: InvocationId,
    pub(crate) effect: Effect,
    /// From 1.
    pub(crate) number: u32,
    pub(crate) lost: bool,
}

impl Conversation {
    /// For a journal that is read from position `from`, which its last compaction gave.
    pub(crate) fn resumed_at(from: i32) -> Self {
        Self { position: from - 1, ..Self::default() }
    }

    pub(crate) fn position(&self) -> i32 {
        self.position
    }

    pub(crate) fn snapshot(&self) -> Option<&Commit> {
        self.snapshot.as_ref()
    }

    pub(crate) fn summary(&self) -> Option<&Arc<str>> {
        self.summary.as_ref()
    }

    pub(crate) fn goal(&self) -> Option<&Arc<str>> {
        self.lasting.goal.as_ref()
    }

    /// The latest words of people and of the checks, oldest first.
    pub(crate) fn requests(&self) -> impl Iterator<Item = &Arc<str>> {
        self.lasting.requests.iter().map(|(_, text)| text)
    }

    /// All that there have been, summarised ones too.
    pub(crate) fn replies(&self) -> usize {
        self.lasting.replies
    }

    /// The tokens that the last request and its reply came to, and the messages since. None after a compaction.
    pub(crate) fn measured(&self) -> Option<(u64, &[Message])> {
        self.measured.map(|(tokens, count)| (tokens, &self.messages[count..]))
    }

    /// What is injected under `name`, unless that is nothing.
    pub(crate) fn context(&self, name: &str) -> Option<&Arc<str>> {
        self.lasting.contexts.get(name).map(|injected| &injected.text).filter(|text| !text.is_empty())
    }

    /// The same, even if it is empty, and only if `execution` journalled it.
    pub(crate) fn context_of(&self, name: &str, execution: ExecutionId) -> Option<&Arc<str>> {
        self.lasting
            .contexts
            .get(name)
            .filter(|injected| injected.execution == execution)
            .map(|injected| &injected.text)
    }

    /// The entry that injects `text` under `name`.
    pub(crate) fn inject(&self, name: &str, text: Arc<str>, execution: ExecutionId) -> Entry {
        let sha256 = hex::encode(Sha256::digest(text.as_bytes()));
        let is_known = self.lasting.contexts.get(name).is_some_and(|injected| injected.text == text);
        Entry::Context { name: name.to_owned(), sha256, text: (!is_known).then_some(text), execution }
    }

    /// The entry that replaces all but the last `keep` messages by `summary`.
    pub(crate) fn compact(&self, keep: usize, summary: Arc<str>, origin: Origin, usage: TokenUsage) -> Entry {
        let from = self.starts.get(self.messages.len() - keep).copied().unwrap_or(self.position + 1);
        Entry::Compacted(Arc::new(Compaction {
            summary,
            keep,
            from,
            origin,
            usage,
            lasting: self.lasting.clone(),
        }))
    }

    pub(crate) fn messages(&self) -> &Arc<Vec<Message>> {
        &self.messages
    }

    pub(crate) fn next(&self) -> Next {
        match (&self.claim, self.messages.last()) {
            _ if !self.step.is_empty() => Next::RunCalls,
            (Some(claim), _) => Next::Finish(claim.clone()),
            (None, Some(Message::Assistant(reply))) => {
                Next::Finish(Claim { summary: reply.text(), ..Claim::default() })
            }
            (None, Some(Message::User(_) | Message::Results(_)) | None) => Next::AskModel,
        }
    }

    /// The calls that have no result yet, in the model's order.
    pub(crate) fn open_calls(&self) -> impl Iterator<Item = &OpenCall> {
        self.step.iter().filter(|open| open.result.is_none())
    }

    pub(crate) fn open_call(&self, id: InvocationId) -> Option<&OpenCall> {
        self.open_calls().find(|open| open.call.id == id)
    }

    /// Whether an approver has allowed this very call for the rest of the task.
    pub(crate) fn is_granted(&self, call: &ToolCall) -> bool {
        self.lasting.grants.iter().any(|(tool, arguments)| *tool == call.name && *arguments == call.arguments)
    }

    /// How many steps in a row, up to the last, made the same calls and got the same results.
    pub(crate) fn repeats(&self) -> u32 {
        self.streak.1
    }

    pub(crate) fn apply(&mut self, entry: &Entry) {
        self.position += 1;
        match entry {
            Entry::Input { source, text } => {
                self.remember(*source, text);
                self.hear(*source, text.clone());
            }
            Entry::CallRewritten { call, arguments } => self.update(*call, |open| {
                open.call.arguments.clone_from(arguments);
                open.is_screened = true;
            }),
            Entry::Context { name, text, execution, .. } => {
                let known = || self.lasting.contexts.get(name).map(|injected| injected.text.clone());
                let text = text.clone().or_else(known).unwrap_or_default();
                self.lasting.contexts.insert(name.clone(), Injected { text, execution: *execution });
            }
            Entry::Compacted(compaction) => {
                let older = ..self.messages.len().saturating_sub(compaction.keep);
                Arc::make_mut(&mut self.messages).drain(older);
                self.starts.drain(older);
                (self.summary, self.lasting) = (Some(compaction.summary.clone()), compaction.lasting.clone());
                self.measured = None;
            }
            Entry::Reply(reply) => {
                self.claim = None;
                self.step = reply.calls().cloned().map(OpenCall::new).collect();
                self.push(Message::Assistant(reply.clone()));
                self.lasting.replies += 1;
                self.measured =
                    Some((reply.usage.input.saturating_add(reply.usage.output), self.messages.len()));
            }
            Entry::CallStarted { call, invocation, effect } => self.update(*call, |open| {
                let number = open.attempt.map_or(1, |earlier| earlier.number + 1);
                open.attempt =
                    Some(Attempt { invocation: *invocation, effect: *effect, number, lost: false });
                open.wait = None;
            }),
            Entry::CallLost { call } => self.update(*call, |open| {
                open.attempt = open.attempt.map(|attempt| Attempt { lost: true, ..attempt });
                open.wait = None;
            }),
            Entry::CallEnded(end) => self.end_call(end),
            Entry::WaitOpened { call, wait, request } => self.update(*call, |open| {
                let is_approval = matches!(request, WaitRequest::Approval(_));
                let slot = if is_approval { &mut open.approval } else { &mut open.wait };
                match slot {
                    Some(CallWait { ids, answer: None }) => ids.push(*wait),
                    _ => *slot = Some(CallWait { ids: vec![*wait], answer: None }),
                }
            }),
            Entry::WaitAnswered { wait, answer } => self.answer(*wait, answer),
            Entry::Forked { .. } => self.lasting.grants.clear(),
            Entry::Snapshot { commit, .. } => self.snapshot = Some(commit.clone()),
            Entry::Notice { .. } => {}
        }
    }

    fn push(&mut self, message: Message) {
        // Results and inputs can be in the journal in another order than here, but never before their step's reply.
        let is_reply = matches!(message, Message::Assistant(_));
        self.starts.push(self.starts.last().copied().filter(|_| !is_reply).unwrap_or(self.position));
        Arc::make_mut(&mut self.messages).push(message);
    }

    fn update(&mut self, call: InvocationId, change: impl FnOnce(&mut OpenCall)) {
        if let Some(open) = self.step.iter_mut().find(|open| open.call.id == call) {
            change(open);
        }
    }

    fn remember(&mut self, source: InputSource, text: &Arc<str>) {
        let lasting = &mut self.lasting;
        if matches!(source, InputSource::Goal | InputSource::Message) {
            lasting.grants.clear();
            lasting.contexts.remove(PLAN);
        }
        match source {
            InputSource::Goal => (lasting.goal, lasting.requests) = (Some(text.clone()), Vec::new()),
            InputSource::Message | InputSource::Guidance | InputSource::Review | InputSource::Checks => {
                // Each source has room of its own, so that failing checks do not push out what a person said.
                let room = if source == InputSource::Guidance { REMEMBERED_GUIDANCE } else { 1 };
                let own =
                    || lasting.requests.iter().enumerate().filter(|(_, (earlier, _))| *earlier == source);
                let oldest = own().next().filter(|_| own().count() >= room).map(|(index, _)| index);
                if let Some(oldest) = oldest {
                    lasting.requests.remove(oldest);
                }
                lasting.requests.push((source, text.clone()));
            }
            InputSource::Daemon | InputSource::Warning => {}
        }
    }

    fn hear(&mut self, source: InputSource, text: Arc<str>) {
        if source != InputSource::Warning {
            self.streak = (0, 0);
        }
        if self.step.is_empty() {
            // The agent submitted without having heard this, so it gets another step.
            self.claim = None;
            self.push(Message::User(text));
        } else {
            self.deferred.push(text);
        }
    }

    fn answer(&mut self, wait: WaitId, answer: &Answer) {
        for open in &mut self.step {
            for slot in open.approval.iter_mut().chain(&mut open.wait).filter(|slot| slot.ids.contains(&wait))
            {
                slot.answer = Some(answer.clone());
                if let Answer::Approval { arguments: Some(edited), .. } = answer {
                    open.call.arguments.clone_from(edited);
                }
                if matches!(answer, Answer::Approval { grant: true, .. }) {
                    self.lasting.grants.push((open.call.name.clone(), open.call.arguments.clone()));
                }
            }
        }
    }

    /// A step that slept is not counted: it may be polling for something that takes long.
    fn count_repeat(&mut self) {
        let mut hasher = DefaultHasher::new();
        for open in &self.step {
            (&open.call.name, &open.call.arguments, open.result.as_ref().map(|result| &result.text))
                .hash(&mut hasher);
        }
        let is_polling = self
            .step
            .iter()
            .any(|open| matches!(open.wait, Some(CallWait { answer: Some(Answer::Elapsed), .. })));
        let is_repeat = hasher.finish() == self.streak.0 && !is_polling;
        self.streak = (hasher.finish(), if is_repeat { self.streak.1 + 1 } else { 1 });
    }

    fn end_call(&mut self, end: &CallEnd) {
        let result = CallResult { call: end.call, text: end.text.clone(), is_error: end.is_error };
        self.update(end.call, |open| open.result = Some(result));
        if end.claim.is_some() {
            self.claim.clone_from(&end.claim);
        }
        if !self.step.is_empty() && self.open_calls().next().is_none() {
            self.count_repeat();
            let results = self.step.drain(..).filter_map(|open| open.result).collect();
            self.push(Message::Results(results));
            for text in std::mem::take(&mut self.deferred) {
                self.hear(InputSource::Guidance, text);
            }
        }
    }
}

impl<'a> FromIterator<&'a Entry> for Conversation {
    fn from_iter<I: IntoIterator<Item = &'a Entry>>(entries: I) -> Self {
        let mut conversation = Self::default();
        entries.into_iter().for_each(|entry| conversation.apply(entry));
        conversation
    }
}

impl OpenCall {
    fn new(call: ToolCall) -> Self {
        Self { call, approval: None, attempt: None, wait: None, is_screened: false, result: None }
    }

    /// The try that was started and may yet give a result.
    pub(crate) fn running(&self) -> Option<Attempt> {
        self.attempt.filter(|attempt| !attempt.lost)
    }

    /// The entries that give up on the running try, to be appended together. If it may have reached the
    /// outside world, they ask a person, who is told `why`.
    pub(crate) fn lose(&self, why: &str) -> Option<Vec<Entry>> {
        let (call, attempt) = (self.call.id, self.running()?);
        let mut entries = vec![Entry::CallLost { call }];
        if attempt.effect == Effect::Outside {
            let request = WaitRequest::Reconciliation(self.question(attempt.invocation, why));
            entries.push(Entry::WaitOpened { call, wait: WaitId::generate(), request });
        }
        Some(entries)
    }

    pub(crate) fn question(&self, invocation_id: InvocationId, reason: &str) -> CallQuestion {
        let (tool, arguments) = (self.call.name.clone(), self.call.arguments.clone());
        CallQuestion { invocation_id, tool, arguments, reason: reason.to_owned(), ..CallQuestion::default() }
    }
}
