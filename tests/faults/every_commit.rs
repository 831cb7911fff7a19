//! One task, killed just before and just after each of its commits, and compared with a clean run.

use futures::{StreamExt, stream};
use reqwest::Method;

use super::{outside::mark, scene::*, tripwire::Tripwire};
use crate::support::*;

const SIDE_BY_SIDE: usize = 3;
const LOST: &str = "was lost before it gave a result";

#[derive(Clone, Copy, Debug, PartialEq)]
enum Crash {
    Before(i64),
    After(i64),
}

#[derive(Debug, PartialEq)]
struct Outcome {
    tree: String,
    /// Without the calls that the model was told are lost.
    conversation: Vec<Value>,
    /// Of the commands and the checks.
    marks: Vec<String>,
}

/// The model repeats a call that it is told is lost.
async fn scene() -> Scene {
    let script = [
        write("answer.txt", "41\n"),
        growing_edit(),
        shell(&format!("{}; echo built >> notes.txt; cat notes.txt", mark("build"))),
        submit("Done."),
        shell(&format!("{}; echo $(($(cat answer.txt) + 1)) > answer.txt", mark("repair"))),
        Answer::text("Repaired."),
    ];
    let provider = FakeProvider::start(move |request| {
        script[request.turn - request.results.iter().filter(|result| result.contains(LOST)).count()].clone()
    });
    Scene::new(provider)
        .await
        .agent(&format!("{NO_NETWORK}\napproval = {{ mode = 'risk', tools = ['edit_file'] }}"))
}

/// Acts as a client that may be starting over: files the task under a key, and approves what it asks.
async fn see_through(scene: &Scene, api: &Api) -> Value {
    let check = format!("{}; grep -x 42 answer.txt", mark("check-$(cat answer.txt)"));
    let filing = api.request(Method::POST, "/v1/tasks").header("Idempotency-Key", "the-task");
    let task = Api::send(filing.json(&scene.checked_task(&check))).await.ok();
    until("the task is DONE", async || {
        let task = api.task(&task).await;
        assert!(task["status"] != "BLOCKED" && task["reason"]["code"] != "retrying", "{task:#}");
        if task["reason"]["code"] == "approval" {
            api.answer(&api.open_waits(&task, 1).await[0], json!({"approved": true})).await.ok();
        }
        (task["status"] == "DONE").then_some(task)
    })
    .await
}

async fn outcome(scene: &Scene, api: &Api, task: &Value) -> Outcome {
    let mut conversation = Vec::new();
    for entry in api.transcript(task).await {
        match text(&entry["type"]) {
            "call_ended" if text(&entry["text"]).contains(LOST) => drop(conversation.pop()),
            "input" | "call_ended" => conversation.push(entry["text"].clone()),
            "reply" => conversation.push(json!([entry["text"], entry["calls"][0]["arguments"]])),
            "wait_answered" => conversation.push(entry["answer"].clone()),
            _ => {}
        }
    }
    let tree = scene.repo.git(&["ls-tree", "-r", text(&task["branch"])]);
    Outcome { tree, conversation, marks: scene.outside.marks() }
}

/// The outcome, and every crash that there could have been.
async fn clean_run() -> (Outcome, Vec<Crash>) {
    let scene = scene().await;
    let daemon = scene.daemon("a").await;
    let mut counter = Tripwire::at_commit(&scene.world, 0).await;
    let task = see_through(&scene, &daemon.api).await;

    assert_eq!(scene.repo.delivered(&task, "notes.txt"), "start\nedited\nbuilt\n");
    assert_eq!(scene.outside.marks(), ["build", "check-41", "repair", "check-42"]);
    let commits = counter.count().await;
    assert!(commits > scene.count("select count(distinct xmin::text) from journal").await);
    let crashes = (1..=commits).flat_map(|nth| [Crash::Before(nth), Crash::After(nth)]).collect();
    (outcome(&scene, &daemon.api, &task).await, crashes)
}

/// The outcome, and how many commands and checks the ledger gave up as lost.
async fn crashed_run(crash: Crash, successor: &str) -> (Outcome, usize) {
    println!("{crash:?}");
    let scene = scene().await;
    let mut daemon = scene.daemon("a").await;
    let (Crash::Before(nth) | Crash::After(nth)) = crash;
    let mut wire = Tripwire::at_commit(&scene.world, nth).await;
    tokio::select! {
        biased;
        _ = wire.sprung() => daemon.kill(),
        _ = see_through(&scene, &daemon.api) => panic!("{crash:?} was never reached"),
    }
    match crash {
        Crash::Before(_) => wire.roll_back().await,
        Crash::After(_) => wire.commit().await,
    }
    let asked = scene.turns().len();
    let recorded =
        scene.count("select count(*) from journal where position('{\"reply\"'::bytea in body) = 1").await;

    let daemon = scene.daemon(successor).await;
    let task = see_through(&scene, &daemon.api).await;

    let steps = usize::try_from(task["usage"]["steps"].as_u64().unwrap()).unwrap();
    let expected: Vec<_> = (0..asked).chain(recorded.try_into().unwrap()..steps).collect();
    assert_eq!(scene.turns(), expected, "{crash:?}: only a reply that was not recorded is asked for again");
    assert_eq!(count_events(&daemon.api, &task, "delivered").await, 1, "{crash:?}");
    let lost_checks = scene.count("select count(*) from gates where status = 'ERROR'").await;
    let lost_calls = scene.results().iter().filter(|result| result.contains(LOST)).count();
    (outcome(&scene, &daemon.api, &task).await, lost_calls + usize::try_from(lost_checks).unwrap())
}

#[tokio::test]
async fn a_restart_at_any_commit_gives_the_clean_runs_result_and_repeats_nothing() {
    if confinement::is_skipped() {
        return;
    }
    let (clean, crashes) = clean_run().await;
    let scenario = async |crash| {
        let (outcome, lost) = crashed_run(crash, "a").await;
        assert_eq!((&outcome, lost), (&clean, 0), "{crash:?}");
    };
    stream::iter(crashes).for_each_concurrent(SIDE_BY_SIDE, &scenario).await;
}

/// A command or a check whose result stayed on the dead host is reported as lost, and made again.
///
/// Without the disk, a crash just after a commit leaves what one just before the next does, with less done.
#[tokio::test]
async fn a_takeover_with_an_empty_disk_at_any_commit_differs_only_by_what_it_reports_as_lost() {
    if confinement::is_skipped() {
        return;
    }
    let (clean, mut crashes) = clean_run().await;
    crashes.retain(|crash| matches!(crash, Crash::Before(_)));
    let scenario = async |crash| {
        let (mut outcome, lost) = crashed_run(crash, "b").await;
        assert!(lost <= 1 && outcome.marks.len() <= clean.marks.len() + lost, "{crash:?}: {outcome:#?}");
        outcome.marks.dedup();
        assert_eq!(outcome, clean, "{crash:?}");
    };
    stream::iter(crashes).for_each_concurrent(SIDE_BY_SIDE, &scenario).await;
}
