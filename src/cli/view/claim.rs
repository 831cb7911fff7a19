//! A claim, and what its holder does next.

use super::commands;
use crate::{
    cli::text::{Text, Tone::*},
    domain::{ClaimStatus, TaskClaim, short},
};

pub(in crate::cli) fn detail(claim: &TaskClaim, is_checked_out: bool, program: &str) -> Text {
    let mut text = Text::new();
    text.add(Strong, "Claim ").line(Accent, claim.id);
    let is_held = claim.status == ClaimStatus::Held;
    text.fields([
        ("status", Some(claim.status.to_string())),
        ("why", claim.reason.clone()),
        ("task", Some(format!("{}  {}", short(claim.task.id), claim.task.title))),
        ("start", is_held.then(|| claim.start.to_string())),
        ("until", is_held.then(|| claim.expires_at.format("%F %T UTC").to_string())),
    ]);
    for message in claim.messages.iter().filter(|_| is_held) {
        text.end().block(2, Plain, message);
    }
    let (id, task) = (claim.id, short(claim.task.id));
    let submit = ("submit", format!("claim submit {id} --summary 'TEXT'"));
    let next = match claim.status {
        ClaimStatus::Held if is_checked_out => {
            text.end().line(Plain, "The start is checked out. Commit your work on it.");
            vec![submit]
        }
        ClaimStatus::Held => {
            text.end();
            vec![("check out", format!("claim checkout {id}")), submit]
        }
        ClaimStatus::HandedIn => vec![("look", format!("claim show {id}"))],
        ClaimStatus::Submitted => vec![("follow", format!("task follow {task}"))],
        ClaimStatus::Returned | ClaimStatus::Released | ClaimStatus::Expired => {
            vec![("take", format!("claim take {task}"))]
        }
        ClaimStatus::Lost => Vec::new(),
    };
    text.append(commands(program, &next));
    text
}
