//! What a host can plug in besides middleware: tools, handlers, context sources and another runtime.

use std::{any::type_name, fmt, sync::Arc};

use async_trait::async_trait;
use serde_json::{Map, Value};

use super::{BoxError, ToolCall};
use crate::{
    domain::{
        self, Claim, Effect, Entry, Finish, InvocationId, Next, Origin, Part, ReasonCode, Reply, TokenUsage,
        ToolSpec,
    },
    harness::{self, CallRequest, ContextRequest},
    runtime::{self, Halt, Outcome, Slice},
    tool::{self, Definition, ToolError, ToolOutcome},
};

#[async_trait]
pub trait Tool: Send + Sync + 'static {
    /// Up to 64 letters, digits, `_` and `-`. The agent keeps `knowledge_read`, `plan_write`, `read_result`,
    /// `skill_load`, `todo_write` and all that start with `harness_` for itself.
    fn name(&self) -> &str;

    /// For the model: what it does, and when to use it.
    fn description(&self) -> &str;

    /// A JSON Schema. A call that does not fit it is not made.
    fn parameters(&self) -> Value;

    /// A tool that changes nothing may run beside others, in plan mode, and again after a crash. For any other,
    /// a call whose result was lost pauses the session.
    fn only_reads(&self) -> bool {
        false
    }

    /// The model is shown the text, or the error.
    async fn call(&self, arguments: Value) -> Result<String, BoxError>;
}

/// Sees each tool call first. What it lets through is validated, and approved, as it left it.
#[async_trait]
pub trait Handler: Send + Sync + 'static {
    /// `context` is the session's. An error, and taking over 10 seconds, block the call.
    async fn screen(&self, call: &ToolCall, context: &Map<String, Value>) -> Result<Ruling, BoxError>;
}

#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Ruling {
    Allow,
    /// Go on with these arguments.
    Rewrite(Map<String, Value>),
    /// The model is told this reason.
    Block(String),
}

/// Adds fresh reference text to each model request.
#[async_trait]
pub trait ContextSource: Send + Sync + 'static {
    /// The model sees it as the text's source.
    fn name(&self) -> &str;

    /// `input` is the latest message. With an error, or after 5 seconds, the request goes without it.
    async fn fetch(&self, input: &str, context: &Map<String, Value>) -> Result<String, BoxError>;
}

/// Another agent, behind the same sessions. It runs its own tools.
#[async_trait]
pub trait Runtime: Send + Sync + 'static {
    /// Answers the last of `history`.
    async fn respond(&self, history: &[Message]) -> Result<String, BoxError>;
}

#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Message {
    User(String),
    Agent(String),
}

/// Something of the host's, as the inner trait of the same name.
pub(super) struct Hosted<T>(pub(super) T);

impl<T> fmt::Debug for Hosted<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(type_name::<T>())
    }
}

pub(super) struct HostedTool<T>(T, Definition);

impl<T: Tool> HostedTool<T> {
    pub(super) fn new(tool: T) -> Self {
        let spec = ToolSpec {
            name: tool.name().to_owned(),
            description: tool.description().to_owned(),
            parameters: tool.parameters(),
        };
        Self(tool, Definition::given(spec))
    }
}

#[async_trait]
impl<T: Tool> tool::Tool for HostedTool<T> {
    fn definition(&self) -> &Definition {
        &self.1
    }

    fn effect(&self) -> Effect {
        if self.0.only_reads() { Effect::Repeatable } else { Effect::Outside }
    }

    fn only_reads(&self) -> bool {
        self.0.only_reads()
    }

    async fn run(&self, _: InvocationId, arguments: &Value) -> Result<ToolOutcome, ToolError> {
        self.0
            .call(arguments.clone())
            .await
            .map(ToolOutcome::success)
            .map_err(|error| ToolError::Invalid(error.to_string()))
    }
}

#[async_trait]
impl<T: Handler> harness::Handler for Hosted<T> {
    fn name(&self) -> &str {
        type_name::<T>()
    }

    async fn screen(&self, request: &CallRequest<'_>) -> Result<harness::Ruling, String> {
        let call = ToolCall {
            id: request.call_id.to_string(),
            name: request.tool.to_owned(),
            arguments: request.arguments.clone(),
        };
        Ok(match self.0.screen(&call, request.asker.context).await.map_err(|error| error.to_string())? {
            Ruling::Allow => harness::Ruling::Allow {},
            Ruling::Rewrite(arguments) => harness::Ruling::Rewrite { arguments },
            Ruling::Block(reason) => harness::Ruling::Block { reason: Some(reason) },
        })
    }
}

#[async_trait]
impl<T: ContextSource> harness::ContextSource for Hosted<T> {
    fn name(&self) -> &str {
        self.0.name()
    }

    async fn fetch(&self, request: &ContextRequest<'_>) -> Result<String, String> {
        self.0.fetch(request.input, request.asker.context).await.map_err(|error| error.to_string())
    }
}

#[async_trait]
impl runtime::Runtime for Hosted<Box<dyn Runtime>> {
    async fn run_slice(&self, slice: &Slice<'_>) -> Result<Outcome, Halt> {
        let conversation = slice.journal.conversation().clone();
        match conversation.next() {
            Next::Finish(claim) => return Ok(Outcome::Done(claim)),
            Next::RunCalls => {
                let message = "The built-in agent has calls open, so it has to finish this turn itself.";
                return Err(Halt::Failed(ReasonCode::AgentUnavailable.because(message)));
            }
            Next::AskModel => {}
        }
        let said = conversation.messages().iter().filter_map(|message| match message {
            domain::Message::User(text) => Some(Message::User(text.to_string())),
            domain::Message::Assistant(reply) => {
                Some(reply.text()).filter(|text| !text.is_empty()).map(Message::Agent)
            }
            domain::Message::Results(_) => None,
        });
        let history: Vec<_> = conversation
            .summary()
            .map(|summary| Message::User(summary.to_string()))
            .into_iter()
            .chain(said)
            .collect();
        let text = self.0.respond(&history).await.map_err(|error| Halt::Fault(error.to_string()))?;
        let input = conversation.messages().iter().map(crate::model::estimate::message).sum();
        let reply = Reply {
            parts: vec![Part::Text { text: text.clone(), native: None }],
            origin: Origin { provider: "host".to_owned(), model: "runtime".to_owned() },
            finish: Finish::Stop,
            usage: TokenUsage {
                input,
                output: crate::model::estimate::tokens(text.len()),
                estimated: true,
                ..TokenUsage::default()
            },
        };
        slice.journal.append(vec![Entry::Reply(Arc::new(reply))]).await?;
        Ok(Outcome::Done(Claim { summary: text, ..Claim::default() }))
    }
}
