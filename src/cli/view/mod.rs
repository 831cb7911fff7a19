//! What each command shows. Nothing here talks to the daemon or the terminal.

pub(super) mod claim;
pub(super) mod demo;
pub(super) mod doctor;
pub(super) mod inbox;
pub(super) mod knowledge;
pub(super) mod log;
pub(super) mod notifier;
pub(super) mod progress;
pub(super) mod review;
pub(super) mod session;
pub(super) mod skill;
pub(super) mod task;
pub(super) mod token;
pub(super) mod wait;

use chrono::{DateTime, Utc};

use super::text::{Text, Tone};
use crate::domain::{Page, text::counted};

fn ago(at: DateTime<Utc>) -> String {
    match (Utc::now() - at).num_seconds().max(0) {
        seconds @ ..60 => format!("{seconds}s ago"),
        seconds @ ..3600 => format!("{}m ago", seconds / 60),
        seconds @ ..172_800 => format!("{}h ago", seconds / 3600),
        seconds => format!("{}d ago", seconds / 86_400),
    }
}

/// The last line of a list that has another page.
fn older<T>(page: &Page<T>) -> Text {
    let hint = |cursor: &str| Text::of(Tone::Faint, format_args!("For older ones, add --cursor {cursor}"));
    page.next_cursor.as_deref().map(hint).unwrap_or_default()
}

/// Commands to type next, each with what it is for.
fn commands(program: &str, choices: &[(&str, String)]) -> Text {
    let mut text = Text::new();
    for (purpose, arguments) in choices {
        text.field(purpose, Tone::Accent, format_args!("{program} {arguments}"));
    }
    text
}

/// The last `count` lines, after a note of how many come before.
fn tail(output: &str, count: usize) -> String {
    let lines: Vec<_> = output.trim_end().lines().collect();
    match lines.len().saturating_sub(count) {
        0 | 1 => lines.join("\n"),
        left_out => format!("… {left_out} earlier lines\n{}", lines[left_out..].join("\n")),
    }
}

/// The first `count` lines, and a note of how many follow.
fn head(output: &str, count: usize) -> String {
    let lines: Vec<_> = output.trim_end().lines().collect();
    match lines.len().saturating_sub(count) {
        0 | 1 => lines.join("\n"),
        left_out => format!("{}\n… {left_out} more lines", lines[..count].join("\n")),
    }
}
