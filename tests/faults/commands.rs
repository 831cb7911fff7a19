//! Commands outlive the daemon that started them.

use std::time::Duration;

use super::{
    outside::{mark, mark_and_block},
    scene::*,
    tripwire::Tripwire,
};
use crate::support::*;

fn long_build() -> String {
    format!(
        "echo before | tee -a notes.txt; {}; echo after | tee -a notes.txt; exit 7",
        mark_and_block("build")
    )
}

async fn building() -> Scene {
    Scene::scripted(vec![shell(&long_build()), submit("Done.")]).await
}

async fn assert_built_once(scene: &Scene, daemon: &Daemon, task: &Value) {
    assert_eq!(scene.delivered_notes(daemon, task).await, "start\nbefore\nafter\n");
    assert_eq!(scene.results().last().unwrap(), "before\nafter\n[exit code 7]");
    assert_eq!(scene.outside.marks(), ["build"]);
}

#[tokio::test]
async fn a_restarted_daemon_attaches_to_the_running_command() {
    let scene = building().await;
    let (mut daemon, task) = scene.begin().await;
    scene.outside.has_marks(1).await;

    daemon.kill();
    let daemon = scene.daemon("a").await;
    until("the work is taken up again", async || {
        (execution(&daemon.api, &task).await["slices"] == 2).then_some(())
    })
    .await;
    scene.outside.release();

    assert_built_once(&scene, &daemon, &task).await;
    assert_eq!(scene.turns(), [0, 1]);
}

#[tokio::test]
async fn a_command_that_ends_while_no_daemon_runs_is_collected() {
    let scene = building().await;
    let (mut daemon, task) = scene.begin().await;
    scene.outside.has_marks(1).await;

    daemon.kill();
    scene.outside.release();
    scene.commands_end().await;

    assert_built_once(&scene, &scene.daemon("a").await, &task).await;
}

#[tokio::test]
async fn a_neighbour_on_the_host_takes_over_the_command_and_other_hosts_leave_it() {
    let scene = building().await;
    let (mut daemon, task) = scene.begin().await;
    scene.outside.has_marks(1).await;
    let (neighbour, _stranger) = (scene.daemon("a").await, scene.daemon("b").await);
    scene.has_workers(3).await;

    daemon.kill();
    scene.has_workers(2).await;
    scene.outside.release();

    assert_built_once(&scene, &neighbour, &task).await;
}

#[tokio::test]
async fn other_hosts_wait_for_a_restart_within_the_hosts_grace() {
    let scene = building().await.worker("host_grace", "10m");
    let (mut daemon, task) = scene.begin().await;
    scene.outside.has_marks(1).await;

    daemon.kill();
    let stranger = scene.daemon("b").await;
    events_through(&stranger.api, &task, "/type", "lease_revoked").await;
    scene.outside.release();
    scene.commands_end().await;

    assert_built_once(&scene, &scene.daemon("a").await, &task).await;
}

#[tokio::test]
async fn a_long_command_becomes_a_wait_that_holds_no_lease_and_survives_a_restart() {
    let scene = building().await.agent("tools.detach_after = '50ms'");
    let (mut daemon, task) = scene.begin().await;
    daemon.api.task_reaches(&task, "process").await;
    assert_eq!(scene.count("select count(worker_id) from executions").await, 0);

    daemon.kill();
    let daemon = scene.daemon("a").await;
    let wait = daemon.api.open_waits(&task, 1).await.remove(0);
    assert_eq!((text(&wait["kind"]), text(&wait["request"]["command"])), ("ASYNC_OPERATION", &*long_build()));
    scene.outside.release();

    assert_built_once(&scene, &daemon, &task).await;
    assert_eq!(scene.turns(), [0, 1]);
}

#[tokio::test]
async fn a_background_command_is_awaited_across_a_restart_and_its_files_are_kept() {
    let provider = FakeProvider::start(|request| match request.turn {
        0 => background(&long_build()),
        1 => Answer::call("harness_wait", json!({"process": request.results[0].split(' ').nth(2)})),
        _ => submit("Done."),
    });
    let scene = Scene::new(provider).await;
    let (mut daemon, task) = scene.begin().await;
    daemon.api.task_reaches(&task, "process").await;

    daemon.kill();
    scene.outside.release();
    scene.commands_end().await;

    assert_built_once(&scene, &scene.daemon("a").await, &task).await;
    assert_eq!(scene.turns(), [0, 1, 2]);
}

#[tokio::test]
async fn a_background_process_from_before_a_restart_is_stopped_before_the_submission() {
    let hold = Hold::new();
    let server =
        format!("trap 'echo stopped >> notes.txt; exit' TERM; sleep 600 & {}; wait", mark("serving"));
    let scene = Scene::scripted(vec![background(&server), submit("Done.").held(&hold)]).await;
    let (mut daemon, task) = scene.begin().await;
    scene.outside.has_marks(1).await;
    scene.world.provider.wait_for_request(2).await;

    daemon.kill();
    let daemon = scene.daemon("a").await;
    scene.world.provider.wait_for_request(3).await;
    assert_eq!(scene.world.shims().len(), 1);
    hold.release();

    assert_eq!(scene.delivered_notes(&daemon, &task).await, "start\nstopped\n");
    assert_eq!((scene.world.shims().len(), scene.outside.marks().len()), (0, 1));
}

#[tokio::test]
async fn an_edit_beside_a_background_process_is_applied_once_after_a_crash() {
    let scene =
        Scene::scripted(vec![background(&mark_and_block("serving")), growing_edit(), submit("Done.")]).await;
    let mut daemon = scene.daemon("a").await;
    let mut wire = Tripwire::at_entry(&scene.world, "{\"snapshot\"").await;
    let task = daemon.api.file(scene.task()).await;
    wire.sprung().await;

    daemon.kill();
    wire.roll_back().await;

    assert_eq!(scene.delivered_notes(&scene.daemon("a").await, &task).await, "start\nedited\n");
}

#[tokio::test]
async fn p7_a_command_that_outlasts_every_timeout_keeps_its_lease_and_runs_once() {
    let scene = building().await.worker("stall_timeout", "5s");
    let (daemon, task) = scene.begin().await;
    scene.outside.has_marks(1).await;
    let _rival = scene.daemon("b").await;
    let before = execution(&daemon.api, &task).await;

    // That this much time passes is the scenario. It is twice `liveness.timeout`.
    tokio::time::sleep(Duration::from_secs(6)).await;

    assert_eq!(execution(&daemon.api, &task).await, before);
    assert_eq!(before["status"], "RUNNING");
    scene.outside.release();
    assert_built_once(&scene, &daemon, &task).await;
}
