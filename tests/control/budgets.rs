//! Limits on spending, and the guard against an agent that goes in circles.

use super::*;

/// Each reply is another step of 1,100 tokens, which costs 2 cents on the model `priced`.
async fn spendthrift() -> (World, Daemon) {
    let world = World::new(FakeProvider::start(|seen| {
        let answer = match (&*seen.user_texts[0], seen.turn) {
            ("Whole", 0) => split(json!([{"goal": "Part"}, {"goal": "Part"}])),
            ("Whole", _) | ("Part", 3..) => done(),
            ("Slow", _) => shell(&format!("sleep 1 # {}", seen.turn)),
            _ => Answer::call("read_file", json!({"path": seen.turn.to_string()})),
        };
        answer.usage(1000, 100)
    }))
    .await;
    let priced = format!(
        "[models.priced]\nprovider = 'openai'\nmodel = 'dear'\nbase_url = '{}'\nprice = {{ input = 10, output = 100 }}\n[worker]\nconcurrency = 1",
        world.provider.base_url()
    );
    let daemon = world.configure(&priced).daemon().await;
    (world, daemon)
}

async fn budget_wait(api: &Api, task: &Value) -> Value {
    api.task_reaches(task, "budget").await;
    api.open_waits(task, 1).await.remove(0)
}

#[tokio::test]
async fn each_limit_stops_the_next_request_and_a_top_up_adds_to_it() {
    let (world, daemon) = spendthrift().await;
    let api = &daemon.api;
    let cases = [
        ("Dollars", json!({"usd": 0.04}), "$0.04 of $0.04"),
        ("Tokens", json!({"tokens": 2000}), "2200 of 2000 tokens"),
        ("Steps", json!({"steps": 2}), "2 of 2 steps"),
    ];
    for (goal, budget, spent) in cases {
        let task = api.file(json!({"goal": goal, "model": "priced", "budget": budget})).await;
        let wait = budget_wait(api, &task).await;
        assert_eq!(api.task(&task).await["reason"]["message"], format!("The budget is used up: {spent}."));
        assert_eq!((requests(&world, goal).len(), task.get("warnings")), (2, None));

        api.answer(&wait, json!({"value": budget})).await.ok();
        api.answer(&wait, json!({"value": budget})).await.ok();

        budget_wait(api, &task).await;
        assert_eq!((requests(&world, goal).len(), &api.task(&task).await["usage"]["usd"]), (4, &json!(0.08)));
    }
}

#[tokio::test]
async fn w10_without_a_price_the_cost_is_unknown_and_the_other_limits_hold() {
    let (world, daemon) = spendthrift().await;
    let api = &daemon.api;
    let cases = [("Steps", "steps", 2), ("Tokens", "tokens", 2000), ("Slow", "active_seconds", 1)];
    for (goal, limit, allowed) in cases {
        let task = api.file(json!({"goal": goal, "budget": {"usd": 0.01, limit: allowed}})).await;

        assert_has(text(&task["warnings"][0]), "The model main has no price");
        assert_eq!(budget_wait(api, &task).await["request"]["limit"], limit);
        assert_eq!(api.task(&task).await["usage"]["usd"], Value::Null);
        assert!((1..=2).contains(&requests(&world, goal).len()));
    }
}

#[tokio::test]
async fn a_top_up_needs_a_reviewer_and_the_limit_that_was_reached() {
    let (_world, daemon) = spendthrift().await;
    let api = &daemon.api;
    api.contract(json!({"budget": {"steps": 1}})).await;
    assert_eq!(
        api.post("/v1/tasks", json!({"goal": "Go", "budget": {"steps": 2}})).await.body["field"],
        "budget.steps"
    );
    let task = api.file(json!({"goal": "Go"})).await;
    let wait = budget_wait(api, &task).await;

    for role in ["submitter", "agent"] {
        assert_eq!(
            api.with_role(role, None).await.answer(&wait, json!({"value": {"steps": 9}})).await.status,
            403
        );
    }
    for value in [json!({"usd": 5}), json!({"steps": 0}), json!({"steps": -1}), json!("more")] {
        assert_eq!(api.answer(&wait, json!({"value": value})).await.status, 422);
    }
    let guided = api.guide(&task, "Go on").await.ok();

    assert_eq!((&guided["reason"]["code"], &guided["budget"]["steps"]), (&json!("budget"), &json!(1)));
}

#[tokio::test]
async fn a_tree_shares_one_budget_and_one_top_up_frees_all_of_it() {
    let (world, daemon) = spendthrift().await;
    let api = &daemon.api;
    let whole = api.file(json!({"goal": "Whole", "budget": {"steps": 3}})).await;

    let inbox = until("both parts wait", async || {
        Some(api.items("/v1/inbox").await).filter(|items| items.len() == 2)
    })
    .await;
    assert_eq!(world.provider.requests().len(), 3);
    let wait = budget_wait(api, &json!({"id": inbox[0]["task_id"]})).await;
    api.answer(&wait, json!({"value": {"steps": 20}})).await.ok();

    assert_eq!(api.task_reaches(&whole, "awaiting_review").await["budget"]["steps"], 23);
    let report = api.get(&format!("/v1/tasks/{}/report", id(&whole))).await.ok();
    assert_eq!(report["spend"]["steps"], world.provider.requests().len());
}

#[tokio::test]
async fn a_daily_budget_holds_a_whole_project_until_a_top_up_a_new_limit_or_the_next_day() {
    let (world, daemon) = spendthrift().await;
    let api = &daemon.api;
    api.contract(json!({"daily_budget": {"steps": 2}})).await;
    let (first, second) =
        (api.file(json!({"goal": "First"})).await, api.file(json!({"goal": "Second"})).await);
    let steps_at_rest = async || {
        let waits = [budget_wait(api, &first).await, budget_wait(api, &second).await];
        (world.provider.requests().iter().filter(|seen| seen.user_texts[0] != "Part").count(), waits)
    };

    let (steps, [wait, _]) = steps_at_rest().await;
    assert_eq!((steps, &wait["request"]["daily"]), (2, &json!(true)));
    assert!(text(&wait["deadline"]).ends_with("T00:00:00Z"), "{wait}");
    api.task_reaches(&api.file(json!({"goal": "Part", "project": "other"})).await, "awaiting_review").await;

    let more = json!({"value": {"steps": 1}});
    assert_eq!(api.with_role("reviewer", None).await.answer(&wait, more.clone()).await.status, 403);
    api.answer(&wait, more).await.ok();
    assert_eq!(steps_at_rest().await.0, 3);

    api.contract(json!({"daily_budget": {"steps": 4}})).await;
    assert_eq!(steps_at_rest().await.0, 5);

    let a_day_passes = "update daily_spend set day = day - 1; update daily_top_ups set day = day - 1;
                        update waits set deadline = now() where status = 'OPEN'";
    sqlx::raw_sql(a_day_passes).execute(&mut world.database.connect().await).await.unwrap();
    world.provider.wait_for_request(4 + 9).await;
    assert_eq!(steps_at_rest().await.0, 9);
}

#[tokio::test]
async fn w11_an_agent_in_a_loop_is_warned_and_then_parked_across_slices_and_retry_counts_afresh() {
    let world = World::new(FakeProvider::start(|_| look())).await;
    let daemon = world.configure("loop_guard = { warn = 3, stop = 5 }\nslice = { steps = 2 }").daemon().await;

    let task = daemon.api.task_reaches(&daemon.api.file(json!({"goal": "Go"})).await, "looping").await;

    assert_eq!((text(&task["status"]), &task["usage"]["steps"]), ("BLOCKED", &json!(5)));
    let heard: Vec<_> = world.provider.requests().iter().map(|seen| seen.user_texts.len()).collect();
    assert_eq!(heard, [1, 1, 1, 2, 2]);
    assert_has(&request(&world, "Go", 4).await.user_texts[1], "same results 3 times in a row");
    daemon.api.tell(&task, "retry").await.ok();
    assert_eq!(daemon.api.task_reaches(&task, "looping").await["usage"]["steps"], 10);
}

#[tokio::test]
async fn w11_the_same_call_with_new_results_is_no_loop() {
    let world = cast(vec![("Go", vec![shell("echo more >> log; cat log"); 4])]).await;
    let daemon = world.configure("loop_guard = { warn = 2, stop = 3 }").daemon().await;

    daemon.api.task_reaches(&daemon.api.file(json!({"goal": "Go"})).await, "awaiting_review").await;

    assert_eq!(request(&world, "Go", 5).await.user_texts, ["Go"]);
}
