//! The public Rust API: the built-in agent in its host's process, on a journal in memory or in a file.
//!
//! Each type here stands in front of an inner one, which can therefore change between releases. A new method
//! of a trait needs a default, and no signature may name another crate but `serde_json` and `futures`.

mod builder;
mod error;
mod event;
mod extension;
mod journal;
mod middleware;
mod session;

use std::{num::NonZeroU32, sync::Arc, time::Duration};

use futures::{FutureExt, Stream, StreamExt, stream};
use tokio_util::sync::CancellationToken;

pub use self::{
    builder::{AgentBuilder, Approval, Model},
    error::{BoxError, Error, ErrorKind},
    event::{Event, Pause, ToolCall, Turn},
    extension::{ContextSource, Handler, Message, Ruling, Runtime, Tool},
    middleware::{Middleware, ModelReply, ModelRequest, Next, Progress, ToolResult},
    session::Session,
};
use self::{event::Listeners, journal::LocalJournal};
use crate::{
    domain::{Answer, Contract, Entry, ExecutionId, InputSource, Reconciled, WaitRequest},
    runtime::{self, Allowance, Journal, Outcome, Slice},
    tool,
};

/// An agent and its current session.
///
/// ```no_run
/// # async fn example() -> Result<(), longhaul::Error> {
/// use longhaul::{Agent, Model, Turn};
///
/// let mut agent = Agent::builder(Model::named("anthropic:MODEL")?).build()?;
/// if let Turn::Done(answer) = agent.call("What is a fencing token?").await? {
///     println!("{answer}");
/// }
/// # Ok(()) }
/// ```
///
/// A call may be dropped at any point. [`Agent::resume`] then goes on from the journal.
#[non_exhaustive]
pub struct Agent {
    built_in: Arc<dyn runtime::Runtime>,
    other: Option<Arc<dyn runtime::Runtime>>,
    tools: Vec<Arc<dyn tool::Tool>>,
    session: Session,
    listeners: Listeners,
}

impl Agent {
    pub fn builder(model: Model) -> AgentBuilder {
        AgentBuilder::new(model)
    }

    /// Gives the agent an input, and runs it until it has answered or needs a person.
    pub async fn call(&mut self, input: &str) -> Result<Turn, Error> {
        if !self.session.pauses().is_empty() {
            return self.fail(Error::usage("the session is paused; approve or deny its calls first"));
        }
        self.session.info.execution = ExecutionId::generate();
        self.run(vec![Entry::input(InputSource::Message, input)]).await
    }

    /// As [`Agent::call`], with all events on the way. The last is [`Event::TurnEnded`] or [`Event::Error`].
    pub fn stream<'a>(&'a mut self, input: &'a str) -> impl Stream<Item = Event> + Send + Unpin + 'a {
        let events = stream::unfold(Some(self.subscribe()), async |events| {
            let mut events = events?;
            let event = events.next().await?;
            let is_last = matches!(event, Event::TurnEnded(_) | Event::Error(_));
            Some((event, (!is_last).then_some(events)))
        });
        Box::pin(stream::select(events, self.call(input).into_stream().filter_map(async |_| None)))
    }

    /// Lets a paused call run, and goes on.
    pub async fn approve(&mut self, pause: &Pause) -> Result<Turn, Error> {
        self.answer(pause, true, None).await
    }

    /// Refuses a paused call, and goes on. The model is shown `comment`.
    pub async fn deny(&mut self, pause: &Pause, comment: &str) -> Result<Turn, Error> {
        self.answer(pause, false, Some(comment.to_owned())).await
    }

    /// Goes on with a turn that a crash, an error or a dropped call left unfinished.
    pub async fn resume(&mut self) -> Result<Turn, Error> {
        if self.session.conversation.lock().position() == 0 {
            return self.fail(Error::usage("the session is empty, so there is nothing to resume"));
        }
        self.run(Vec::new()).await
    }

    /// Every event from now on, of all sessions. What is not read is kept until the stream is dropped.
    pub fn subscribe(&self) -> impl Stream<Item = Event> + Send + Unpin + use<> {
        self.listeners.subscribe()
    }

    pub fn session(&self) -> &Session {
        &self.session
    }

    /// Makes `session` the current one, and returns the old one, which can be switched back to.
    pub fn switch_session(&mut self, session: Session) -> Session {
        self.listeners.tell(|| Event::SessionSwitched { from: self.session.id(), to: session.id() });
        std::mem::replace(&mut self.session, session)
    }

    /// Closes the current session and puts `session` in its place.
    pub fn replace_session(&mut self, session: Session) {
        self.listeners.tell(|| Event::SessionReplaced { from: self.session.id(), to: session.id() });
        self.session = session;
    }

    /// Closes the current session, which lets go of its file. The next call starts an empty one in memory.
    pub fn close_session(&mut self) {
        self.listeners.tell(|| Event::SessionClosed { id: self.session.id() });
        self.session = Session::in_memory();
    }

    /// Has `runtime` answer in the same sessions from now on. `None` brings the built-in agent back.
    pub fn set_runtime(&mut self, runtime: Option<Box<dyn Runtime>>) {
        self.other = runtime.map(|runtime| Arc::new(extension::Hosted(runtime)) as _);
    }

    async fn answer(
        &mut self,
        pause: &Pause,
        approved: bool,
        comment: Option<String>,
    ) -> Result<Turn, Error> {
        let request = self
            .session
            .waits
            .lock()
            .iter()
            .find(|(id, _)| *id == pause.wait)
            .map(|(_, request)| request.clone());
        let answer = match request {
            Some(WaitRequest::Reconciliation(_)) => Answer::Reconciliation {
                outcome: if approved { Reconciled::Retry } else { Reconciled::Failed },
                comment,
            },
            Some(_) => Answer::Approval { approved, grant: false, arguments: None, comment },
            None => return self.fail(Error::usage("the session is not paused at that call")),
        };
        self.run(vec![Entry::WaitAnswered { wait: pause.wait, answer }]).await
    }

    async fn run(&self, entries: Vec<Entry>) -> Result<Turn, Error> {
        self.listeners.tell(|| Event::TurnStarted);
        let journal = LocalJournal { session: &self.session, listeners: &self.listeners };
        let slice = Slice {
            journal: &journal,
            session: &self.session.info,
            tools: &self.tools,
            files: None,
            memory: None,
            spawner: None,
            contract: &Contract::default(),
            is_task: false,
            // No other work waits for a turn here.
            allowance: Allowance { steps: NonZeroU32::MAX, time: Duration::MAX, tokens: u64::MAX },
            should_yield: &CancellationToken::new(),
        };
        let running = async {
            journal.append(entries).await?;
            loop {
                match self.other.as_ref().unwrap_or(&self.built_in).run_slice(&slice).await? {
                    Outcome::ContinuationRequired => {}
                    Outcome::Waiting => return Ok(Turn::Paused(self.session.pauses())),
                    Outcome::Done(claim) => return Ok(Turn::Done(claim.summary)),
                }
            }
        };
        match running.await {
            Ok(turn) => {
                self.listeners.tell(|| Event::TurnEnded(turn.clone()));
                Ok(turn)
            }
            Err(halt) => self.fail(Error::halted(halt)),
        }
    }

    fn fail(&self, error: Error) -> Result<Turn, Error> {
        self.listeners.tell(|| Event::Error(error.clone()));
        Err(error)
    }
}
