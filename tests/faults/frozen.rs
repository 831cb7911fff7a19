//! A worker that freezes, loses its lease and wakes while its successor is at work.

use nix::sys::{
    signal::Signal::{SIGCONT, SIGSTOP},
    wait::{WaitPidFlag, WaitStatus, waitpid},
};

use super::{
    outside::{mark, mark_and_block},
    scene::*,
    tripwire::Tripwire,
};
use crate::support::*;

fn quick_to_evict(scene: Scene) -> Scene {
    scene.worker("liveness.timeout", "1500ms")
}

/// Returns once every thread has stopped, which on a busy machine is well after the signal.
fn freeze(daemon: &Daemon) {
    daemon.signal(SIGSTOP);
    assert_eq!(
        waitpid(daemon.pid(), Some(WaitPidFlag::WUNTRACED)),
        Ok(WaitStatus::Stopped(daemon.pid(), SIGSTOP))
    );
}

/// Wakes an evicted daemon, and returns once it is a new worker and no command runs.
async fn thaw(scene: &Scene, frozen: &Daemon) {
    scene.has_workers(1).await;
    frozen.signal(SIGCONT);
    scene.has_workers(2).await;
    scene.commands_end().await;
}

#[tokio::test]
async fn l4_a_reply_that_comes_to_a_superseded_worker_is_neither_stored_nor_acted_on() {
    for host in ["a", "b"] {
        let (stale, last) = (Hold::new(), Hold::new());
        let provider = FakeProvider::in_order(vec![
            growing_edit(),
            shell(&format!("{}; echo stale >> notes.txt", mark("stale"))).held(&stale),
            shell(&format!("{}; echo fresh >> notes.txt", mark("fresh"))),
            submit("Done.").held(&last),
            submit("Done."),
        ]);
        let scene = quick_to_evict(Scene::new(provider).await);
        let (frozen, task) = scene.begin().await;
        scene.world.provider.wait_for_request(2).await;

        freeze(&frozen);
        stale.release();
        let mut successor = scene.daemon(host).await;
        scene.world.provider.wait_for_request(4).await;
        let journal = successor.api.transcript(&task).await;
        thaw(&scene, &frozen).await;

        assert_eq!(successor.api.transcript(&task).await, journal);
        last.release();
        assert_eq!(scene.delivered_notes(&successor, &task).await, "start\nedited\nfresh\n");
        assert_eq!(scene.outside.marks(), ["fresh"]);
        successor.kill();
        frozen.api.task_reaches(&frozen.api.file(scene.task()).await, "DONE").await;
    }
}

/// A task that opens its files, edits, runs a command, reads the result back and waits for `last`.
async fn editing(last: &Hold) -> Scene {
    let command = shell(&format!("{}; echo ran >> notes.txt", mark("run")));
    let script = vec![growing_edit(), command, shell("cat notes.txt").held(last), submit("Done.")];
    quick_to_evict(Scene::scripted(script).await)
}

/// The daemon freezes at the wire, and the write that it was making takes effect.
async fn freeze_at(scene: &Scene, entry: &str) -> (Daemon, Value) {
    let frozen = scene.daemon("a").await;
    let mut wire = Tripwire::at_entry(&scene.world, entry).await;
    let task = frozen.api.file(scene.task()).await;
    wire.sprung().await;
    freeze(&frozen);
    wire.commit().await;
    (frozen, task)
}

async fn thaw_and_assert_all_ran_once(scene: &Scene, frozen: &Daemon, task: &Value, last: &Hold) {
    scene.world.provider.wait_for_request(3).await;
    thaw(scene, frozen).await;
    last.release();

    assert_eq!(scene.delivered_notes(frozen, task).await, "start\nedited\nran\n");
    assert_eq!(scene.results()[2], "start\nedited\nran\n[exit code 0]");
    assert_eq!(scene.outside.marks(), ["run"]);
    assert_eq!(scene.turns(), [0, 1, 2, 3]);
}

#[tokio::test]
async fn l4_a_worker_that_wakes_about_to_edit_cannot_spoil_its_successors_files() {
    let last = Hold::new();
    let scene = editing(&last).await;
    let (frozen, task) = freeze_at(&scene, "edit_file").await;

    let _successor = scene.daemon("a").await;

    thaw_and_assert_all_ran_once(&scene, &frozen, &task, &last).await;
}

#[tokio::test]
async fn l4_a_worker_that_wakes_about_to_ask_the_model_does_not_pay_for_a_recorded_reply() {
    let last = Hold::new();
    let scene = editing(&last).await;
    let (frozen, task) = freeze_at(&scene, "call_ended").await;

    let _successor = scene.daemon("b").await;

    thaw_and_assert_all_ran_once(&scene, &frozen, &task, &last).await;
}

#[tokio::test]
async fn l4_a_worker_that_wakes_between_intent_and_start_finds_that_its_neighbour_ran_the_call() {
    let last = Hold::new();
    let scene = editing(&last).await;
    let (frozen, task) = freeze_at(&scene, "call_started").await;

    let _successor = scene.daemon("a").await;

    thaw_and_assert_all_ran_once(&scene, &frozen, &task, &last).await;
}

#[tokio::test]
async fn l4_a_worker_that_wakes_between_intent_and_start_does_not_start_what_another_host_retried() {
    let last = Hold::new();
    // Without a sandbox to set up, a wrongly started command acts before anything can stop it.
    let scene = editing(&last).await.agent("sandbox.kind = 'host'");
    let (frozen, task) = freeze_at(&scene, "call_started").await;

    let successor = scene.daemon("b").await;
    let wait = successor.api.open_waits(&task, 1).await.remove(0);
    assert_eq!(scene.outside.marks(), [""; 0]);
    successor.api.answer(&wait, json!({"outcome": "RETRY"})).await.ok();

    thaw_and_assert_all_ran_once(&scene, &frozen, &task, &last).await;
}

#[tokio::test]
async fn l4_a_worker_that_freezes_with_rows_locked_is_cut_off_and_its_write_is_undone() {
    let last = Hold::new();
    let scene = editing(&last).await.agent("[database.pool]\nidle_transaction_timeout = '10m'");
    let frozen = scene.daemon("a").await;
    let mut wire = Tripwire::inside_entry(&scene.world, "call_started").await;
    let task = frozen.api.file(scene.task()).await;
    wire.sprung().await;

    freeze(&frozen);
    wire.let_go().await;
    let _successor = scene.daemon("b").await;

    thaw_and_assert_all_ran_once(&scene, &frozen, &task, &last).await;
}

#[tokio::test]
async fn l4_a_worker_that_wakes_leaves_alone_the_command_that_its_neighbour_took_over() {
    let command = shell(&format!("{}; echo ran >> notes.txt", mark_and_block("run")));
    let scene = quick_to_evict(Scene::scripted(vec![command, submit("Done.")]).await);
    let (frozen, task) = scene.begin().await;
    scene.outside.has_marks(1).await;

    freeze(&frozen);
    let successor = scene.daemon("a").await;
    events_through(&successor.api, &task, "/type", "lease_revoked").await;
    frozen.signal(SIGCONT);
    scene.has_workers(2).await;
    scene.outside.release();

    assert_eq!(scene.delivered_notes(&successor, &task).await, "start\nran\n");
    assert_eq!((scene.turns(), scene.outside.marks().len()), (vec![0, 1], 1));
}

/// It has no files, as work on them could outlast so short a timeout.
#[tokio::test]
async fn a_hung_slice_on_a_live_worker_is_ended_and_tried_again() {
    let answers = vec![Answer::text("Never sent.").held(&Hold::new()), Answer::text("Here.")];
    let scene = Scene::new(FakeProvider::in_order(answers)).await.worker("stall_timeout", "2s");
    let daemon = scene.daemon("a").await;

    let execution = daemon.api.say("Are you there?", None).await;

    assert_eq!(daemon.api.execution_reaches(&execution, "DONE").await["output"], "Here.");
    assert!(daemon.log().contains("no sign of life for 2s"));
    assert_eq!(scene.turns(), [0, 0]);
}
