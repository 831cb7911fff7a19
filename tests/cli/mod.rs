//! The commands, as a user types them.

mod answering;
mod chat;
mod control;
mod demo;
mod housekeeping;
mod running;
mod terminal;
pub mod user;

use self::user::{Ended, Job, User};
use crate::support::*;

const BUGGY: &[(&str, &str)] = &[("answer.txt", "41\n"), ("sub/keep", "")];
const ASKS_FOR_SHELL: &str = "approval = { mode = 'risk', tools = ['shell'] }";

fn fix() -> Answer {
    write("answer.txt", "42\n")
}

fn hand_in() -> Answer {
    let claim = json!({"summary": "Fixed it.", "evidence": ["I looked."], "known_gaps": ["No docs."], "risks": ["Few."]});
    Answer::call("harness_submission_request", claim)
}

#[track_caller]
fn assert_in_order(output: &str, pieces: &[&str]) {
    let mut rest = output;
    for piece in pieces {
        rest =
            rest.split_once(piece).unwrap_or_else(|| panic!("{piece:?} is not in its place in:\n{output}")).1;
    }
}
