//! A thousand steps in a small window.

use std::{sync::Arc, time::Instant};

use parking_lot::Mutex;

use super::*;

const WINDOW: usize = 16_000;
const GOAL: &str = "Count to the end, one number a step.";

/// The highest step that a request shows to be done, in a call or in a summary.
fn reached(seen: &Seen) -> usize {
    let body = String::from_utf8_lossy(&seen.raw);
    body.split("step#")
        .skip(1)
        .filter_map(|rest| rest.split('#').next()?.parse().ok())
        .max()
        .unwrap_or_default()
}

fn resident_mib(daemon: &Daemon) -> f64 {
    daemon.heap_kib() as f64 / 1024.0
}

/// Runs `steps` steps, with a `kill -9` at each of `kills`, and checks every request. Returns when each step
/// was asked for, and the daemon's memory at each tenth of the run.
async fn count_to(steps: usize, kills: &[usize]) -> (Vec<Instant>, Vec<f64>) {
    let times = Arc::new(Mutex::new(Vec::new()));
    let noted = times.clone();
    let world = World::new(FakeProvider::start(move |seen| {
        let done = reached(seen);
        if is_summary(seen) {
            return Answer::text(format!("Counted up to step#{done}#."));
        }
        noted.lock().resize(done + 1, Instant::now());
        let todo = json!({"todos": [{"content": format!("step#{}#", done + 1), "status": "completed"}]});
        match done < steps {
            true => Answer::text("I weigh the next number with some care. ".repeat(12))
                .and_call("todo_write", todo),
            false => Answer::text("Done."),
        }
    }))
    .await;
    let mut daemon = world.with_window(WINDOW, "memory.extract = false").daemon().await;
    let task = daemon.api.file(json!({"goal": GOAL, "review": false})).await;

    let mut memory = Vec::new();
    for tenth in (1..=10).map(|tenth| tenth * steps / 10) {
        until(&format!("step {tenth} is reached"), async || (times.lock().len() > tenth).then_some(())).await;
        memory.push(resident_mib(&daemon));
        if kills.contains(&tenth) {
            daemon.kill();
            daemon = world.daemon().await;
        }
    }
    let done = daemon.api.task_reaches(&task, "DONE").await;

    assert_eq!(done["usage"]["steps"], steps + 1);
    let (summaries, requests): (Vec<_>, Vec<_>) =
        world.provider.requests().into_iter().partition(|seen| is_summary(seen));
    assert!(summaries.len() > steps / 100);
    assert!(summaries.iter().chain(&requests).all(|seen| seen.raw.len() / 4 < WINDOW));
    assert!(requests.iter().all(|seen| seen.user_texts[0].contains(GOAL)));
    assert!(requests.len() <= steps + 1 + kills.len());
    // M10: between two compactions each request begins with the one before it, also across a restart.
    for pair in requests.windows(2).filter(|pair| pair[0].user_texts[0] == pair[1].user_texts[0]) {
        let messages = |seen: &'_ Seen| seen.body["messages"].as_array().unwrap().clone();
        assert!(
            messages(&pair[1]).starts_with(&messages(&pair[0]))
                && pair[0].body["tools"] == pair[1].body["tools"]
        );
    }
    // A resume reads the last stretch of the journal and no more.
    let query = "select (select max(seq) from journal) - (select max(resume_from) from compactions)";
    let unread: i32 = sqlx::query_scalar(query).fetch_one(&mut world.database.connect().await).await.unwrap();
    assert!(unread < 300, "{unread}");
    (times.lock().clone(), memory)
}

#[tokio::test]
async fn m10_a_thousand_steps_with_kills_all_fit_a_small_window_and_keep_the_goal() {
    count_to(1000, &[200, 500, 800]).await;
}

#[tokio::test]
#[ignore = "a benchmark; run scripts/long-test harness::long_run::time_and_memory"]
async fn time_and_memory() {
    let (times, memory) = count_to(1000, &[]).await;
    for (tenth, mib) in memory.iter().enumerate() {
        let each = (times[(tenth + 1) * 100] - times[tenth * 100]) / 100;
        println!(
            "steps {:>4}-{:>4}: {:>5.1} ms each, {mib:.1} MiB",
            tenth * 100 + 1,
            (tenth + 1) * 100,
            each.as_secs_f64() * 1e3
        );
    }
}
