//! Calls that wait for a person.

use crate::support::*;

const ASK_FOR_SHELL: &str = "approval = { mode = 'risk', tools = ['shell'] }";

async fn file(daemon: &Daemon) -> Value {
    daemon.api.file(json!({"goal": "Work", "review": false})).await
}

#[tokio::test]
async fn w1_two_gated_calls_are_answered_in_any_order_and_all_run_once_in_the_models_order() {
    let step = Answer::call("harness_evidence_record", json!({"summary": "free"}))
        .and_call("shell", json!({"command": "echo one >> log"}))
        .and_call("shell", json!({"command": "echo two >> log"}))
        .and_call("read_file", json!({"path": "log"}));
    let world = World::scripted(vec![step, Answer::text("Done.")]).await;
    let mut daemon = world.configure(ASK_FOR_SHELL).daemon().await;
    let task = file(&daemon).await;
    let waits = daemon.api.open_waits(&task, 2).await;
    assert_eq!(waits[1]["request"]["arguments"], json!({"command": "echo two >> log"}));
    assert_eq!(
        daemon.api.task_reaches(&task, "WAITING").await["reason"]["message"],
        "Needs approval: shell echo one >> log"
    );
    assert_eq!(daemon.api.items("/v1/inbox").await.len(), 2);

    daemon.api.answer(&waits[1], json!({"approved": true})).await.ok();
    daemon.api.task_reaches(&task, "WAITING").await;
    daemon.kill();
    let daemon = world.daemon().await;
    daemon.api.answer(&waits[0], json!({"approved": true})).await.ok();

    daemon.api.task_reaches(&task, "DONE").await;
    let requests = world.provider.requests();
    let log: Vec<_> =
        requests[1].results[3].lines().filter_map(|line| line.split_whitespace().last()).collect();
    assert_eq!((requests.len(), log), (2, vec!["one", "two"]));
    assert_eq!(
        daemon.api.transcript(&task).await.iter().filter(|entry| entry["type"] == "call_ended").count(),
        4
    );
}

#[tokio::test]
async fn w2_the_same_answer_again_changes_nothing_and_the_opposite_is_a_conflict() {
    let world = World::scripted(vec![shell("true"), Answer::text("Done.")]).await;
    let daemon = world.configure(ASK_FOR_SHELL).daemon().await;
    let wait = &daemon.api.open_waits(&file(&daemon).await, 1).await[0];
    let reviewer = daemon.api.with_role("reviewer", None).await;
    assert_eq!(reviewer.answer(wait, json!({"outcome": "RETRY"})).await.body["field"], "outcome");
    assert_eq!(reviewer.answer(wait, json!({})).await.body["field"], "approved");

    let first = reviewer.answer(wait, json!({"approved": true})).await.ok();

    assert_eq!((&first["status"], &first["answered_by"]), (&json!("ANSWERED"), &json!("reviewer")));
    assert_eq!(daemon.api.answer(wait, json!({"approved": true})).await.ok(), first);
    assert_eq!(daemon.api.answer(wait, json!({"approved": false})).await.problem(), (409, "wrong_state"));
}

#[tokio::test]
async fn w3_a_repeated_call_is_asked_about_again_until_it_is_granted_for_the_task() {
    let answers =
        vec![shell("echo a"), shell("echo a"), shell("echo a"), shell("echo b"), Answer::text("Done.")];
    let world = World::scripted(answers).await;
    let daemon = world.configure(ASK_FOR_SHELL).daemon().await;
    let task = file(&daemon).await;

    let mut asked = Vec::new();
    for grant in [false, true, false] {
        let wait = daemon.api.open_waits(&task, 1).await.remove(0);
        asked.push((world.provider.requests().len(), wait["request"]["arguments"]["command"].clone()));
        daemon.api.answer(&wait, json!({"approved": true, "grant": grant})).await.ok();
    }

    daemon.api.task_reaches(&task, "DONE").await;
    assert_eq!(asked, [(1, json!("echo a")), (2, json!("echo a")), (4, json!("echo b"))]);
}

#[tokio::test]
async fn w4_a_denial_is_the_calls_result_and_step_mode_asks_about_every_call() {
    let world = World::scripted(vec![
        write("a.txt", "x"),
        Answer::call("list_files", json!({})),
        Answer::text("Done."),
    ])
    .await;
    let daemon = world.configure("approval = { mode = 'step' }").daemon().await;
    let task = file(&daemon).await;

    daemon
        .api
        .answer(
            &daemon.api.open_waits(&task, 1).await[0],
            json!({"approved": false, "comment": "Not that file."}),
        )
        .await
        .ok();
    daemon.api.answer(&daemon.api.open_waits(&task, 1).await[0], json!({"approved": true})).await.ok();

    daemon.api.task_reaches(&task, "DONE").await;
    let denial = &world.provider.requests()[1].results[0];
    assert!(
        denial.starts_with("A person denied this call, so it was not run.\nTheir comment: Not that file.\n"),
        "{denial}"
    );
    assert_eq!(daemon.api.submission(&task).await["files"], json!([]));
}

#[tokio::test]
async fn w7_after_a_cancel_during_an_approval_the_session_still_works() {
    let world = World::scripted(vec![shell("true"), Answer::text("Hello again.")]).await;
    let daemon = world.configure(ASK_FOR_SHELL).daemon().await;
    let task = file(&daemon).await;
    let wait = &daemon.api.open_waits(&task, 1).await[0];

    daemon.api.tell(&task, "cancel").await.ok();

    assert_eq!(daemon.api.get(&format!("/v1/waits/{}", id(wait))).await.ok()["status"], "CANCELLED");
    assert_eq!(daemon.api.answer(wait, json!({"approved": true})).await.problem(), (409, "wrong_state"));
    let next = daemon.api.say("Still there?", Some(&task)).await;
    assert_eq!(daemon.api.execution_reaches(&next, "DONE").await["output"], "Hello again.");
    assert_eq!(world.provider.requests()[1].results, ["This call was not run. Cancelled by admin."]);
    assert_eq!(daemon.api.task(&task).await["status"], "CANCELLED");
}
