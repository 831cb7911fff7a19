//! The inbox: each item with the command that deals with it.

use super::ago;
use crate::{
    cli::text::{Text, Tone::*},
    domain::{DEFAULT_PROJECT, InboxItem, Need, WaitKind, short, text::headline},
};

pub(in crate::cli) fn list(items: &[InboxItem], program: &str) -> Text {
    if items.is_empty() {
        return Text::of(Plain, "Nothing needs you.");
    }
    let mut text = Text::new();
    for item in items {
        let task = item.task_id.map(short).unwrap_or_default();
        let (tone, need, command) = match item.need {
            Need::Review { submission_id } => (Good, "REVIEW", format!("review {}", short(submission_id))),
            Need::Wait { wait_id, kind } => {
                let need = match kind {
                    WaitKind::Approval => "APPROVE",
                    WaitKind::Reconciliation => "RECONCILE",
                    WaitKind::Budget => "TOP UP",
                    _ => "ANSWER",
                };
                (Warn, need, format!("wait show {}", short(wait_id)))
            }
            Need::Completion { .. } => (Good, "COMPLETE", format!("task show {task}")),
            Need::Blocked => (Bad, "BLOCKED", format!("task show {task}")),
        };
        let project =
            if item.project == DEFAULT_PROJECT { String::new() } else { format!("{}, ", item.project) };
        if !text.is_empty() {
            text.end();
        }
        text.add(tone, format_args!("{need:<10}")).add(Strong, item.title.as_deref().unwrap_or("(no task)"));
        text.line(Faint, format_args!("  {task} ({project}{})", ago(item.since)));
        text.block(10, Plain, &headline(&item.message, 200)).block(
            10,
            Accent,
            &format!("{program} {command}"),
        );
    }
    text
}
