//! Waits. The call in question is shown whole, as that is what a person answers for.

use serde_json::Value;

use super::ago;
use crate::{
    cli::text::{Text, Tone, Tone::*},
    domain::{Answer, Reconciled, Wait, WaitRequest, WaitStatus, call_line, short},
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
            WaitRequest::Process { command, .. } => command.clone(),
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
    Text::table(["ID", "KIND", "STATUS", "TASK", "OPENED", "CALL"], waits.iter().map(row).collect(), width)
}

pub(in crate::cli) fn detail(wait: &Wait) -> Text {
    let (title, tool, arguments, reason) = match &wait.request {
        WaitRequest::Approval(call) => ("Approval", &*call.tool, call.arguments.clone(), &*call.reason),
        WaitRequest::Reconciliation(call) => {
            ("Unknown result", &*call.tool, call.arguments.clone(), &*call.reason)
        }
        WaitRequest::Process { command, .. } => (
            "Long command",
            "shell",
            serde_json::json!({"command": command}),
            "The wait ends when the command does.",
        ),
    };
    let mut text = Text::new();
    text.add(Strong, format_args!("{title} ")).add(Accent, short(wait.id));
    text.line(Faint, wait.task_id.map(|task| format!("  of task {}", short(task))).unwrap_or_default());
    text.field("why", Plain, reason).field("tool", Strong, tool);
    // The bar sets the agent's lines apart from ours.
    for line in spelled_out(&arguments).split('\n') {
        text.add(Faint, "  │ ").line(Plain, line);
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
pub(super) fn spelled_out(arguments: &Value) -> String {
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
    let (tone, words, comment) = match answer {
        Answer::Approval { approved: false, comment, .. } => (Bad, "Denied", comment),
        Answer::Approval { grant: true, comment, .. } => (Good, "Approved for the whole task", comment),
        Answer::Approval { comment, .. } => (Good, "Approved", comment),
        Answer::Reconciliation { outcome: Reconciled::Succeeded, comment } => (Good, "It succeeded", comment),
        Answer::Reconciliation { outcome: Reconciled::Failed, comment } => (Bad, "It failed", comment),
        Answer::Reconciliation { outcome: Reconciled::Retry, comment } => (Warn, "Run it again", comment),
        Answer::Process => (Faint, "The command has ended", &None),
    };
    (tone, comment.as_ref().map_or(words.to_owned(), |comment| format!("{words}: {comment}")))
}

pub(in crate::cli) fn commands(wait: &Wait, program: &str) -> Text {
    let id = short(wait.id);
    let choices = match wait.request {
        WaitRequest::Approval(_) if wait.status == WaitStatus::Open => [
            ("approve", format!("wait approve {id}")),
            ("always", format!("wait approve {id} --grant")),
            ("deny", format!("wait deny {id} --comment 'TEXT'")),
        ],
        WaitRequest::Reconciliation(_) if wait.status == WaitStatus::Open => {
            [("it worked", "succeeded"), ("it failed", "failed"), ("run again", "retry")]
                .map(|(purpose, outcome)| (purpose, format!("wait reconcile {id} {outcome}")))
        }
        _ => return Text::new(),
    };
    super::commands(program, &choices)
}
