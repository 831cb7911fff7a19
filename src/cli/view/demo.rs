//! What the demo says around its task.

use crate::{
    cli::text::{Text, Tone::*},
    domain::{Task, text::headline},
};

pub(in crate::cli) fn introduction() -> Text {
    let mut text = Text::of(Strong, "A task from goal to branch, in a temporary repository.");
    text.line(
        Plain,
        "The model is scripted: it will claim success too early, and the daemon's check will catch it.",
    );
    text.line(Plain, "The daemon, the database, the commands, the check and the branch are real.").end();
    text
}

pub(in crate::cli) fn unconfined(fault: &str) -> Text {
    let mut text = Text::of(Warn, "! The demo goes on with the `host` sandbox, which confines nothing.");
    text.block(2, Faint, &format!("Here {}", headline(fault, 300))).end();
    text
}

pub(in crate::cli) fn console(link: &str) -> Text {
    let mut text = Text::new();
    text.end().line(Plain, "While the demo runs, this link opens its console, where you can review too:");
    text.add(Plain, "  ").line(Accent, link);
    text
}

/// `history` is git's own account of the repository.
pub(in crate::cli) fn delivered(task: &Task, history: &str) -> Text {
    let mut text = Text::new();
    text.end().add(Good, "✓ DONE  ").add(Plain, "The work is on the branch ");
    text.line(Strong, task.branch.as_deref().unwrap_or_default());
    text.line(Faint, "  $ git log --all --oneline").block(2, Plain, history);
    text
}

pub(in crate::cli) fn farewell(has_finished: bool) -> Text {
    let mut text = Text::new();
    text.end().line(Plain, "The demo's daemon and repository are removed.");
    if has_finished {
        text.line(Plain, "In a repository of your own, with your provider's key variable set:");
        text.line(
            Accent,
            "  longhaul run 'fix the failing test' --check 'make test' --model anthropic:MODEL",
        );
    }
    text
}
