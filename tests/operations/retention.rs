//! What retention removes, what it leaves, and what is answered afterwards.

use crate::{faults::scene::Scene, support::*};

/// Each task writes `GOAL-1` and `GOAL-2`, a snapshot for each.
fn model(seen: &Seen) -> Answer {
    let goal = &seen.user_texts[0];
    match seen.turn {
        _ if goal == "chat" || seen.user_texts.iter().any(|text| text == "More") => Answer::text("Hello."),
        0 | 1 => write(&format!("{goal}-{}", seen.turn + 1), "text\n"),
        _ if goal == "scribble" => Answer::text("Written."),
        _ => submit("Done."),
    }
}

/// Returns after a whole round, whose last act is to remove an old key.
async fn daemon_that_keeps(age: &str, host: &str, scene: &Scene) -> Daemon {
    scene.count("insert into idempotency_keys values (gen_random_uuid(), 'old', '', gen_random_uuid(), now() - interval '2 hours') returning 1::bigint").await;
    let mut serve = scene.serve(host);
    for kind in ["JOURNALS", "SNAPSHOTS", "EVENTS", "IDEMPOTENCY_KEYS"] {
        serve.env(format!("LONGHAUL__RETENTION__{kind}"), age);
    }
    let daemon = Daemon::start(serve, scene.world.dir()).await;
    until("retention has run", async || {
        (scene.count("select count(*) from idempotency_keys where key = 'old'").await == 0).then_some(())
    })
    .await;
    daemon
}

async fn packs_of(task: &Value, scene: &Scene) -> i64 {
    let count = sqlx::query_scalar(
        "select count(*) from packs join sessions s using (workspace_id) where s.id = $1::uuid",
    );
    count.bind(text(&task["session_id"])).fetch_one(&mut scene.world.database.connect().await).await.unwrap()
}

#[tokio::test]
async fn retention_removes_only_old_delivered_work_that_nothing_is_built_on_and_says_so_when_asked() {
    // A journal that has yet to be read for things to remember is kept.
    let scene = Scene::new(FakeProvider::start(model)).await.agent("memory.enabled = false");
    let (repo, mut daemon) = (&scene.repo, scene.daemon("a").await);
    let api = &daemon.api;
    let in_repo = |goal: &str, review: bool| json!({"goal": goal, "repo": repo.json(), "review": review});
    let reach = async |task: Value, state: &str| api.task_reaches(&api.file(task).await, state).await;
    let (plain, forked, needed, continued, no_repo, unreviewed, cancelled) = tokio::join!(
        reach(in_repo("plain", false), "DONE"),
        reach(in_repo("forked", false), "DONE"),
        reach(in_repo("needed", false), "DONE"),
        reach(in_repo("continued", false), "DONE"),
        reach(json!({"goal": "no-repo", "review": false}), "DONE"),
        reach(in_repo("unreviewed", true), "awaiting_review"),
        reach(in_repo("cancelled", true), "awaiting_review"),
    );
    api.tell(&cancelled, "cancel").await.ok();
    api.execution_reaches(&api.say("More", Some(&continued)).await, "DONE").await;
    let chat = api.execution_reaches(&api.say("chat", None).await, "DONE").await;
    let scribble = api.execution_reaches(&api.say("scribble", None).await, "DONE").await;
    let fork =
        api.post(&format!("/v1/tasks/{}/fork", id(&forked)), json!({"step": 1, "start": false})).await.ok();
    let dependant = |on: &Value| json!({"goal": "next", "repo": repo.json(), "review": false, "start": false, "depends_on": [id(on)]});
    let early = api.file(dependant(&needed)).await;
    // From here on, only the packs have this work.
    repo.git(&["branch", "-D", text(&needed["branch"]), text(&forked["branch"])]);
    repo.git(&["reflog", "expire", "--expire=now", "--all"]);
    repo.git(&["prune", "--expire=now"]);
    scene.count("insert into idempotency_keys values (gen_random_uuid(), 'new', '', gen_random_uuid()) returning 1::bigint").await;
    daemon.kill();

    let all = "select (select count(*) from journal) + (select count(*) from packs) + (select count(*) from idempotency_keys) + (select min(id) from events)";
    let before = scene.count(all).await;
    daemon_that_keeps("1h", "a", &scene).await.kill();
    assert_eq!(scene.count(all).await, before);

    let Daemon { api, .. } = &daemon_that_keeps("0s", "empty-disk", &scene).await;
    let mut left = Vec::new();
    for record in [&plain, &forked, &needed, &chat, &continued, &no_repo, &unreviewed, &cancelled, &scribble]
    {
        let transcript = api.get(&format!("/v1/sessions/{}/transcript", text(&record["session_id"]))).await;
        left.push((transcript.status, packs_of(record, &scene).await));
    }
    assert_eq!(
        left,
        [(409, 0), (409, 1), (409, 3), (409, 0), (200, 3), (200, 3), (200, 3), (200, 3), (200, 2)]
    );
    let with_events = "select count(distinct task_id) from events where id < (select max(id) from events)";
    assert_eq!(scene.count(with_events).await, 3, "the fork, the dependant and the unreviewed task");

    let session = text(&plain["session_id"]);
    for reply in [
        api.post(&format!("/v1/tasks/{}/fork", id(&plain)), json!({})).await,
        api.post("/v1/executions", json!({"input": "More", "session_id": session})).await,
        api.get(&format!("/v1/sessions/{session}/export")).await,
        api.get(&format!("/v1/sessions/{session}/events")).await,
    ] {
        assert_eq!(reply.problem(), (409, "removed"));
        assert!(
            text(&reply.body["detail"]).starts_with("Retention removed this session's journal on 2"),
            "{reply:?}"
        );
    }
    assert_eq!(api.task(&plain).await, plain);
    api.get(&format!("/v1/tasks/{}/report", id(&plain))).await.ok();

    let late = api.file(dependant(&plain)).await;
    for (task, file) in [(&fork, "forked-1"), (&early, "needed-2"), (&late, "plain-2")] {
        api.tell(task, "start").await.ok();
        assert_eq!(repo.delivered(&api.task_reaches(task, "DONE").await, file), "text\n");
    }
    assert_eq!(repo.delivered(&api.approve_and_finish(&unreviewed).await, "unreviewed-2"), "text\n");

    // Once what was built on them is delivered too, the shared packs go.
    let lost = api.file(dependant(&forked)).await;
    let _second = daemon_that_keeps("0s", "empty-disk", &scene).await;
    let _third = daemon_that_keeps("0s", "empty-disk", &scene).await;
    assert_eq!([packs_of(&forked, &scene).await, packs_of(&needed, &scene).await], [0, 0]);
    api.tell(&lost, "start").await.ok();
    let reason = api.task_reaches(&lost, "BLOCKED").await["reason"].clone();
    assert!(text(&reason["message"]).contains("if retention removed it"), "{reason}");
}
