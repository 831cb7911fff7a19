//! A host's middleware, around the five hooks of the loop.

use async_trait::async_trait;
use futures::{FutureExt, future::BoxFuture};

use super::{Error, ToolCall, extension::Hosted};
use crate::{
    domain::Reply,
    harness::{self, Layers, Step, ToolStep, ToolUse},
    model::Request,
    runtime::{Halt, Outcome},
};

/// Each hook gets the layers inside it as `next`, and decides whether to run them.
#[async_trait]
pub trait Middleware: Send + Sync + 'static {
    /// Around all steps up to the answer or a pause. It is entered again after a pause, and after an answer that
    /// the output limit cut off.
    async fn call(&self, next: Next<'_, (), Progress>) -> Result<Progress, Error> {
        next.run(()).await
    }

    /// Around one model reply and its tool calls.
    async fn step(&self, next: Next<'_, (), Progress>) -> Result<Progress, Error> {
        next.run(()).await
    }

    /// Around one tool call. It is entered again after a pause. To change the arguments, use a [`Handler`](super::Handler).
    async fn tool(&self, _call: &ToolCall, next: Next<'_, (), ToolResult>) -> Result<ToolResult, Error> {
        next.run(()).await
    }

    async fn model(
        &self,
        request: ModelRequest,
        next: Next<'_, ModelRequest, ModelReply>,
    ) -> Result<ModelReply, Error> {
        next.run(request).await
    }

    /// It should give the same text each time, or the provider's cache misses.
    async fn system_prompt(&self, next: Next<'_, (), String>) -> Result<String, Error> {
        next.run(()).await
    }
}

type Inner<'a, I, O> = dyn FnOnce(I) -> BoxFuture<'a, Result<O, Halt>> + Send + 'a;

/// The layers inside a hook.
#[non_exhaustive]
pub struct Next<'a, I, O>(Box<Inner<'a, I, O>>);

impl<'a, I, O> Next<'a, I, O> {
    fn of<F: Future<Output = Result<O, Halt>> + Send + 'a>(inner: impl FnOnce(I) -> F + Send + 'a) -> Self {
        Self(Box::new(|input| inner(input).boxed()))
    }

    pub async fn run(self, input: I) -> Result<O, Error> {
        self.0(input).await.map_err(Error::halted)
    }
}

/// How far the agent got. A hook hands it on as it is.
#[non_exhaustive]
pub struct Progress(Stage);

enum Stage {
    Call(Outcome),
    Step(Step),
}

#[non_exhaustive]
pub struct ToolResult(ToolStep);

impl ToolResult {
    /// A result in place of the tool's.
    pub fn success(text: impl Into<String>) -> Self {
        Self(ToolStep::ended(text, false))
    }

    pub fn error(message: &str) -> Self {
        Self(ToolStep::error(message))
    }

    /// What the model will be shown. `None` while the call waits for a person.
    pub fn text(&self) -> Option<&str> {
        if let ToolStep::Ended { output, .. } = &self.0 { Some(&output.text) } else { None }
    }

    pub fn is_error(&self) -> bool {
        matches!(&self.0, ToolStep::Ended { output, .. } if output.is_error)
    }
}

#[non_exhaustive]
pub struct ModelRequest(Request);

impl ModelRequest {
    pub fn system_prompt(&self) -> &str {
        &self.0.system
    }

    /// Adds text in the user's role after the history, for this request only.
    pub fn remind(&mut self, text: &str) {
        self.0.postscript.push(text.into());
    }
}

#[non_exhaustive]
pub struct ModelReply(Reply);

impl ModelReply {
    pub fn text(&self) -> String {
        self.0.text()
    }

    pub fn input_tokens(&self) -> u64 {
        self.0.usage.input
    }

    pub fn output_tokens(&self) -> u64 {
        self.0.usage.output
    }
}

fn mixed_up() -> Halt {
    Error::stop("a middleware returned the progress of another hook").halt
}

#[async_trait]
impl<T: Middleware> harness::Middleware for Hosted<T> {
    async fn call(&self, inner: Layers<'_>) -> Result<Outcome, Halt> {
        let next = Next::of(move |()| async move { Ok(Progress(Stage::Call(inner.call().await?))) });
        match self.0.call(next).await.map_err(|error| error.halt)?.0 {
            Stage::Call(outcome) => Ok(outcome),
            Stage::Step(_) => Err(mixed_up()),
        }
    }

    async fn step(&self, inner: Layers<'_>) -> Result<Step, Halt> {
        let next = Next::of(move |()| async move { Ok(Progress(Stage::Step(inner.step().await?))) });
        match self.0.step(next).await.map_err(|error| error.halt)?.0 {
            Stage::Step(step) => Ok(step),
            Stage::Call(_) => Err(mixed_up()),
        }
    }

    async fn tool(&self, tool_use: ToolUse, inner: Layers<'_>) -> Result<ToolStep, Halt> {
        let call = ToolCall::of(&tool_use.call);
        let next = Next::of(move |()| async move { inner.tool(tool_use).await.map(ToolResult) });
        Ok(self.0.tool(&call, next).await.map_err(|error| error.halt)?.0)
    }

    async fn model(&self, request: Request, inner: Layers<'_>) -> Result<Reply, Halt> {
        let next =
            Next::of(move |ModelRequest(request)| async move { inner.model(request).await.map(ModelReply) });
        Ok(self.0.model(ModelRequest(request), next).await.map_err(|error| error.halt)?.0)
    }

    async fn system_prompt(&self, inner: Layers<'_>) -> Result<String, Halt> {
        self.0.system_prompt(Next::of(move |()| inner.system_prompt())).await.map_err(|error| error.halt)
    }
}
