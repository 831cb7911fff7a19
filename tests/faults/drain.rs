//! Stopping a daemon on purpose.

use nix::sys::signal::Signal::SIGTERM;

use super::{outside::mark_and_block, scene::*};
use crate::support::*;

async fn begin_draining(scene: &Scene, daemon: &Daemon) {
    daemon.signal(SIGTERM);
    until("the daemon drains", async || {
        (scene.count("select count(*) from workers where draining").await == 1).then_some(())
    })
    .await;
}

async fn asking(hold: &Hold) -> (Scene, Daemon, Value) {
    let scene = Scene::scripted(vec![growing_edit().held(hold), submit("Done.")])
        .await
        .worker("drain_timeout", "10m");
    let (daemon, task) = scene.begin().await;
    scene.world.provider.wait_for_request(1).await;
    (scene, daemon, task)
}

#[tokio::test]
async fn sigterm_finishes_and_records_the_model_call_under_way_and_makes_no_other() {
    let hold = Hold::new();
    let (scene, mut daemon, task) = asking(&hold).await;

    begin_draining(&scene, &daemon).await;
    assert_eq!(daemon.api.task(&task).await["status"], "ACTIVE");
    hold.release();

    assert_eq!(daemon.exited().await.code(), Some(0));
    assert_eq!(scene.turns(), [0]);
    let daemon = scene.daemon("b").await;
    assert_eq!(scene.delivered_notes(&daemon, &task).await, "start\nedited\n");
    assert_eq!(scene.turns(), [0, 1]);
    assert_eq!(count_events(&daemon.api, &task, "lease_revoked").await, 0);
}

#[tokio::test]
async fn sigterm_hands_over_a_running_command_and_a_running_check_without_waiting_for_them() {
    let blocking = format!("{}; echo ran >> notes.txt", mark_and_block("run"));
    for (command, check, notes) in
        [(&*blocking, "true", "start\nran\n"), ("touch new", &*blocking, "start\n")]
    {
        let scene =
            Scene::scripted(vec![shell(command), submit("Done.")]).await.worker("drain_timeout", "10m");
        let (mut daemon, task) = scene.begin_under(json!({"checks": [{"name": "test", "run": check}]})).await;
        scene.outside.has_marks(1).await;

        daemon.signal(SIGTERM);

        assert_eq!(daemon.exited().await.code(), Some(0));
        assert_eq!((scene.world.shims().len(), scene.count("select count(*) from workers").await), (1, 0));
        let daemon = scene.daemon("a").await;
        scene.outside.release();
        assert_eq!(scene.delivered_notes(&daemon, &task).await, notes);
        assert_eq!((scene.turns(), scene.outside.marks().len()), (vec![0, 1], 1));
        assert_eq!(count_events(&daemon.api, &task, "lease_revoked").await, 0);
    }
}

#[tokio::test]
async fn a_second_signal_stops_at_once_and_costs_only_the_model_call_under_way() {
    let hold = Hold::new();
    let (scene, mut daemon, task) = asking(&hold).await;
    begin_draining(&scene, &daemon).await;

    daemon.signal(SIGTERM);

    assert_eq!(daemon.exited().await.code(), Some(0));
    hold.release();
    assert_eq!(scene.delivered_notes(&scene.daemon("a").await, &task).await, "start\nedited\n");
    assert_eq!(scene.turns(), [0, 0, 1]);
}

#[tokio::test]
async fn a_drain_gives_up_on_a_model_call_after_its_timeout() {
    let provider =
        FakeProvider::in_order(vec![growing_edit(), submit("Done.").held(&Hold::new()), submit("Done.")]);
    let scene = Scene::new(provider).await.worker("drain_timeout", "100ms");
    let (mut daemon, task) = scene.begin().await;
    scene.world.provider.wait_for_request(2).await;

    daemon.signal(SIGTERM);

    assert_eq!(daemon.exited().await.code(), Some(0));
    assert_eq!(
        scene.count("select count(*) from executions where status = 'READY' and crashes = 0").await,
        1
    );
    assert_eq!(scene.delivered_notes(&scene.daemon("a").await, &task).await, "start\nedited\n");
}
