//! The five places where a capability can wrap the loop.
//!
//! Each hook gets the layers inside it, and decides whether and how to call them. A slice can end at
//! any await, so a middleware keeps what must last in the journal.

use std::sync::Arc;

use futures::future::BoxFuture;

use super::Agent;
use crate::{
    domain::{Reply, ToolCall},
    model::Request,
    runtime::{Halt, Outcome, Slice, ToolStep, invoke},
    tool::Tool,
};

type Hook<'f, T> = BoxFuture<'f, Result<T, Halt>>;

/// Implement it with `#[async_trait]`. The signatures are spelled as that spells them, so that a hook which a
/// middleware leaves alone hands on the inner future and costs a step nothing.
pub(crate) trait Middleware: Send + Sync {
    /// Around all that the agent does in one slice.
    fn call<'s: 'f, 'l: 'f, 'f>(&'s self, inner: Layers<'l>) -> Hook<'f, Outcome>
    where
        Self: 'f,
    {
        inner.call()
    }

    /// Around one model reply and its tool calls.
    fn step<'s: 'f, 'l: 'f, 'f>(&'s self, inner: Layers<'l>) -> Hook<'f, Step>
    where
        Self: 'f,
    {
        inner.step()
    }

    /// Around one tool call. It is entered again for the same call after each wait.
    fn tool<'s: 'f, 'l: 'f, 'f>(&'s self, tool_use: ToolUse, inner: Layers<'l>) -> Hook<'f, ToolStep>
    where
        Self: 'f,
    {
        inner.tool(tool_use)
    }

    fn model<'s: 'f, 'l: 'f, 'f>(&'s self, request: Request, inner: Layers<'l>) -> Hook<'f, Reply>
    where
        Self: 'f,
    {
        inner.model(request)
    }

    /// It must give the same text for the same journal, or providers' caches miss.
    fn system_prompt<'s: 'f, 'l: 'f, 'f>(&'s self, inner: Layers<'l>) -> Hook<'f, String>
    where
        Self: 'f,
    {
        inner.system_prompt()
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Step {
    pub(crate) tokens: u64,
    /// A call of the step waits for something.
    pub(crate) is_waiting: bool,
}

#[derive(Clone, Debug)]
pub(crate) struct ToolUse {
    pub(crate) call: ToolCall,
    /// An earlier call of the step is waiting. Calls run in the model's order, so this one can be
    /// refused or asked about, but it does not run yet.
    pub(crate) is_held: bool,
}

/// The middleware that a hook wraps, with the loop itself at the centre.
#[derive(Clone, Copy)]
pub(crate) struct Layers<'a> {
    pub(crate) slice: &'a Slice<'a>,
    agent: &'a Agent,
    rest: &'a [Arc<dyn Middleware>],
}

impl<'a> Layers<'a> {
    pub(super) fn new(agent: &'a Agent, slice: &'a Slice<'a>) -> Self {
        Self { slice, agent, rest: &agent.middleware }
    }

    /// The same layers on a slice with other tools.
    pub(crate) fn on(self, slice: &'a Slice<'a>) -> Self {
        Self { slice, ..self }
    }

    /// Runs [`Self::call`] with `more` tools on offer.
    pub(crate) async fn call_with(
        self,
        more: impl IntoIterator<Item = Arc<dyn Tool + 'a>>,
    ) -> Result<Outcome, Halt> {
        let tools: Vec<_> = self.slice.tools.iter().cloned().chain(more).collect();
        self.on(&Slice { tools: &tools, ..*self.slice }).call().await
    }

    fn peel(self) -> Option<(&'a dyn Middleware, Self)> {
        self.rest.split_first().map(|(outer, rest)| (&**outer, Self { rest, ..self }))
    }

    pub(crate) fn find_tool(self, name: &str) -> Option<&'a dyn Tool> {
        self.slice.tools.iter().find(|tool| tool.definition().spec.name == name).map(|tool| &**tool)
    }

    pub(crate) fn call(self) -> Hook<'a, Outcome> {
        match self.peel() {
            Some((outer, inner)) => outer.call(inner),
            None => Box::pin(self.agent.run(self.slice)),
        }
    }

    pub(crate) fn step(self) -> Hook<'a, Step> {
        match self.peel() {
            Some((outer, inner)) => outer.step(inner),
            None => Box::pin(self.agent.step(self.slice)),
        }
    }

    pub(crate) fn tool(self, tool_use: ToolUse) -> Hook<'a, ToolStep> {
        match self.peel() {
            Some((outer, inner)) => outer.tool(tool_use, inner),
            None => Box::pin(self.run_tool(tool_use)),
        }
    }

    async fn run_tool(self, ToolUse { call, is_held }: ToolUse) -> Result<ToolStep, Halt> {
        match self.find_tool(&call.name) {
            _ if is_held => Ok(ToolStep::Waiting),
            Some(tool) => invoke(self.slice, tool, &call).await,
            None => {
                let names: Vec<_> =
                    self.slice.tools.iter().map(|tool| &*tool.definition().spec.name).collect();
                Ok(ToolStep::error(&format!(
                    "there is no tool named {:?}. The tools are: {}.",
                    call.name,
                    names.join(", ")
                )))
            }
        }
    }

    pub(crate) fn model(self, request: Request) -> Hook<'a, Reply> {
        match self.peel() {
            Some((outer, inner)) => outer.model(request, inner),
            None => Box::pin(self.agent.ask(self.slice, request)),
        }
    }

    pub(crate) fn system_prompt(self) -> Hook<'a, String> {
        if let Some((outer, inner)) = self.peel() {
            return outer.system_prompt(inner);
        }
        let own = self.slice.session.options.system_prompt.as_ref().filter(|_| self.agent.may_replace_prompt);
        Box::pin(async move { Ok(own.unwrap_or(&self.agent.system_prompt).trim().to_owned()) })
    }
}
