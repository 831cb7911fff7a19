//! Pause, resume and cancel, through a whole tree.

use super::*;

#[tokio::test]
async fn a_pause_holds_a_tree_at_its_next_step_across_a_restart_and_resume_frees_it() {
    let hold = Hold::new();
    let parts = json!([{"goal": "Running"}, {"goal": "Asking", "title": "asking"}]);
    let world = cast(vec![
        ("Whole", vec![split(parts), wait_for(json!({"tasks": []}))]),
        ("Running", vec![write("a.txt", "a").held(&hold)]),
        ("Asking", vec![wait_for(json!({"question": "Well?"}))]),
    ])
    .await;
    let mut daemon = world.daemon().await;
    let api = &daemon.api;
    let whole =
        api.task_reaches(&api.file(json!({"goal": "Whole", "review": false})).await, "subtasks").await;
    let (running, asking) = (api.task_for("Running").await, api.task_for("Asking").await);
    let question = api.open_waits(&asking, 1).await.remove(0);
    request(&world, "Running", 1).await;

    assert_eq!(api.tell(&whole, "pause").await.ok()["reason"]["code"], "paused");
    let pause = api.open_waits(&running, 1).await.remove(0);
    hold.release();
    api.task_reaches(&running, "paused").await;
    api.task_reaches(&asking, "paused").await;
    api.answer(&question, json!({"value": "Yes"})).await.ok();
    assert_eq!(api.answer(&pause, json!({"value": null})).await.problem(), (409, "not_answerable"));
    assert_has(text(&api.tell(&running, "resume").await.body["detail"]), "paused with a task above it");
    daemon.kill();
    let daemon = world.daemon().await;
    let api = &daemon.api;
    api.execution_reaches(&api.say("Another", None).await, "DONE").await;
    assert_eq!((requests(&world, "Running").len(), requests(&world, "Asking").len()), (1, 1));

    api.tell(&whole, "resume").await.ok();

    api.task_reaches(&whole, "DONE").await;
    assert_eq!(api.changed_files(&whole).await, ["a.txt"]);
    assert_eq!(request(&world, "Asking", 2).await.results, ["A person answered: Yes"]);
}

#[tokio::test]
async fn a_pause_during_the_last_reply_holds_the_submission_back() {
    let hold = Hold::new();
    let world = cast(vec![("Go", vec![done().held(&hold)])]).await;
    let daemon = world.daemon().await;
    let task = daemon.api.file(json!({"goal": "Go", "review": false})).await;
    request(&world, "Go", 1).await;

    daemon.api.tell(&task, "pause").await.ok();
    hold.release();

    assert_eq!(daemon.api.task_reaches(&task, "paused").await["submission_id"], Value::Null);
    daemon.api.tell(&task, "resume").await.ok();
    assert_eq!(daemon.api.task_reaches(&task, "DONE").await["usage"]["steps"], 1);
}

#[tokio::test]
async fn a_cancel_reaches_every_descendant_and_stops_their_commands_and_checks() {
    let parts = json!([
        {"goal": "Middle", "title": "middle"},
        {"goal": "Checked", "checks": check("sleep 300")},
        {"goal": "Later", "depends_on": ["middle"]},
    ]);
    let server = Answer::call("shell", json!({"command": "sleep 300", "background": true}));
    let world = cast(vec![
        ("Whole", vec![split(parts)]),
        ("Middle", vec![split(json!([{"goal": "Leaf"}])), server, wait_for(json!({"tasks": []}))]),
        ("Leaf", vec![shell("sleep 300")]),
    ])
    .await;
    let daemon = world.daemon().await;
    let api = &daemon.api;
    let whole = api.file(json!({"goal": "Whole"})).await;
    api.task_reaches(&api.task_for("Middle").await, "subtasks").await;
    request(&world, "Leaf", 1).await;
    until("three commands run", async || (world.shims().len() == 3).then_some(())).await;

    api.tell(&whole, "cancel").await.ok();

    until("no command runs", async || world.shims().is_empty().then_some(())).await;
    for goal in ["Middle", "Leaf", "Checked", "Later"] {
        let cancelled = api.task_comes_to(&api.task_for(goal).await, "CANCELLED").await;
        assert_eq!(cancelled["reason"]["message"], "Its parent was cancelled.");
    }
    assert_eq!(api.items("/v1/inbox").await, [Value::Null; 0]);
}

#[tokio::test]
async fn l6_each_state_takes_a_command_or_names_itself_and_stays_as_it_was() {
    let hold = Hold::new();
    let world = cast(vec![
        ("ACTIVE", vec![done().held(&hold)]),
        ("WAITING", vec![wait_for(json!({"seconds": 3600}))]),
        ("BLOCKED", vec![Answer::error(401, "expired key")]),
    ])
    .await;
    let daemon = world.daemon().await;
    let api = &daemon.api;
    let other = api.plan("Other").await;

    let mut table = String::new();
    for state in ["PLANNED", "ACTIVE", "WAITING", "BLOCKED", "IN_REVIEW", "DONE", "CANCELLED"] {
        let starts = !matches!(state, "PLANNED" | "CANCELLED");
        let task = api.file(json!({"goal": state, "start": starts, "review": state != "DONE"})).await;
        if state == "CANCELLED" {
            api.tell(&task, "cancel").await.ok();
        }
        api.task_reaches(&task, state).await;
        table += &format!("{state}:");
        for command in ["resume", "complete", "signal", "depend", "undepend", "pause"] {
            let before = api.task(&task).await;
            let reply = match command {
                "signal" => api.signal(&task, "go", json!(1)).await,
                "depend" => api.depend(&task, &other).await,
                "undepend" => api.undepend(&task, &other).await,
                verb => api.tell(&task, verb).await,
            };
            if reply.status == 200 {
                table += &format!(" {command}");
            } else {
                assert!(reply.status == 409 && text(&reply.body["detail"]).contains(state), "{reply:?}");
                assert_eq!(api.task(&task).await, before);
            }
        }
        table += "\n";
    }
    insta::assert_snapshot!(table, @r"
    PLANNED: signal depend undepend
    ACTIVE: signal depend undepend pause
    WAITING: signal depend undepend pause
    BLOCKED: signal depend undepend
    IN_REVIEW: signal depend undepend
    DONE:
    CANCELLED:
    ");
}
