//! The life of a task's containers, through waits, crashes and removals.

use super::stage::Stage;
use crate::{
    faults::{
        outside::mark_and_block,
        scene::{NO_NETWORK, background},
    },
    support::*,
};

fn long_build() -> Answer {
    shell(&format!("echo before >> notes.txt; {}; echo after >> notes.txt; exit 7", mark_and_block("build")))
}

#[tokio::test]
async fn setup_and_calls_share_a_container_that_rests_in_a_wait_and_checks_get_a_new_one() {
    let answers = vec![
        shell("cat build/tool; touch /tmp/agent.mark ~/agent"),
        Answer::call("harness_wait", json!({"question": "Go on?"})),
        shell("ls /tmp/*.mark"),
        submit("Done."),
    ];
    let Some(stage) = Stage::scripted(answers, "").await else { return };
    let setup = "mkdir -p build; echo $FROM_THE_IMAGE > build/tool; touch /tmp/setup.mark";
    let checks = json!([{"name": "fresh", "run": "cat build/tool; ls /tmp/*.mark; test ! -e ~/agent"}]);
    let (daemon, task) = stage.begin_under(json!({"setup": setup, "checks": checks})).await;

    let question = daemon.api.open_waits(&task, 1).await.remove(0);
    stage.has_containers("a", &["exited"]).await;
    daemon.api.answer(&question, json!({"value": "Yes."})).await.ok();
    daemon.api.task_reaches(&task, "DONE").await;

    let results = stage.results();
    assert_eq!(
        [&results[0], &results[2]],
        ["yes\n[exit code 0]", "/tmp/agent.mark\n/tmp/setup.mark\n[exit code 0]"]
    );
    let submission = daemon.api.submission(&task).await;
    assert_eq!(
        submission["gates"].as_array().unwrap().last().unwrap()["output"],
        "yes\n/tmp/setup.mark\n[exit code 0]"
    );
    stage.has_no_container_at_all("a").await;
}

#[tokio::test]
async fn t7_a_command_and_a_check_outlive_their_daemons_and_no_container_is_left() {
    let Some(stage) = Stage::scripted(vec![long_build(), submit("Done.")], "").await else { return };
    let mut daemon = stage.daemon("a").await;
    let check = "echo check > $OUTSIDE/marks; until [ -e $OUTSIDE/go ]; do sleep 0.05; done";
    let task = daemon.api.file(stage.checked_task(check)).await;

    stage.outside.has_marks(1).await;
    daemon.kill();
    assert_eq!(stage.containers("a"), ["running"]);
    daemon = stage.daemon("a").await;
    stage.outside.release();
    stage.outside.has_marks(2).await;
    daemon.kill();
    std::fs::write(stage.outside.dir.join("go"), "").unwrap();
    daemon = stage.daemon("a").await;

    assert_eq!(stage.delivered_notes(&daemon, &task).await, "start\nbefore\nafter\n");
    assert_eq!(stage.results(), ["[exit code 7]"]);
    assert_eq!(stage.outside.marks(), ["build", "check"]);
    stage.has_no_container_at_all("a").await;
}

#[tokio::test]
async fn t7_a_container_that_is_removed_under_a_command_costs_only_that_command() {
    let answers =
        vec![shell("echo kept >> notes.txt"), long_build(), shell("cat notes.txt"), submit("Done.")];
    let Some(stage) = Stage::scripted(answers, NO_NETWORK).await else { return };
    let (daemon, task) = stage.begin().await;
    stage.outside.has_marks(1).await;

    stage.remove_containers("a");

    assert_eq!(stage.delivered_notes(&daemon, &task).await, "start\nkept\n");
    assert_eq!(stage.results()[2], "start\nkept\n[exit code 0]");
    stage.has_no_container_at_all("a").await;
}

#[tokio::test]
async fn a_container_with_a_process_runs_on_through_a_wait_until_the_task_is_cancelled() {
    let server =
        "trap 'echo stopped > $OUTSIDE/marks; exit' TERM; sleep 600 & echo up > $OUTSIDE/marks; wait";
    let answers = vec![background(server), Answer::call("harness_wait", json!({"question": "Go on?"}))];
    let Some(stage) = Stage::scripted(answers, "").await else { return };
    let (mut daemon, task) = stage.begin().await;
    daemon.api.open_waits(&task, 1).await;
    stage.outside.has_marks(1).await;

    // A daemon that drains looks at every container once more.
    daemon.signal(nix::sys::signal::Signal::SIGTERM);
    daemon.exited().await;
    assert_eq!(stage.containers("a"), ["running"]);
    let daemon = stage.daemon("a").await;
    daemon.api.tell(&task, "cancel").await.ok();

    stage.has_no_container_at_all("a").await;
    assert_eq!(stage.outside.marks(), ["up", "stopped"]);
}

#[tokio::test]
async fn t7_a_host_clears_the_containers_of_one_that_is_gone_and_not_those_of_another_ledger() {
    let script = || vec![long_build(), shell("cat notes.txt"), submit("Done.")];
    let Some(stage) = Stage::scripted(script(), NO_NETWORK).await else { return };
    let stranger = Stage::scripted(script(), NO_NETWORK).await.unwrap();
    let ((mut daemon, task), (mut strangers_daemon, _)) = tokio::join!(stage.begin(), stranger.begin());
    tokio::join!(stage.outside.has_marks(1), stranger.outside.has_marks(1));

    daemon.kill();
    strangers_daemon.kill();
    let successor = stage.daemon("b").await;

    assert_eq!(stage.delivered_notes(&successor, &task).await, "start\n");
    stage.has_no_container_at_all("a").await;
    stage.has_no_container_at_all("b").await;
    assert_eq!(stranger.containers("a"), ["running"]);
}
