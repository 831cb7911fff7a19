//! Takes away the tools that the settings or a `tools.json` do not permit. Each list can only narrow the others.

use std::collections::BTreeMap;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use super::{Layers, Middleware, ToolStep, ToolUse, kit};
use crate::{
    domain::same_kind,
    runtime::{Halt, Outcome, Slice},
};

/// A tool's name, in which `*` stands for anything. `mcp__SERVER` is all that server's tools.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct ToolPattern(String);

impl TryFrom<String> for ToolPattern {
    type Error = String;

    fn try_from(pattern: String) -> Result<Self, String> {
        if pattern.is_empty() || pattern.contains(['(', ',']) || pattern.trim() != pattern {
            return Err(format!(
                "{pattern:?} would never match: give one tool's name, with `*` for any part of it"
            ));
        }
        Ok(Self(pattern))
    }
}

impl ToolPattern {
    pub(super) fn matches(&self, name: &str) -> bool {
        let Some((head, tail)) = self.0.split_once('*') else {
            let is_server = self.0.strip_prefix("mcp__").is_some_and(|server| !server.contains("__"));
            return name
                .strip_prefix(&self.0)
                .is_some_and(|rest| rest.is_empty() || (is_server && rest.starts_with("__")));
        };
        let (middle, end) = tail.rsplit_once('*').unwrap_or(("", tail));
        let inside = name.strip_prefix(head).and_then(|rest| rest.strip_suffix(end));
        inside
            .and_then(|inside| {
                middle.split('*').try_fold(inside, |rest, part| Some(rest.split_once(part)?.1))
            })
            .is_some()
    }

    /// Also if it matches a tool that can do the same.
    pub(super) fn covers(&self, name: &str) -> bool {
        self.matches(name) || self.matches(same_kind(name))
    }

    pub(super) fn as_str(&self) -> &str {
        &self.0
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ToolRules {
    /// Every tool, if there is no list.
    pub(super) allow: Option<Vec<ToolPattern>>,
    pub(super) deny: Vec<ToolPattern>,
}

impl ToolRules {
    pub(super) fn is_empty(&self) -> bool {
        self.allow.is_none() && self.deny.is_empty()
    }

    /// `names` are those of one tool.
    pub(crate) fn permits(&self, names: &[&str]) -> bool {
        let allows = |pattern: &ToolPattern| names.iter().any(|name| pattern.matches(name));
        let denies = |pattern: &ToolPattern| names.iter().any(|name| pattern.covers(name));
        self.allow.as_ref().is_none_or(|allow| allow.iter().any(allows)) && !self.deny.iter().any(denies)
    }
}

/// What an execution's files said, as it is journalled.
#[derive(Default, PartialEq, Serialize, Deserialize)]
pub(super) struct FileRules {
    pub(super) lists: Vec<ToolRules>,
    /// For each MCP tool that had to be renamed, the name by which people know it.
    pub(super) full_names: BTreeMap<String, String>,
}

/// Holds the rules of the agent's settings.
pub(super) struct Rules(pub(super) ToolRules);

impl Rules {
    fn permit(&self, files: &FileRules, name: &str) -> bool {
        let names = [name, files.full_names.get(name).map_or(name, |full| full)];
        files.lists.iter().chain([&self.0]).all(|rules| rules.permits(&names))
    }
}

#[async_trait]
impl Middleware for Rules {
    async fn call(&self, inner: Layers<'_>) -> Result<Outcome, Halt> {
        let files: FileRules = kit::stored(inner.slice, kit::RULES)?;
        if self.0.is_empty() && files.lists.is_empty() {
            return inner.call().await;
        }
        let permitted =
            inner.slice.tools.iter().filter(|tool| self.permit(&files, &tool.definition().spec.name));
        let tools: Vec<_> = permitted.cloned().collect();
        inner.on(&Slice { tools: &tools, ..*inner.slice }).call().await
    }

    async fn tool(&self, tool_use: ToolUse, inner: Layers<'_>) -> Result<ToolStep, Halt> {
        let name = &tool_use.call.name;
        if inner.find_tool(name).is_none() && !self.permit(&kit::stored(inner.slice, kit::RULES)?, name) {
            return Ok(ToolStep::error(
                format!(include_str!("prompts/not_permitted.md"), name = name).trim_end(),
            ));
        }
        inner.tool(tool_use).await
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_names_stars_and_whole_servers() {
        let names = ["shell", "shell_2", "mcp__git__log", "mcp__git__log__all", "mcp__github__log"];
        let matched = |pattern: &str| {
            let pattern = ToolPattern::try_from(pattern.to_owned()).unwrap();
            names.into_iter().filter(|name| pattern.matches(name)).collect::<Vec<_>>()
        };
        assert_eq!(matched("shell"), ["shell"]);
        assert_eq!(matched("*"), names);
        assert_eq!(matched("mcp__git"), ["mcp__git__log", "mcp__git__log__all"]);
        assert_eq!(matched("mcp__git__log"), ["mcp__git__log"]);
        assert_eq!(matched("mcp*hub*log"), ["mcp__github__log"]);
        assert_eq!(matched("shell*ll"), [""; 0]);
    }
}
