//! The contract between a worker and any kind of agent, for one slice: a journal, tools and an
//! allowance go in, and an outcome comes out.
//!
//! A runtime keeps nothing between slices. It may be dropped at any await, and whoever goes on has
//! only the journal.

mod approval;
mod briefing;
mod handlers;
mod invoke;
mod services;

use std::{num::NonZeroU32, sync::Arc, time::Duration};

use async_trait::async_trait;
use parking_lot::MutexGuard;
use serde::Deserialize;
use tokio_util::sync::CancellationToken;

pub(crate) use self::{
    approval::{Clearance, Stakes, clear, reason_to_ask},
    handlers::{Asker, CallRequest, HANDLER_TIMEOUT, Handler, Ruling, screen, within},
    invoke::{ToolStep, invoke},
    services::{Memory, Penned, Scribe, Spawner},
};
use crate::{
    domain::{
        Claim, Contract, Conversation, Entry, ExecutionId, InvocationId, ProjectId, Reason, SessionId,
        SessionOptions, Shortfall, SubagentRole,
    },
    sandbox::Sandbox,
    tool::{Tool, ToolError},
};

#[async_trait]
pub(crate) trait Runtime: Send + Sync {
    /// Whether it must have [`Slice::files`] even while they are empty.
    fn needs_files(&self) -> bool {
        false
    }

    async fn run_slice(&self, slice: &Slice<'_>) -> Result<Outcome, Halt>;
}

#[derive(Clone, Copy)]
pub(crate) struct Slice<'a> {
    pub(crate) journal: &'a dyn Journal,
    pub(crate) session: &'a SessionInfo,
    pub(crate) tools: &'a [Arc<dyn Tool + 'a>],
    /// None while the workspace is empty and has never been used, as reading it would then cost its set-up.
    pub(crate) files: Option<&'a Arc<dyn Sandbox>>,
    pub(crate) memory: Option<&'a dyn Memory>,
    pub(crate) spawner: Option<&'a dyn Spawner>,
    pub(crate) contract: &'a Contract,
    /// The work will be submitted, checked and reviewed. Otherwise the final answer is all.
    pub(crate) is_task: bool,
    pub(crate) allowance: Allowance,
    /// The worker wants the slice to end at the next step boundary.
    pub(crate) should_yield: &'a CancellationToken,
}

/// Whose slice it is.
#[derive(Clone, Debug, Default)]
pub(crate) struct SessionInfo {
    pub(crate) id: SessionId,
    pub(crate) execution: ExecutionId,
    pub(crate) project: ProjectId,
    pub(crate) user: String,
    pub(crate) options: SessionOptions,
    pub(crate) subagent: Option<SubagentRole>,
}

impl Slice<'_> {
    /// The text that this execution injects under `name`. It is made once and journalled, so that every
    /// worker sends the same. An empty text that was empty before leaves no entry, and is made again.
    pub(crate) async fn once(
        &self,
        name: &str,
        make: impl Future<Output = Result<String, Halt>>,
    ) -> Result<Arc<str>, Halt> {
        let made = self.journal.conversation().context_of(name, self.session.execution).cloned();
        if let Some(text) = made {
            return Ok(text);
        }
        let text: Arc<str> = make.await?.into();
        if !text.is_empty() || self.journal.conversation().context(name).is_some() {
            self.inject(name, text.clone()).await?;
        }
        Ok(text)
    }

    /// Injects `text` under `name` from now on, unless it is there already.
    pub(crate) async fn note(&self, name: &str, text: &str) -> Result<(), Halt> {
        let is_known = self.journal.conversation().context(name).map_or("", |known| known) == text;
        if is_known { Ok(()) } else { self.inject(name, text.into()).await }
    }

    async fn inject(&self, name: &str, text: Arc<str>) -> Result<(), Halt> {
        let entry = self.journal.conversation().inject(name, text, self.session.execution);
        self.journal.append(vec![entry]).await
    }
}

/// A session's journal, for the one who may write to it.
#[async_trait]
pub(crate) trait Journal: Send + Sync {
    /// All that has been appended, folded.
    fn conversation(&self) -> MutexGuard<'_, Conversation>;

    /// Returns once the entries are durable, all or none, with any change to the files that they report.
    async fn append(&self, entries: Vec<Entry>) -> Result<(), Halt>;

    /// Appends what others have sent meanwhile: guidance, answers to waits, and work to merge.
    async fn take_mail(&self) -> Result<(), Halt>;

    /// To be called before each model request.
    async fn check_budget(&self) -> Result<(), Halt>;

    /// The whole of a result that the model was shown only in part.
    async fn whole_result(&self, call: InvocationId) -> Result<Option<Arc<str>>, Halt>;

    /// Shows readers a piece of the reply that is being written. It is not stored.
    fn show(&self, text: &str);

    /// The same for the thinking before it.
    fn show_thought(&self, _text: &str) {}

    /// Tells the watchdog, if there is one, that the runtime is waiting under a limit of its own.
    fn show_life(&self) {}

    /// Records changes to the files that no call reported, if this journal keeps files.
    async fn save_files(&self) -> Result<(), Halt> {
        Ok(())
    }
}

/// How much one slice may do before other work gets a turn. A step that has begun is finished.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Allowance {
    pub(crate) steps: NonZeroU32,
    #[serde(with = "humantime_serde")]
    pub(crate) time: Duration,
    /// Input and output together.
    pub(crate) tokens: u64,
}

impl Default for Allowance {
    fn default() -> Self {
        Self {
            steps: const { NonZeroU32::new(20).unwrap() },
            time: Duration::from_mins(10),
            tokens: 2_000_000,
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Outcome {
    ContinuationRequired,
    /// The journal has an open wait, and nothing can be done before it is answered.
    Waiting,
    /// A final answer without a submission is the summary of one.
    Done(Claim),
}

/// Why a slice ended without an outcome.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub(crate) enum Halt {
    /// A person must act.
    #[error("{}", .0.message)]
    Failed(Reason),
    /// It may work later.
    #[error("{0}")]
    Fault(String),
    /// No model can be reached for now. `retry_after` is the provider's own wish.
    #[error("{cause}")]
    Outage { cause: String, retry_after: Option<Duration> },
    #[error("{}", .0.describe())]
    OutOfBudget(Shortfall),
    #[error("the task is paused")]
    Paused,
    /// The journal is someone else's now.
    #[error("the lease was lost")]
    Superseded,
}

/// For a tool that works on the journal. Whatever stopped it stops the slice's next append too.
impl From<Halt> for ToolError {
    fn from(halt: Halt) -> Self {
        Self::Interrupted(halt.to_string())
    }
}
