//! Collects what the client, the provider, the outside world and the audit saw, and the state at the end.

use std::collections::BTreeMap;

use sqlx::FromRow;

use crate::{
    chaos::{
        agent,
        client::{Client, Record},
        rig::Rig,
    },
    support::{Repo, Value, id, invariants, text},
};

#[derive(Clone)]
pub struct Observations {
    pub record: Record,
    pub requests: Vec<Request>,
    /// The name of each outside effect, in the order of their receipts.
    pub effects: Vec<String>,
    pub leases: Vec<Lease>,
    pub audited_writes: i64,
    /// The audited writes whose writer did not hold the lease.
    pub stale_writes: Vec<String>,
    pub tasks: Vec<Outcome>,
    pub events: Vec<Value>,
    /// Broken invariants, requests that a provider would refuse, and errors in the logs.
    pub complaints: Vec<String>,
}

/// A request to the model.
#[derive(Clone, Debug)]
pub struct Request {
    pub task: usize,
    pub process: i32,
    /// The text of each reply that it holds. Their number is its turn.
    pub replies: Vec<String>,
}

/// One lease on an execution.
#[derive(Clone, Debug, FromRow)]
pub struct Lease {
    pub goal: String,
    pub process: i32,
    /// The session's recorded replies when it began, and when it ended.
    pub first_turn: i64,
    pub last_turn: i64,
    /// Its holder did not give it back after a step.
    pub was_taken: bool,
}

/// A task as the API shows it at the end.
#[derive(Clone)]
pub struct Outcome {
    pub number: usize,
    pub task: Value,
    pub transcript: Vec<Value>,
    pub waits: Vec<Value>,
    pub submissions: Vec<Value>,
    /// On its branch, if it has one.
    pub files: Option<BTreeMap<String, String>>,
}

pub fn number_of(goal: &str) -> usize {
    goal.rsplit(' ').next().unwrap().parse().unwrap()
}

/// The ledger's tables must be there, and no work yet.
pub async fn begin_audit(rig: &Rig) {
    sqlx::raw_sql(include_str!("audit.sql")).execute(&mut rig.postgres.connect().await).await.unwrap();
}

pub async fn observe(rig: &Rig, client: &Client) -> Observations {
    // What was seen is taken before the state that must hold it.
    let record = client.record.lock().clone();
    let requests = rig.provider.requests().into_iter().map(|request| {
        let messages = request.body["messages"].as_array().unwrap().iter();
        let replies =
            messages.filter(|message| message["role"] == "assistant").map(|reply| &reply["content"]);
        Request {
            task: agent::task_of(&request),
            process: rig.sender(&request),
            replies: replies
                .map(|content| text(content.pointer("/0/text").unwrap_or(content)).to_owned())
                .collect(),
        }
    });
    let requests = requests.collect();
    let mut tasks = Vec::new();
    for task in client.list("/v1/tasks?").await {
        tasks.push(Outcome {
            number: number_of(text(&task["goal"])),
            transcript: client.list(&format!("/v1/sessions/{}/transcript?", text(&task["session_id"]))).await,
            waits: client.list(&format!("/v1/waits?task={}&", id(&task))).await,
            submissions: client.list(&format!("/v1/submissions?task={}&", id(&task))).await,
            files: task["branch"].as_str().map(|branch| files_on(&rig.repo, branch)),
            task,
        });
    }

    let db = &mut rig.postgres.connect().await;
    let leases = sqlx::query_as(
        "select t.goal, split_part(l.worker, ':', -1)::int as process, l.first_turn,
                coalesce(l.last_turn, audit.replies(session_id)) as last_turn, l.was_taken or l.last_turn is null as was_taken
         from audit.leases l join tasks t using (session_id)",
    );
    let stale_writes = sqlx::query_scalar(
        "select format('%s of %s by %s, while the lease was with %s', what, subject, writer, coalesce(holder, 'nobody'))
         from audit.writes where writer is distinct from holder",
    );
    let events = sqlx::query_scalar(
        "select happened::jsonb || jsonb_build_object('id', id, 'task_id', task_id) from events order by id",
    );
    let mut complaints = invariants::violations(db).await;
    complaints.extend(rig.provider.rejections());
    let logs = rig.logs();
    complaints.extend(
        logs.lines().filter(|line| line.contains("ERROR") || line.contains("panicked")).map(Into::into),
    );
    Observations {
        record,
        requests,
        effects: client.outside.effects(),
        leases: leases.fetch_all(&mut *db).await.unwrap(),
        audited_writes: rig.count("select count(*) from audit.writes").await,
        stale_writes: stale_writes.fetch_all(&mut *db).await.unwrap(),
        tasks,
        events: events.fetch_all(&mut *db).await.unwrap(),
        complaints,
    }
}

fn files_on(repo: &Repo, branch: &str) -> BTreeMap<String, String> {
    let names = repo.git(&["ls-tree", "-r", "--name-only", branch]);
    names.lines().map(|name| (name.to_owned(), repo.git(&["show", &format!("{branch}:{name}")]))).collect()
}
