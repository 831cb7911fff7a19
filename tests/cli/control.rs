//! Graphs, budgets, contracts and records, from the command line.

use super::*;

const PROJECT: &str = r#"concurrency = 2

[contract]
review = false
manual_completion = true
protected_paths = ["/test.sh"]
budget = { usd = 40 }

[[contract.checks]]
name = "test"
run = """
true
true"""

[[contract.external_gates]]
name = "ci"
actor = "admin"
"#;

#[tokio::test]
async fn a_project_file_gives_the_same_contract_however_it_was_saved_and_show_prints_one_that_set_reads() {
    let world = World::scripted(vec![]).await;
    let daemon = world.daemon().await;
    let user = User::of(&daemon);
    let set = async |source: &str| {
        std::fs::write(user.path("shop.toml"), source).unwrap();
        user.run(&["project", "set", "shop", "shop.toml", "--json"]).await
    };

    let clean = set(PROJECT).await.json();

    assert_eq!(
        (&clean["concurrency"], &clean["contract"]["checks"][0]["run"]),
        (&json!(2), &json!("true\ntrue"))
    );
    assert_eq!(set(&format!("\u{feff}{}", PROJECT.replace('\n', "\r\n"))).await.json(), clean);
    assert_eq!(set(user.run(&["project", "show", "shop"]).await.exit(0)).await.json(), clean);
    assert_in_order(
        set(&PROJECT.replace("review", "reveiw")).await.error(),
        &["shop.toml, line 4", "`reveiw`"],
    );
    assert_in_order(set(&PROJECT.replace("40", "0")).await.error(), &["contract.budget.usd", "more than 0"]);
    assert_in_order(
        set(&PROJECT.replace("review ", "review\u{a0}")).await.error(),
        &["line 4", r"review\u{a0}"],
    );
    assert_in_order(set("\n# Nothing yet.\n").await.error(), &["shop.toml", "sets nothing"]);
    assert_eq!(daemon.api.get("/v1/projects/shop").await.ok(), clean);
}

#[tokio::test]
async fn a_task_goes_through_an_external_gate_and_a_manual_completion() {
    let world = World::scripted(vec![fix(), hand_in()]).await;
    let daemon = world.daemon().await;
    let user = User::of(&daemon);
    std::fs::write(user.path("shop.toml"), PROJECT).unwrap();
    user.run(&["project", "set", "shop", "shop.toml"]).await.exit(0);
    let run = user.start(&["run", "Fix it", "--project", "shop"]);
    run.shows("Waiting for the result of: ci.").await;
    let task = &daemon.api.items("/v1/tasks").await[0];
    let submission = daemon.api.submission(task).await;

    user.run(&["gate", id(task), "ci", "passed", "--commit", text(&submission["candidate"])]).await.exit(0);

    let ended = run.end().await;
    assert_in_order(
        user.take_offer(ended.exit(3), "look").await.exit(0),
        &["# Fix it", "No docs.", "PASSED", "ci", "Budget: $40.00"],
    );
    user.take_offer(&ended.stdout, "complete").await.exit(0);
    daemon.api.task_reaches(task, "DONE").await;
}

#[tokio::test]
async fn tasks_are_ordered_paused_and_signalled() {
    let world =
        World::scripted(vec![Answer::call("harness_wait", json!({"signal": "ci/main"})), hand_in()]).await;
    let daemon = world.daemon().await;
    let (api, user) = (&daemon.api, User::of(&daemon));
    let first = user.run(&["run", "First", "--no-start", "--no-review", "--json"]).await.json();
    let second = user.run(&["run", "Second", "--after", &id(&first)[..8], "--detach", "--json"]).await.json();

    assert_in_order(
        user.run(&["task", "depend", id(&first), id(&second)]).await.error(),
        &["wait for each other", "→"],
    );
    user.take_offer(user.run(&["task", "show", id(&first)]).await.exit(0), "start").await.exit(0);
    api.task_reaches(&first, "signal").await;
    let paused = user.run(&["task", "pause", id(&first)]).await;
    user.run(&["signal", id(&first), "ci/main", r#"{"green": true}"#]).await.exit(0);
    assert_eq!(api.task(&first).await["reason"]["code"], "paused");
    user.take_offer(paused.exit(0), "resume").await.exit(0);

    api.task_reaches(&second, "signal").await;
    assert_in_order(&world.provider.requests()[1].results[0], &["ci/main", r#"{"green":true}"#]);
    assert_eq!(
        user.run(&["task", "undepend", id(&second), id(&first), "--json"]).await.json()["depends_on"],
        json!([])
    );
}

#[tokio::test]
async fn w10_a_limit_in_dollars_on_a_model_without_a_price_is_warned_of_at_once() {
    let world = World::scripted(vec![]).await;
    let daemon = world.daemon().await;
    let user = User::of(&daemon);

    let in_dollars = user.run(&["run", "Go", "--usd", "$40", "--no-start"]).await;
    let in_steps = user.run(&["run", "Go", "--steps", "40", "--no-start"]).await;

    assert_in_order(&in_dollars.stderr, &["! The model main has no price", "limit tokens, steps or time"]);
    assert_in_order(in_dollars.exit(0), &["budget", "$40.00"]);
    assert_eq!((in_steps.code, &*in_steps.stderr), (Some(0), ""));
}

#[tokio::test]
async fn run_on_a_terminal_asks_a_subtasks_question_and_for_a_top_up() {
    let world = World::new(FakeProvider::start(|seen| match (&*seen.user_texts[0], seen.turn) {
        ("Whole", 0) => Answer::call("harness_task_manage", json!({"action": "create", "goal": "Part"}))
            .and_call("harness_wait", json!({"tasks": []})),
        ("Part", 0) => Answer::call("harness_wait", json!({"question": "Which port?"})),
        _ => Answer::text("Done."),
    }))
    .await;
    let daemon = world.daemon().await;
    let user = User::of(&daemon);
    let run = Job::on_terminal(user.command(&["run", "Whole", "--steps", "2", "--no-review"]));

    for (question, times, answer) in
        [("Your answer", 1, "8080"), ("How much", 1, "lots"), ("How much", 2, "5")]
    {
        run.shows_times(question, times).await;
        run.type_line(answer);
    }

    let ended = run.end().await;
    assert_in_order(
        &console::strip_ansi_codes(ended.exit(0)),
        &["◇", "Part", "Which port?", "2 of 2 steps", "DONE"],
    );
    assert_eq!(world.provider.requests()[2].results, ["A person answered: 8080"]);
    assert_eq!(daemon.api.items("/v1/tasks").await[1]["budget"]["steps"], 7);
}

#[tokio::test]
async fn without_a_terminal_the_printed_commands_edit_a_call_answer_and_top_up() {
    let ask = Answer::call("harness_wait", json!({"question": "Well?"}));
    let world = World::scripted(vec![shell("echo theirs"), ask, hand_in()]).await;
    let daemon = world.configure(ASKS_FOR_SHELL).daemon().await;
    let user = User::of(&daemon);
    let run = user.start(&["run", "Go", "--steps", "2", "--no-review"]);
    run.shows("wait deny").await;
    let wait = &daemon.api.items("/v1/waits").await[0];

    assert_in_order(
        user.run(&["wait", "answer", id(wait), "yes"]).await.error(),
        &["kind APPROVAL", "wait show"],
    );
    user.run(&["wait", "approve", id(wait), "--arguments", r#"{"command": "echo ours"}"#]).await.exit(0);
    user.take_offer(&run.shows("wait answer").await, "answer").await.exit(0);
    assert_in_order(
        user.take_offer(&run.shows("wait top-up").await, "top up").await.exit(0),
        &["Added 2 steps"],
    );

    run.end().await.exit(0);
    let results = &world.provider.requests()[2].results;
    assert!(results[0].starts_with("ours\n") && results[1].ends_with("TEXT"), "{results:?}");
}

#[tokio::test]
async fn records_are_made_and_judged_and_an_execution_is_run_slice_by_slice() {
    let propose = json!({"title": "Storage", "choice": "One file.", "rationale": "Small."});
    let world =
        World::scripted(vec![Answer::call("harness_decision_propose", propose), Answer::text("Decided.")])
            .await;
    let daemon = world.configure("slice = { steps = 1 }").daemon().await;
    let user = User::of(&daemon);

    let started = user.run(&["execution", "start", "Decide", "--manual"]).await;
    let sliced = user.take_offer(started.exit(0), "go on").await;
    assert_in_order(sliced.exit(0), &["CONTINUATION_REQUIRED"]);
    assert_in_order(user.take_offer(&sliced.stdout, "go on").await.exit(0), &["DONE", "Decided."]);

    let decision = &user.run(&["decision", "list", "--json"]).await.json()["items"][0];
    assert_eq!(
        user.run(&["decision", "accept", &id(decision)[..8], "--json"]).await.json()["status"],
        "ACCEPTED"
    );
    let fact = user.run(&["fact", "add", "Amounts are cents.", "--json"]).await.json();
    assert_in_order(user.run(&["fact", "list"]).await.exit(0), &["Amounts are cents."]);
    user.run(&["fact", "invalidate", &id(&fact)[..8], "No longer."]).await.exit(0);
    assert_eq!(user.run(&["fact", "list", "--json"]).await.json()["items"], json!([]));
    std::fs::write(user.path("shot.png"), b"\x89PNG\0\r\n").unwrap();
    let evidence =
        user.run(&["evidence", "add", "It renders.", "--attach", "shot.png", "--json"]).await.json();
    user.run(&["evidence", "save", id(&evidence), "1", "copy.png"]).await.exit(0);
    assert_eq!(std::fs::read(user.path("copy.png")).unwrap(), b"\x89PNG\0\r\n");
}
