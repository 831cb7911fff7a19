//! Start, guidance, retry and cancel.

use crate::support::*;

#[tokio::test]
async fn guidance_is_heard_at_the_next_step_in_whatever_state_it_arrives() {
    let (first, last) = (Hold::new(), Hold::new());
    let answers = vec![
        Answer::call("list_files", json!({})).held(&first),
        shell("true"),
        Answer::text("Finished.").held(&last),
        Answer::text("Finished again."),
        Answer::text("And again."),
    ];
    let world = World::scripted(answers).await;
    let daemon = world.configure("approval = { mode = 'risk', tools = ['shell'] }").daemon().await;
    let (api, provider) = (&daemon.api, &world.provider);
    let task = api.file(json!({"goal": "goal", "start": false})).await;
    assert_eq!(task["reason"]["code"], "not_started");

    api.guide(&task, "while planned").await.ok();
    api.tell(&task, "start").await.ok();
    provider.wait_for_request(1).await;
    api.guide(&task, "while running").await.ok();
    first.release();
    api.task_reaches(&task, "WAITING").await;
    api.guide(&task, "while waiting").await.ok();
    api.answer(&api.open_waits(&task, 1).await[0], json!({"approved": true})).await.ok();
    provider.wait_for_request(3).await;
    api.guide(&task, "during the last reply").await.ok();
    last.release();
    api.task_reaches(&task, "awaiting_review").await;
    api.guide(&task, "in review").await.ok();
    api.task_reaches(&task, "awaiting_review").await;

    let heard: Vec<_> =
        provider.requests().iter().map(|seen| seen.user_texts.last().unwrap().clone()).collect();
    assert_eq!(
        heard,
        ["while planned", "while running", "while waiting", "during the last reply", "in review"]
    );
    let submissions = api.items("/v1/submissions").await;
    let decided: Vec<_> = submissions
        .iter()
        .map(|submission| (text(&submission["summary"]), text(&submission["status"])))
        .collect();
    assert_eq!(decided, [("Finished again.", "CHANGES_REQUESTED"), ("And again.", "AWAITING_REVIEW")]);
}

#[tokio::test]
async fn retry_goes_on_from_a_failed_execution_with_its_files() {
    let answers = vec![write("a.txt", "kept"), Answer::error(401, "expired key"), Answer::text("Done.")];
    let world = World::new(FakeProvider::in_order(answers)).await;
    let (repo, daemon) = (world.repo(&[]), world.daemon().await);
    let task = daemon.api.file(json!({"goal": "Work", "repo": repo.json(), "review": false})).await;
    let blocked = daemon.api.task_reaches(&task, "BLOCKED").await;

    daemon.api.tell(&task, "retry").await.ok();

    assert_eq!(repo.delivered(&daemon.api.task_reaches(&task, "DONE").await, "a.txt"), "kept");
    let failed = daemon.api.get(&format!("/v1/executions/{}", text(&blocked["execution_id"]))).await.ok();
    assert_eq!(failed["status"], "FAILED");
}

#[tokio::test]
async fn a_cancel_stops_a_running_command_and_a_running_check() {
    let world = World::new(FakeProvider::start(|seen| {
        if seen.contains("Hang") { shell("sleep 300") } else { Answer::text("Done.") }
    }))
    .await;
    let daemon = world.daemon().await;
    let working = daemon.api.file(json!({"goal": "Hang"})).await;
    let checking =
        daemon.api.file(json!({"goal": "Finish", "checks": [{"name": "slow", "run": "sleep 300"}]})).await;
    until("both commands run", async || (world.shims().len() == 2).then_some(())).await;

    for task in [&working, &checking] {
        assert_eq!(daemon.api.tell(task, "cancel").await.ok()["reason"]["message"], "Cancelled by admin.");
    }

    until("no command runs", async || world.shims().is_empty().then_some(())).await;
    let submission = daemon.api.submission(&checking).await;
    assert_eq!(
        (text(&submission["status"]), text(&submission["gates"][0]["status"])),
        ("WITHDRAWN", "ERROR")
    );
}

#[tokio::test]
async fn cancelling_a_queued_execution_leaves_the_others_of_its_session_alone() {
    let hold = Hold::new();
    let world = World::scripted(vec![Answer::text("One.").held(&hold), Answer::text("Two.")]).await;
    let daemon = world.daemon().await;
    let first = daemon.api.say("first", None).await;
    let (unwanted, last) =
        (daemon.api.say("unwanted", Some(&first)).await, daemon.api.say("last", Some(&first)).await);

    daemon.api.post(&format!("/v1/executions/{}/cancel", id(&unwanted)), json!({})).await.ok();

    hold.release();
    daemon.api.execution_reaches(&last, "DONE").await;
    assert_eq!(world.provider.requests()[1].user_texts, ["first", "last"]);
}

#[tokio::test]
async fn l6_a_finished_task_refuses_every_command_and_names_its_state() {
    let world = World::scripted(vec![Answer::text("Done.")]).await;
    let daemon = world.daemon().await;
    let done =
        daemon.api.task_reaches(&daemon.api.file(json!({"goal": "Go", "review": false})).await, "DONE").await;
    let cancelled =
        daemon.api.tell(&daemon.api.file(json!({"goal": "Go", "start": false})).await, "cancel").await.ok();

    for task in [&done, &cancelled] {
        let mut replies = vec![
            daemon.api.guide(task, "More").await,
            daemon.api.post("/v1/executions", json!({"input": "More", "task_id": task["id"]})).await,
        ];
        for verb in ["start", "retry", "cancel"] {
            replies.push(daemon.api.tell(task, verb).await);
        }
        for reply in replies {
            assert!(
                reply.status == 409 && text(&reply.body["detail"]).contains(text(&task["status"])),
                "{reply:?}"
            );
        }
        assert_eq!(daemon.api.task(task).await, *task);
    }
}

#[tokio::test]
async fn higher_priority_runs_first() {
    let hold = Hold::new();
    let world = World::scripted(vec![Answer::text("Done.").held(&hold)]).await;
    let daemon = world.configure("[worker]\nconcurrency = 1").daemon().await;
    daemon.api.say("running", None).await;
    world.provider.wait_for_request(1).await;
    for (goal, priority) in [("low", -1), ("usual", 0), ("urgent", 5), ("usual, later", 0)] {
        daemon.api.file(json!({"goal": goal, "priority": priority})).await;
    }

    hold.release();

    world.provider.wait_for_request(5).await;
    let order: Vec<_> = world.provider.requests().iter().map(|seen| seen.user_texts[0].clone()).collect();
    assert_eq!(order, ["running", "urgent", "usual", "usual, later", "low"]);
}
