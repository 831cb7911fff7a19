//! Facts, decisions, evidence, and what an agent is shown of them.

mod context;
mod records;
mod refusals;

use crate::support::*;

/// A window in which nothing is compacted.
const NEVER_FULL: usize = 10_000_000;

fn fact(arguments: Value) -> Answer {
    Answer::call("harness_fact_record", arguments)
}

fn evidence(arguments: Value) -> Answer {
    Answer::call("harness_evidence_record", arguments)
}

fn context(arguments: Value) -> Answer {
    Answer::call("harness_context_get", arguments)
}

fn decision(title: &str) -> Answer {
    let proposal =
        json!({"title": title, "choice": "SQLite", "rationale": "No server.", "alternatives": ["Files"]});
    Answer::call("harness_decision_propose", proposal)
}

fn ids_in(text: &str) -> Vec<&str> {
    let words = text.split(|c: char| !c.is_ascii_hexdigit() && c != '-');
    words.filter(|word| word.len() == 36 && word.parse::<uuid::Uuid>().is_ok()).collect()
}

/// `text` without what differs from run to run.
fn masked(text: &str) -> String {
    let text = ids_in(text).iter().fold(text.to_owned(), |text, id| text.replace(id, "ID"));
    let is_date = |word: &str| word.parse::<chrono::NaiveDate>().is_ok();
    let words = text.split([' ', ']']).filter(|word| is_date(word));
    words.fold(text.clone(), |text, date| text.replace(date, "DATE"))
}

/// The tool results that the model has been shown.
fn results(world: &World) -> Vec<String> {
    world.provider.requests().last().unwrap().results.clone()
}

fn columns(records: &[Value], names: &[&str]) -> Value {
    records.iter().map(|record| names.iter().map(|name| record[name].clone()).collect::<Value>()).collect()
}

/// The type and the actor of each event about a fact, a decision or evidence so far.
async fn knowledge_events(api: &Api) -> Vec<String> {
    api.post("/v1/tokens", json!({"name": "the end", "role": "viewer"})).await.ok();
    let frames = api.stream("/v1/events", None).await.through(|frame| frame.data["name"] == "the end").await;
    let events = frames.iter().map(|frame| (text(&frame.data["type"]), &frame.data["actor"]));
    let ours =
        events.filter(|(kind, _)| ["fact", "decision", "evidence"].iter().any(|noun| kind.starts_with(noun)));
    ours.map(|(kind, actor)| format!("{kind} by {}", text(actor))).collect()
}

async fn judge(api: &Api, decision: &Value, verb: &str, comment: Option<&str>) -> Reply {
    api.post(&format!("/v1/decisions/{}/{verb}", id(decision)), json!({"comment": comment})).await
}

async fn sql(world: &World, statements: &'static str) {
    sqlx::raw_sql(statements).execute(&mut world.database.connect().await).await.unwrap();
}
