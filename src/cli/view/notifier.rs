//! Notifiers.

use super::ago;
use crate::{
    cli::text::{Text, Tone::*},
    domain::{Notifier, short},
};

pub(in crate::cli) fn list(notifiers: &[Notifier], width: Option<usize>) -> Text {
    if notifiers.is_empty() {
        return Text::of(Plain, "There are no notifiers.");
    }
    let row = |notifier: &Notifier| {
        [
            (Accent, short(notifier.id)),
            (Plain, notifier.format.to_string()),
            (Plain, notifier.host.clone()),
            (Plain, notifier.project.clone().unwrap_or_else(|| "(all)".to_owned())),
            (Plain, notifier.waiting.to_string()),
            match (&notifier.failure, notifier.last_sent_at) {
                (Some(failure), _) => (Bad, format!("failed: {failure}")),
                (None, Some(at)) => (Good, format!("sent {}", ago(at))),
                (None, None) => (Faint, "none yet".to_owned()),
            },
        ]
    };
    Text::table(
        ["ID", "FORMAT", "HOST", "PROJECT", "WAITING", "LAST TRY"],
        notifiers.iter().map(row).collect(),
        width,
    )
}

pub(in crate::cli) fn added(Notifier { id, host, .. }: &Notifier) -> Text {
    Text::of(
        Faint,
        format_args!("Notifier {} sends to {host}. Its signing secret is not shown again.", short(id)),
    )
}
