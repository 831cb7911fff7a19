//! A task as its agent reads it. The overview shows only the start of each text, so what matters most is first.

use crate::domain::TaskBrief;
use std::sync::Arc;

use super::records::indented;
use crate::domain::{GateStatus, Submission, Task};

pub(super) fn describe(task: &Task, subtasks: &[TaskBrief]) -> String {
    let reason = task.reason.as_ref().map(|reason| format!(" ({})", reason.message)).unwrap_or_default();
    let review = if task.contract.review { "A person reviews it" } else { "Nobody reviews it" };
    let mut lines = vec![
        format!("{} (id {}, project {})", task.title, task.id, task.project),
        format!("Status: {}{reason}. {review} once the checks pass.", task.status),
    ];
    lines.extend(task.budget.map(|budget| format!("Budget, shared with all tasks of its tree: {budget}.")));
    lines.push(format!("Goal:\n{}", task.goal));
    lines.extend(task.parent_id.map(|parent| format!("It is a part of task {parent}.")));
    lines.extend(
        subtasks
            .iter()
            .map(|subtask| format!("Subtask {} {:?} is {}.", subtask.id, subtask.title, subtask.status)),
    );
    lines.extend(task.depends_on.iter().map(|dependency| format!("It depends on task {dependency}.")));
    lines.join("\n")
}

pub(super) fn checks(task: &Task) -> String {
    let gates = task.contract.commands().into_iter();
    gates.map(|gate| format!("- {}: `{}`", gate.name, gate.run)).collect::<Vec<_>>().join("\n")
}

pub(super) fn submission(submission: &Submission) -> String {
    let Submission { status, commit, gates, reviews, summary, known_gaps, risks, .. } = submission;
    let mut lines = vec![format!("Commit {commit} is {status}.")];
    lines.extend(gates.iter().map(|gate| format!("Check {}: {}", gate.name, gate.status)));
    lines.extend(reviews.iter().rev().map(|review| {
        let comment = review.comment.as_deref().unwrap_or("(no comment)");
        format!("Review by {}, {}: {}", review.reviewer, review.verdict, indented(comment))
    }));
    lines.push(format!("Your summary: {}", indented(summary)));
    lines.extend(known_gaps.iter().map(|gap| format!("Known gap: {}", indented(gap))));
    lines.extend(risks.iter().map(|risk| format!("Risk: {}", indented(risk))));
    let failed = gates.iter().filter(|gate| matches!(gate.status, GateStatus::Failed | GateStatus::Error));
    lines.extend(failed.map(|gate| format!("Output of {}:\n  {}", gate.name, indented(&gate.output))));
    lines.join("\n")
}

pub(super) fn guidance(texts: &[Arc<str>]) -> String {
    texts.iter().map(|text| format!("- {}", indented(text))).collect::<Vec<_>>().join("\n")
}
