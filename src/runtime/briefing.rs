//! What any agent is told of its task and its host. Each text continues a system prompt, and may be empty.

use super::Slice;

impl Slice<'_> {
    /// How the task will be judged.
    pub(crate) fn briefing(&self) -> String {
        if !self.is_task {
            return String::new();
        }
        let mut parts = vec![include_str!("prompts/task.md").to_owned()];
        let gates = self.contract.commands();
        if !gates.is_empty() {
            let lines: Vec<_> = gates.iter().map(|gate| format!("- {}: `{}`", gate.name, gate.run)).collect();
            parts.push(format!(include_str!("prompts/checks.md"), checks = lines.join("\n")));
        }
        let protected = &self.contract.protected_paths;
        if !protected.is_empty() {
            parts.push(format!(include_str!("prompts/protected.md"), paths = protected.join(", ")));
        }
        parts.iter().flat_map(|part| ["\n\n", part.trim_end()]).collect()
    }

    pub(crate) fn host_context(&self) -> String {
        if self.session.options.context.is_empty() {
            return String::new();
        }
        let context = serde_json::to_string(&self.session.options.context).unwrap_or_default();
        format!("\n\n{}", format!(include_str!("prompts/host_context.md"), context = context).trim_end())
    }
}
