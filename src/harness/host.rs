//! What a session's host has set: its context, and the tools that it allows.

use async_trait::async_trait;

use super::{Layers, Middleware};
use crate::runtime::{Halt, Outcome, Slice};

pub(super) struct Host;

#[async_trait]
impl Middleware for Host {
    async fn call(&self, inner: Layers<'_>) -> Result<Outcome, Halt> {
        let Slice { session, tools, .. } = inner.slice;
        if session.options.tools.is_none() {
            return inner.call().await;
        }
        let tools: Vec<_> = tools
            .iter()
            .filter(|tool| session.options.allows(&tool.definition().spec.name))
            .cloned()
            .collect();
        inner.on(&Slice { tools: &tools, ..*inner.slice }).call().await
    }

    async fn system_prompt(&self, inner: Layers<'_>) -> Result<String, Halt> {
        Ok(inner.system_prompt().await? + &inner.slice.host_context())
    }
}
