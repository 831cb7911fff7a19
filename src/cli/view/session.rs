//! Sessions.

use super::{ago, older};
use crate::{
    cli::text::{Text, Tone::*},
    domain::{Page, Session},
};

pub(in crate::cli) fn list(page: &Page<Session>, width: Option<usize>) -> Text {
    if page.items.is_empty() {
        return Text::of(Plain, "No sessions.");
    }
    let row = |session: &Session| {
        [
            (Accent, session.id.to_string()),
            (Plain, if session.closed_at.is_some() { "closed" } else { "open" }.to_owned()),
            (Faint, ago(session.created_at)),
            (Plain, session.project.clone()),
            (Plain, session.agent.clone()),
        ]
    };
    let head = ["ID", "STATUS", "STARTED", "PROJECT", "AGENT"];
    let mut text = Text::table(head, page.items.iter().map(row).collect(), width);
    text.append(older(page));
    text
}
