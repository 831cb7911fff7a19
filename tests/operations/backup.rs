//! `longhaul backup` and `longhaul restore`.

use std::{fs, os::unix::fs::PermissionsExt};

use nix::sys::signal::Signal::SIGTERM;

use crate::{faults::scene::Scene, support::*};

#[tokio::test]
async fn parked_work_resumes_from_a_backup_and_a_restore_takes_no_bad_file_and_overwrites_nothing() {
    let ask = Answer::call("harness_wait", json!({"question": "Go on?"}));
    let scene = Scene::scripted(vec![write("kept", "kept\n"), ask, submit("Done.")]).await;
    let world = &scene.world;
    let start = |folder: &str| {
        let mut serve = scene.serve(folder);
        serve.env_remove("LONGHAUL_DATABASE_URL");
        Daemon::start(serve, world.dir())
    };
    let run = |verb: &str, file: &str, folder: &str| {
        let output = longhaul(world.dir()).args([verb, file, "--data-dir", folder]).output().unwrap();
        if output.status.success() { Ok(()) } else { Err(String::from_utf8(output.stderr).unwrap()) }
    };
    let refused = |verb: &str, file: &str, folder: &str, words: &str| {
        let said = run(verb, file, folder).unwrap_err();
        assert!(said.contains(words), "{said}");
    };
    let mut old = start("old, first").await;
    let task = old.api.file(scene.task()).await;
    let parked = old.api.task_reaches(&task, "WAITING").await;

    run("backup", "saved", "old, first").unwrap();

    let saved = fs::read(world.path("saved")).unwrap();
    assert_eq!(fs::metadata(world.path("saved")).unwrap().permissions().mode() & 0o777, 0o600);
    let later = old.api.file(json!({"goal": "Later", "start": false})).await;
    refused("backup", "saved", "old, first", "exists already");
    refused("backup", "other", "nowhere", "has no database");
    refused("restore", "saved", "old, first", "holds a daemon's data");
    old.signal(SIGTERM);
    old.exited().await;
    refused("restore", "saved", "old, first", "holds a daemon's data");
    run("backup", "at-rest", "old, first").unwrap();
    assert_eq!(fs::read(world.path("saved")).unwrap(), saved);

    let mut flipped = saved.clone();
    flipped[saved.len() / 2] ^= 1;
    for (bytes, words) in
        [(&flipped[..], "damaged"), (&saved[..saved.len() - 1], "cut short"), (&saved[..0], "not a backup")]
    {
        fs::write(world.path("bad"), bytes).unwrap();
        refused("restore", "bad", "new", words);
        assert!(!world.path("new").exists());
    }

    // As a restore that was killed leaves it.
    fs::create_dir_all(world.path("new/restoring/data")).unwrap();
    run("restore", "saved", "new").unwrap();

    let mut new = start("new").await;
    assert_eq!(new.api.task(&task).await, parked);
    assert_eq!(new.api.get(&format!("/v1/tasks/{}", id(&later))).await.status, 404);
    new.api.answer(&new.api.open_waits(&task, 1).await[0], json!({"value": "yes"})).await.ok();
    assert_eq!(scene.repo.delivered(&new.api.task_reaches(&task, "DONE").await, "kept"), "kept\n");
    assert_eq!(scene.turns(), [0, 1, 2]);
    new.signal(SIGTERM);
    new.exited().await;
}
