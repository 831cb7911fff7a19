//! What lands is what was checked, whatever others have pushed meanwhile.

use super::*;

/// A task that awaits its review. The repository's owner is on `side`, so that `main` can be pushed to.
async fn up_for_review(script: Vec<Answer>, contract: Value) -> (World, Repo, Daemon, Value) {
    let world = cast(vec![("Go", script)]).await;
    let (repo, daemon) = (world.repo(&[("x.txt", "x\n")]), world.daemon().await);
    repo.git(&["switch", "--quiet", "--create", "side"]);
    daemon.api.contract(contract).await;
    let task = daemon.api.file(json!({"goal": "Go", "repo": {"url": repo.path, "target": "main"}})).await;
    daemon.api.task_reaches(&task, "awaiting_review").await;
    (world, repo, daemon, task)
}

/// Someone else's commit on `branch`.
fn push(repo: &Repo, branch: &str, files: &[(&str, &str)]) -> String {
    repo.commit(files);
    repo.git(&["branch", "--force", branch, "HEAD"]);
    tip(repo, branch)
}

fn tip(repo: &Repo, branch: &str) -> String {
    repo.git(&["rev-parse", branch]).trim().to_owned()
}

async fn approve(api: &Api, task: &Value) {
    api.review(&api.submission(task).await, "APPROVED", None).await.ok();
}

#[tokio::test]
async fn a_target_that_stood_still_gets_the_very_commit() {
    let (_world, repo, daemon, task) =
        up_for_review(vec![write("ours.txt", "ours")], json!({"delivery": "merge"})).await;

    assert_eq!(daemon.api.approve_and_finish(&task).await["branch"], "main");

    assert_eq!(daemon.api.submission(&task).await["commit"], tip(&repo, "main"));
    assert_eq!(repo.git(&["branch", "--list", "longhaul/*"]), "");
}

#[tokio::test]
async fn a_task_that_names_its_projects_repository_lands_in_the_projects_target() {
    let world = cast(vec![("Go", vec![write("ours.txt", "ours")])]).await;
    let (repo, daemon) = (world.repo(&[]), world.daemon().await);
    repo.git(&["branch", "develop"]);
    let project = json!({"repo": {"url": repo.path, "target": "develop"}, "contract": {"delivery": "merge"}});
    daemon.api.put("/v1/projects/default", project).await.ok();

    let task = daemon.api.file(json!({"goal": "Go", "repo": repo.json()})).await;

    assert_eq!(daemon.api.approve_and_finish(&task).await["branch"], "develop");
}

#[tokio::test]
async fn d5_a_target_that_moved_cleanly_is_checked_again_and_the_approval_stands() {
    let contract = json!({"delivery": "merge", "checks": check("ls")});
    let (world, repo, daemon, task) = up_for_review(vec![write("ours.txt", "ours")], contract).await;
    let theirs = push(&repo, "main", &[("theirs.txt", "theirs")]);

    daemon.api.approve_and_finish(&task).await;

    let submission = daemon.api.submission(&task).await;
    assert_eq!(submission["gates"][0]["commit"], tip(&repo, "main"));
    assert_has(text(&submission["gates"][0]["output"]), "ours.txt\ntheirs.txt");
    assert_eq!((tip(&repo, "main^1"), world.provider.requests().len()), (theirs, 2));
}

#[tokio::test]
async fn d5_a_clean_merge_that_fails_the_checks_does_not_land() {
    let contract = json!({"delivery": "merge", "checks": check("! ls old.txt new.txt")});
    let (_world, repo, daemon, task) =
        up_for_review(vec![write("new.txt", "new"), done(), shell("rm old.txt")], contract).await;
    let theirs = push(&repo, "main", &[("old.txt", "old")]);

    approve(&daemon.api, &task).await;

    daemon.api.task_reaches(&task, "awaiting_review").await;
    assert_eq!(tip(&repo, "main"), theirs);
    assert_eq!(daemon.api.changed_files(&task).await, ["new.txt", "old.txt"]);
    daemon.api.approve_and_finish(&task).await;
    assert_eq!(repo.git(&["ls-tree", "--name-only", "main"]), "new.txt\nx.txt\n");
}

#[tokio::test]
async fn d5_a_conflict_goes_back_to_the_agent_and_its_result_needs_a_new_review() {
    let script = vec![write("x.txt", "ours\n"), done(), shell("cat x.txt; echo both > x.txt")];
    let (world, repo, daemon, task) = up_for_review(script, json!({"delivery": "merge"})).await;
    let theirs = push(&repo, "main", &[("x.txt", "theirs\n")]);

    approve(&daemon.api, &task).await;

    assert_has(&request(&world, "Go", 4).await.results[1], "<<<<<<< this-task\nours\n");
    daemon.api.task_reaches(&task, "awaiting_review").await;
    assert_eq!(tip(&repo, "main"), theirs);
    assert_eq!(repo.delivered(&daemon.api.approve_and_finish(&task).await, "x.txt"), "both\n");
    repo.git(&["merge-base", "--is-ancestor", &theirs, "main"]);
    assert_eq!(
        columns(&daemon.api.items("/v1/submissions").await.into(), &["status"]),
        ["CONFLICTED", "ACCEPTED"]
    );
}

#[tokio::test]
async fn d5_what_someone_else_pushed_to_the_tasks_branch_is_kept_and_checked() {
    let (_world, repo, daemon, task) =
        up_for_review(vec![write("ours.txt", "ours")], json!({"checks": check("ls")})).await;
    let branch = format!("longhaul/go-{}", &id(&task)[..8]);
    let theirs = push(&repo, &branch, &[("theirs.txt", "theirs")]);

    assert_eq!(daemon.api.approve_and_finish(&task).await["branch"], branch);

    repo.git(&["merge-base", "--is-ancestor", &theirs, &branch]);
    assert_eq!(daemon.api.submission(&task).await["gates"][0]["commit"], tip(&repo, &branch));
    assert_eq!(repo.git(&["ls-tree", "--name-only", &branch]), "ours.txt\ntheirs.txt\nx.txt\n");
}

#[tokio::test]
async fn d7_a_target_that_is_checked_out_blocks_the_task_until_it_is_free() {
    let (_world, repo, daemon, task) =
        up_for_review(vec![write("ours.txt", "ours")], json!({"delivery": "merge"})).await;
    repo.git(&["switch", "--quiet", "main"]);

    approve(&daemon.api, &task).await;

    assert_has(
        text(&daemon.api.task_reaches(&task, "delivery_failed").await["reason"]["message"]),
        "checked out",
    );
    repo.git(&["switch", "--quiet", "side"]);
    daemon.api.tell(&task, "retry").await.ok();
    assert_eq!(repo.delivered(&daemon.api.task_reaches(&task, "DONE").await, "ours.txt"), "ours");
}

#[tokio::test]
async fn d5_tasks_that_race_for_one_target_all_land_and_each_tip_was_checked() {
    let world = World::new(FakeProvider::start(|seen| {
        if seen.turn == 0 { write(&seen.user_texts[0], "x") } else { done() }
    }))
    .await;
    let (repo, daemon) = (world.repo(&[]), world.daemon().await);
    let api = &daemon.api;
    repo.git(&["switch", "--quiet", "--create", "side"]);
    let contract = json!({"delivery": "merge", "review": false, "checks": check("true")});
    api.put(
        "/v1/projects/default",
        json!({"repo": {"url": repo.path, "target": "main"}, "contract": contract}),
    )
    .await
    .ok();

    let mut tasks =
        futures::future::join_all(["a", "b", "c"].map(|goal| api.file(json!({"goal": goal})))).await;
    tasks.push(api.file(json!({"goal": "d", "depends_on": [tasks[0]["id"]]})).await);

    let mut checked = Vec::new();
    for task in &tasks {
        api.task_reaches(task, "DONE").await;
        checked.push(text(&api.submission(task).await["gates"][0]["commit"]).to_owned());
    }
    assert_eq!(repo.git(&["ls-tree", "--name-only", "main"]), "a\nb\nc\nd\n");
    let tips = repo.git(&["reflog", "--format=%H", "main"]);
    assert!(
        tips.lines().count() == 5
            && tips.lines().take(4).all(|tip| checked.iter().any(|commit| commit == tip)),
        "{tips}"
    );
}

#[tokio::test]
async fn d5_an_external_result_does_not_carry_over_to_a_merge() {
    let world = cast(vec![("Go", vec![write("ours.txt", "ours")])]).await;
    let (repo, daemon) = (world.repo(&[]), world.daemon().await);
    let api = &daemon.api;
    repo.git(&["switch", "--quiet", "--create", "side"]);
    api.contract(
        json!({"delivery": "merge", "review": false, "external_gates": [{"name": "ci", "actor": "admin"}]}),
    )
    .await;
    let task = api.file(json!({"goal": "Go", "repo": {"url": repo.path, "target": "main"}})).await;
    api.task_reaches(&task, "awaiting_gate").await;
    let (first, theirs) = (api.submission(&task).await, push(&repo, "main", &[("theirs.txt", "theirs")]));

    post_gate(api, &first, "PASSED").await.ok();

    api.task_reaches(&task, "awaiting_gate").await;
    assert_eq!(tip(&repo, "main"), theirs);
    assert_eq!(post_gate(api, &first, "PASSED").await.problem(), (409, "wrong_commit"));
    let merged = post_gate(api, &api.submission(&task).await, "PASSED").await.ok();
    api.task_reaches(&task, "DONE").await;
    assert_eq!(merged["candidate"], tip(&repo, "main"));
}
