//! Checks and deliveries that are cut short or refused.

use std::{fs, path::PathBuf};

use super::{
    outside::{mark, mark_and_block},
    scene::*,
};
use crate::support::*;

async fn submitting() -> Scene {
    Scene::scripted(vec![growing_edit(), submit("Done.")]).await
}

/// Returns while the second check runs. It needs what the first one built.
async fn checking() -> (Scene, Daemon, Value) {
    let scene = submitting().await;
    let checks = json!([
        {"name": "build", "run": format!("{}; echo built > product", mark("build"))},
        {"name": "test", "run": format!("{}; cat product", mark_and_block("test"))},
    ]);
    let (daemon, task) = scene.begin_under(json!({"checks": checks})).await;
    scene.outside.has_marks(2).await;
    (scene, daemon, task)
}

/// Lets the checks end on `host`, and returns every attempt at them.
async fn finish_checks(scene: &Scene, host: &str, task: &Value) -> Vec<String> {
    let daemon = scene.daemon(host).await;
    events_through(&daemon.api, task, "/type", "lease_revoked").await;
    scene.outside.release();
    daemon.api.task_reaches(task, "DONE").await;
    assert_eq!(daemon.api.submission(task).await["gates"][1]["output"], "built\n[exit code 0]");
    assert_eq!(scene.turns(), [0, 1]);
    let attempts = "select concat_ws(' ', attempt, name, status) from gates order by attempt, position";
    sqlx::query_scalar(attempts).fetch_all(&mut scene.world.database.connect().await).await.unwrap()
}

const TWO_ATTEMPTS: [&str; 4] = ["1 build PASSED", "1 test ERROR", "2 build PASSED", "2 test PASSED"];

#[tokio::test]
async fn a_check_outlives_the_daemon_and_is_collected_once() {
    let (scene, mut daemon, task) = checking().await;

    daemon.kill();

    assert_eq!(finish_checks(&scene, "a", &task).await, ["1 build PASSED", "1 test PASSED"]);
    assert_eq!(scene.outside.marks(), ["build", "test"]);
}

#[tokio::test]
async fn checks_that_are_lost_with_their_host_or_in_a_reboot_start_over_and_both_attempts_are_kept() {
    for host in ["b", "a"] {
        let (scene, mut daemon, task) = checking().await;

        scene.power_off(&mut daemon).await;

        assert_eq!(finish_checks(&scene, host, &task).await, TWO_ATTEMPTS);
        assert_eq!(scene.outside.marks(), ["build", "test", "build", "test"]);
    }
}

fn hook(scene: &Scene, name: &str, script: &str) -> PathBuf {
    scene.repo.hook(name, &format!("OUTSIDE={}\n{script}", scene.outside.dir.display()))
}

fn branches(scene: &Scene) -> Vec<String> {
    let listing = scene.repo.git(&["branch", "--list", "longhaul/*", "--format=%(objectname)"]);
    listing.lines().map(str::to_owned).collect()
}

async fn assert_delivered_once(scene: &Scene, daemon: &Daemon, task: &Value) {
    let task = daemon.api.task_reaches(task, "DONE").await;
    assert_eq!(branches(scene), [text(&daemon.api.submission(&task).await["commit"])]);
    assert_eq!(scene.repo.git(&["reflog", text(&task["branch"])]).lines().count(), 1);
    assert_eq!(count_events(&daemon.api, &task, "delivered").await, 1);
    assert_eq!(scene.turns(), [0, 1]);
}

#[tokio::test]
async fn d4_a_crash_between_the_push_and_its_record_gives_one_delivery() {
    for host in ["a", "b"] {
        let scene = submitting().await;
        hook(&scene, "post-receive", &mark_and_block("pushed"));
        let (mut daemon, task) = scene.begin().await;
        scene.outside.has_marks(1).await;
        assert_eq!(daemon.api.task(&task).await["reason"]["code"], "delivering");

        daemon.kill();

        assert_delivered_once(&scene, &scene.daemon(host).await, &task).await;
        assert_eq!(scene.outside.marks(), ["pushed"]);
    }
}

#[tokio::test]
async fn d4_a_dead_daemons_push_that_races_its_successors_gives_one_delivery() {
    let scene = submitting().await;
    hook(&scene, "pre-receive", &mark_and_block("pushing"));
    let (mut daemon, task) = scene.begin().await;
    scene.outside.has_marks(1).await;

    daemon.kill();
    let daemon = scene.daemon("a").await;
    scene.outside.has_marks(2).await;
    assert_eq!((text(&daemon.api.task(&task).await["status"]), branches(&scene).len()), ("IN_REVIEW", 0));
    scene.outside.release();

    assert_delivered_once(&scene, &daemon, &task).await;
}

#[tokio::test]
async fn d4_a_push_that_the_remote_takes_and_does_not_show_is_not_done() {
    let scene = submitting().await;
    hook(&scene, "post-receive", "read old new branch; git update-ref -d $branch; rm \"$0\"");
    let (daemon, task) = scene.begin().await;

    let retrying = events_through(&daemon.api, &task, "/reason/code", "retrying").await.pop().unwrap();

    assert!(text(&retrying["reason"]["message"]).contains("does not show"), "{retrying:#}");
    assert_delivered_once(&scene, &daemon, &task).await;
}

#[tokio::test]
async fn a_refused_push_blocks_with_the_remotes_words_and_retry_goes_on_after_a_restart() {
    let scene = submitting().await;
    let refusal = hook(&scene, "pre-receive", "echo 'Frozen for the release.'; exit 1");
    let (mut daemon, task) =
        scene.begin_under(json!({"checks": [{"name": "test", "run": mark("test")}]})).await;

    let blocked = daemon.api.task_reaches(&task, "BLOCKED").await;
    assert_eq!(blocked["reason"]["code"], "delivery_failed");
    assert!(text(&blocked["reason"]["message"]).contains("Frozen for the release."), "{blocked:#}");
    daemon.kill();
    fs::remove_file(refusal).unwrap();
    let daemon = scene.daemon("b").await;
    daemon.api.tell(&task, "retry").await.ok();

    assert_delivered_once(&scene, &daemon, &task).await;
    assert_eq!(scene.outside.marks(), ["test"]);
}
