//! Tells the model how its task will be judged.

use async_trait::async_trait;

use super::{Layers, Middleware};
use crate::runtime::Halt;

pub(super) struct Briefing;

#[async_trait]
impl Middleware for Briefing {
    async fn system_prompt(&self, inner: Layers<'_>) -> Result<String, Halt> {
        let mut prompt = inner.system_prompt().await?;
        if inner.slice.is_task {
            prompt += "\n\n";
            prompt += include_str!("prompts/task.md").trim_end();
            let gates = inner.slice.contract.commands();
            if !gates.is_empty() {
                let lines: Vec<_> =
                    gates.iter().map(|gate| format!("- {}: `{}`", gate.name, gate.run)).collect();
                prompt += "\n\n";
                prompt += format!(include_str!("prompts/checks.md"), checks = lines.join("\n")).trim_end();
            }
            let protected = &inner.slice.contract.protected_paths;
            if !protected.is_empty() {
                prompt += "\n\n";
                prompt +=
                    format!(include_str!("prompts/protected.md"), paths = protected.join(", ")).trim_end();
            }
        }
        Ok(prompt)
    }
}
