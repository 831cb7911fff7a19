//! The built-in agent: a loop of model replies and tool calls. All else is middleware or a tool.

mod approval;
mod briefing;
mod budget;
mod code;
mod compaction;
mod cut_off;
mod hooks;
mod host;
mod kit;
mod loop_guard;
mod memory;
mod middleware;
mod offload;
mod plan;
mod rules;
mod skills;
mod stack;
mod subagents;
#[cfg(test)]
mod tests;
mod todos;
mod validation;

use std::{sync::Arc, time::Instant};

use async_trait::async_trait;
use futures::future::join_all;

pub(crate) use self::{
    compaction::ContextSettings,
    hooks::{ContextRequest, ContextSource, HookSettings},
    kit::{Checkout, FileSettings, KitStore, Library, McpSettings},
    loop_guard::LoopGuard,
    memory::{MemorySettings, ModelScribe},
    middleware::{Layers, Middleware, Step, ToolUse},
    rules::ToolRules,
    skills::SkillSettings,
    stack::{Features, HarnessSettings, is_reserved},
    subagents::Subagents,
};
pub(crate) use crate::runtime::{CallRequest, Handler, Ruling, ToolStep};
use crate::{
    domain::{CallEnd, Entry, Next, ReasonCode, Reply, ToolCall},
    model::{Model, ModelError, Observer, Request},
    runtime::{Halt, Journal, Outcome, Runtime, Slice},
};

pub(crate) struct Agent {
    model: Arc<dyn Model>,
    system_prompt: String,
    /// Whether a session's own comes before it.
    may_replace_prompt: bool,
    /// Outermost first.
    middleware: Vec<Arc<dyn Middleware>>,
}

impl Agent {
    /// Puts a host's middleware outside the built-in ones, the first outermost.
    pub(crate) fn inside(mut self, outer: Vec<Arc<dyn Middleware>>) -> Self {
        self.middleware.splice(..0, outer);
        self
    }

    /// Takes steps until there is nothing to do or the allowance is spent.
    async fn run(&self, slice: &Slice<'_>) -> Result<Outcome, Halt> {
        let (allowance, started) = (slice.allowance, Instant::now());
        let (mut steps, mut tokens) = (0, 0u64);
        loop {
            slice.journal.take_mail().await?;
            let is_spent = steps >= allowance.steps.get()
                || tokens >= allowance.tokens
                || started.elapsed() >= allowance.time;
            let next = slice.journal.conversation().next();
            match next {
                Next::Finish(claim) => return Ok(Outcome::Done(claim)),
                Next::AskModel if (is_spent && steps > 0) || slice.should_yield.is_cancelled() => {
                    return Ok(Outcome::ContinuationRequired);
                }
                Next::AskModel | Next::RunCalls => {}
            }
            let step = Layers::new(self, slice).step().await?;
            if step.is_waiting {
                return Ok(Outcome::Waiting);
            }
            steps += 1;
            tokens = tokens.saturating_add(step.tokens);
        }
    }

    /// One reply and its calls, in order, except that neighbours that only read run side by side.
    /// A step that an earlier slice began goes on from its open calls.
    async fn step(&self, slice: &Slice<'_>) -> Result<Step, Halt> {
        let (layers, journal) = (Layers::new(self, slice), slice.journal);
        let mut step = Step::default();
        if journal.conversation().next() == Next::AskModel {
            let system = layers.system_prompt().await?.into();
            let tools = slice.tools.iter().map(|tool| tool.definition().spec.clone()).collect();
            let (messages, turn) = {
                let conversation = journal.conversation();
                (conversation.messages().clone(), Some(conversation.replies()))
            };
            let reply = layers.model(Request { system, messages, tools, turn, ..Request::default() }).await?;
            step.tokens = reply.usage.input.saturating_add(reply.usage.output);
            journal.append(vec![Entry::Reply(Arc::new(reply))]).await?;
        }
        let calls: Vec<ToolCall> =
            journal.conversation().open_calls().map(|open| open.call.clone()).collect();
        let kind = |call: &ToolCall| {
            layers.find_tool(&call.name).filter(|tool| tool.runs_alongside()).map(|tool| tool.only_reads())
        };
        for batch in calls.chunk_by(|first, second| kind(first).is_some() && kind(first) == kind(second)) {
            let is_held = step.is_waiting;
            let ran =
                join_all(batch.iter().map(|call| layers.tool(ToolUse { call: call.clone(), is_held }))).await;
            let mut results = Vec::new();
            for (call, ran) in batch.iter().zip(ran) {
                match ran? {
                    ToolStep::Ended { output, whole, claim } => {
                        let (text, whole) = (output.text.into(), whole.map(Arc::from));
                        results.push(Entry::CallEnded(CallEnd {
                            call: call.id,
                            text,
                            is_error: output.is_error,
                            whole,
                            claim,
                        }));
                    }
                    ToolStep::Waiting => step.is_waiting = true,
                }
            }
            journal.append(results).await?;
        }
        Ok(step)
    }

    async fn ask(&self, slice: &Slice<'_>, request: Request) -> Result<Reply, Halt> {
        self.model
            .reply(&request, &Narrator { journal: slice.journal, is_aside: request.turn.is_none() })
            .await
            .map_err(|error| match error {
                ModelError::Unavailable { message, retry_after } => {
                    Halt::Outage { cause: message, retry_after }
                }
                ModelError::Overflow(message) => Halt::Failed(ReasonCode::ContextOverflow.because(message)),
                ModelError::Refused(message) => Halt::Failed(ReasonCode::ModelRefused.because(message)),
            })
    }
}

#[async_trait]
impl Runtime for Agent {
    async fn run_slice(&self, slice: &Slice<'_>) -> Result<Outcome, Halt> {
        Layers::new(self, slice).call().await
    }
}

struct Narrator<'a> {
    journal: &'a dyn Journal,
    is_aside: bool,
}

#[async_trait]
impl Observer for Narrator<'_> {
    fn delta(&self, text: &str) {
        if !self.is_aside {
            self.journal.show(text);
        }
    }

    fn thought(&self, text: &str) {
        if !self.is_aside {
            self.journal.show_thought(text);
        }
    }

    async fn setback(&self, text: String) {
        // Whatever stops this append also stops the reply's, which is where it is handled.
        let _ = self.journal.append(vec![Entry::Notice { text }]).await;
    }
}
