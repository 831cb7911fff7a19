//! `memory_save`, `memory_search` and `session_search`.

use std::sync::LazyLock;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    domain::{InvocationId, MAX_MEMO_BYTES, note_lines},
    runtime::Memory,
    tool::{Definition, Tool, ToolError, ToolOutcome, parse},
};

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Save,
    Search,
    SearchSessions,
}

impl Kind {
    pub(super) const ALL: [Self; 3] = [Self::Save, Self::Search, Self::SearchSessions];
}

pub(super) struct MemoryTool<'a> {
    pub(super) kind: Kind,
    pub(super) memory: &'a dyn Memory,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Save {
    /// One or two sentences that make sense with no context.
    note: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Search {
    /// A few keywords.
    #[schemars(length(max = 500))]
    query: String,
}

#[async_trait]
impl Tool for MemoryTool<'_> {
    fn definition(&self) -> &Definition {
        static DEFINITIONS: LazyLock<[Definition; 3]> = LazyLock::new(|| {
            [
                Definition::of::<Save>("memory_save", include_str!("../descriptions/memory_save.md")),
                Definition::of::<Search>("memory_search", include_str!("../descriptions/memory_search.md")),
                Definition::of::<Search>("session_search", include_str!("../descriptions/session_search.md")),
            ]
        });
        &DEFINITIONS[self.kind as usize]
    }

    fn only_reads(&self) -> bool {
        self.kind != Kind::Save
    }

    async fn run(&self, id: InvocationId, arguments: &Value) -> Result<ToolOutcome, ToolError> {
        let found = match self.kind {
            Kind::Save => {
                let note = parse::<Save>(arguments)?.note.split_whitespace().collect::<Vec<_>>().join(" ");
                if note.is_empty() || note.len() > MAX_MEMO_BYTES {
                    return Err(ToolError::Invalid(format!(
                        "note: must be from 1 to {MAX_MEMO_BYTES} bytes long"
                    )));
                }
                return self.memory.save(id, &note).await.map(|()| ToolOutcome::success("Saved."));
            }
            Kind::Search => note_lines(&self.memory.search(&parse::<Search>(arguments)?.query).await?),
            Kind::SearchSessions => {
                self.memory.search_sessions(&parse::<Search>(arguments)?.query).await?.join("\n\n")
            }
        };
        Ok(ToolOutcome::success(if found.is_empty() { "Nothing was found." } else { &found }))
    }
}
