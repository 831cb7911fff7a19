//! Plan mode: nothing is changed until a person has approved a plan.

use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Layers, Middleware, ToolStep, ToolUse, todos::TODO_WRITE};
use crate::{
    domain::{Answer, InvocationId, PLAN},
    runtime::{Halt, Outcome, Slice},
    tool::{Definition, Tool, ToolError, ToolOutcome, parse},
};

pub(super) const PLAN_WRITE: &str = "plan_write";
/// Besides those that only read.
const WHILE_PLANNING: [&str; 3] = [PLAN_WRITE, TODO_WRITE, "harness_wait"];

pub(super) struct PlanMode {
    pub(super) is_always_on: bool,
}

impl PlanMode {
    /// A subagent is started by an agent that is past its plan.
    fn is_on(&self, Slice { session, .. }: &Slice<'_>) -> bool {
        (self.is_always_on || session.options.plan) && session.subagent.is_none()
    }
}

#[async_trait]
impl Middleware for PlanMode {
    async fn call(&self, inner: Layers<'_>) -> Result<Outcome, Halt> {
        if !self.is_on(inner.slice) {
            return inner.call().await;
        }
        inner.call_with([Arc::new(WritePlan(inner.slice)) as Arc<dyn Tool>]).await
    }

    async fn system_prompt(&self, inner: Layers<'_>) -> Result<String, Halt> {
        let prompt = inner.system_prompt().await?;
        Ok(if self.is_on(inner.slice) {
            format!("{prompt}\n\n{}", include_str!("prompts/plan_mode.md").trim_end())
        } else {
            prompt
        })
    }

    async fn tool(&self, tool_use: ToolUse, inner: Layers<'_>) -> Result<ToolStep, Halt> {
        if !self.is_on(inner.slice) {
            return inner.tool(tool_use).await;
        }
        let call = &tool_use.call;
        let (has_plan, answer) = {
            let conversation = inner.slice.journal.conversation();
            let answer = conversation.open_call(call.id).and_then(|open| open.approval.clone()?.answer);
            (conversation.context(PLAN).is_some(), answer)
        };
        let is_free = has_plan
            || WHILE_PLANNING.contains(&&*call.name)
            || inner.find_tool(&call.name).is_none_or(Tool::only_reads);
        match answer {
            Some(Answer::Approval { approved: false, comment, .. }) if call.name == PLAN_WRITE => {
                inner.slice.note(PLAN, "").await?;
                let text = format!(
                    include_str!("prompts/plan_refused.md"),
                    comment = comment.as_deref().unwrap_or("(none)")
                );
                Ok(ToolStep::ended(text.trim_end(), true))
            }
            _ if is_free => inner.tool(tool_use).await,
            // The plan may be what this call is waiting behind.
            _ if tool_use.is_held => Ok(ToolStep::Waiting),
            _ => Ok(ToolStep::error(include_str!("prompts/plan_first.md").trim_end())),
        }
    }
}

struct WritePlan<'a>(&'a Slice<'a>);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    /// The whole plan, in Markdown.
    #[schemars(length(min = 1, max = 20_000))]
    plan: String,
}

#[async_trait]
impl Tool for WritePlan<'_> {
    fn definition(&self) -> &Definition {
        static DEFINITION: LazyLock<Definition> = LazyLock::new(|| {
            Definition::of::<Arguments>(PLAN_WRITE, include_str!("descriptions/plan_write.md"))
        });
        &DEFINITION
    }

    fn always_asks(&self) -> Option<&'static str> {
        Some("The agent changes nothing until its plan is approved.")
    }

    async fn run(&self, _: InvocationId, arguments: &Value) -> Result<ToolOutcome, ToolError> {
        self.0.note(PLAN, &parse::<Arguments>(arguments)?.plan).await?;
        Ok(ToolOutcome::success("The plan is approved. Carry it out."))
    }
}
