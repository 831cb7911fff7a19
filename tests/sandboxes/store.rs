//! The sandbox with files and no commands.

use std::fs;

use super::stage::Stage;
use crate::{
    faults::scene::Scene,
    support::{docker::stand_in, *},
};

const STORE: &str = "sandbox.kind = 'store'";

#[tokio::test]
async fn t7_its_files_need_no_disk_and_nothing_runs_not_even_the_setup() {
    let hold = Hold::new();
    let read = Answer::call("read_file", json!({"path": "a/b.txt"})).held(&hold);
    let answers = vec![write("a/b.txt", "kept"), read, shell("true"), Answer::text("Done.")];
    let scene = Scene::scripted(answers).await.agent(STORE);
    let (mut daemon, task) = scene.begin_under(json!({"setup": "exit 1"})).await;
    scene.world.provider.wait_for_request(2).await;

    daemon.kill();
    fs::remove_dir_all(scene.world.path("a")).unwrap();
    hold.release();

    let done = scene.daemon("b").await.api.task_reaches(&task, "DONE").await;
    let results = scene.results();
    assert_eq!([&results[1], &scene.repo.delivered(&done, "a/b.txt")], ["kept", "kept"]);
    assert!(results[2].contains("shell") && !results[2].contains("exit code"), "{}", results[2]);
}

#[tokio::test]
async fn checks_say_which_setting_they_need_and_then_run_in_that_kind() {
    let scene = Scene::scripted(vec![write("new.txt", "new"), submit("Done.")]).await.agent(STORE);
    let mut daemon = scene.daemon("a").await;
    let task = daemon.api.file(scene.checked_task("cat new.txt; echo \" $FROM_THE_IMAGE\"")).await;

    let blocked = daemon.api.task_reaches(&task, "BLOCKED").await;
    let reason = text(&blocked["reason"]["message"]);
    assert!(reason.contains("runs no commands") && reason.contains("checks = \"docker\""), "{reason}");

    let Some(image) = stand_in("debian") else { return };
    daemon.kill();
    let stage = Stage(scene.agent(&format!("{STORE}\nsandbox.checks = 'docker'\nsandbox.image = '{image}'")));
    let daemon = stage.daemon("a").await;
    daemon.api.tell(&task, "retry").await.ok();
    daemon.api.task_reaches(&task, "DONE").await;
    assert_eq!(daemon.api.submission(&task).await["gates"][0]["output"], "new yes\n[exit code 0]");
}
