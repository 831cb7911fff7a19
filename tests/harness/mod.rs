//! The built-in agent's capabilities, through its three ways in.

mod channels;
mod context;
pub mod embedded;
mod long_run;
mod memory;
mod plans;
mod scopes;
mod sessions;
mod subagents;

use crate::support::*;

fn read(path: &str) -> Answer {
    Answer::call("read_file", json!({"path": path}))
}

fn is_summary(seen: &Seen) -> bool {
    seen.system.starts_with("You write the notes")
}

/// Picks from `answers` by how many replies the request holds.
fn turn(seen: &Seen, answers: &[Answer]) -> Answer {
    answers.get(seen.turn).cloned().unwrap_or_else(|| Answer::text("Done."))
}

async fn open_session(api: &Api, body: Value) -> Value {
    api.post("/v1/sessions", body).await.ok()
}

async fn send(api: &Api, session: &Value, text: &str) -> Reply {
    api.post(&format!("/v1/sessions/{}/messages", id(session)), json!({"text": text})).await
}

async fn entries(api: &Api, record: &Value, kind: &str) -> Vec<Value> {
    api.transcript(record).await.into_iter().filter(|entry| entry["type"] == kind).collect()
}
