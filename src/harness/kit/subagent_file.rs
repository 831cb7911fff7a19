//! `subagents/NAME.md`, and the same in Claude Code's words.

use std::num::NonZeroU32;

use super::tool_names::translate;
use crate::{
    domain::{Flaw, FrontMatter, SubagentFiles, SubagentSpec},
    harness::rules::{ToolPattern, ToolRules},
};

pub(super) struct SubagentFile {
    spec: SubagentSpec,
    rules: ToolRules,
    /// What it asks for that is done otherwise here.
    pub(super) doubts: Vec<Flaw>,
}

impl SubagentFile {
    pub(super) fn parse(file_stem: &str, text: &str) -> Result<Self, Flaw> {
        let front = FrontMatter::parse(text)?;
        let either = |ours, theirs| Ok::<_, Flaw>(if front.text(ours)?.is_some() { ours } else { theirs });

        let key = either("steps", "maxTurns")?;
        let steps = front.text(key)?.map(|steps| steps.parse::<NonZeroU32>()).transpose();
        let steps = steps.map_err(|_| front.flaw(key, "must be a whole number, at least 1"))?;
        let key = either("workspace", "isolation")?;
        let workspace = match front.text(key)?.map(|word| word.to_lowercase()).as_deref() {
            None => None,
            Some("isolated" | "worktree") => Some(SubagentFiles::Isolated),
            Some("shared") => Some(SubagentFiles::Shared),
            Some(_) => return Err(front.flaw(key, "must be isolated or shared")),
        };
        let mut doubts = Vec::new();
        let allow = patterns(&front, "tools", &mut doubts)?;
        let deny = patterns(&front, "disallowedTools", &mut doubts)?.unwrap_or_default();
        let spec = SubagentSpec {
            name: front.text("name")?.unwrap_or_else(|| file_stem.to_owned()),
            description: front.required("description")?,
            prompt: front.body.to_owned(),
            model: front.text("model")?.filter(|model| model != "inherit"),
            tools: None,
            steps: steps.map(NonZeroU32::get),
            workspace,
        };
        Ok(Self { spec, rules: ToolRules { allow, deny }, doubts })
    }

    /// With its tools spelled out. `offered` are its parent's.
    pub(super) fn spec(&self, offered: &[&str]) -> SubagentSpec {
        let named =
            self.rules.allow.iter().flatten().map(ToolPattern::as_str).filter(|name| !name.contains('*'));
        let mut tools: Vec<_> = offered
            .iter()
            .copied()
            .chain(named)
            .filter(|name| self.rules.permits(&[name]))
            .map(str::to_owned)
            .collect();
        tools.sort();
        tools.dedup();
        let is_limited = !self.rules.deny.is_empty()
            || self
                .rules
                .allow
                .as_ref()
                .is_some_and(|allow| allow.iter().all(|pattern| pattern.as_str() != "*"));
        SubagentSpec { tools: is_limited.then_some(tools), ..self.spec.clone() }
    }
}

fn patterns(
    front: &FrontMatter,
    key: &str,
    doubts: &mut Vec<Flaw>,
) -> Result<Option<Vec<ToolPattern>>, Flaw> {
    let Some(items) = front.list(key)? else { return Ok(None) };
    if let Some(item) = items.iter().find(|item| item.contains('(')) {
        doubts.push(front.flaw(key, format!("has {item}, and a tool cannot be limited by its arguments")));
    }
    let names: Vec<_> =
        items.iter().map(|item| item.split_once('(').map_or(&**item, |(name, _)| name)).collect();
    if names.iter().any(|name| name.contains(':')) {
        return Err(front.flaw(key, "must be a list of names"));
    }
    let patterns: Result<_, _> = translate(&names).into_iter().map(ToolPattern::try_from).collect();
    patterns.map(Some).map_err(|fault| front.flaw(key, fault))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spec(fields: &str) -> Result<SubagentSpec, String> {
        let file = SubagentFile::parse(
            "stem",
            &format!("---\ndescription: Reviews: all.\n{fields}\n---\nBe exact.\n"),
        );
        let offered = ["grep", "mcp__git__log", "read_file", "run_code", "shell"];
        file.map(|file| file.spec(&offered)).map_err(|flaw| flaw.to_string())
    }

    fn names(tools: &str) -> Option<Vec<String>> {
        Some(tools.split_whitespace().map(str::to_owned).collect())
    }

    #[test]
    fn claude_codes_words_mean_the_same_as_ours() {
        let ours = spec("name: critic\ntools: [grep, read_file, mcp__git__*]\nsteps: 5\nworkspace: isolated");
        let theirs = "name: critic\ntools: Read, Grep, mcp__git__log\nmodel: inherit\ncolor: red\nmaxTurns: 5\nisolation: worktree";
        let wanted = SubagentSpec {
            name: "critic".into(),
            description: "Reviews: all.".into(),
            prompt: "Be exact.".into(),
            model: None,
            tools: names("grep mcp__git__log read_file"),
            steps: Some(5),
            workspace: Some(SubagentFiles::Isolated),
        };
        assert_eq!([ours, spec(theirs)], [Ok(wanted.clone()), Ok(wanted)]);
    }

    #[test]
    fn tools_are_the_parents_unless_the_file_limits_them() {
        let tools = |fields| spec(fields).map(|spec| spec.tools);
        assert_eq!(tools("model: sonnet"), Ok(None));
        assert_eq!(tools("tools: '*'"), Ok(None));
        assert_eq!(tools("tools: []"), Ok(names("")));
        assert_eq!(tools("disallowedTools: shell, mcp__git"), Ok(names("grep read_file")));
        assert_eq!(tools("tools:\n  write: false"), Err("line 3: `tools` must be a list of names".into()));
    }
}
