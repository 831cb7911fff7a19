//! The model of the chaos run. Its calls follow from the request alone, and its text names the request.
//!
//! Its edits and commands do not bear repeating: an edit made twice fails, and a command appends to a file.

use std::time::Duration;

use super::outside;
use crate::support::{Answer, Hold, Seen, Value, json};

pub const FILES: &[(&str, &str)] = &[("steps.txt", "one: open\ntwo: open\n"), ("status.txt", "draft\n")];
pub const CHECK: &str = "grep -qx ready status.txt";
/// Commands log their effect's name here.
pub const LOG: &str = "log.txt";
/// The notes that people gave, by guidance or in a review, one to a line.
pub const HEARD: &str = "heard.txt";

/// Tasks of the agent `careful` need an approval for each command.
pub const AGENTS: &str = "
    [agents.default]
    memory.extract = false
    slice = { steps = 3 }
    tools = { detach_after = '1s' }
    [agents.careful]
    memory.extract = false
    approval = { mode = 'risk', tools = ['shell'] }";

pub fn goal(task: usize) -> String {
    format!("Chaos task {task}")
}

pub fn task_of(request: &Seen) -> usize {
    request.user_texts[0].lines().find_map(|line| line.strip_prefix("Chaos task ")?.parse().ok()).unwrap()
}

/// The text of the reply to the request with this index.
pub fn signature(turn: usize, request: usize) -> String {
    format!("Turn {turn}, request {request}.")
}

/// The name of the effect that a shell call's arguments ask for.
pub fn effect_of(arguments: &Value) -> Option<&str> {
    Some(arguments["command"].as_str()?.rsplit_once("# ")?.1)
}

/// `outside` is the port that commands act on.
pub fn answer(request: &Seen, outside: u16) -> Answer {
    let (task, turn) = (task_of(request), request.turn);
    let write = |path: &str, content: &str| ("write_file", json!({"path": path, "content": content}));
    let close = |step: &str| {
        let (old, new) = (format!("{step}: open"), format!("{step}: closed"));
        ("edit_file", json!({"path": "steps.txt", "old_string": old, "new_string": new}))
    };
    let command = |seconds: f64| {
        let name = format!("effect-{task}-{turn}");
        let act = outside::act(outside, &name);
        let script = format!("echo {name} >>{LOG}; sleep 0.4; {act} && sleep {seconds} # {name}");
        ("shell", json!({"command": script}))
    };
    let calls = match turn {
        0 => vec![write("notes/task.txt", &format!("{task}\n"))],
        1 => vec![close("one"), ("read_file", json!({"path": "steps.txt"}))],
        2 => vec![command(0.2)],
        // Some of these outlast the slice, and are waited for.
        3 => vec![close("two"), command(if task % 3 == 0 { 1.2 } else { 0.1 })],
        _ => {
            let lines = request.user_texts.iter().flat_map(|text| text.lines());
            let notes: String =
                lines.filter(|line| line.starts_with("note-")).flat_map(|note| [note, "\n"]).collect();
            let is_careless = task % 4 == 1 && !request.contains("was not accepted");
            vec![
                write(HEARD, &notes),
                write("status.txt", if is_careless { "hasty\n" } else { "ready\n" }),
                ("harness_submission_request", json!({"summary": "Done."})),
            ]
        }
    };
    let reply = Answer::text(signature(turn, request.index));
    calls.into_iter().fold(reply, |reply, (tool, arguments)| reply.and_call(tool, arguments))
}

/// For use in a provider's closure.
pub fn after(delay: Duration, answer: Answer) -> Answer {
    let hold = Hold::new();
    let answer = answer.held(&hold);
    tokio::spawn(async move {
        tokio::time::sleep(delay).await;
        hold.release();
    });
    answer
}
