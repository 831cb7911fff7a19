//! The person in the chaos run. It uses any daemon that answers, repeats each request under one
//! idempotency key until it has a verdict, and keeps its own record of what it was told.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use eventsource_stream::Eventsource;
use fastrand::Rng;
use futures::StreamExt;
use parking_lot::Mutex;
use reqwest::{Method, RequestBuilder};
use tokio::time::{sleep, timeout};
use uuid::Uuid;

use super::{agent, outside::Outside};
use crate::support::{Api, Daemon, Reply, Value, id, json, text};

/// A daemon that is silent for this long is given up for another.
const SILENCE: Duration = Duration::from_millis(1500);
const PATIENCE: Duration = Duration::from_secs(120);

/// Something that a daemon confirmed or showed, about one task.
#[derive(Clone, Debug)]
pub enum Acknowledged {
    Task { id: String },
    Guidance { note: String },
    Answer { wait: String, answer: Value },
    Review { submission: String, verdict: &'static str, note: Option<String> },
    Cancel,
    Entry(Value),
}

#[derive(Clone, Debug, Default)]
pub struct Record {
    /// By the task's number.
    pub acknowledged: Vec<(usize, Acknowledged)>,
    /// As the event stream showed them, over all its reconnections.
    pub events: Vec<Value>,
    /// The reason of each BLOCKED task that was retried.
    pub blocks: Vec<Value>,
    /// Answers that no daemon should give.
    pub surprises: Vec<String>,
}

pub struct Client {
    /// The daemons whose port is open, by process id.
    daemons: Mutex<HashMap<i32, Api>>,
    repo: Value,
    pub outside: Outside,
    pub record: Mutex<Record>,
}

impl Client {
    pub fn new(repo: Value, outside: Outside) -> Self {
        Self { daemons: Mutex::default(), repo, outside, record: Mutex::default() }
    }

    pub fn add(&self, daemon: &Daemon) {
        self.daemons.lock().insert(daemon.pid().as_raw(), daemon.api.clone());
    }

    /// Call it before a daemon ends, since another program may get its port.
    pub fn remove(&self, daemon: &Daemon) {
        self.daemons.lock().remove(&daemon.pid().as_raw());
    }

    pub async fn file(&self, number: usize) -> Value {
        let new = json!({
            "goal": agent::goal(number),
            "agent": if number % 5 == 2 { "careful" } else { "default" },
            "repo": self.repo,
            "checks": [{"name": "status", "run": agent::CHECK}],
            "review": number % 3 != 1,
        });
        let task = self.post("/v1/tasks", new).await.expect("a new task meets no conflict");
        self.note(number, Acknowledged::Task { id: id(&task).to_owned() });
        task
    }

    /// Attends to a task until it is DONE or CANCELLED. `rng` decides how much the person meddles.
    pub async fn see_through(&self, number: usize, task: Value, mut rng: Rng) {
        let path = format!("/v1/tasks/{}", id(&task));
        let guide_at = [rng.u32(..30), rng.u32(..90)];
        let cancel_at = (rng.u8(..10) == 0).then(|| rng.u32(..15));
        let mut wants_changes = rng.u8(..4) == 0;
        let mut position = 0;
        for round in 0.. {
            let task = self.get(&path).await;
            position = self.read_transcript(number, &task, position).await;
            match (text(&task["status"]), task["reason"]["code"].as_str()) {
                ("DONE" | "CANCELLED", _) => return,
                _ if cancel_at == Some(round) => {
                    let cancelled = self.post(&format!("{path}/cancel"), json!({})).await;
                    if cancelled.is_some() {
                        self.note(number, Acknowledged::Cancel);
                    }
                }
                _ if guide_at.contains(&round) => {
                    let note = format!("note-{round}");
                    if self.post(&format!("{path}/guidance"), json!({"text": note})).await.is_some() {
                        self.note(number, Acknowledged::Guidance { note });
                    }
                }
                ("BLOCKED", _) => {
                    self.record.lock().blocks.push(task["reason"].clone());
                    self.post(&format!("{path}/retry"), json!({})).await;
                }
                (_, Some("awaiting_review")) => {
                    let note = std::mem::take(&mut wants_changes).then(|| format!("note-{round}"));
                    self.answer_waits(number, &task).await;
                    self.review(number, text(&task["submission_id"]), note).await;
                }
                (_, Some("approval" | "reconciliation" | "delivering")) => {
                    self.answer_waits(number, &task).await
                }
                _ => {}
            }
            sleep(Duration::from_millis(rng.u64(200..500))).await;
        }
    }

    /// Approves most commands, and reconciles by what the outside world has seen.
    pub async fn answer_waits(&self, number: usize, task: &Value) {
        for wait in self.list(&format!("/v1/waits?task={}&status=OPEN&", id(task))).await {
            let request = &wait["request"];
            let Some(effect) = agent::effect_of(&request["arguments"]) else { continue };
            if text(&request["reason"]).contains("may still be running") {
                self.outside.bar_unless_it_had(effect, text(&request["invocation_id"]));
            }
            let answers = match text(&wait["kind"]) {
                "APPROVAL" => vec![json!({"approved": !effect.ends_with("7-3")})],
                _ if self.outside.has_had(effect) => vec![json!({"outcome": "SUCCEEDED"})],
                // An execution that is over cannot run it again.
                _ => vec![json!({"outcome": "RETRY"}), json!({"outcome": "FAILED"})],
            };
            for answer in answers {
                if self.post(&format!("/v1/waits/{}/answer", id(&wait)), answer.clone()).await.is_some() {
                    self.note(number, Acknowledged::Answer { wait: id(&wait).to_owned(), answer });
                    break;
                }
            }
        }
    }

    /// Reads the event stream into the record, from daemon to daemon. Never returns.
    pub async fn follow_events(&self) {
        loop {
            let last = self.record.lock().events.last().map(|event| event["id"].to_string());
            let listening = async {
                let request = self.any_daemon()?.request(Method::GET, "/v1/events");
                let request = request.header("Last-Event-ID", last.unwrap_or_default());
                let response = timeout(SILENCE, request.send()).await.ok()?.ok()?.error_for_status().ok()?;
                let mut events = response.bytes_stream().eventsource();
                while let Ok(Some(Ok(event))) = timeout(SILENCE, events.next()).await {
                    self.record.lock().events.push(serde_json::from_str(&event.data).unwrap());
                }
                Some(())
            };
            listening.await;
            sleep(Duration::from_millis(50)).await;
        }
    }

    pub async fn get(&self, path: &str) -> Value {
        self.insist(path, |api| api.request(Method::GET, path)).await.ok()
    }

    /// Every page. `path` ends in `?` or `&`.
    pub async fn list(&self, path: &str) -> Vec<Value> {
        let (mut items, mut cursor) = (Vec::new(), String::new());
        loop {
            let page = self.get(&format!("{path}limit=500{cursor}")).await;
            items.extend_from_slice(page["items"].as_array().unwrap());
            let Some(next) = page["next_cursor"].as_str() else { return items };
            cursor = format!("&cursor={next}");
        }
    }

    /// With a note, it asks for changes.
    async fn review(&self, number: usize, submission: &str, note: Option<String>) {
        let verdict = if note.is_some() { "CHANGES_REQUESTED" } else { "APPROVED" };
        let path = format!("/v1/submissions/{submission}/reviews");
        if self.post(&path, json!({"verdict": verdict, "comment": note})).await.is_some() {
            self.note(number, Acknowledged::Review { submission: submission.to_owned(), verdict, note });
        }
    }

    /// Returns the position of the last entry that was shown.
    async fn read_transcript(&self, number: usize, task: &Value, after: u64) -> u64 {
        let page =
            self.get(&format!("/v1/sessions/{}/transcript?cursor={after}", text(&task["session_id"]))).await;
        let entries = page["items"].as_array().unwrap();
        entries.iter().for_each(|entry| self.note(number, Acknowledged::Entry(entry.clone())));
        entries.last().map_or(after, |last| last["seq"].as_u64().unwrap())
    }

    /// None if the request came too late for the state that it was meant for.
    async fn post(&self, path: &str, body: Value) -> Option<Value> {
        let key = Uuid::new_v4().to_string();
        let request = |api: &Api| api.request(Method::POST, path).header("Idempotency-Key", &key).json(&body);
        let reply = self.insist(path, request).await;
        (reply.status != 409).then(|| reply.ok())
    }

    async fn insist(&self, path: &str, request: impl Fn(&Api) -> RequestBuilder) -> Reply {
        let started = Instant::now();
        while started.elapsed() < PATIENCE {
            if let Some(api) = self.any_daemon() {
                match Api::try_send(request(&api).timeout(SILENCE)).await {
                    Ok(reply) if reply.status < 500 => return reply,
                    Ok(reply) if reply.problem() != (503, "unavailable") => {
                        self.record.lock().surprises.push(format!("{path} answered {reply:?}"));
                    }
                    Ok(_) | Err(_) => {}
                }
            }
            sleep(Duration::from_millis(50)).await;
        }
        panic!("no daemon answered {path}");
    }

    fn any_daemon(&self) -> Option<Api> {
        fastrand::choice(self.daemons.lock().values()).cloned()
    }

    fn note(&self, number: usize, what: Acknowledged) {
        self.record.lock().acknowledged.push((number, what));
    }
}
