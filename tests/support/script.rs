//! The answers that most scenarios' models give.

use serde_json::json;

use super::Answer;

pub fn write(path: &str, content: &str) -> Answer {
    Answer::call("write_file", json!({"path": path, "content": content}))
}

pub fn shell(command: &str) -> Answer {
    Answer::call("shell", json!({"command": command}))
}

pub fn submit(summary: &str) -> Answer {
    Answer::call("harness_submission_request", json!({"summary": summary}))
}
