//! Hosts that drive by themselves: slice by slice, or in batches.

use super::*;

async fn slice(api: &Api, execution: &Value) -> Reply {
    api.post(&format!("/v1/executions/{}/slices", id(execution)), json!({})).await
}

async fn take_up(api: &Api, task: &Value, mut more: Value) -> Reply {
    more["task_id"] = task["id"].clone();
    api.post("/v1/executions", more).await
}

#[tokio::test]
async fn a_workers_token_reads_another_users_execution_only_if_it_may_have_to_drive_it() {
    let world = cast(vec![]).await;
    let Daemon { api, .. } = &world.daemon().await;
    let worker = api.with_role("worker", None).await;

    for (auto_resume, status) in [(true, 403), (false, 200)] {
        let execution =
            api.post("/v1/executions", json!({"input": "Go", "auto_resume": auto_resume})).await.ok();
        assert_eq!(worker.get(&format!("/v1/executions/{}", id(&execution))).await.status, status);
    }
}

#[tokio::test]
async fn without_auto_resume_each_call_runs_one_slice_and_nothing_else_runs_any() {
    let world = cast(vec![("Go", vec![look(), look(), wait_for(json!({"question": "Well?"}))])]).await;
    let daemon = world.configure("slice = { steps = 2 }").daemon().await;
    let api = &daemon.api;
    let execution = api.post("/v1/executions", json!({"input": "Go", "auto_resume": false})).await.ok();
    // Work that is queued later has run, so this one was passed over.
    let steps_so_far = async || {
        let later = api.execution_reaches(&api.say("Later", None).await, "DONE").await;
        assert_eq!(slice(api, &later).await.problem(), (409, "runs_by_itself"));
        requests(&world, "Go").len()
    };
    let outcome = async || slice(api, &execution).await.ok()["outcome"].clone();

    // The submitter may run slices, but this conversation is another user's.
    for role in ["agent", "submitter"] {
        assert_eq!(slice(&api.with_role(role, None).await, &execution).await.status, 403);
    }
    assert_eq!(steps_so_far().await, 0);
    assert_eq!((outcome().await, steps_so_far().await), (json!("CONTINUATION_REQUIRED"), 2));
    assert_eq!([outcome().await, outcome().await], ["WAITING"; 2]);
    api.say("Yes", Some(&execution)).await;
    assert_eq!(steps_so_far().await, 3);
    let last = slice(api, &execution).await.ok();
    assert_eq!((text(&last["outcome"]), text(&last["output"])), ("DONE", "Done."));
    assert_eq!(slice(api, &execution).await.problem(), (409, "wrong_state"));
}

#[tokio::test]
async fn another_agent_and_another_session_take_up_a_task_with_its_files() {
    let world = World::new(FakeProvider::start(|seen| match seen.user_texts.last().unwrap().as_str() {
        turn @ ("one" | "two") => shell(&format!("echo {turn} >> log")),
        "three" if seen.results.is_empty() => shell("echo three >> log"),
        _ => done(),
    }))
    .await;
    let settings = "slice = { steps = 1 }\n[agents.second]\nmodel = 'main'\nslice = { steps = 1 }\nsystem_prompt = 'Second.'";
    let (repo, daemon) = (world.repo(&[]), world.configure(settings).daemon().await);
    let api = &daemon.api;
    let task = api.file(json!({"goal": "Count", "repo": repo.json(), "review": false, "start": false})).await;
    let chat = api.execution_reaches(&api.say("Hello", None).await, "DONE").await;

    let first = take_up(api, &task, json!({"input": "one", "auto_resume": false})).await.ok();
    slice(api, &first).await.ok();
    let second =
        take_up(api, &task, json!({"input": "two", "agent": "second", "auto_resume": false})).await.ok();
    slice(api, &second).await.ok();
    assert_eq!(slice(api, &first).await.problem(), (409, "wrong_state"));
    take_up(api, &task, json!({"input": "three", "session_id": chat["session_id"]})).await.ok();

    let task = api.task_reaches(&task, "DONE").await;
    assert_eq!(
        (repo.delivered(&task, "log"), &task["session_id"]),
        ("one\ntwo\nthree\n".to_owned(), &chat["session_id"])
    );
    let by_second = &world.provider.requests()[2];
    assert!(by_second.system.starts_with("Second.") && by_second.turn == 0);
    assert_has(&by_second.user_texts[0], "Its goal:\n\nCount");
}

#[tokio::test]
async fn a_task_that_runs_by_itself_cannot_be_taken_up() {
    let hold = Hold::new();
    let world = cast(vec![("Go", vec![done().held(&hold)])]).await;
    let daemon = world.daemon().await;
    let task = daemon.api.file(json!({"goal": "Go"})).await;

    assert_eq!(take_up(&daemon.api, &task, json!({"input": "Mine"})).await.problem(), (409, "wrong_state"));
}

#[tokio::test]
async fn a_session_with_an_open_question_takes_up_no_task_and_the_question_stays_open() {
    let world = cast(vec![("Chat", vec![wait_for(json!({"question": "Well?"}))])]).await;
    let daemon = world.daemon().await;
    let api = &daemon.api;
    let chat = api.execution_reaches(&api.say("Chat", None).await, "WAITING").await;
    let task = api.plan("Go").await;

    let reply = take_up(api, &task, json!({"input": "Begin", "session_id": chat["session_id"]})).await;

    assert_eq!(reply.problem(), (409, "session_busy"));
    assert_eq!(columns(&api.items("/v1/waits").await.into(), &["kind", "status"]), ["USER_INPUT OPEN"]);
}

#[tokio::test]
async fn work_runs_so_many_executions_to_their_rest_and_exits() {
    let world = cast(vec![
        ("First", vec![write("a.txt", "a"), look()]),
        ("Second", vec![shell("cp a.txt b.txt")]),
        ("Asks", vec![wait_for(json!({"question": "Well?"}))]),
    ])
    .await;
    let mut serve = world.configure("slice = { steps = 1 }").serve("api");
    serve.args(["--role", "api"]);
    let (repo, daemon) = (world.repo(&[]), Daemon::start(serve, world.dir()).await);
    let api = &daemon.api;
    api.put(
        "/v1/projects/default",
        json!({"repo": repo.json(), "contract": {"review": false, "checks": check("true")}}),
    )
    .await
    .ok();
    let first = api.file(json!({"goal": "First"})).await;
    let second = api.file(json!({"goal": "Second", "depends_on": [first["id"]]})).await;
    api.file(json!({"goal": "Third", "depends_on": [second["id"]]})).await;
    api.file(json!({"goal": "Asks"})).await;
    let states_after = async |most: &str| {
        work(&world, "batch", most).await;
        columns(&api.items("/v1/tasks").await.into_iter().rev().collect(), &["status"])
    };

    assert_eq!(states_after("1").await, ["DONE", "ACTIVE", "PLANNED", "ACTIVE"]);
    assert!(requests(&world, "Second").is_empty());
    assert_eq!(states_after("9").await, ["DONE", "DONE", "DONE", "WAITING"]);
    assert_eq!(repo.delivered(&api.task(&second).await, "b.txt"), "a");
}

#[tokio::test]
async fn a_tree_and_its_dependant_are_finished_by_hosts_that_each_run_one_execution_and_vanish() {
    let parts = json!([{"goal": "One", "title": "one"}, {"goal": "Two", "depends_on": ["one"]}]);
    let world = cast(vec![
        ("Whole", vec![write("0", "x"), split(parts)]),
        ("One", vec![shell("cp 0 1")]),
        ("Two", vec![shell("cp 1 2")]),
        ("After", vec![shell("cp 2 3")]),
    ])
    .await;
    let mut serve = world.serve("api");
    serve.args(["--role", "api"]);
    let (repo, daemon) = (world.repo(&[]), Daemon::start(serve, world.dir()).await);
    let whole = daemon.api.file(json!({"goal": "Whole", "repo": repo.json(), "review": false})).await;
    let after = json!({"goal": "After", "repo": repo.json(), "review": false, "depends_on": [whole["id"]]});
    let after = daemon.api.file(after).await;

    for host in 0..5 {
        work(&world, &format!("host-{host}"), "1").await;
    }

    assert_eq!(repo.delivered(&daemon.api.task(&after).await, "3"), "x");
}
