//! What the daemon says to an agent between executions.

use super::{
    CiCheck, Entry, ExecutionId, Gate, GateStatus, InputSource, LineComment, MergeSource, Reason, Remark,
    TaskBrief, text::fair_share, text::head_and_tail,
};

/// Shared among the failed checks, so that the message stays small in any context window.
const FAILURE_OUTPUT_BYTES: usize = 16_000;
const LIST_BYTES: usize = 2000;

pub(crate) fn checks_failed(gates: &[Gate]) -> Entry {
    let failed: Vec<_> = gates.iter().filter(|gate| gate.status == GateStatus::Failed).collect();
    let describe = |gate: &&Gate| {
        let output = head_and_tail(gate.output.trim_end(), FAILURE_OUTPUT_BYTES / failed.len());
        format!(include_str!("prompts/gate_failure.md"), name = gate.name, run = gate.run, output = output)
    };
    let failures: String = failed.iter().map(describe).collect();
    let text =
        format!(include_str!("prompts/checks_failed.md"), failures = failures.trim_end().to_owned() + "\n");
    Entry::input(InputSource::Checks, text.trim_end())
}

pub(crate) fn changes_requested(comment: Option<&str>, on_lines: &[LineComment]) -> Entry {
    let on_line = |on: &LineComment| {
        format!(include_str!("prompts/line_comment.md"), place = on.place(), quote = on.quote, text = on.text)
            .trim_end()
            .to_owned()
    };
    let all: Vec<_> = comment.map(str::to_owned).into_iter().chain(on_lines.iter().map(on_line)).collect();
    let comment = if all.is_empty() {
        "(The reviewer left no comment. Compare your work with the goal again.)".to_owned()
    } else {
        all.join("\n\n")
    };
    let text = format!(include_str!("prompts/changes_requested.md"), comment = comment);
    Entry::input(InputSource::Review, text.trim_end())
}

pub(crate) fn pull_request_returned(failed: &[CiCheck], remarks: &[Remark]) -> Entry {
    let checks =
        failed.iter().map(|check| (format!("The CI check {:?} failed", check.name), "output", &check.report));
    let comments = remarks.iter().map(|Remark { author, place, text, .. }| {
        let place = place.as_ref().map(|place| format!(" on {place}")).unwrap_or_default();
        (format!("{author} wrote{place}"), "comment", text)
    });
    let all: Vec<_> = checks.chain(comments).collect();
    let share =
        fair_share(all.iter().map(|(.., text)| text.len()), FAILURE_OUTPUT_BYTES).max(LIST_BYTES / 10);
    let quote = |(lead, tag, text): &(String, &str, &String)| {
        format!("{lead}:\n<{tag}>\n{}\n</{tag}>\n", head_and_tail(text.trim(), share))
    };
    let text = format!(
        include_str!("prompts/pull_request.md"),
        findings = all.iter().map(quote).collect::<String>()
    );
    Entry::input(if failed.is_empty() { InputSource::Review } else { InputSource::Checks }, text.trim_end())
}

pub(crate) fn retry(reason: &Reason) -> Entry {
    let text = format!(include_str!("prompts/retry.md"), reason = reason.message);
    Entry::input(InputSource::Daemon, text.trim_end())
}

pub(crate) fn conflicted(with: &str) -> Entry {
    Entry::input(InputSource::Daemon, format!(include_str!("prompts/conflicted.md"), with = with).trim_end())
}

pub(crate) fn taken_up(goal: &str) -> Entry {
    Entry::input(InputSource::Goal, format!(include_str!("prompts/taken_up.md"), goal = goal).trim_end())
}

/// `origin` names the task or the branch, and `summary` is its own account of the work.
pub(crate) fn merged(
    source: MergeSource,
    origin: &str,
    summary: &str,
    files: &[String],
    conflicts: &[String],
) -> Entry {
    let whose = match source {
        MergeSource::Dependency => format!("task {origin}, which yours depends on,"),
        MergeSource::Child => format!("your subtask {origin}"),
        MergeSource::Subagent => format!("your subagent {origin}"),
        // As when the branch has only the task's own earlier commit.
        MergeSource::Branch if files.is_empty() && conflicts.is_empty() => {
            let text = format!(include_str!("prompts/caught_up.md"), origin = origin);
            return Entry::input(InputSource::Daemon, text.trim_end());
        }
        MergeSource::Branch => format!("others on the branch {origin}"),
    };
    let list = |paths: &[String]| head_and_tail(&paths.join(", "), LIST_BYTES).into_owned();
    let files = if files.is_empty() { "none".to_owned() } else { list(files) };
    let mut text = format!(include_str!("prompts/merged.md"), whose = whose, files = files);
    if !summary.is_empty() {
        text += &format!("Its summary: {}\n", head_and_tail(summary, LIST_BYTES));
    }
    if !conflicts.is_empty() {
        text += &format!(include_str!("prompts/conflicts.md"), conflicts = list(conflicts));
    }
    Entry::input(InputSource::Daemon, text.trim_end())
}

/// How the tasks stand that an agent waited for.
pub(crate) fn task_news(tasks: &[TaskBrief]) -> String {
    let line = |task: &TaskBrief| {
        let reason = task
            .reason
            .as_ref()
            .map(|reason| format!(": {}", head_and_tail(&reason.message, LIST_BYTES / 4)));
        format!("- {} {:?} is {}{}\n", task.id, task.title, task.status, reason.unwrap_or_default())
    };
    format!(include_str!("prompts/task_news.md"), tasks = tasks.iter().map(line).collect::<String>())
        .trim_end()
        .to_owned()
}

/// How a subagent ended that ran in the background.
pub(crate) fn subagent_news(name: &str, id: ExecutionId, succeeded: bool, output: &str) -> Entry {
    let how = if succeeded { "has finished. Its answer" } else { "did not finish" };
    Entry::input(
        InputSource::Daemon,
        format!("Your subagent {name} ({id}) {how}:\n{}", head_and_tail(output, FAILURE_OUTPUT_BYTES)),
    )
}
