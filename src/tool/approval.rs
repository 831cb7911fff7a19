//! Which tool calls wait for a person's approval.

use globset::{Glob, GlobMatcher};
use serde::Deserialize;
use serde_json::Value;

use super::{
    code::RUN_CODE,
    hazard,
    script::{Part, Script},
    shell,
};
use crate::domain::{ApprovalMode, ApprovalRules, Risk, text::headline};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ApprovalPolicy {
    mode: ApprovalMode,
    /// Tools whose calls ask.
    tools: Vec<String>,
    /// Shell commands that ask, whatever else is set.
    commands: Vec<Pattern>,
    /// Shell commands that `tools` and `levels` do not apply to.
    allow_commands: Vec<Pattern>,
    /// Calls at or above any of these levels ask.
    levels: Vec<Risk>,
}

impl TryFrom<&ApprovalRules> for ApprovalPolicy {
    type Error = String;

    fn try_from(rules: &ApprovalRules) -> Result<Self, String> {
        let patterns =
            |sources: &[String]| sources.iter().cloned().map(Pattern::try_from).collect::<Result<_, _>>();
        Ok(Self {
            mode: rules.mode,
            tools: rules.tools.clone(),
            commands: patterns(&rules.commands)?,
            allow_commands: patterns(&rules.allow_commands)?,
            levels: rules.levels.clone(),
        })
    }
}

impl ApprovalPolicy {
    /// Why this call needs approval, as a sentence for the approver; `None` if it does not.
    pub(crate) fn asks(&self, tool: &str, arguments: &Value, risk: Risk) -> Option<String> {
        match (self.mode, shell::command_of(tool, arguments)) {
            (ApprovalMode::Auto, _) => None,
            (ApprovalMode::Step, _) => Some("Every tool call needs approval.".to_owned()),
            (ApprovalMode::Risk, Some(command)) => self.asks_for_script(&Script::parse(command)),
            // No pattern can see what a program does, so it asks whenever some command would.
            (ApprovalMode::Risk, None)
                if tool == RUN_CODE
                    && (!self.commands.is_empty()
                        || self.tools.iter().any(|listed| listed == shell::NAME)) =>
            {
                Some("It runs a program, which can do all that a shell command can.".to_owned())
            }
            (ApprovalMode::Risk, None) => self.asks_by_tool_or_level(tool, tool, risk),
        }
    }

    fn asks_for_script(&self, script: &Script) -> Option<String> {
        let by_part = script.parts.iter().find_map(|part| self.asks_for_part(part));
        by_part.or_else(|| {
            // Doubt matters only if some command would ask.
            let worst = self.asks_by_tool_or_level(shell::NAME, "", Risk::Destructive);
            if worst.is_none() && self.commands.is_empty() {
                return None;
            }
            let in_part = || script.parts.iter().find_map(|part| self.doubt(part));
            let doubt = script.doubt.map(str::to_owned).or_else(in_part)?;
            Some(format!("The command uses {doubt}, so what it runs cannot be checked."))
        })
    }

    fn asks_for_part(&self, part: &Part) -> Option<String> {
        let text = part.text();
        let redirections: String = part.writes.iter().map(|file| format!(" > {file}")).collect();
        let shown = headline(&format!("{text}{redirections}"), 80);
        for form in hazard::calls(part).map(|call| call.text()).chain([text.clone()]) {
            if let Some(pattern) = self.commands.iter().find(|pattern| pattern.matches(&form)) {
                return Some(format!("`{shown}` matches `{}`, which needs approval.", pattern.source()));
            }
        }
        // Allowing a program does not allow overwriting files with its output.
        if part.writes.is_empty() && self.allow_commands.iter().any(|pattern| pattern.matches(&text)) {
            return None;
        }
        let risk = if hazard::is_destructive(part) { Risk::Destructive } else { Risk::High };
        self.asks_by_tool_or_level(shell::NAME, &shown, risk)
    }

    fn doubt(&self, part: &Part) -> Option<String> {
        hazard::doubt(part).or_else(|| {
            let is_listed = |program| self.commands.iter().any(|pattern| pattern.program() == program);
            let call = hazard::calls(part).find(|call| call.expands() && is_listed(call.program))?;
            Some(format!("`{}` with computed arguments", call.program))
        })
    }

    fn asks_by_tool_or_level(&self, tool: &str, subject: &str, risk: Risk) -> Option<String> {
        let lists_nothing = self.tools.is_empty() && self.commands.is_empty();
        let threshold = self.levels.iter().copied().min().or(lists_nothing.then_some(Risk::Destructive));
        if threshold.is_some_and(|threshold| risk >= threshold) {
            let level = match risk {
                Risk::Low => "low-risk",
                Risk::High => "high-risk",
                Risk::Destructive => "destructive",
            };
            return Some(format!("`{subject}` is {level}, which needs approval."));
        }
        self.tools.iter().any(|listed| listed == tool).then(|| format!("`{subject}` needs approval."))
    }
}

/// A glob over a command's words, joined by single spaces.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
struct Pattern(GlobMatcher);

impl TryFrom<String> for Pattern {
    type Error = String;

    fn try_from(source: String) -> Result<Self, String> {
        let words: Vec<&str> = source.split_whitespace().collect();
        if words.is_empty() {
            return Err("a command pattern is empty".into());
        }
        if words.iter().any(|word| ["&&", "||", "|", ";"].contains(word)) {
            return Err(format!("`{source}` would never match: each part of a command is matched alone"));
        }
        Ok(Self(Glob::new(&words.join(" ")).map_err(|error| error.to_string())?.compile_matcher()))
    }
}

impl Pattern {
    /// `git push *` also matches a bare `git push`.
    fn matches(&self, command: &str) -> bool {
        self.0.is_match(command) || self.0.is_match(format!("{command} "))
    }

    fn source(&self) -> &str {
        self.0.glob().glob()
    }

    fn program(&self) -> &str {
        self.source().split([' ', '*']).next().unwrap_or_default()
    }
}
