//! Plan mode.

use super::*;

#[tokio::test]
async fn only_reading_tools_run_until_a_plan_is_approved_and_a_refusal_returns_to_planning() {
    let plan = |plan: &str| Answer::call("plan_write", json!({"plan": plan}));
    let world = World::scripted(vec![
        write("a.txt", "early")
            .and_call("shell", json!({"command": "touch b.txt"}))
            .and_call("read_file", json!({"path": "a.txt"})),
        plan("Delete everything.").and_call("write_file", json!({"path": "a.txt", "content": "refused"})),
        plan("Change a.txt.").and_call("write_file", json!({"path": "a.txt", "content": "planned"})),
        submit("Changed."),
    ])
    .await;
    let (repo, daemon) =
        (world.repo(&[("a.txt", "old")]), world.configure("features.plan = true").daemon().await);
    let api = &daemon.api;
    let task = api.file(json!({"goal": "Change it", "repo": repo.json(), "review": false})).await;

    let first = api.open_waits(&task, 1).await.remove(0);
    assert_eq!(
        (text(&first["kind"]), &first["request"]["arguments"]),
        ("APPROVAL", &json!({"plan": "Delete everything."}))
    );
    api.answer(&first, json!({"approved": false, "comment": "Too much."})).await.ok();
    api.answer(&api.open_waits(&task, 1).await[0], json!({"approved": true})).await.ok();
    let done = api.task_reaches(&task, "DONE").await;

    assert_eq!(repo.git(&["diff", "--name-only", "main", text(&done["branch"])]), "a.txt\n");
    assert_eq!(repo.delivered(&done, "a.txt"), "planned");
    insta::assert_snapshot!(world.provider.requests()[3].results.join("\n--\n"));
}

#[tokio::test]
async fn each_new_message_of_a_planning_session_needs_its_own_plan() {
    let answers = vec![
        Answer::call("plan_write", json!({"plan": "Write."})),
        write("a.txt", "1"),
        Answer::text("One."),
        write("a.txt", "2"),
        Answer::text("Two."),
    ];
    let world = World::scripted(answers).await;
    let Daemon { api, .. } = &world.daemon().await;
    let session = open_session(api, json!({"options": {"plan": true}})).await;

    api.answer(&send(api, &session, "First").await.ok()["waits"][0], json!({"approved": true})).await.ok();
    send(api, &session, "Second").await.ok();

    let results = world.provider.wait_for_request(5).await.results.clone();
    assert!(results[1].starts_with("Wrote") && results[2].contains("no plan is approved"), "{results:?}");
}
