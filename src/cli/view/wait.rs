//! Waits. The call in question is shown whole, as that is what a person answers for.

use chrono::Local;
use serde_json::Value;

use super::ago;
use crate::{
    cli::text::{Text, Tone, Tone::*},
    domain::{Answer, Reconciled, Shortfall, Wait, WaitKind, WaitRequest, WaitStatus, call_line, short},
};

pub(in crate::cli) fn list(waits: &[Wait], width: Option<usize>) -> Text {
    if waits.is_empty() {
        return Text::of(Plain, "No waits.");
    }
    let row = |wait: &Wait| {
        let call = match &wait.request {
            WaitRequest::Approval(call) | WaitRequest::Reconciliation(call) => {
                call_line(&call.tool, &call.arguments)
            }
            other => other.reason().message,
        };
        [
            (Accent, short(wait.id)),
            (Plain, wait.kind.to_string()),
            (if wait.status == WaitStatus::Open { Warn } else { Faint }, wait.status.to_string()),
            (Plain, wait.task_id.map_or("-".to_owned(), short)),
            (Faint, ago(wait.created_at)),
            (Plain, call),
        ]
    };
    Text::table(["ID", "KIND", "STATUS", "TASK", "OPENED", "FOR"], waits.iter().map(row).collect(), width)
}

pub(in crate::cli) fn detail(wait: &Wait) -> Text {
    let title = match wait.kind {
        WaitKind::Approval => "Approval",
        WaitKind::Reconciliation => "Unknown result",
        WaitKind::UserInput => "Question",
        WaitKind::Budget => "Budget",
        _ => "Wait",
    };
    let mut text = Text::new();
    text.add(Strong, format_args!("{title} ")).add(Accent, short(wait.id));
    text.line(Faint, wait.task_id.map(|task| format!("  of task {}", short(task))).unwrap_or_default());
    let agents_words = match &wait.request {
        WaitRequest::Approval(call) | WaitRequest::Reconciliation(call) => {
            text.field("why", Plain, &call.reason).field("tool", Strong, &call.tool);
            Some(spelled_out(&call.arguments))
        }
        WaitRequest::Question { question } => Some(question.clone()),
        other => {
            text.field("why", Plain, other.reason().message);
            None
        }
    };
    // The bar sets the agent's lines apart from ours.
    for line in agents_words.iter().flat_map(|words| words.split('\n')) {
        text.add(Faint, "  │ ").line(Plain, line);
    }
    if let Some(deadline) = wait.deadline.filter(|_| wait.status == WaitStatus::Open) {
        text.field("until", Plain, deadline.with_timezone(&Local).format("%Y-%m-%d %H:%M:%S"));
    }
    match &wait.answer {
        Some(given) => {
            let (tone, words) = answer(given);
            text.field("answer", tone, words).field(
                "by",
                Plain,
                wait.answered_by.as_deref().unwrap_or("the daemon"),
            )
        }
        None if wait.status == WaitStatus::Open => &mut text,
        None => text.field("status", Plain, wait.status),
    };
    text
}

/// Every argument, with text as it is and not as a JSON string.
pub(in crate::cli) fn spelled_out(arguments: &Value) -> String {
    let Some(arguments) = arguments.as_object() else { return arguments.to_string() };
    let one = |(name, value): (&String, &Value)| {
        let name = name.escape_debug();
        match value.as_str() {
            Some(lines) if lines.contains('\n') => format!("{name}:\n    {}", lines.replace('\n', "\n    ")),
            Some(line) if !line.is_empty() => format!("{name}: {line}"),
            _ => format!("{name}: {value}"),
        }
    };
    arguments.iter().map(one).collect::<Vec<_>>().join("\n")
}

pub(super) fn answer(answer: &Answer) -> (Tone, String) {
    let tone = match answer {
        Answer::Approval { approved: false, .. }
        | Answer::Reconciliation { outcome: Reconciled::Failed, .. }
        | Answer::Subagent { succeeded: false, .. } => Bad,
        Answer::Reconciliation { outcome: Reconciled::Retry, .. } | Answer::Expired => Warn,
        Answer::Approval { .. }
        | Answer::Reconciliation { .. }
        | Answer::Value { .. }
        | Answer::Signal { .. }
        | Answer::TopUp { .. } => Good,
        Answer::Process
        | Answer::Tasks { .. }
        | Answer::Subagent { .. }
        | Answer::Elapsed
        | Answer::Released => Faint,
    };
    (tone, answer.describe())
}

/// A flag of `wait top-up`, and as much again as the limit that was reached.
pub(in crate::cli) fn example_top_up(shortfall: &Shortfall) -> (&str, String) {
    match &*shortfall.limit {
        "usd" => ("usd", format!("{:.2}", shortfall.allowed.max(0.01))),
        "active_seconds" => ("time", format!("{}s", shortfall.allowed)),
        limit => (limit, shortfall.allowed.to_string()),
    }
}

pub(in crate::cli) fn commands(wait: &Wait, program: &str) -> Text {
    let id = short(wait.id);
    let choices = match &wait.request {
        _ if wait.status != WaitStatus::Open => Vec::new(),
        WaitRequest::Approval(_) => vec![
            ("approve", format!("wait approve {id}")),
            ("always", format!("wait approve {id} --grant")),
            ("deny", format!("wait deny {id} --comment 'TEXT'")),
        ],
        WaitRequest::Reconciliation(_) => {
            [("it worked", "succeeded"), ("it failed", "failed"), ("run again", "retry")]
                .map(|(purpose, outcome)| (purpose, format!("wait reconcile {id} {outcome}")))
                .into()
        }
        WaitRequest::Question { .. } => vec![("answer", format!("wait answer {id} 'TEXT'"))],
        WaitRequest::Budget(shortfall) => {
            let (flag, amount) = example_top_up(shortfall);
            vec![("top up", format!("wait top-up {id} --{flag} {amount}"))]
        }
        _ => Vec::new(),
    };
    super::commands(program, &choices)
}
