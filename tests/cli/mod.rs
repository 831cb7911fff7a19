//! The commands, as a user types them.

mod answering;
mod demo;
mod housekeeping;
mod running;
mod shell;
mod terminal;

use self::shell::{Ended, Job, User};
use crate::support::*;

const BUGGY: &[(&str, &str)] = &[("answer.txt", "41\n"), ("sub/keep", "")];
const ASKS_FOR_SHELL: &str = "approval = { mode = 'risk', tools = ['shell'] }";

fn fix() -> Answer {
    Answer::call("write_file", json!({"path": "answer.txt", "content": "42\n"}))
}

fn shell(command: &str) -> Answer {
    Answer::call("shell", json!({"command": command}))
}

fn submit() -> Answer {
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
