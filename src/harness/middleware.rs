//! The five places where a capability can wrap the loop.
//!
//! Each hook gets the layers inside it, and decides whether and how to call them. A slice can end at
//! any await, so a middleware keeps what must last in the journal.

use std::sync::Arc;

use async_trait::async_trait;

use super::Agent;
use crate::{
    domain::{Reply, ToolCall},
    model::Request,
    runtime::{Halt, Outcome, Slice, ToolStep, invoke},
    tool::Tool,
};

#[async_trait]
pub(crate) trait Middleware: Send + Sync {
    /// Around all that the agent does in one slice.
    async fn call(&self, inner: Layers<'_>) -> Result<Outcome, Halt> {
        inner.call().await
    }

    /// Around one model reply and its tool calls.
    async fn step(&self, inner: Layers<'_>) -> Result<Step, Halt> {
        inner.step().await
    }

    /// Around one tool call. It is entered again for the same call after each wait.
    async fn tool(&self, tool_use: ToolUse, inner: Layers<'_>) -> Result<ToolStep, Halt> {
        inner.tool(tool_use).await
    }

    async fn model(&self, request: Request, inner: Layers<'_>) -> Result<Reply, Halt> {
        inner.model(request).await
    }

    /// It must give the same text for the same journal, or providers' caches miss.
    async fn system_prompt(&self, inner: Layers<'_>) -> Result<String, Halt> {
        inner.system_prompt().await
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

    pub(crate) async fn call(self) -> Result<Outcome, Halt> {
        match self.peel() {
            Some((outer, inner)) => outer.call(inner).await,
            None => self.agent.run(self.slice).await,
        }
    }

    pub(crate) async fn step(self) -> Result<Step, Halt> {
        match self.peel() {
            Some((outer, inner)) => outer.step(inner).await,
            None => self.agent.step(self.slice).await,
        }
    }

    pub(crate) async fn tool(self, tool_use: ToolUse) -> Result<ToolStep, Halt> {
        match (self.peel(), self.find_tool(&tool_use.call.name)) {
            (Some((outer, inner)), _) => outer.tool(tool_use, inner).await,
            (None, _) if tool_use.is_held => Ok(ToolStep::Waiting),
            (None, Some(tool)) => invoke(self.slice, tool, &tool_use.call).await,
            (None, None) => {
                let names: Vec<_> =
                    self.slice.tools.iter().map(|tool| &*tool.definition().spec.name).collect();
                let name = &tool_use.call.name;
                Ok(ToolStep::error(&format!(
                    "there is no tool named {name:?}. The tools are: {}.",
                    names.join(", ")
                )))
            }
        }
    }

    pub(crate) async fn model(self, request: Request) -> Result<Reply, Halt> {
        match self.peel() {
            Some((outer, inner)) => outer.model(request, inner).await,
            None => self.agent.ask(self.slice, request).await,
        }
    }

    pub(crate) async fn system_prompt(self) -> Result<String, Halt> {
        match self.peel() {
            Some((outer, inner)) => outer.system_prompt(inner).await,
            None => {
                let own = self
                    .slice
                    .session
                    .options
                    .system_prompt
                    .as_ref()
                    .filter(|_| self.agent.may_replace_prompt);
                Ok(own.unwrap_or(&self.agent.system_prompt).trim().to_owned())
            }
        }
    }
}
