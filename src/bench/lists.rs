//! How long pages of the lists take over HTTP, with many tasks in the tables.

use std::time::Instant;

use anyhow::Result;
use serde_json::{Value, json};

use super::{
    Arguments, percentile,
    rig::{Ground, Plan, Rig},
};
use crate::domain::{IssuedToken, Page};

/// Each with the project that its token is limited to. `p0` has half of the tasks, and `p12` one in 8,192.
const LISTS: [(&str, &str, Option<&str>); 12] = [
    ("tasks", "/v1/tasks?", None),
    ("tasks_by_status", "/v1/tasks?status=BLOCKED&", None),
    ("tasks_of_small_project", "/v1/tasks?project=p12&", None),
    ("tasks_by_both", "/v1/tasks?project=p0&status=ACTIVE&", None),
    ("tasks_done_in_small_project", "/v1/tasks?status=DONE&", Some("p12")),
    ("tasks_by_prefix", "/v1/tasks?prefix=c4ca42&", None),
    ("inbox", "/v1/inbox?", None),
    ("inbox_of_small_project", "/v1/inbox?", Some("p12")),
    ("open_waits", "/v1/waits?status=OPEN&", None),
    ("waits_of_small_project", "/v1/waits?", Some("p12")),
    ("submissions", "/v1/submissions?", None),
    ("submissions_of_small_project", "/v1/submissions?", Some("p12")),
];

/// Each list is read page after page, and from its start again when it ends.
pub(super) async fn measure(ground: &Ground<'_>, arguments: &Arguments) -> Result<Value> {
    let (tasks, pages) = (arguments.history.unwrap_or(1_000_000), arguments.runs(200));
    ground.ledger.invent_tasks(tasks).await?;
    let rig = Rig::start(ground, Plan::USUAL).await?;
    let mut figures = json!({"tasks_in_tables": tasks, "pages_of_each": pages});
    for (name, path, project) in LISTS {
        let reader = json!({"name": name, "role": "reviewer", "project": project});
        let IssuedToken { token, .. } = rig.post("/v1/tokens", &reader).await?;
        let (mut samples, mut cursor) = (Vec::new(), None::<String>);
        for _ in 0..pages {
            let query = serde_urlencoded::to_string(cursor.map(|cursor| ("cursor", cursor)).as_slice())?;
            let started = Instant::now();
            let page: Page<Value> = rig.get(&format!("{path}{query}"), &token).await?;
            samples.push(started.elapsed());
            cursor = page.next_cursor;
        }
        figures[format!("{name}_p99_ms")] = percentile(&mut samples, 99).into();
    }
    Ok(figures)
}
