//! `skill_propose`.

use std::sync::LazyLock;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    domain::{ExecutionId, InvocationId, NewSkill, short},
    harness::kit::KitStore,
    tool::{Definition, Tool, ToolError, ToolOutcome, parse},
};

pub(super) struct ProposeSkill<'a> {
    pub(super) store: &'a dyn KitStore,
    pub(super) execution: ExecutionId,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    /// Lower-case words joined by hyphens.
    #[schemars(regex(pattern = "^[a-z0-9]+(-[a-z0-9]+)*$"), length(max = 64))]
    name: String,
    /// What the skill does and when to use it, in one or two sentences.
    #[schemars(length(min = 1, max = 1024))]
    description: String,
    /// The steps, in Markdown, for a reader who has not seen this conversation.
    #[schemars(length(min = 1))]
    instructions: String,
    /// Scripts and references that the instructions mention.
    #[serde(default)]
    files: Vec<File>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct File {
    path: String,
    content: String,
}

#[async_trait]
impl Tool for ProposeSkill<'_> {
    fn definition(&self) -> &Definition {
        static DEFINITION: LazyLock<Definition> =
            LazyLock::new(|| Definition::of::<Arguments>("skill_propose", include_str!("skill_propose.md")));
        &DEFINITION
    }

    async fn run(&self, call: InvocationId, arguments: &Value) -> Result<ToolOutcome, ToolError> {
        let Arguments { name, description, instructions, files } = parse(arguments)?;
        // A JSON string is a YAML string.
        let description = Value::from(description);
        let content =
            format!("---\nname: {name}\ndescription: {description}\n---\n\n{}\n", instructions.trim());
        let files = files.into_iter().map(|file| (file.path, file.content)).collect();
        let id =
            self.store.propose(self.execution, call, &NewSkill { project: None, content, files }).await?;
        Ok(ToolOutcome::success(format!(
            "Stored as draft {}. It is not in use until a person promotes it; do not wait for that.",
            short(id)
        )))
    }
}
