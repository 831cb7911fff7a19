//! `knowledge_read`: the documents of the layers that `read_file` cannot reach.

use std::{collections::BTreeMap, sync::LazyLock};

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Library, layer::Place};
use crate::{
    domain::{InvocationId, file_text},
    runtime::Slice,
    tool::{Definition, Tool, ToolError, ToolOutcome, parse},
};

pub(in crate::harness) const KNOWLEDGE_READ: &str = "knowledge_read";

/// For each path, the highest layer that has it.
pub(super) type Documents = BTreeMap<String, Place>;

pub(super) struct ReadKnowledge<'a> {
    pub(super) library: &'a Library,
    pub(super) slice: &'a Slice<'a>,
    pub(super) documents: Documents,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    /// As it is listed, such as `knowledge/style.md`.
    path: String,
}

#[async_trait]
impl Tool for ReadKnowledge<'_> {
    fn definition(&self) -> &Definition {
        static DEFINITION: LazyLock<Definition> = LazyLock::new(|| {
            Definition::of::<Arguments>(KNOWLEDGE_READ, include_str!("prompts/knowledge_read.md"))
        });
        &DEFINITION
    }

    fn only_reads(&self) -> bool {
        true
    }

    async fn run(&self, _: InvocationId, arguments: &Value) -> Result<ToolOutcome, ToolError> {
        let Arguments { path } = parse(arguments)?;
        let unknown =
            || ToolError::Invalid(format!("{path} is not among the documents listed for this tool"));
        let place = *self.documents.get(&path).ok_or_else(unknown)?;
        let bytes = self.library.tree(place, self.slice).await.ok_or_else(unknown)?.read(&path).await?;
        file_text(&bytes)
            .map(ToolOutcome::success)
            .map_err(|_| ToolError::Invalid(format!("{path} is not a text file")))
    }
}
