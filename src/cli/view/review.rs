//! A submission as a reviewer needs it: what the agent says, apart from what the daemon saw.

use super::{counted, tail};
use crate::{
    cli::text::{Text, Tone, Tone::*},
    domain::{GateStatus, Producer, Submission, SubmissionId, Task, Verdict, short},
};

pub(in crate::cli) fn detail(task: &Task, submission: &Submission, diff: &str) -> Text {
    let mut text = Text::new();
    text.add(Strong, "Submission ")
        .add(Accent, short(submission.id))
        .line(Strong, format_args!("  {}", task.title));
    text.field("task", Plain, short(task.id));
    text.field("commit", Plain, format_args!("{} on {}", short(&submission.commit), short(&submission.base)));
    text.field("status", Plain, submission.status);
    if submission.candidate != submission.commit {
        text.field(
            "checked",
            Plain,
            format_args!("{}, its merge with newer work", short(&submission.candidate)),
        );
    }
    if task.submission_id != Some(submission.id) {
        text.field("note", Warn, "The task has a later submission.");
    }
    for review in &submission.reviews {
        let comment = review.comment.as_ref().map(|comment| format!(": {comment}")).unwrap_or_default();
        text.field("review", Plain, format_args!("{} by {}{comment}", review.verdict, review.reviewer));
        for on_line in &review.comments {
            text.field("", Plain, format_args!("{}: {}", on_line.place(), on_line.text));
        }
    }
    text.append(claims(submission)).append(observations(submission)).append(changes(submission, diff));
    text
}

fn claims(submission: &Submission) -> Text {
    let mut text = Text::new();
    text.end().add(Strong, "What the agent claims").line(Faint, " (not verified)");
    text.field("summary", Plain, submission.summary.trim());
    for evidence in submission.evidence.iter().filter(|evidence| evidence.producer == Producer::Agent) {
        text.field("evidence", Plain, &evidence.summary);
    }
    for (label, lines) in [("gap", &submission.known_gaps), ("risk", &submission.risks)] {
        for line in lines {
            text.field(label, Warn, line);
        }
    }
    text
}

pub(super) fn gate_mark(status: GateStatus) -> (Tone, &'static str) {
    match status {
        GateStatus::Pending | GateStatus::Running => (Faint, "…"),
        GateStatus::Passed => (Good, "✓"),
        GateStatus::Failed => (Bad, "✗"),
        GateStatus::Error => (Warn, "!"),
    }
}

fn observations(submission: &Submission) -> Text {
    let mut text = Text::new();
    text.end().add(Strong, "What the daemon saw").line(Faint, " (on a clean checkout of this commit)");
    if submission.gates.is_empty() {
        text.line(Warn, "  Nothing: the task has no checks.");
    }
    for gate in &submission.gates {
        let (tone, mark) = gate_mark(gate.status);
        text.add(tone, format_args!("  {mark} {} ", gate.status)).line(Plain, &gate.name);
        if gate.run != gate.name {
            text.block(4, Plain, &format!("$ {}", gate.run));
        }
        if !gate.output.is_empty() {
            text.block(4, Faint, &tail(&gate.output, if gate.status == GateStatus::Passed { 6 } else { 30 }));
        }
    }
    for evidence in submission.evidence.iter().filter(|evidence| evidence.producer == Producer::Daemon) {
        let summary = evidence.summary.replace(&submission.commit.0, &short(&submission.commit));
        text.field("evidence", Faint, format_args!("{summary}, sha256 {}", short(&evidence.sha256)));
    }
    text
}

fn changes(submission: &Submission, diff: &str) -> Text {
    let mut text = Text::new();
    text.end().add(Strong, "Changes").line(Faint, format_args!(" ({})", submission.size()));
    if submission.files.is_empty() {
        text.line(Warn, "  This change is empty.");
        return text;
    }
    for file in &submission.files {
        let from = file.renamed_from.as_ref().map(|from| format!("{from} → ")).unwrap_or_default();
        text.add(Plain, format_args!("  {from}{}  ", file.path));
        if let Some(flag) = submission.flag_of(file) {
            text.add(Warn, format_args!("({flag} file) "));
        }
        match file.added.zip(file.removed) {
            Some((added, removed)) => {
                text.add(Good, format_args!("+{added} ")).line(Bad, format_args!("-{removed}"))
            }
            None => text.line(Warn, "binary"),
        };
    }
    // Inside a hunk, a line that starts with `---` is a removed line and not a header.
    let mut is_header = true;
    for line in diff.split_terminator('\n') {
        if line.starts_with("diff ") {
            text.end();
            is_header = true;
        }
        is_header &= !line.starts_with('@');
        let tone = match line.chars().next() {
            Some('d') if line.starts_with("diff ") => Strong,
            _ if is_header => Faint,
            Some('@') => Accent,
            Some('+') => Good,
            Some('-') => Bad,
            _ => Plain,
        };
        text.line(tone, line);
    }
    if submission.diff_truncated {
        text.end().line(Warn, "The diff stops early because it is too large. The list of files is complete.");
    }
    text
}

/// It repeats what a long diff has pushed off the screen.
pub(in crate::cli) fn question(submission: &Submission) -> String {
    let checks = match submission.gates.len() {
        0 => "no checks".to_owned(),
        count => format!("{} passed", counted(count, "check")),
    };
    format!("Accept this change? ({}; {checks})", submission.size())
}

pub(in crate::cli) fn commands(submission: SubmissionId, program: &str) -> Text {
    let review = |flag| format!("review {} {flag}", short(submission));
    super::commands(
        program,
        &[("approve", review("--approve")), ("send back", review("--request-changes 'TEXT'"))],
    )
}

pub(in crate::cli) fn recorded(submission: &Submission) -> Text {
    let verdict = submission.reviews.last().map(|review| review.verdict);
    let is_sent_back = verdict == Some(Verdict::ChangesRequested);
    let done = if is_sent_back { "Sent back" } else { "Approved" };
    Text::of(Plain, format_args!("{done} submission {}.", short(submission.id)))
}
