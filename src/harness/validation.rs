//! Turns a call with broken arguments into an error that the model can act on.

use async_trait::async_trait;

use super::{Layers, Middleware, ToolStep, ToolUse};
use crate::runtime::Halt;

pub(super) struct Validation;

#[async_trait]
impl Middleware for Validation {
    async fn tool(&self, tool_use: ToolUse, inner: Layers<'_>) -> Result<ToolStep, Halt> {
        let call = &tool_use.call;
        if call.invalid_arguments.is_some() {
            return Ok(ToolStep::error(include_str!("prompts/invalid_arguments.md").trim_end()));
        }
        if let Some(Err(faults)) =
            inner.find_tool(&call.name).map(|tool| tool.definition().validate(&call.arguments))
        {
            return Ok(ToolStep::error(&format!(
                "the call was not run, as its arguments do not fit {}: {faults}",
                call.name
            )));
        }
        inner.tool(tool_use).await
    }
}
