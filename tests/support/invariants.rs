//! What must hold in a ledger at every moment. Each test that has one checks it at its end.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use sqlx::{AssertSqlSafe, Connection, PgConnection};
use uuid::Uuid;

/// Every rule that is broken, with the record that breaks it.
pub async fn violations(db: &mut PgConnection) -> Vec<String> {
    let mut view = db.begin_with("begin isolation level repeatable read read only").await.unwrap();
    let mut found = Vec::new();
    for rule in include_str!("invariants.sql").split("\n\n") {
        let name = rule.lines().next().unwrap().trim_start_matches("-- ");
        let query = format!("select id::text from ({}) broken (id)", rule.trim_end().trim_end_matches(';'));
        let ids: Vec<String> = sqlx::query_scalar(AssertSqlSafe(query)).fetch_all(&mut *view).await.unwrap();
        found.extend(ids.iter().map(|id| format!("{name} ({id})")));
    }
    let sessions: Vec<(Uuid, bool, i64, Option<String>)> = sqlx::query_as(
        "select s.id, exists (select from executions where session_id = s.id and ended_at is null),
                (select coalesce(sum(steps), 0)::bigint from executions where session_id = s.id),
                (select nullif(head, origin) from workspaces where id = s.workspace_id
                 and (select count(*) from sessions where workspace_id = s.workspace_id) = 1)
         from sessions s where journal_removed_at is null",
    )
    .fetch_all(&mut *view)
    .await
    .unwrap();
    let mut journals: BTreeMap<Uuid, Vec<Value>> = BTreeMap::new();
    let rows =
        sqlx::query_as::<_, (Uuid, Vec<u8>)>("select session_id, body from journal order by session_id, seq");
    for (session, body) in rows.fetch_all(&mut *view).await.unwrap() {
        journals.entry(session).or_default().push(serde_json::from_slice(&body).unwrap());
    }
    for (id, is_live, steps, head) in sessions {
        let journal = journals.remove(&id).unwrap_or_default();
        let faults = journal_faults(&journal, is_live, steps, head.as_deref());
        found.extend(faults.iter().map(|fault| format!("{fault} (session {id})")));
    }
    found
}

fn journal_faults(journal: &[Value], is_live: bool, steps: i64, head: Option<&str>) -> Vec<&'static str> {
    let mut faults = Vec::new();
    let mut open = BTreeSet::new();
    let (mut replies, mut snapshot) = (0, None);
    for entry in journal {
        if let Some(parts) = entry["reply"]["parts"].as_array() {
            if !open.is_empty() {
                faults.push("A reply follows only once every earlier call has a result.");
            }
            open = parts.iter().filter_map(|part| part["call"]["id"].as_str()).collect();
            replies += 1;
        }
        if entry["call_ended"]["call"].as_str().is_some_and(|call| !open.remove(call)) {
            faults.push("A result answers an open call.");
        }
        if entry["forked"].is_object() {
            replies = 0;
        }
        snapshot = entry["snapshot"]["commit"].as_str().or(snapshot);
    }
    let rules = [
        (is_live || open.is_empty(), "An idle session has no open call."),
        (replies == steps, "The steps that are counted are the replies that are stored."),
        (snapshot == head || head.is_none(), "A workspace's head is its journal's last snapshot."),
    ];
    faults.extend(rules.iter().filter(|(holds, _)| !holds).map(|(_, rule)| rule));
    faults
}
