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
        let session = inner.slice.session;
        let mut prompt = inner.system_prompt().await?;
        if !session.options.context.is_empty() {
            let context = serde_json::to_string(&session.options.context).unwrap_or_default();
            prompt += "\n\n";
            prompt += format!(include_str!("prompts/host_context.md"), context = context).trim_end();
        }
        Ok(prompt)
    }
}
