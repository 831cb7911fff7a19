//! Who gets a worker's places: limits per project and per model, and fairness between projects.

use super::*;

/// The goal "Busy" keeps its place until the hold is released.
async fn busy_world(hold: &Hold) -> World {
    cast(vec![("Busy", vec![done().held(hold)])]).await
}

async fn count(world: &World, query: &'static str) -> i64 {
    sqlx::query_scalar(query).fetch_one(&mut world.database.connect().await).await.unwrap()
}

const RUNNING: &str = "select count(*) from executions where status = 'RUNNING'";

#[tokio::test]
async fn a_projects_limit_holds_across_daemons_and_holds_back_no_other_project() {
    let hold = Hold::new();
    let world = busy_world(&hold).await;
    let daemons = [world.daemon_on("host-a").await, world.daemon_on("host-b").await];
    let api = &daemons[0].api;
    api.put("/v1/projects/default", json!({"concurrency": 2})).await.ok();

    let filing = (0..8).map(|index| daemons[index % 2].api.file(json!({"goal": "Busy", "review": false})));
    let tasks = futures::future::join_all(filing).await;
    request(&world, "Busy", 2).await;
    for daemon in &daemons {
        api.task_reaches(
            &daemon.api.file(json!({"goal": "Go", "project": "other"})).await,
            "awaiting_review",
        )
        .await;
    }

    assert_eq!(count(&world, RUNNING).await, 2);
    api.put("/v1/projects/default", json!({"concurrency": 3})).await.ok();
    request(&world, "Busy", 3).await;
    hold.release();
    for task in &tasks {
        api.task_reaches(task, "DONE").await;
    }
}

#[tokio::test]
async fn a_models_limit_holds_across_projects_and_agents_and_holds_back_no_other_model() {
    let hold = Hold::new();
    let world = busy_world(&hold).await;
    let scarce = format!(
        "[agents.second]\nmodel = 'scarce'\n[models.scarce]\nprovider = 'openai'\nmodel = 'fake'\nbase_url = '{}'\nconcurrency = 1",
        world.provider.base_url()
    );
    let daemon = world.configure(&scarce).daemon().await;
    let api = &daemon.api;

    api.file(json!({"goal": "Busy", "model": "scarce"})).await;
    let held_back = api.file(json!({"goal": "Busy", "agent": "second", "project": "other"})).await;
    api.task_reaches(&api.file(json!({"goal": "Go", "project": "other"})).await, "awaiting_review").await;

    assert_eq!(count(&world, RUNNING).await, 1);
    hold.release();
    api.task_reaches(&held_back, "awaiting_review").await;
}

#[tokio::test]
async fn a_long_queue_of_urgent_work_does_not_starve_another_project() {
    let (hold, first) = (Hold::new(), Hold::new());
    let world = cast(vec![("Busy", vec![done().held(&hold)]), ("First", vec![done().held(&first)])]).await;
    let daemon = world.configure("[worker]\nconcurrency = 2").daemon().await;
    let api = &daemon.api;
    api.file(json!({"goal": "First", "priority": 9})).await;
    for _ in 0..5 {
        api.file(json!({"goal": "Busy", "priority": 9})).await;
    }
    world.provider.wait_for_request(2).await;

    let modest = api.file(json!({"goal": "Modest", "project": "other"})).await;
    first.release();

    api.task_reaches(&modest, "awaiting_review").await;
    assert_eq!(world.provider.requests()[2].user_texts, ["Modest"]);
}

#[tokio::test]
async fn with_one_place_projects_take_turns() {
    let hold = Hold::new();
    let world = busy_world(&hold).await;
    let daemon = world.configure("[worker]\nconcurrency = 1").daemon().await;
    for (goal, project) in [("Busy", "a"), ("a1", "a"), ("a2", "a"), ("b1", "b"), ("b2", "b")] {
        daemon.api.file(json!({"goal": goal, "project": project})).await;
        request(&world, "Busy", 1).await;
    }

    hold.release();

    world.provider.wait_for_request(5).await;
    let order: Vec<_> = world.provider.requests().iter().map(|seen| seen.user_texts[0].clone()).collect();
    assert_eq!(order, ["Busy", "b1", "a1", "b2", "a2"]);
}

#[tokio::test]
async fn a_long_queue_of_checks_does_not_starve_another_project() {
    let world = cast(vec![]).await;
    let daemon = world.configure("[worker]\njob_concurrency = 2").daemon().await;
    let api = &daemon.api;
    let mut slow = Vec::new();
    for _ in 0..4 {
        slow.push(
            api.task_reaches(
                &api.file(json!({"goal": "Go", "checks": check("sleep 300")})).await,
                "checking",
            )
            .await,
        );
    }
    let quick = api.file(json!({"goal": "Go", "project": "other", "checks": check("true")})).await;
    api.task_reaches(&quick, "checking").await;

    api.tell(&slow[0], "cancel").await.ok();

    api.task_reaches(&quick, "awaiting_review").await;
}
