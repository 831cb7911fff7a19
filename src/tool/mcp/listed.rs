//! A server's tool as a model is offered it. This is journalled, so its fields are a stored format.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

use crate::domain::{Effect, Risk, ToolSpec, field::is_too_deep, text::head_and_tail};

/// The shortest limit among the providers.
const MAX_NAME_BYTES: usize = 64;
const MAX_DESCRIPTION_BYTES: usize = 4000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct ListedTool {
    pub(crate) server: String,
    /// The server's own name for it.
    pub(crate) name: String,
    pub(crate) spec: Arc<ToolSpec>,
    pub(super) effect: Effect,
    pub(super) risk: Risk,
    pub(super) only_reads: bool,
}

impl ListedTool {
    /// A provider refuses a whole request for one bad schema, so such a tool is an error here.
    pub(super) fn new(server: &str, tool: rmcp::model::Tool, trusts_hints: bool) -> Result<Self, String> {
        let mut schema = Arc::unwrap_or_clone(tool.input_schema);
        schema.entry("type").or_insert("object".into());
        schema.entry("properties").or_insert(json!({}));
        let parameters = Value::Object(schema);
        let unusable =
            |cause: &str| format!("its tool {:?} has a schema that cannot be used: {cause}", tool.name);
        if parameters["type"] != "object" || is_too_deep(&parameters) {
            return Err(unusable("it is not for an object, or is nested too deeply"));
        }
        jsonschema::validator_for(&parameters).map_err(|error| unusable(&error.to_string()))?;

        let hints = tool.annotations.unwrap_or_default();
        let believed = |hint| trusts_hints && hint == Some(true);
        let only_reads = believed(hints.read_only_hint);
        let is_repeatable = only_reads || believed(hints.idempotent_hint);
        let risk = match hints.destructive_hint {
            _ if only_reads => Risk::Low,
            // A warning needs no trust.
            Some(true) => Risk::Destructive,
            Some(false) | None => Risk::High,
        };
        let description = tool.description.as_deref().or(tool.title.as_deref()).unwrap_or(&tool.name).trim();
        let description = head_and_tail(description, MAX_DESCRIPTION_BYTES).into_owned();
        Ok(Self {
            server: server.to_owned(),
            spec: Arc::new(ToolSpec { name: offered_name(server, &tool.name), description, parameters }),
            name: tool.name.into_owned(),
            effect: if is_repeatable { Effect::Repeatable } else { Effect::Outside },
            risk,
            only_reads,
        })
    }

    /// The name that a person would expect, whether or not providers accept it.
    pub(crate) fn full_name(&self) -> String {
        format!("mcp__{}__{}", self.server, self.name)
    }
}

/// It depends on these two alone, so no other tool's coming or going changes it.
fn offered_name(server: &str, tool: &str) -> String {
    let full = format!("mcp__{server}__{tool}");
    let mut name = full.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_' && c != '-', "_");
    let is_ambiguous = server.contains("__") || server.ends_with('_');
    if name == full && name.len() <= MAX_NAME_BYTES && !is_ambiguous {
        return name;
    }
    let hash = hex::encode(&Sha256::digest(format!("{server}\0{tool}"))[..4]);
    name.truncate(MAX_NAME_BYTES - 1 - hash.len());
    format!("{name}_{hash}")
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use super::*;

    #[test]
    fn c7_names_are_acceptable_and_distinct() {
        let (long, longer) = ("x".repeat(80), "x".repeat(81));
        let tools = [
            ("docs", "docs_create"),
            ("docs", "docs.create"),
            ("docs", "docs/create"),
            ("docs", "文档"),
            ("docs", "创建"),
            ("docs", &long),
            ("docs", &longer),
            ("a", "b__c"),
            ("a__b", "c"),
            ("a", "_b"),
            ("a_", "b"),
        ];
        let names = tools.map(|(server, tool)| offered_name(server, tool));

        assert_eq!(names[..2], ["mcp__docs__docs_create", "mcp__docs__docs_create_d6b67f5d"]);
        assert_eq!(BTreeSet::from_iter(&names).len(), tools.len());
        for name in names {
            assert!(
                name.len() <= 64 && name.bytes().all(|c| c.is_ascii_alphanumeric() || c == b'_'),
                "{name}"
            );
        }
    }

    #[test]
    fn hints_lower_the_guard_only_when_trusted() {
        let judged = |hints: Value, is_trusted| {
            let tool = json!({"name": "t", "inputSchema": {}, "annotations": hints});
            let tool = ListedTool::new("s", serde_json::from_value(tool).unwrap(), is_trusted).unwrap();
            (tool.effect, tool.risk, tool.only_reads)
        };
        assert_eq!(judged(json!({"readOnlyHint": true}), false), (Effect::Outside, Risk::High, false));
        assert_eq!(judged(json!({"readOnlyHint": true}), true), (Effect::Repeatable, Risk::Low, true));
        assert_eq!(judged(json!({"idempotentHint": true}), true), (Effect::Repeatable, Risk::High, false));
        assert_eq!(
            judged(json!({"destructiveHint": true}), false),
            (Effect::Outside, Risk::Destructive, false)
        );
    }
}
