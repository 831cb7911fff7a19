//! A task as its agent reads it. The overview shows only the start of each text, so what matters most is first.

use std::sync::Arc;

use super::records::indented;
use crate::domain::{GateStatus, Submission, Task, TaskBrief};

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
    for review in reviews.iter().rev() {
        let on_lines = review.comments.iter().map(|on| format!("On {}: {}", on.place(), on.text));
        let comments: Vec<String> = review.comment.iter().cloned().chain(on_lines).collect();
        let said =
            if comments.is_empty() { "(no comment)".to_owned() } else { indented(&comments.join("\n")) };
        lines.push(format!("Review by {}, {}: {said}", review.reviewer, review.verdict));
    }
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
