//! What a project's contract asks for, and who may say that it holds.

use super::*;

#[tokio::test]
async fn d2_a_change_to_a_protected_path_fails_by_name_before_any_check_runs() {
    let script = vec![
        shell("echo true > test.sh; mv ci/job.yml job.yml"),
        done(),
        shell("git checkout test.sh; mv job.yml ci/; mkdir tests; touch tests/a.rs Cargo.toml fix"),
    ];
    let world = cast(vec![("Fix", script)]).await;
    let (repo, daemon) =
        (world.repo(&[("test.sh", "test -f fix\n"), ("ci/job.yml", "job\n")]), world.daemon().await);
    let api = &daemon.api;
    api.contract(json!({"protected_paths": ["/test.sh", "ci/"], "checks": check("sh test.sh")})).await;

    let task = api
        .task_reaches(&api.file(json!({"goal": "Fix", "repo": repo.json()})).await, "awaiting_review")
        .await;

    let [cheat, honest] = &api.items(&format!("/v1/submissions?task={}", id(&task))).await[..] else {
        panic!()
    };
    assert_eq!(columns(&cheat["gates"], &["name", "status"]), ["protected paths FAILED", "test ERROR"]);
    assert_has(
        &request(&world, "Fix", 3).await.user_texts[1],
        "Put them back as they were:\nci/job.yml\ntest.sh",
    );
    assert_eq!(columns(&honest["gates"], &["name", "status"]), ["protected paths PASSED", "test PASSED"]);
    assert_eq!(columns(&honest["flagged"], &["path", "flag"]), ["Cargo.toml build", "tests/a.rs test"]);
}

#[tokio::test]
async fn the_setup_command_rebuilds_ignored_files_for_the_agent_and_for_the_checks() {
    let world = cast(vec![("Go", vec![shell("cp built copy")])]).await;
    let (repo, daemon) = (world.repo(&[(".gitignore", "built\n")]), world.daemon().await);
    daemon.api.contract(json!({"setup": "echo made > built", "checks": check("cmp built copy")})).await;

    let task = daemon
        .api
        .task_reaches(&daemon.api.file(json!({"goal": "Go", "repo": repo.json()})).await, "awaiting_review")
        .await;

    assert_eq!(
        columns(&daemon.api.submission(&task).await["gates"], &["name", "status"]),
        ["setup PASSED", "test PASSED"]
    );
    assert_eq!(daemon.api.changed_files(&task).await, ["copy"]);
}

#[tokio::test]
async fn a_task_keeps_its_contract_and_its_gated_tools_hold_for_its_children() {
    let world = cast(vec![
        ("Whole", vec![split(json!([{"goal": "Part"}]))]),
        ("Part", vec![look(), write("a.txt", "a")]),
    ])
    .await;
    let daemon = world.daemon().await;
    let api = &daemon.api;
    api.contract(json!({"gated_tools": ["write_file"]})).await;
    let whole = api.file(json!({"goal": "Whole", "start": false})).await;
    api.contract(json!({"review": false})).await;

    api.tell(&whole, "start").await.ok();

    let wait = api.open_waits(&api.task_for("Part").await, 1).await.remove(0);
    assert_eq!(wait["request"]["reason"], "The project's contract asks about every call of write_file.");
    api.answer(&wait, json!({"approved": true})).await.ok();
    api.task_reaches(&whole, "awaiting_review").await;
}

#[tokio::test]
async fn l7_only_the_named_actors_review_and_complete_and_each_event_names_its_actor() {
    let world = cast(vec![("Go", vec![write("a.txt", "a")])]).await;
    let (repo, daemon) = (world.repo(&[]), world.daemon().await);
    let api = &daemon.api;
    api.contract(json!({"manual_completion": true, "reviewers": ["qa"], "completers": ["release"]})).await;
    let (qa, release) = (api.named("qa", "reviewer").await, api.named("release", "reviewer").await);
    let dev = api.named("dev", "submitter").await;
    api.put(
        "/v1/projects/default",
        json!({"repo": repo.json(), "contract": api.get("/v1/projects/default").await.ok()["contract"]}),
    )
    .await
    .ok();
    let task = api.task_reaches(&dev.file(json!({"goal": "Go"})).await, "awaiting_review").await;
    let submission = api.submission(&task).await;

    assert_eq!(release.tell(&task, "complete").await.problem(), (409, "wrong_state"));
    for other in [api, &release, &api.named("qa", "agent").await] {
        assert_eq!(other.review(&submission, "APPROVED", None).await.problem(), (403, "forbidden"));
    }
    qa.review(&submission, "APPROVED", None).await.ok();
    for other in [api, &qa, &api.named("release", "agent").await, &api.named("release", "submitter").await] {
        assert_eq!(other.tell(&task, "complete").await.problem(), (403, "forbidden"));
    }
    assert_eq!(api.items("/v1/inbox").await[0]["message"], "It is ready, and waits to be completed.");
    assert_eq!(repo.git(&["branch", "--list", "longhaul/*"]), "");
    dev.signal(&task, "note", json!(1)).await.ok();
    release.tell(&task, "complete").await.ok();

    let mut stream = api.stream(&format!("/v1/tasks/{}/events", id(&task)), None).await;
    let events = stream.through(|frame| frame.name == "delivered").await.into_iter().map(|frame| frame.data);
    let deeds: Value =
        events.filter(|event| event["actor"].is_string() && event["type"] != "task_changed").collect();
    assert_eq!(
        columns(&deeds, &["type", "actor"]),
        ["task_created dev", "execution_created dev", "reviewed qa", "signal_sent dev", "completed release"]
    );
}

#[tokio::test]
async fn l7_only_a_named_actor_reconciles() {
    let world = cast(vec![("Deploy", vec![shell("sleep 600")])]).await;
    let daemon = world.daemon().await;
    let api = &daemon.api;
    api.contract(json!({"reconcilers": ["ops"], "review": false})).await;
    let task = api.file(json!({"goal": "Deploy"})).await;
    request(&world, "Deploy", 1).await;
    until("the command is lost", async || {
        world.kill_shims();
        (api.task(&task).await["reason"]["code"] == "reconciliation").then_some(())
    })
    .await;
    let (wait, outcome) = (api.open_waits(&task, 1).await.remove(0), json!({"outcome": "SUCCEEDED"}));

    for other in [api, &api.named("ops", "agent").await, &api.named("qa", "reviewer").await] {
        assert_eq!(other.answer(&wait, outcome.clone()).await.problem(), (403, "forbidden"));
    }

    assert_eq!(api.named("ops", "reviewer").await.answer(&wait, outcome).await.ok()["answered_by"], "ops");
    api.task_reaches(&task, "DONE").await;
}

#[tokio::test]
async fn l7_an_external_gate_takes_one_result_from_its_actor_for_the_very_commit() {
    let world = cast(vec![("Go", vec![done(), write("fix.txt", "fix")])]).await;
    let daemon = world.daemon().await;
    let api = &daemon.api;
    api.contract(json!({"external_gates": [{"name": "ci", "actor": "builder"}], "checks": check("true")}))
        .await;
    let builder = api.named("builder", "worker").await;
    let task = api.task_reaches(&api.file(json!({"goal": "Go"})).await, "awaiting_gate").await;
    let first = api.submission(&task).await;

    for other in [api, &api.named("builder", "agent").await, &api.named("builder", "viewer").await] {
        assert_eq!(post_gate(other, &first, "PASSED").await.problem(), (403, "forbidden"));
    }
    let own_check = json!({"name": "test", "commit": first["candidate"], "status": "PASSED"});
    assert_eq!(
        builder.post(&format!("/v1/submissions/{}/gates", id(&first)), own_check).await.body["field"],
        "name"
    );
    assert_eq!(api.review(&first, "APPROVED", None).await.problem(), (409, "wrong_state"));
    post_gate(&builder, &first, "FAILED").await.ok();
    assert_eq!(post_gate(&builder, &first, "PASSED").await.problem(), (409, "wrong_state"));

    assert_has(&request(&world, "Go", 2).await.user_texts[1], "job 7");
    api.task_reaches(&task, "awaiting_gate").await;
    let second = api.submission(&task).await;
    let stale = json!({"id": second["id"], "candidate": first["candidate"]});
    assert_eq!(post_gate(&builder, &stale, "PASSED").await.problem(), (409, "wrong_commit"));
    let passed = post_gate(&builder, &second, "PASSED").await.ok();
    assert_eq!(post_gate(&builder, &second, "PASSED").await.ok(), passed);
    assert_eq!(columns(&passed["evidence"], &["producer"]), ["daemon", "external"]);
    api.approve_and_finish(&task).await;
}

#[tokio::test]
async fn an_external_gate_with_no_result_by_its_deadline_blocks_the_task_and_retry_waits_again() {
    let world = cast(vec![]).await;
    let daemon = world.daemon().await;
    let api = &daemon.api;
    api.contract(
        json!({"external_gates": [{"name": "ci", "actor": "admin", "timeout_seconds": 2}], "review": false}),
    )
    .await;

    let task = api.task_reaches(&api.file(json!({"goal": "Go"})).await, "BLOCKED").await;

    assert_eq!(task["reason"]["message"], "The gate \"ci\" (posted by admin) had no result by its deadline.");
    let submission = api.submission(&task).await;
    assert_eq!(post_gate(api, &submission, "PASSED").await.problem(), (409, "wrong_state"));
    assert_eq!(api.tell(&task, "retry").await.ok()["reason"]["code"], "awaiting_gate");
    post_gate(api, &submission, "PASSED").await.ok();
    api.task_reaches(&task, "DONE").await;
    assert_eq!(world.provider.requests().len(), 1);
}

#[tokio::test]
async fn a_gate_that_cannot_be_ended_holds_up_no_other_task() {
    let world = cast(vec![]).await;
    let Daemon { api, .. } = &world.daemon().await;
    let gates = json!([{"name": "ci", "actor": "admin", "timeout_seconds": 1}]);
    api.contract(json!({"external_gates": gates, "review": false})).await;
    let broken = "
        create function refuse() returns trigger language plpgsql as $$ begin raise 'broken'; end $$;
        create trigger refuse before update on tasks for each row
        when (new.goal = 'Broken' and new.status = 'BLOCKED') execute function refuse()";
    sqlx::raw_sql(broken).execute(&mut world.database.connect().await).await.unwrap();
    let stuck = api.task_reaches(&api.file(json!({"goal": "Broken"})).await, "awaiting_gate").await;

    api.task_reaches(&api.file(json!({"goal": "Go"})).await, "BLOCKED").await;

    assert_eq!(api.task(&stuck).await["status"], "IN_REVIEW");
}

#[tokio::test]
async fn l15_a_token_of_another_project_or_a_revoked_one_can_do_none_of_this() {
    let world = cast(vec![]).await;
    let daemon = world.daemon().await;
    let api = &daemon.api;
    let (other, task) = (api.plan("Other").await, api.file(json!({"goal": "Go"})).await);
    api.task_reaches(&task, "awaiting_review").await;
    let (before, submission) = (api.depend(&task, &other).await.ok(), api.submission(&task).await);
    let issued = api.post("/v1/tokens", json!({"name": "gone", "role": "admin"})).await.ok();
    Api::send(api.request(reqwest::Method::DELETE, &format!("/v1/tokens/{}", id(&issued)))).await.ok();

    for (caller, status) in [
        (api.with_role("admin", Some("elsewhere")).await, 404),
        (api.with_token(text(&issued["token"])), 401),
    ] {
        let replies = [
            caller.tell(&task, "pause").await,
            caller.tell(&task, "resume").await,
            caller.tell(&task, "complete").await,
            caller.signal(&task, "go", json!(1)).await,
            caller.depend(&other, &task).await,
            caller.undepend(&task, &other).await,
            post_gate(&caller, &submission, "PASSED").await,
            caller.get(&format!("/v1/tasks/{}/report", id(&task))).await,
            caller.post(&format!("/v1/executions/{}/slices", text(&before["execution_id"])), json!({})).await,
            caller.post("/v1/executions", json!({"input": "Mine", "task_id": other["id"]})).await,
            caller.put("/v1/projects/default", json!({})).await,
        ];
        assert!(replies.iter().all(|reply| reply.status == status), "{replies:#?}");
    }
    assert_eq!(api.task(&task).await, before);
}
