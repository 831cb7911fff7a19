//! Edges between tasks, and the code that they carry.

use super::*;

#[tokio::test]
async fn a_task_starts_from_the_work_of_all_its_dependencies_and_its_diff_is_only_its_own() {
    let world = cast(vec![
        ("A", vec![write("a.txt", "a\n")]),
        ("B", vec![write("b.txt", "b\n")]),
        ("Both", vec![shell("cat a.txt b.txt > both.txt")]),
    ])
    .await;
    let (repo, daemon) = (world.repo(&[]), world.daemon().await);
    let api = &daemon.api;
    let a = api.file(json!({"goal": "A", "repo": repo.json(), "review": false})).await;
    let b = api.file(json!({"goal": "B", "repo": repo.json()})).await;
    let both =
        json!({"goal": "Both", "repo": repo.json(), "review": false, "depends_on": [a["id"], b["id"]]});
    let both = api.file(both).await;

    let a = api.task_reaches(&a, "DONE").await;
    api.task_reaches(&b, "awaiting_review").await;
    assert_eq!(api.task(&both).await["reason"]["code"], "dependencies");
    assert!(requests(&world, "Both").is_empty());
    let b = api.approve_and_finish(&b).await;

    let both = api.task_reaches(&both, "DONE").await;
    assert_eq!(repo.delivered(&both, "both.txt"), "a\nb\n");
    assert_eq!(api.changed_files(&both).await, ["both.txt"]);
    for dependency in [a, b] {
        repo.git(&["merge-base", "--is-ancestor", text(&dependency["branch"]), text(&both["branch"])]);
    }
}

#[tokio::test]
async fn dependencies_that_conflict_are_the_agents_to_resolve_and_markers_do_not_pass() {
    let world = cast(vec![
        ("A", vec![write("x.txt", "a\n")]),
        ("B", vec![write("x.txt", "b\n")]),
        ("Both", vec![done(), write("x.txt", "a and b\n")]),
    ])
    .await;
    let (repo, daemon) = (world.repo(&[("x.txt", "x\n")]), world.daemon().await);
    let file = async |goal, on: &[&Value]| {
        let on: Vec<_> = on.iter().map(|task| id(task)).collect();
        daemon.api.file(json!({"goal": goal, "repo": repo.json(), "review": false, "depends_on": on})).await
    };
    let both = file("Both", &[&file("A", &[]).await, &file("B", &[]).await]).await;

    assert_eq!(repo.delivered(&daemon.api.task_reaches(&both, "DONE").await, "x.txt"), "a and b\n");
    let heard = &request(&world, "Both", 2).await.user_texts;
    assert_has(&heard.concat(), "These files conflict: x.txt.");
    assert_has(heard.last().unwrap(), "These files still hold conflict markers:\nx.txt");
}

#[tokio::test]
async fn a_dependency_that_ends_while_the_agent_works_is_merged_at_its_next_step() {
    let hold = Hold::new();
    let world = cast(vec![
        ("Base", vec![write("base.txt", "base\n")]),
        ("Work", vec![look().held(&hold), shell("cp base.txt copy.txt")]),
    ])
    .await;
    let (repo, daemon) = (world.repo(&[]), world.daemon().await);
    let api = &daemon.api;
    let work = api.file(json!({"goal": "Work", "repo": repo.json(), "review": false})).await;
    request(&world, "Work", 1).await;
    let base = api.file(json!({"goal": "Base", "repo": repo.json(), "review": false})).await;
    api.task_reaches(&base, "DONE").await;

    api.depend(&work, &base).await.ok();
    hold.release();

    assert_eq!(repo.delivered(&api.task_reaches(&work, "DONE").await, "copy.txt"), "base\n");
    assert_eq!(api.changed_files(&work).await, ["copy.txt"]);
}

#[tokio::test]
async fn l12_of_edges_added_at_once_that_close_a_cycle_one_is_refused_and_shows_it() {
    let world = cast(vec![]).await;
    let daemon = world.daemon().await;
    let api = &daemon.api;
    for _ in 0..10 {
        let (a, b, c) = (api.plan("A").await, api.plan("B").await, api.plan("C").await);
        let replies = tokio::join!(api.depend(&a, &b), api.depend(&b, &c), api.depend(&c, &a));
        let replies = [replies.0, replies.1, replies.2];

        let refused: Vec<_> = (0..3).filter(|index| replies[*index].status != 200).collect();
        let [index] = refused[..] else { panic!("{replies:#?}") };
        let ring = [&a, &b, &c];
        let cycle: Vec<_> = (index..index + 4).map(|at| &id(ring[at % 3])[..8]).collect();
        assert_eq!(replies[index].problem(), (409, "dependency_cycle"));
        assert_has(text(&replies[index].body["detail"]), &cycle.join(" → "));
        assert_eq!(api.task(ring[index]).await["depends_on"], json!([]));
    }
    let alone = api.plan("Alone").await;
    assert_eq!(api.depend(&alone, &alone).await.problem(), (409, "dependency_cycle"));
}

#[tokio::test]
async fn l13_a_cancelled_dependency_blocks_its_dependants_until_the_edge_is_removed() {
    let world =
        cast(vec![("Waiting", vec![write("kept.txt", "kept"), wait_for(json!({"signal": "go"}))])]).await;
    let daemon = world.daemon().await;
    let api = &daemon.api;
    let lost = api.plan("Lost").await;
    let planned = api.file(json!({"goal": "Planned", "review": false, "depends_on": [lost["id"]]})).await;
    let waiting = api.file(json!({"goal": "Waiting", "review": false})).await;
    api.task_reaches(&waiting, "signal").await;
    api.depend(&waiting, &lost).await.ok();

    api.tell(&lost, "cancel").await.ok();

    for task in [&planned, &waiting] {
        let blocked = api.task_reaches(task, "BLOCKED").await;
        assert_has(
            text(&blocked["reason"]["message"]),
            &format!("{} \"Lost\", which was cancelled", &id(&lost)[..8]),
        );
        assert_eq!(api.tell(task, "retry").await.problem(), (409, "unmet_dependency"));
        assert_eq!(api.guide(task, "Go on").await.problem(), (409, "unmet_dependency"));
        assert_eq!(api.task(task).await, blocked);
        api.undepend(task, &lost).await.ok();
        api.task_reaches(task, "DONE").await;
    }
    assert_eq!(api.changed_files(&waiting).await, ["kept.txt"]);
}

#[tokio::test]
async fn l13_an_approval_does_not_lift_the_block_of_a_cancelled_dependency() {
    let world = cast(vec![]).await;
    let daemon = world.daemon().await;
    let api = &daemon.api;
    api.contract(json!({"manual_completion": true})).await;
    let (lost, task) =
        (api.file(json!({"goal": "Lost", "start": false})).await, api.file(json!({"goal": "Go"})).await);
    api.task_reaches(&task, "awaiting_review").await;
    api.depend(&task, &lost).await.ok();
    api.tell(&lost, "cancel").await.ok();
    api.task_reaches(&task, "dependency_cancelled").await;

    api.review(&api.submission(&task).await, "APPROVED", None).await.ok();

    assert_eq!(api.task(&task).await["reason"]["code"], "dependency_cancelled");
    assert_eq!(api.undepend(&task, &lost).await.ok()["reason"]["code"], "awaiting_completion");
}

#[tokio::test]
async fn l14_a_dependency_added_after_approval_holds_completion_and_the_checks_run_on_the_merge() {
    let world =
        cast(vec![("Work", vec![write("work.txt", "work")]), ("Late", vec![write("late.txt", "late")])])
            .await;
    let (repo, daemon) = (world.repo(&[]), world.daemon().await);
    let api = &daemon.api;
    let late = api.file(json!({"goal": "Late", "repo": repo.json(), "review": false, "start": false})).await;
    api.contract(json!({"manual_completion": true, "checks": check("ls")})).await;
    let work = api.file(json!({"goal": "Work", "repo": repo.json()})).await;
    api.task_reaches(&work, "awaiting_review").await;
    api.review(&api.submission(&work).await, "APPROVED", None).await.ok();

    api.depend(&work, &late).await.ok();
    assert_eq!(api.tell(&work, "complete").await.problem(), (409, "unmet_dependency"));
    api.tell(&late, "start").await.ok();
    until("it can be completed", async || (api.tell(&work, "complete").await.status == 200).then_some(()))
        .await;

    let work = api.task_reaches(&work, "DONE").await;
    let submission = api.submission(&work).await;
    assert_eq!(repo.git(&["rev-parse", text(&work["branch"])]).trim(), submission["gates"][0]["commit"]);
    assert_has(text(&submission["gates"][0]["output"]), "late.txt\nwork.txt");
    assert_eq!(columns(&submission["reviews"], &["verdict"]), ["APPROVED"]);
}

#[tokio::test]
async fn l14_an_approved_task_waits_for_an_open_dependency_and_goes_on_when_the_edge_is_removed() {
    let world = cast(vec![]).await;
    let daemon = world.daemon().await;
    let api = &daemon.api;
    let (open, task) = (api.plan("Open").await, api.file(json!({"goal": "Go"})).await);
    api.task_reaches(&task, "awaiting_review").await;
    api.depend(&task, &open).await.ok();

    api.review(&api.submission(&task).await, "APPROVED", None).await.ok();

    let held = api.task(&task).await;
    assert_eq!((text(&held["status"]), text(&held["reason"]["code"])), ("IN_REVIEW", "dependencies"));
    api.undepend(&task, &open).await.ok();
    api.task_reaches(&task, "DONE").await;
}

#[tokio::test]
async fn an_agent_that_waits_for_a_dependency_is_woken_when_the_edge_is_removed() {
    let world = World::new(FakeProvider::start(|seen| match seen.turn {
        0 => manage(json!({"action": "add_dependency", "depends_on": [seen.user_texts[0]]})),
        1 => wait_for(json!({"tasks": [seen.user_texts[0]]})),
        _ => done(),
    }))
    .await;
    let daemon = world.daemon().await;
    let api = &daemon.api;
    let open = api.plan("Open").await;
    let task = api.file(json!({"goal": open["id"], "review": false})).await;
    api.task_reaches(&task, "subtasks").await;

    api.undepend(&task, &open).await.ok();

    api.task_reaches(&task, "DONE").await;
    assert_has(&request(&world, id(&open), 3).await.results[1], "\"Open\" is PLANNED");
}

#[tokio::test]
async fn l15_no_edge_and_no_agent_reaches_into_another_project() {
    let world = World::new(FakeProvider::start(|seen| {
        let (tool, theirs) = ("harness_task_manage", &seen.user_texts[0]);
        let step = manage(json!({"action": "get", "task": theirs}))
            .and_call(tool, json!({"action": "update", "task": theirs, "cancel": true}))
            .and_call(tool, json!({"action": "add_dependency", "depends_on": [theirs]}))
            .and_call(tool, json!({"action": "create", "goal": "More", "depends_on": [theirs]}));
        if seen.turn == 0 { step } else { done() }
    }))
    .await;
    let daemon = world.daemon().await;
    let api = &daemon.api;
    let theirs = api.file(json!({"goal": "Theirs", "project": "other", "start": false})).await;

    let ours = api.file(json!({"goal": theirs["id"]})).await;
    api.task_reaches(&ours, "awaiting_review").await;

    let results = &world.provider.requests()[1].results;
    assert!(
        results.len() == 4 && results.iter().all(|result| result.contains("no such task")),
        "{results:#?}"
    );
    assert_eq!(api.depend(&ours, &theirs).await.status, 404);
    assert_eq!(api.post("/v1/tasks", json!({"goal": "Go", "depends_on": [theirs["id"]]})).await.status, 404);
    assert_eq!((api.items("/v1/tasks").await.len(), api.task(&theirs).await), (2, theirs));
}
