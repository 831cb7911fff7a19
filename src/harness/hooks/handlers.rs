//! Lets handlers rewrite or block a tool call, before anything else looks at it.

use std::sync::Arc;

use async_trait::async_trait;

use crate::{
    harness::{Layers, Middleware, ToolStep, ToolUse},
    runtime::{Halt, Handler, screen},
};

pub(in crate::harness) struct Handlers(pub(in crate::harness) Vec<Arc<dyn Handler>>);

#[async_trait]
impl Middleware for Handlers {
    async fn tool(&self, mut tool_use: ToolUse, inner: Layers<'_>) -> Result<ToolStep, Halt> {
        let call = &mut tool_use.call;
        if call.invalid_arguments.is_none()
            && inner.find_tool(&call.name).is_some()
            && let Some(blocked) = screen(&self.0, inner.slice, call).await?
        {
            return Ok(blocked);
        }
        inner.tool(tool_use).await
    }
}
