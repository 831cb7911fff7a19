//! A new task from a step of an old one.

use crate::support::*;

async fn fork(api: &Api, task: &Value, body: Value) -> Reply {
    api.post(&format!("/v1/tasks/{}/fork", id(task)), body).await
}

#[tokio::test]
async fn a_fork_has_the_conversation_and_the_files_of_its_step_on_any_host() {
    let world = World::new(FakeProvider::start(|seen| match seen.turn {
        _ if seen.system.starts_with("You only report") => {
            Answer::text(format!("{:?} after {} steps", seen.user_texts, seen.turn))
        }
        0 => write("log", "one\n"),
        1 => shell("echo two >> log; rm old"),
        2 => shell("echo three >> log"),
        _ => submit("All three."),
    }))
    .await;
    let repo = world.repo(&[("log", ""), ("old", "")]);
    let mut daemon = world.configure("[agents.reporter]\nsystem_prompt = 'You only report.'").daemon().await;
    let old = daemon.api.file(json!({"goal": "Count", "repo": repo.json(), "review": false})).await;
    let old = daemon.api.task_reaches(&old, "DONE").await;
    repo.commit(&[("log", "the branch has moved on\n")]);
    daemon.kill();
    let daemon = world.daemon_on("empty-disk").await;

    for (step, log, files) in [(0, "", "log\nold\n"), (1, "one\n", "log\nold\n"), (2, "one\ntwo\n", "log\n")]
    {
        let new = fork(&daemon.api, &old, json!({"step": step, "agent": "reporter", "guidance": "Stop"}))
            .await
            .ok();

        let new = daemon.api.task_reaches(&new, "DONE").await;
        assert_eq!(
            daemon.api.submission(&new).await["summary"],
            format!("[\"Count\", \"Stop\"] after {step} steps")
        );
        assert_eq!(repo.delivered(&new, "log"), log);
        assert_eq!(repo.git(&["ls-tree", "--name-only", text(&new["branch"])]), files);
        assert_eq!((&new["forked_from"], &new["usage"]["steps"]), (&old["id"], &json!(1)));
    }
    let plain = fork(&daemon.api, &old, json!({"step": 2})).await.ok();
    assert_eq!(repo.delivered(&daemon.api.task_reaches(&plain, "DONE").await, "log"), "one\ntwo\nthree\n");
    assert_eq!(daemon.api.task(&old).await, old);
}

#[tokio::test]
async fn a_fork_takes_only_finished_steps_and_inherits_no_grant() {
    let world = World::scripted(vec![shell("echo a"), shell("echo b"), shell("echo a")]).await;
    let daemon = world.configure("approval = { mode = 'step' }").daemon().await;
    let api = &daemon.api;
    let old = api.file(json!({"goal": "Work"})).await;
    api.answer(&api.open_waits(&old, 1).await[0], json!({"approved": true, "grant": true})).await.ok();
    api.open_waits(&old, 1).await;

    assert_eq!(
        fork(api, &old, json!({"step": 2})).await.body["detail"],
        "step: must be at most 1, the last step that has finished"
    );
    assert_eq!(fork(api, &old, json!({"agent": "nobody"})).await.body["field"], "agent");
    let new = fork(api, &old, json!({})).await.ok();

    api.answer(&api.open_waits(&new, 1).await[0], json!({"approved": true})).await.ok();
    assert_eq!(api.open_waits(&new, 1).await[0]["request"]["arguments"]["command"], "echo a");
}
