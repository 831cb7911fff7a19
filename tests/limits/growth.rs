//! What ten times the size costs in time and in the daemon's memory.

use std::time::Instant;

use crate::support::*;

/// Each kind of size, with an ordinary one.
const SIZES: [(Load, usize); 7] = [
    (Load::GoalKib, 100),
    (Load::PlannedTasks, 300),
    (Load::ChainedTasks, 10),
    (Load::Dependencies, 10),
    (Load::OutputMib, 100),
    (Load::ChangedFiles, 200),
    (Load::Streams, 90),
];

#[derive(Clone, Copy, Debug)]
enum Load {
    GoalKib,
    PlannedTasks,
    ChainedTasks,
    Dependencies,
    OutputMib,
    ChangedFiles,
    Streams,
}

/// The model runs a goal that starts with `run` as a command.
fn obey(seen: &Seen) -> Answer {
    let command = seen.user_texts[0].lines().next().and_then(|line| line.strip_prefix("run "));
    command.filter(|_| seen.turn == 0).map_or_else(|| submit("Done."), shell)
}

async fn bear(api: &Api, repo: &Repo, load: Load, size: usize) {
    let finish = async |task: Value| api.task_reaches(&api.file(task).await, "DONE").await;
    match load {
        Load::GoalKib => {
            for _ in 0..20 {
                api.task(&api.plan(&"word ".repeat(size * 1024 / 5)).await).await;
            }
        }
        Load::PlannedTasks => {
            let mut all = vec![api.plan("Root").await["id"].take()];
            while all.len() < size {
                let latest: Vec<_> = all.iter().rev().take(3).collect();
                all.push(api.file(json!({"goal": "Later", "depends_on": latest})).await["id"].take());
            }
        }
        Load::ChainedTasks => {
            let mut last = Vec::new();
            for _ in 1..size {
                last = vec![
                    api.file(json!({"goal": "Go", "review": false, "depends_on": last})).await["id"].take(),
                ];
            }
            finish(json!({"goal": "Go", "review": false, "depends_on": last})).await;
        }
        Load::Dependencies => {
            let mut all = Vec::new();
            for _ in 0..size {
                all.push(api.file(json!({"goal": "Go", "review": false})).await["id"].take());
            }
            finish(json!({"goal": "Go", "review": false, "depends_on": all})).await;
        }
        Load::OutputMib => {
            drop(finish(json!({"goal": format!("run yes | head -c {size}M"), "review": false})).await)
        }
        Load::ChangedFiles => {
            let goal = format!("run for n in $(seq {size}); do seq -f \"$n %g\" 100 > $RANDOM-$n.txt; done");
            let task = finish(json!({"goal": goal, "repo": repo.json(), "review": false})).await;
            let diff = api.get(&format!("/v1/submissions/{}/diff", text(&task["submission_id"]))).await.ok();
            assert_eq!(text(&diff).matches("diff --git").count(), size);
        }
        Load::Streams => {
            let mut streams = Vec::new();
            for _ in 0..size {
                streams.push(api.stream("/v1/events", None).await);
            }
            let task = api.plan("News").await;
            for stream in &mut streams {
                stream.through(|frame| frame.data["task_id"] == task["id"]).await;
            }
        }
    }
}

/// Seconds, and the MiB by which the peak of a fresh daemon's memory rose.
async fn cost(load: Load, size: usize) -> [f64; 2] {
    let world = World::new(FakeProvider::start(obey)).await;
    let (daemon, repo) = (world.daemon().await, world.repo(&[("README", "x")]));
    let peak_mib = || daemon.peak_kib() as f64 / 1024.0;
    // This pages in the code.
    bear(&daemon.api, &repo, load, 2).await;
    let (before, started) = (peak_mib(), Instant::now());
    bear(&daemon.api, &repo, load, size).await;
    [started.elapsed().as_secs_f64(), peak_mib() - before]
}

#[tokio::test]
#[ignore = "a benchmark; run scripts/long-test limits::growth::at_ten_times_the_size"]
async fn at_ten_times_the_size() {
    for (load, size) in SIZES {
        let ([time, memory], [more_time, more_memory]) =
            (cost(load, size).await, cost(load, size * 10).await);
        println!(
            "{load:?} {size} and {}: {time:.2} and {more_time:.2} s, {memory:.0} and {more_memory:.0} MiB",
            size * 10
        );
        // Twice what proportion allows, as single runs are noisy.
        assert!(more_time < 20.0 * time && more_memory < 20.0 * memory.max(2.0), "{load:?}");
    }
}
