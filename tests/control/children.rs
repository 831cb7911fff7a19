//! Tasks that an agent creates: its own, and the children that it splits it into.

use super::*;

fn await_children() -> Answer {
    wait_for(json!({"tasks": []}))
}

#[tokio::test]
async fn children_run_in_parallel_from_the_parents_files_and_a_person_reviews_one_result() {
    let hold = Hold::new();
    let parts = json!([
        {"goal": "Left", "title": "left", "checks": check("test -f left.txt")},
        {"goal": "Right", "title": "right"},
        {"goal": "Join", "depends_on": ["left", "right"]},
    ]);
    let admits = json!({"summary": "Joined.", "known_gaps": ["No tests."], "risks": ["Order."]});
    let world = cast(vec![
        ("Whole", vec![write("plan.txt", "plan\n"), split(parts), await_children()]),
        ("Left", vec![shell("cp plan.txt left.txt").held(&hold)]),
        ("Right", vec![write("right.txt", "right\n").held(&hold)]),
        (
            "Join",
            vec![
                shell("cat left.txt right.txt > all.txt"),
                Answer::call("harness_submission_request", admits),
            ],
        ),
    ])
    .await;
    let (repo, daemon) = (world.repo(&[]), world.daemon().await);
    let api = &daemon.api;
    let whole =
        api.file(json!({"goal": "Whole", "repo": repo.json(), "checks": check("test -f all.txt")})).await;

    tokio::join!(
        request(&world, "Left", 1),
        request(&world, "Right", 1),
        api.task_reaches(&whole, "subtasks")
    );
    assert_eq!(api.task_for("Join").await["reason"]["code"], "dependencies");
    hold.release();
    api.task_reaches(&whole, "awaiting_review").await;

    assert_eq!(columns(&api.items("/v1/inbox").await.into(), &["task_id"]), [id(&whole)]);
    assert_eq!(api.changed_files(&whole).await, ["all.txt", "left.txt", "plan.txt", "right.txt"]);
    assert_eq!(repo.delivered(&api.approve_and_finish(&whole).await, "all.txt"), "plan\nright\n");
    assert_eq!(repo.git(&["branch", "--list", "longhaul/*"]).lines().count(), 1);
    let asked = requests(&world, "Whole");
    assert_eq!(asked.len(), 4, "waiting costs no request");
    assert_has(&asked[3].user_texts.concat(), "Its summary: Joined.\nKnown gap: No tests.\nRisk: Order.");
}

#[tokio::test]
async fn l14_a_parent_that_finishes_early_waits_for_its_child_and_resolves_its_conflict() {
    let hold = Hold::new();
    let world = cast(vec![
        (
            "Whole",
            vec![
                split(json!([{"goal": "Part"}])),
                write("x.txt", "whole\n"),
                submit("Early."),
                write("x.txt", "both\n"),
            ],
        ),
        ("Part", vec![write("x.txt", "part\n").held(&hold)]),
    ])
    .await;
    let (repo, daemon) = (world.repo(&[("x.txt", "x\n")]), world.daemon().await);
    let whole = daemon.api.file(json!({"goal": "Whole", "repo": repo.json(), "review": false})).await;

    assert_eq!(daemon.api.task_reaches(&whole, "subtasks").await["submission_id"], Value::Null);
    hold.release();

    assert_eq!(repo.delivered(&daemon.api.task_reaches(&whole, "DONE").await, "x.txt"), "both\n");
    assert_has(&request(&world, "Whole", 4).await.user_texts.concat(), "These files conflict: x.txt.");
}

#[tokio::test]
async fn a_parent_is_woken_once_by_a_blocked_child_which_it_can_guide_and_by_a_cancelled_one() {
    let world = World::new(FakeProvider::start(|seen| match (&*seen.user_texts[0], seen.turn) {
        ("Whole", 0) => split(json!([{"goal": "Flawed", "checks": check("test -f fix.txt")}, {"goal": "Idle"}, {"goal": "Slow"}])),
        ("Whole", 2) => {
            let created: Value = serde_json::from_str(&seen.results[0]).unwrap();
            manage(json!({"action": "update", "task": created["subtasks"][0]["id"], "guidance": "Write fix.txt"}))
        }
        ("Whole", 1 | 3 | 4) => await_children(),
        ("Flawed", 1) => write("fix.txt", "fixed"),
        ("Idle" | "Slow", 0) => wait_for(json!({"signal": "go"})),
        _ => done(),
    }))
    .await;
    let daemon = world.daemon().await;
    let api = &daemon.api;
    api.contract(json!({"repair_rounds": 0, "review": false})).await;
    let whole = api.file(json!({"goal": "Whole"})).await;

    assert_has(
        &request(&world, "Whole", 3).await.results[1],
        "\"Flawed\" is BLOCKED: No repair rounds are left",
    );
    api.task_comes_to(&api.task_for("Flawed").await, "DONE").await;
    request(&world, "Whole", 4).await;
    api.tell(&api.task_for("Idle").await, "cancel").await.ok();
    assert_has(&request(&world, "Whole", 5).await.results[3], "\"Idle\" is CANCELLED: Cancelled by admin.");
    api.signal(&api.task_for("Slow").await, "go", json!(null)).await.ok();

    api.task_reaches(&whole, "DONE").await;
    assert_has(&request(&world, "Whole", 6).await.results[4], "\"Slow\" is DONE");
    assert_eq!(api.changed_files(&whole).await, ["fix.txt"]);
}

#[tokio::test]
async fn guidance_wakes_a_parent_that_has_only_its_children_left() {
    let world = cast(vec![
        ("Whole", vec![split(json!([{"goal": "Part"}]))]),
        ("Part", vec![wait_for(json!({"signal": "never"}))]),
    ])
    .await;
    let daemon = world.daemon().await;
    let whole = daemon.api.file(json!({"goal": "Whole"})).await;
    daemon.api.task_reaches(&whole, "subtasks").await;

    daemon.api.guide(&whole, "Also this").await.ok();

    assert_eq!(request(&world, "Whole", 3).await.user_texts.last().unwrap(), "Also this");
    daemon.api.task_reaches(&whole, "subtasks").await;
}

#[tokio::test]
async fn a_split_that_needs_approval_creates_nothing_until_it_has_it() {
    let part = |goal| split(json!([{"goal": goal}]));
    let world =
        cast(vec![("Whole", vec![manage(json!({"action": "get"})), part("Denied"), part("Allowed")])]).await;
    let daemon = world.daemon().await;
    let api = &daemon.api;
    api.contract(json!({"approve_splits": true, "review": false})).await;
    let whole = api.file(json!({"goal": "Whole"})).await;

    for (goal, approved) in [("Denied", false), ("Allowed", true)] {
        let wait = api.open_waits(&whole, 1).await.remove(0);
        assert_eq!(wait["request"]["arguments"]["subtasks"][0]["goal"], goal);
        assert_eq!(api.items("/v1/tasks").await.len(), 1);
        api.answer(&wait, json!({"approved": approved})).await.ok();
    }

    api.task_reaches(&whole, "DONE").await;
    assert_eq!(
        columns(&api.items("/v1/tasks").await.into(), &["goal", "status", "created_by"]),
        ["Allowed DONE agent:default", "Whole DONE admin"]
    );
}

#[tokio::test]
async fn l12_a_child_cannot_wait_for_its_parent_and_a_refused_split_creates_nothing() {
    let world = World::new(FakeProvider::start(|seen| match (&*seen.user_texts[0], seen.turn) {
        ("Whole", 0) => manage(json!({"action": "get"})),
        ("Whole", 1) => {
            let own: Value = serde_json::from_str(&seen.results[0]).unwrap();
            split(json!([{"goal": "Fine"}, {"goal": "Upward", "depends_on": [own["id"]]}]))
        }
        ("Whole", 2) => split(json!([{"goal": "A", "title": "a", "depends_on": ["b"]}, {"goal": "B", "title": "b", "depends_on": ["a"]}])),
        ("Whole", 3) => split(json!([{"goal": "A", "depends_on": ["nobody"]}])),
        ("Whole", 4) => split((0..201).map(|_| json!({"goal": "Many"})).collect()),
        ("Whole", 5) => manage(json!({"action": "update", "cancel": true})),
        _ => done(),
    }))
    .await;
    let daemon = world.daemon().await;

    daemon.api.task_reaches(&daemon.api.file(json!({"goal": "Whole"})).await, "awaiting_review").await;

    let results = &request(&world, "Whole", 7).await.results[1..];
    let refusals = [
        "wait for each other",
        "wait for each other",
        "no subtask's title",
        "200 subtasks",
        "not your own task",
    ];
    results.iter().zip(refusals).for_each(|(result, refusal)| assert_has(result, refusal));
    assert_eq!(daemon.api.items("/v1/tasks").await.len(), 1);
}

#[tokio::test]
async fn a_tree_stops_at_four_levels_and_the_deepest_work_reaches_the_root() {
    let world = cast(vec![(
        "Deeper",
        vec![split(json!([{"goal": "Deeper"}])), shell("touch $(cat /proc/sys/kernel/random/uuid)")],
    )])
    .await;
    let daemon = world.daemon().await;
    let root = daemon.api.file(json!({"goal": "Deeper"})).await;

    daemon.api.task_reaches(&root, "awaiting_review").await;

    assert_eq!(
        (daemon.api.items("/v1/tasks").await.len(), daemon.api.changed_files(&root).await.len()),
        (4, 4)
    );
}

#[tokio::test]
async fn d2_a_child_faces_the_protected_paths_and_its_unreviewed_work_leaves_only_with_its_root() {
    let world = cast(vec![
        ("Whole", vec![split(json!([{"goal": "Part"}]))]),
        ("Part", vec![write("test.sh", "true")]),
    ])
    .await;
    let daemon = world.daemon().await;
    let api = &daemon.api;
    api.contract(json!({"protected_paths": ["test.sh"], "repair_rounds": 0, "checks": check("false")})).await;
    api.file(json!({"goal": "Whole"})).await;

    let part = api.task_reaches(&api.task_for("Part").await, "BLOCKED").await;

    assert_eq!(
        columns(&api.submission(&part).await["gates"], &["name", "status"]),
        ["protected paths FAILED"]
    );
    let fork = api.post(&format!("/v1/tasks/{}/fork", id(&part)), json!({})).await;
    assert_eq!(fork.problem(), (409, "is_subtask"));
    assert_eq!(
        api.post("/v1/tasks", json!({"goal": "Go", "depends_on": [part["id"]]})).await.body["field"],
        "depends_on"
    );
}

#[tokio::test]
async fn l11_l18_a_task_that_an_agent_creates_takes_its_execution_its_files_and_the_whole_contract() {
    let create = manage(json!({"action": "create", "goal": "Make it so", "review": false, "checks": []}));
    let world =
        cast(vec![("Chat", vec![write("before.txt", "before"), create, write("after.txt", "after")])]).await;
    let (repo, daemon) = (world.repo(&[]), world.daemon().await);
    let api = &daemon.api;
    api.contract(json!({"checks": check("test -f before.txt"), "budget": {"steps": 50}})).await;

    let execution = api.post("/v1/executions", json!({"input": "Chat", "repo": repo.json()})).await.ok();

    let task = api.task_reaches(&api.task_for("Make it so").await, "awaiting_review").await;
    assert_eq!(api.execution_reaches(&execution, "DONE").await["task_id"], task["id"]);
    assert_eq!((&task["budget"]["steps"], &task["usage"]["steps"]), (&json!(50), &json!(4)));
    assert_eq!(columns(&api.submission(&task).await["gates"], &["name", "status"]), ["test PASSED"]);
    assert_eq!(repo.delivered(&api.approve_and_finish(&task).await, "before.txt"), "before");
}

#[tokio::test]
async fn l11_a_refused_creation_leaves_no_task_and_a_later_failure_leaves_it_in_the_inbox() {
    let nowhere = uuid::Uuid::new_v4().to_string();
    let world = cast(vec![
        ("Refused", vec![manage(json!({"action": "create", "goal": "Never", "depends_on": [nowhere]}))]),
        (
            "Fails",
            vec![manage(json!({"action": "create", "goal": "Begun"})), Answer::error(401, "expired key")],
        ),
    ])
    .await;
    let daemon = world.daemon().await;
    let api = &daemon.api;

    assert_eq!(api.execution_reaches(&api.say("Refused", None).await, "DONE").await["task_id"], Value::Null);
    let failed = api.execution_reaches(&api.say("Fails", None).await, "FAILED").await;

    assert_eq!(columns(&api.items("/v1/tasks").await.into(), &["goal", "status"]), ["Begun BLOCKED"]);
    assert_eq!(api.items("/v1/inbox").await[0]["task_id"], failed["task_id"]);
}
