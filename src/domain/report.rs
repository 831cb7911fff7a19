//! A task on one page.

use std::fmt::{self, Write};

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    Decision, Fact, FactStatus, GateStatus, Submission, Task, TaskBrief, Usage, short, text::head_and_tail,
};

const SHOWN_FILES: usize = 50;
const SHOWN_OUTPUT_BYTES: usize = 2000;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Report {
    pub(crate) task: Task,
    /// The latest, with its changed files, gates, gaps and risks.
    pub(crate) submission: Option<Submission>,
    /// All of its descendants, oldest first.
    pub(crate) subtasks: Vec<TaskBrief>,
    /// Its own and its descendants', newest first, at most 500.
    pub(crate) decisions: Vec<Decision>,
    /// Likewise.
    pub(crate) facts: Vec<Fact>,
    /// Of the task and all of its descendants.
    pub(crate) spend: Usage,
}

/// Text from an agent or a person, on one line and with no markup of its own.
fn inline(text: &str) -> String {
    let mut escaped = String::new();
    for c in text.split_whitespace().collect::<Vec<_>>().join(" ").chars() {
        escaped.extend("\\`*_[]<>|#&~".contains(c).then_some('\\').into_iter().chain([c]));
    }
    escaped
}

/// Lines that keep their layout, in a fence that nothing in them can close.
fn verbatim(text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or_default();
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}text\n{}\n{fence}", text.trim_end())
}

fn section(page: &mut String, heading: &str, items: impl IntoIterator<Item = String>) -> fmt::Result {
    let lines: String = items.into_iter().map(|item| format!("- {item}\n")).collect();
    if lines.is_empty() { Ok(()) } else { write!(page, "\n## {heading}\n\n{lines}") }
}

impl Report {
    pub(crate) fn markdown(&self) -> String {
        let mut page = String::new();
        self.write(&mut page).expect("a string takes any text");
        page
    }

    fn write(&self, page: &mut String) -> fmt::Result {
        let Self { task, spend, .. } = self;
        write!(page, "# {}\n\n**{}**", inline(&task.title), task.status)?;
        if let Some(branch) = &task.branch {
            write!(page, " on the branch {}", inline(branch))?;
        }
        if let Some(reason) = &task.reason {
            write!(page, ": {}", inline(&reason.message))?;
        }
        let filed = task.created_at.format("%Y-%m-%d %H:%M UTC");
        let (project, by) = (inline(&task.project), inline(&task.created_by));
        writeln!(page, "\n\nTask {} of the project {project}, filed by {by} on {filed}.", short(task.id))?;
        writeln!(page, "\n## Goal\n\n{}", verbatim(&task.goal))?;
        if let Some(submission) = &self.submission {
            write_submission(page, submission)?;
        }
        let subtask =
            |task: &TaskBrief| format!("{} {}: {}", task.status, short(task.id), inline(&task.title));
        section(page, "Subtasks", self.subtasks.iter().map(subtask))?;
        let decision = |decision: &Decision| {
            let Decision { status, title, choice, rationale, .. } = decision;
            let by =
                decision.judged_by.as_ref().map(|name| format!(" by {}", inline(name))).unwrap_or_default();
            format!("**{}** ({status}{by}): {} Why: {}", inline(title), inline(choice), inline(rationale))
        };
        section(page, "Decisions", self.decisions.iter().rev().map(decision))?;
        let valid = self.facts.iter().rev().filter(|fact| fact.status == FactStatus::Valid);
        section(page, "Facts", valid.map(|fact| inline(&fact.statement)))?;
        let budget = task.budget.map(|budget| format!("Budget: {budget}"));
        section(page, "Spend", [spend.to_string()].into_iter().chain(budget))
    }
}

fn write_submission(page: &mut String, submission: &Submission) -> fmt::Result {
    writeln!(page, "\n## What the agent claims\n\n{}", verbatim(&submission.summary))?;
    section(page, "Known gaps", submission.known_gaps.iter().map(|gap| inline(gap)))?;
    section(page, "Risks", submission.risks.iter().map(|risk| inline(risk)))?;

    writeln!(page, "\n## Changes\n\nCommit {}: {}.", short(&submission.commit), submission.size())?;
    let files = &submission.files;
    for (index, file) in files.iter().take(SHOWN_FILES).enumerate() {
        let gap = if index == 0 { "\n" } else { "" };
        let lines = file.added.zip(file.removed);
        let lines = lines.map_or("binary".to_owned(), |(added, removed)| format!("+{added} -{removed}"));
        let flag = submission.flag_of(file).map(|flag| format!(", **a {flag} file**")).unwrap_or_default();
        writeln!(page, "{gap}- {} ({lines}{flag})", inline(&file.path))?;
    }
    if files.len() > SHOWN_FILES {
        writeln!(page, "- and {} more", files.len() - SHOWN_FILES)?;
    }

    writeln!(page, "\n## Gates\n")?;
    if submission.gates.is_empty() {
        writeln!(page, "There are none, so nothing has tested the agent's claims.")?;
    }
    for gate in &submission.gates {
        writeln!(page, "- {} on {}: {}", gate.status, short(&gate.commit), inline(&gate.name))?;
        if matches!(gate.status, GateStatus::Failed | GateStatus::Error) {
            writeln!(page, "\n{}\n", verbatim(&head_and_tail(&gate.output, SHOWN_OUTPUT_BYTES)))?;
        }
    }
    let reviews = submission.reviews.iter().map(|review| {
        let comment = review.comment.as_deref().map(|comment| format!(": {}", inline(comment)));
        format!("{} by {}{}", review.verdict, inline(&review.reviewer), comment.unwrap_or_default())
    });
    section(page, "Reviews", reviews)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_agents_text_cannot_add_markup() {
        assert_eq!(inline("ok\n## Gates <b>[x](y)"), r"ok \#\# Gates \<b\>\[x\](y)");
        assert_eq!(verbatim("a\n````\n# b"), "`````text\na\n````\n# b\n`````");
    }
}
