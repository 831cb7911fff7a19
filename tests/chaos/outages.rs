//! A database that goes away, one way at a time.

use futures::future::join_all;
use reqwest::Method;

use super::rig::{Action, Rig, Stage, Stop};
use crate::support::{
    Answer, Api, Daemon, FakeProvider, Frame, Hold, Value, id, invariants, json, text, until,
};

/// Every request gets the same final answer, once `hold` is released.
async fn rig_with(hold: &Hold, settings: &str) -> Rig {
    Rig::new(FakeProvider::scripted(vec![Answer::text("Farewell.").held(hold)]), &[], settings).await
}

async fn rig(settings: &str) -> Rig {
    let hold = Hold::new();
    hold.release();
    rig_with(&hold, settings).await
}

async fn file(api: &Api) -> Value {
    api.file(json!({"goal": "Say goodbye", "review": false})).await
}

async fn assert_sound(rig: &Rig) {
    assert_eq!(invariants::violations(&mut rig.postgres.connect().await).await, [""; 0]);
    assert!(!rig.logs().contains("ERROR"), "{}", rig.logs());
}

/// The task is DONE, and its one step was asked for, stored and submitted once.
async fn assert_done_once(rig: &Rig, api: &Api, task: &Value) {
    let task = api.task_reaches(task, "DONE").await;
    let transcript = api.transcript(&task).await;
    assert_eq!(transcript.iter().map(|entry| text(&entry["type"])).collect::<Vec<_>>(), ["input", "reply"]);
    assert_eq!(api.items(&format!("/v1/submissions?task={}", id(&task))).await.len(), 1);
    assert_eq!((rig.provider.requests().len(), &task["usage"]["steps"]), (1, &json!(1)));
    assert_sound(rig).await;
}

fn is_done(frame: &Frame) -> bool {
    frame.name == "task_changed" && frame.data["status"] == "DONE"
}

#[tokio::test(flavor = "multi_thread")]
async fn p3_work_whose_notification_a_restart_swallowed_is_found_without_polling() {
    let rig = rig("poll = '1h'").await;
    let (front, back) = (rig.node("a"), rig.node("b"));
    let (door, _worker) = (rig.start_as(&front, "api").await, rig.start_as(&back, "worker").await);
    // By now the worker has made the searches that come with its start.
    rig.present(1, 1.0).await;
    let notification = front.link.trap(r#"{"Topic":"Work"}"#, Action::Delay);
    let task = file(&door.api).await;
    notification.reaches(Stage::Sprung).await;
    assert!(rig.provider.requests().is_empty());

    rig.postgres.restart(Stop::Immediate).await;

    assert_done_once(&rig, &door.api, &task).await;
    assert_eq!(notification.stage(), Stage::Sprung);
}

#[tokio::test(flavor = "multi_thread")]
async fn p3_polling_alone_is_enough() {
    let rig = rig("").await;
    let nodes = [rig.node("a"), rig.node("b")];
    let listens = nodes.each_ref().map(|node| node.link.trap("LISTEN", Action::Delay));
    let (door, _worker) = (rig.start_as(&nodes[0], "api").await, rig.start_as(&nodes[1], "worker").await);
    rig.present(1, 0.5).await;
    let mut events = door.api.stream("/v1/events", None).await;

    let task = file(&door.api).await;

    events.through(is_done).await;
    assert_done_once(&rig, &door.api, &task).await;
    assert_eq!(listens.map(|listen| listen.stage()), [Stage::Sprung; 2]);
}

#[tokio::test(flavor = "multi_thread")]
async fn while_postgres_is_down_the_daemon_is_alive_and_not_ready() {
    let rig = rig("").await;
    let node = rig.node("a");
    let Daemon { api, .. } = &rig.start(&node).await;
    let new_task = || {
        let request = api.request(Method::POST, "/v1/tasks").header("Idempotency-Key", "one");
        request.json(&json!({"goal": "Say goodbye", "review": false}))
    };
    assert_eq!(api.get("/readyz").await.status, 200);

    rig.postgres.stop(Stop::Fast).await;
    let (write, read, ready, alive) =
        tokio::join!(new_task().send(), api.get("/v1/tasks"), api.get("/readyz"), api.get("/healthz"));

    let write = write.unwrap();
    assert_eq!(write.status(), 503);
    assert_eq!(write.headers()["content-type"], "application/problem+json");
    assert_eq!(write.headers()["retry-after"], "1");
    assert_eq!([read.problem(), ready.problem()], [(503, "unavailable"); 2]);
    assert_eq!(alive.status, 200);

    rig.postgres.start().await;
    until("it is ready again", async || (api.get("/readyz").await.status == 200).then_some(())).await;
    let filed = until("the task is filed", async || {
        Some(Api::send(new_task()).await).filter(|reply| reply.status != 503)
    })
    .await;
    assert_done_once(&rig, api, &filed.ok()).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_reply_that_came_while_postgres_was_down_is_kept_and_open_streams_go_on() {
    let reply = Hold::new();
    let rig = rig_with(&reply, "").await;
    let node = rig.node("a");
    let Daemon { api, .. } = &rig.start(&node).await;
    let task = file(api).await;
    let session = format!("/v1/sessions/{}/events", text(&task["session_id"]));
    let (mut feed, mut journal) = (api.stream("/v1/events", None).await, api.stream(&session, None).await);
    let mut events = feed.through(|frame| frame.name == "execution_created").await;
    let mut entries = journal.through(|frame| frame.name == "input").await;
    rig.provider.wait_for_request(1).await;

    rig.postgres.stop(Stop::Kill).await;
    reply.release();
    // Deltas need no database, so this shows that the daemon has the reply.
    journal.through(|frame| frame.name == "delta").await;
    assert_eq!(api.get("/readyz").await.status, 503);
    rig.postgres.start().await;

    events.extend(feed.through(is_done).await);
    entries.extend(journal.through(|frame| frame.name == "reply").await);
    assert_eq!(events, api.stream("/v1/events", None).await.through(is_done).await);
    assert_eq!(entries, api.stream(&session, None).await.through(|frame| frame.name == "reply").await);
    assert_done_once(&rig, api, &task).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn no_lease_is_taken_from_a_live_worker_when_connections_break_or_postgres_restarts() {
    let replies = Hold::new();
    // The grace leaves room for a busy machine.
    let rig = rig_with(&replies, "concurrency = 2\nliveness = { grace = '2s', settle = '1s' }").await;
    let nodes = ["a", "a", "b"].map(|host| rig.node(host));
    let daemons = join_all(nodes.iter().map(|node| rig.start(node))).await;
    let tasks = join_all((0..6).map(|_| file(&daemons[0].api))).await;
    rig.provider.wait_for_request(6).await;

    // The others are settled, and so entitled to judge the one that is cut off.
    rig.present(3, 1.0).await;
    nodes[0].link.cut();
    rig.present(3, 1.0).await;
    rig.postgres.terminate_connections().await;
    for how in [Stop::Fast, Stop::Immediate, Stop::Kill] {
        rig.present(3, 0.0).await;
        rig.postgres.restart(how).await;
    }
    rig.present(3, 1.0).await;
    replies.release();

    join_all(tasks.iter().map(|task| daemons[0].api.task_reaches(task, "DONE"))).await;
    assert_eq!((rig.revoked_leases().await, rig.provider.requests().len()), (0, 6));
    assert_sound(&rig).await;
}

/// Runs a task on a worker that never gets the answer to the first commit that carries `mark`.
/// Returns how many slices were claimed.
async fn lose_the_answer_to(mark: &str) -> i64 {
    let rig = rig("").await;
    let (front, back) = (rig.node("a"), rig.node("b"));
    let (door, _worker) = (rig.start_as(&front, "api").await, rig.start_as(&back, "worker").await);
    let commit = back.link.trap(mark, Action::LoseAnswer);

    let task = file(&door.api).await;

    commit.reaches(Stage::Answered).await;
    assert_done_once(&rig, &door.api, &task).await;
    let events = door.api.stream("/v1/events", None).await.through(is_done).await;
    assert_eq!(events.iter().filter(|event| event.name == "slice_ended").count(), 1);
    rig.count("select sum(slices) from executions").await
}

#[tokio::test(flavor = "multi_thread")]
async fn an_append_whose_answer_was_lost_is_stored_once() {
    assert_eq!(lose_the_answer_to("Farewell.").await, 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn an_append_with_a_snapshot_whose_answer_was_lost_is_stored_once() {
    let write = Answer::call("write_file", json!({"path": "a.txt", "content": "a\n"}));
    let rig = Rig::new(FakeProvider::scripted(vec![write, Answer::text("Done.")]), &[], "").await;
    let node = rig.node("a");
    let Daemon { api, .. } = &rig.start(&node).await;
    let commit = node.link.trap(r#"{"snapshot":"#, Action::LoseAnswer);

    let task = api.file(json!({"goal": "Write", "repo": rig.repo.json(), "review": false})).await;

    commit.reaches(Stage::Answered).await;
    let task = api.task_reaches(&task, "DONE").await;
    let transcript = api.transcript(&task).await;
    let kinds: Vec<_> = transcript.iter().map(|entry| text(&entry["type"])).collect();
    assert_eq!(kinds, ["input", "reply", "snapshot", "call_ended", "reply"]);
    assert_eq!(rig.repo.delivered(&task, "a.txt"), "a\n");
    assert_eq!(rig.count("select sum(slices) from executions").await, 1);
    assert_sound(&rig).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_claim_whose_answer_was_lost_is_given_back_and_run_once() {
    // The claim's answer is the first that tells a worker the task's title.
    assert_eq!(lose_the_answer_to("Say goodbye").await, 2);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_release_whose_answer_was_lost_is_stored_once() {
    assert_eq!(lose_the_answer_to("slice_ended").await, 1);
}
