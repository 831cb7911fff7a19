//! Each kind of wait, and what ends it.

use super::*;

async fn go(daemon: &Daemon) -> Value {
    daemon.api.file(json!({"goal": "Go", "review": false})).await
}

#[tokio::test]
async fn w5_signals_sent_before_their_waits_are_taken_once_each_in_order() {
    let world = cast(vec![("Go", vec![wait_for(json!({"signal": "ci"})); 3])]).await;
    let daemon = world.daemon().await;
    let (api, task) = (&daemon.api, daemon.api.plan("Go").await);
    for (name, value) in [("ci", json!({"run": 1})), ("other", json!("no")), ("ci", json!("a\0b"))] {
        api.signal(&task, name, value).await.ok();
    }

    api.tell(&task, "start").await.ok();

    api.task_reaches(&task, "signal").await;
    api.signal(&task, "ci", json!(null)).await.ok();
    api.task_reaches(&task, "DONE").await;
    let values = [r#"{"run":1}"#, r#""a\u0000b""#, "null"];
    assert_eq!(
        request(&world, "Go", 4).await.results,
        values.map(|value| format!("The signal \"ci\" came, with the value: {value}"))
    );
    assert_eq!(columns(&api.all_waits(&task).await, &["kind", "answered_by"]), ["EXTERNAL_EVENT admin"; 3]);
}

#[tokio::test]
async fn w5_a_signal_that_races_the_opening_of_its_wait_is_found() {
    const ROUNDS: usize = 30;
    let world = cast(vec![("Go", vec![wait_for(json!({"signal": "tick"})); ROUNDS])]).await;
    let daemon = world.daemon().await;
    let task = go(&daemon).await;

    for round in 1..=ROUNDS {
        world.provider.wait_for_request(round).await;
        // The delay moves the signal across the commits that open the wait and end the slice.
        tokio::time::sleep(std::time::Duration::from_millis(round as u64)).await;
        daemon.api.signal(&task, "tick", json!(round)).await.ok();
    }

    daemon.api.task_reaches(&task, "DONE").await;
    let last = request(&world, "Go", ROUNDS + 1).await;
    let heard =
        last.results.iter().map(|result| result.rsplit(' ').next().unwrap().parse::<usize>().unwrap());
    assert_eq!(Vec::from_iter(heard), Vec::from_iter(1..=ROUNDS));
}

#[tokio::test]
async fn w6_of_a_signal_and_a_deadline_the_first_wins_and_closes_the_other_with_it() {
    let either = |seconds| wait_for(json!({"signal": "ci", "seconds": seconds}));
    let world = cast(vec![("Go", vec![either(1), either(3600)])]).await;
    let daemon = world.daemon().await;
    let task = go(&daemon).await;
    request(&world, "Go", 2).await;
    daemon.api.open_waits(&task, 2).await;

    daemon.api.signal(&task, "ci", json!("green")).await.ok();

    let waits = daemon.api.all_waits(&task).await;
    assert_eq!(
        columns(&waits, &["kind", "status"]),
        ["EXTERNAL_EVENT CANCELLED", "TIMER ANSWERED", "EXTERNAL_EVENT ANSWERED", "TIMER CANCELLED"]
    );
    assert_eq!(
        (&waits[0]["closed_at"], &waits[2]["closed_at"]),
        (&waits[1]["closed_at"], &waits[3]["closed_at"])
    );
    let results = &request(&world, "Go", 3).await.results;
    assert_has(&results[0], "Timed out");
    assert_has(&results[1], "green");
}

#[tokio::test]
async fn a_question_is_answered_by_an_answer_by_guidance_or_by_a_message_to_its_session() {
    let world = cast(vec![("Go", vec![wait_for(json!({"question": "Which port?"})); 3])]).await;
    let daemon = world.daemon().await;
    let (api, task) = (&daemon.api, go(&daemon).await);

    let wait = api.open_waits(&task, 1).await.remove(0);
    assert_eq!(api.items("/v1/inbox").await[0]["message"], "The agent asks: Which port?");
    assert_eq!(api.answer(&wait, json!({"approved": true})).await.body["field"], "approved");
    api.answer(&wait, json!({"value": 80})).await.ok();
    api.open_waits(&task, 1).await;
    api.guide(&task, "443").await.ok();
    api.open_waits(&task, 1).await;
    assert_eq!(api.say("8080", Some(&task)).await["id"], task["execution_id"]);

    api.task_reaches(&task, "DONE").await;
    let last = request(&world, "Go", 4).await;
    assert_eq!(last.results, ["80", "443", "8080"].map(|port| format!("A person answered: {port}")));
    assert_eq!(last.user_texts, ["Go"]);
}

#[tokio::test]
async fn a_timer_outlives_its_daemon_holds_no_worker_and_is_not_ended_by_guidance() {
    let world = cast(vec![("Go", vec![wait_for(json!({"seconds": 3600}))])]).await;
    let mut daemon = world.configure("[worker]\nconcurrency = 1").daemon().await;
    let task = daemon.api.task_reaches(&go(&daemon).await, "timer").await;
    assert_eq!(daemon.api.guide(&task, "Later").await.ok()["reason"]["code"], "timer");
    daemon.api.execution_reaches(&daemon.api.say("Another", None).await, "DONE").await;

    daemon.kill();
    let an_hour_passes = sqlx::query("update waits set deadline = deadline - interval '3599 seconds'");
    an_hour_passes.execute(&mut world.database.connect().await).await.unwrap();
    let daemon = world.daemon_on("host-b").await;

    daemon.api.task_reaches(&task, "DONE").await;
    let last = request(&world, "Go", 2).await;
    assert_eq!((&*last.results[0], &*last.user_texts[1]), ("3600 seconds have passed.", "Later"));
    let timer = &daemon.api.all_waits(&task).await[0];
    let time = |name: &str| chrono::DateTime::parse_from_rfc3339(text(&timer[name])).unwrap();
    assert!(time("closed_at") >= time("deadline"), "{timer}");
}

#[tokio::test]
async fn an_approval_that_nobody_answers_by_its_deadline_is_a_denial() {
    let world = cast(vec![("Go", vec![write("a.txt", "a")])]).await;
    let daemon = world.daemon().await;
    let api = &daemon.api;
    api.contract(json!({"gated_tools": ["write_file"], "approval_timeout_seconds": 1, "review": false}))
        .await;

    let task = api.task_reaches(&go(&daemon).await, "DONE").await;

    assert_has(&request(&world, "Go", 2).await.results[0], "Nobody answered");
    let wait = &api.all_waits(&task).await[0];
    assert_eq!((text(&wait["status"]), api.changed_files(&task).await), ("EXPIRED", vec![]));
    assert_eq!(api.answer(wait, json!({"approved": true})).await.problem(), (409, "wrong_state"));
}

#[tokio::test]
async fn a_call_runs_with_the_approvers_arguments_and_a_grant_covers_only_those() {
    let script = vec![
        shell("echo theirs >> log"),
        shell("echo edited >> log"),
        shell("echo theirs >> log"),
        Answer::call("read_file", json!({"path": "log"})),
    ];
    let world = cast(vec![("Go", script)]).await;
    let daemon = world.configure("approval = { mode = 'risk', tools = ['shell'] }").daemon().await;
    let (api, task) = (&daemon.api, go(&daemon).await);
    let wait = api.open_waits(&task, 1).await.remove(0);

    assert_eq!(
        api.answer(&wait, json!({"approved": true, "arguments": {"cmd": "ls"}})).await.body["field"],
        "arguments"
    );
    api.answer(
        &wait,
        json!({"approved": true, "grant": true, "arguments": {"command": "echo edited >> log"}}),
    )
    .await
    .ok();

    let again = api.open_waits(&task, 1).await.remove(0);
    assert_eq!(again["request"]["arguments"]["command"], "echo theirs >> log");
    api.answer(&again, json!({"approved": false})).await.ok();
    let results = &request(&world, "Go", 5).await.results;
    assert_has(&results[0], "changed its arguments to: {\"command\":\"echo edited >> log\"}");
    assert_eq!(
        results[3].lines().filter_map(|line| line.split_whitespace().last()).collect::<Vec<_>>(),
        ["edited"; 2]
    );
}

#[tokio::test]
async fn w8_an_allowed_command_does_not_carry_another_past_the_approval() {
    let commands = ["git --version", "git log && rm -r x", "git $(echo log)"];
    let world = cast(vec![("Go", commands.map(shell).into())]).await;
    let daemon = world
        .configure("approval = { mode = 'risk', tools = ['shell'], allow_commands = ['git *'] }")
        .daemon()
        .await;
    let task = go(&daemon).await;

    for command in &commands[1..] {
        let wait = daemon.api.open_waits(&task, 1).await.remove(0);
        assert_eq!(wait["request"]["arguments"]["command"], *command);
        daemon.api.answer(&wait, json!({"approved": false})).await.ok();
    }

    assert_has(&request(&world, "Go", 4).await.results[0], "git version");
}

#[tokio::test]
async fn a_provider_that_is_down_opens_a_retry_wait_which_a_person_can_cut_short() {
    let busy = Answer::error(429, "slow down").header("retry-after", "3600");
    let world = World::new(FakeProvider::in_order(vec![busy, done()])).await;
    let daemon = world.daemon().await;
    let task = daemon.api.task_reaches(&go(&daemon).await, "model_unavailable").await;

    let wait = daemon.api.open_waits(&task, 1).await.remove(0);
    assert_eq!((text(&wait["kind"]), &wait["request"]["seconds"]), ("RETRY", &json!(3600)));
    assert!(wait["deadline"].is_string() && daemon.api.items("/v1/inbox").await.is_empty());
    daemon.api.answer(&wait, json!({"value": null})).await.ok();

    daemon.api.task_reaches(&task, "DONE").await;
}

#[tokio::test]
async fn a_retry_wait_ends_by_itself() {
    let answers = vec![Answer::error(503, "down").header("retry-after", "1"), done()];
    let world = World::new(FakeProvider::in_order(answers)).await;
    let model = format!(
        "[models.once]\nprovider = 'openai'\nmodel = 'fake'\nbase_url = '{}'\nattempts = 1",
        world.provider.base_url()
    );
    let daemon = world.configure(&model).daemon().await;

    let task = daemon
        .api
        .task_reaches(&daemon.api.file(json!({"goal": "Go", "model": "once"})).await, "awaiting_review")
        .await;

    assert_eq!(
        columns(&daemon.api.all_waits(&task).await, &["kind", "status", "answered_by"]),
        ["RETRY ANSWERED -"]
    );
}
