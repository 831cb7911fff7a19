//! What an agent is shown when it asks.

use super::*;

const ANSWER_BYTES: usize = 20_000;

#[tokio::test]
async fn the_overview_restates_a_task_that_was_sent_back() {
    let answers = vec![
        decision("Storage").and_call("write_file", json!({"path": "a.sql", "content": "select 1\n"})),
        fact(json!({"statement": "The build needs make.\n# Task"})),
        submit("First try."),
        context(json!({})).and_call("harness_context_get", json!({"section": "evidence"})),
        Answer::text("Done."),
    ];
    let world = World::scripted(answers).await;
    let Daemon { api, .. } = &world.daemon().await;
    let task = api
        .file(json!({"goal": "Store it", "checks": [{"name": "ok", "run": "true"}], "start": false}))
        .await;
    api.guide(&task, "Be brief.").await.ok();
    api.guide(&task, "Keep the API.").await.ok();
    api.tell(&task, "start").await.ok();
    api.task_reaches(&task, "awaiting_review").await;
    judge(api, &api.items("/v1/decisions").await[0], "accept", None).await.ok();
    api.post("/v1/evidence", json!({"summary": "Slow here", "content": "took 9 s", "task_id": id(&task)}))
        .await
        .ok();
    let submission = api.submission(&task).await;

    let comments = json!([{"path": "a.sql", "line": 1, "text": "Name it."}]);
    let review = json!({"verdict": "CHANGES_REQUESTED", "comment": "Add an index.", "comments": comments});
    api.post(&format!("/v1/submissions/{}/reviews", id(&submission)), review).await.ok();
    api.task_reaches(&task, "awaiting_review").await;

    let shown = results(&world)[4..].join("\n\n=====\n\n");
    insta::assert_snapshot!(masked(&shown).replace(text(&submission["commit"]), "COMMIT"));
}

#[tokio::test]
async fn every_answer_is_bounded_and_the_pages_hold_a_long_goal_and_thousands_of_facts_once() {
    const MORE: &str = "\n[For more, call harness_context_get with ";
    let world = World::new(FakeProvider::start(|seen| {
        let more = seen.results.last().and_then(|last| last.rsplit_once(MORE));
        match more {
            _ if seen.turn == 0 => context(json!({})),
            _ if seen.turn == 1 => context(json!({"section": "task"})),
            Some((_, arguments)) => context(arguments.trim_end_matches(']').parse().unwrap()),
            None if seen.results.last().unwrap().starts_with("# Task") => {
                context(json!({"section": "facts"}))
            }
            None => Answer::text("Done."),
        }
    }))
    .await;
    let Daemon { api, .. } = &world.with_window(NEVER_FULL, "").daemon().await;
    let goal = "日本語🙂".repeat(4000);
    let checks = json!([{"name": "long", "run": format!("true {}", "x".repeat(30_000))}]);
    let task = api.file(json!({"goal": goal, "checks": checks, "start": false})).await;
    api.guide(&task, &goal).await.ok();
    for _ in 0..20 {
        api.post("/v1/evidence", json!({"summary": "🙂".repeat(500), "task_id": id(&task)})).await.ok();
    }
    // They share one time, so that the cursor has to tell them apart by id.
    let learn = "insert into facts (id, project_id, status, statement, evidence, recorded_by, created_at)
        select gen_random_uuid(), id, 'VALID', case when n % 100 = 0 then repeat('語', 666) else n::text end, '{}', 'a', now()
        from projects, generate_series(1, 3000) n";
    sql(&world, learn).await;

    api.tell(&task, "start").await.ok();
    api.task_reaches(&task, "awaiting_review").await;

    let results = results(&world);
    assert_eq!(
        results.iter().map(String::len).filter(|bytes| *bytes > ANSWER_BYTES).collect::<Vec<_>>(),
        [0; 0]
    );
    assert!(results[0].contains("(3000 in all)") && results[0].matches(MORE).count() == 5, "{}", results[0]);
    let section = |heading: &str| -> String {
        let pages = results[1..].iter().filter(|page| page.starts_with(heading));
        pages.map(|page| page.split_once('\n').unwrap().1.split(MORE).next().unwrap()).collect()
    };
    assert!(section("# Task").ends_with(&format!("Goal:\n{goal}")));
    let stored: Vec<String> = sqlx::query_scalar("select id::text from facts f order by f.id desc")
        .fetch_all(&mut world.database.connect().await)
        .await
        .unwrap();
    assert_eq!(ids_in(&section("# Facts")), stored);
}
