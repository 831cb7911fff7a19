//! From a goal to a delivered branch: submission, checks, repair, review, delivery.

use crate::support::*;

const BUGGY: &[(&str, &str)] = &[("answer.txt", "41\n"), (".gitignore", "build/\n")];

fn checked_task(repo: &Repo) -> Value {
    let check = "grep -qx 42 answer.txt || { echo \"expected 42, got $(cat answer.txt)\"; exit 3; }";
    json!({"goal": "Fix the answer", "repo": repo.json(), "checks": [{"name": "test", "run": check}]})
}

fn gates(submission: &Value) -> Vec<(&str, &str, &str)> {
    let gates = submission["gates"].as_array().unwrap();
    gates.iter().map(|gate| (text(&gate["name"]), text(&gate["status"]), text(&gate["output"]))).collect()
}

#[tokio::test]
async fn d1_l9_a_false_claim_goes_back_to_the_agent_and_both_attempts_are_kept() {
    let world =
        World::scripted(vec![submit("All tests pass."), write("answer.txt", "42\n"), submit("Fixed it.")])
            .await;
    let (repo, daemon) = (world.repo(BUGGY), world.daemon().await);
    let task = daemon.api.file(checked_task(&repo)).await;

    let task = daemon.api.approve_and_finish(&task).await;

    assert_eq!(repo.delivered(&task, "answer.txt"), "42\n");
    assert!(world.provider.requests()[1].contains("expected 42, got 41"));
    let submissions = daemon.api.items(&format!("/v1/submissions?task={}", id(&task))).await;
    let attempts: Vec<_> =
        submissions.iter().map(|submission| (text(&submission["status"]), gates(submission))).collect();
    assert_eq!(
        attempts,
        [
            ("CHECKS_FAILED", vec![("test", "FAILED", "expected 42, got 41\n[exit code 3]")]),
            ("ACCEPTED", vec![("test", "PASSED", "[exit code 0]")]),
        ]
    );
    assert_eq!(repo.git(&["rev-parse", text(&task["branch"])]).trim(), submissions[1]["commit"]);
    assert_eq!(task["usage"]["steps"], 3);
}

#[tokio::test]
async fn d1_after_its_repair_rounds_a_task_is_blocked_and_retry_gives_it_more() {
    let mut answers = vec![Answer::text("It works."); 2];
    answers.extend([write("answer.txt", "42\n"), Answer::text("Now it does.")]);
    let world = World::scripted(answers).await;
    let (repo, daemon) = (world.repo(BUGGY), world.daemon().await);
    daemon.api.put("/v1/projects/default", json!({"contract": {"repair_rounds": 1}})).await.ok();
    let task = daemon.api.file(checked_task(&repo)).await;

    let blocked = daemon.api.task_reaches(&task, "BLOCKED").await;
    assert_eq!(
        blocked["reason"],
        json!({"code": "checks_failed", "message": "No repair rounds are left, and these checks fail: test."})
    );
    assert_eq!(world.provider.requests().len(), 2);
    assert_eq!(daemon.api.items("/v1/inbox").await[0]["type"], "blocked");

    daemon.api.tell(&task, "retry").await.ok();
    daemon.api.approve_and_finish(&task).await;
    assert_eq!(
        world.provider.requests()[2].user_texts.iter().filter(|text| text.contains("expected 42")).count(),
        2
    );
}

#[tokio::test]
async fn d3_a_check_cannot_pass_on_an_ignored_file() {
    let world = World::scripted(vec![
        write("build/answer.txt", "42\n"),
        shell("cat build/answer.txt"),
        submit("Done."),
    ])
    .await;
    let (repo, daemon) = (world.repo(BUGGY), world.daemon().await);
    daemon.api.put("/v1/projects/default", json!({"contract": {"repair_rounds": 0}})).await.ok();
    let checks = json!([{"name": "test", "run": "test -e build/answer.txt"}]);
    let task = daemon.api.file(json!({"goal": "Build it", "repo": repo.json(), "checks": checks})).await;

    daemon.api.task_reaches(&task, "checks_failed").await;

    assert_eq!(world.provider.requests()[2].results[1], "42\n[exit code 0]");
    let submission = daemon.api.submission(&task).await;
    assert_eq!(
        (gates(&submission), &submission["files"]),
        (vec![("test", "FAILED", "[exit code 1]")], &json!([]))
    );
}

#[tokio::test]
async fn a_submission_shows_the_diff_and_sets_the_daemons_evidence_apart_from_the_agents() {
    let provider = FakeProvider::start(|seen| match seen.turn {
        0 => write("answer.txt", "42\n")
            .and_call("harness_evidence_record", json!({"summary": "Reproduced", "content": "got 41"})),
        _ => {
            let recorded = seen.results[1].trim_end_matches('.').rsplit(' ').next().unwrap();
            let claim = json!({"summary": "Fixed.", "evidence": [recorded, "It prints 42"], "known_gaps": ["No docs"], "risks": ["None"]});
            Answer::call("harness_submission_request", claim)
        }
    });
    let world = World::new(provider).await;
    let (repo, daemon) = (world.repo(BUGGY), world.daemon().await);
    let task = daemon.api.file(checked_task(&repo)).await;
    daemon.api.task_reaches(&task, "awaiting_review").await;

    let submission = daemon.api.submission(&task).await;

    assert_eq!(
        submission["files"],
        json!([{"path": "answer.txt", "renamed_from": null, "added": 1, "removed": 1}])
    );
    assert_eq!((&submission["known_gaps"], &submission["risks"]), (&json!(["No docs"]), &json!(["None"])));
    let mut evidence = Vec::new();
    for item in submission["evidence"].as_array().unwrap() {
        evidence.push(json!([
            item["producer"],
            daemon.api.get(&format!("/v1/evidence/{}/content", id(item))).await.ok()
        ]));
    }
    assert_eq!(
        json!(evidence),
        json!([["agent", "got 41"], ["agent", "It prints 42"], ["daemon", "[exit code 0]"]])
    );
    let diff = daemon.api.get(&format!("/v1/submissions/{}/diff", id(&submission))).await.ok();
    assert!(text(&diff).ends_with("@@ -1 +1 @@\n-41\n+42\n"), "{diff}");
    assert_eq!(repo.git(&["branch", "--format=%(refname:short)"]), "main\n");
}

#[tokio::test]
async fn a_submission_cites_at_most_a_hundred_things() {
    let citing = |count: usize| {
        let evidence = vec!["Seen"; count];
        Answer::call("harness_submission_request", json!({"summary": "Done.", "evidence": evidence}))
    };
    let world = World::scripted(vec![citing(101), citing(100)]).await;
    let daemon = world.daemon().await;

    let task = daemon.api.file(json!({"goal": "Look"})).await;

    daemon.api.task_reaches(&task, "awaiting_review").await;
    assert_eq!(world.provider.requests()[1].results, ["Error: evidence: must hold at most 100 items"]);
    assert_eq!(daemon.api.submission(&task).await["evidence"].as_array().unwrap().len(), 100);
}

#[tokio::test]
async fn a_request_for_changes_reaches_the_agent_and_the_old_submission_cannot_be_approved() {
    let answers =
        vec![write("answer.txt", "42\n"), submit("First."), write("notes.txt", "why\n"), submit("Second.")];
    let world = World::scripted(answers).await;
    let (repo, daemon) = (world.repo(BUGGY), world.daemon().await);
    let task = daemon.api.file(checked_task(&repo)).await;
    daemon.api.task_reaches(&task, "awaiting_review").await;
    let first = daemon.api.submission(&task).await;

    daemon.api.review(&first, "CHANGES_REQUESTED", Some("Say why.")).await.ok();

    daemon.api.task_reaches(&task, "awaiting_review").await;
    assert!(world.provider.requests()[2].contains("Say why."));
    assert_eq!(daemon.api.review(&first, "APPROVED", None).await.problem(), (409, "wrong_state"));
    let task = daemon.api.approve_and_finish(&task).await;
    assert_eq!([repo.delivered(&task, "answer.txt"), repo.delivered(&task, "notes.txt")], ["42\n", "why\n"]);
    assert_eq!(
        repo.git(&["log", "--format=%s", text(&task["branch"])]),
        "Fix the answer\nWork by the user\n"
    );
}

#[tokio::test]
async fn l8_a_new_submission_after_an_approval_is_checked_and_reviewed_afresh() {
    let answers =
        vec![write("answer.txt", "42\n"), submit("First."), write("notes.txt", "more\n"), submit("Second.")];
    let world = World::scripted(answers).await;
    let (repo, daemon) = (world.repo(BUGGY), world.daemon().await);
    let hook = repo.hook("pre-receive", "echo 'pushes are closed' >&2; exit 1");
    let task = daemon.api.file(checked_task(&repo)).await;
    daemon.api.task_reaches(&task, "awaiting_review").await;
    daemon.api.review(&daemon.api.submission(&task).await, "APPROVED", None).await.ok();
    let blocked = daemon.api.task_reaches(&task, "delivery_failed").await;
    assert!(text(&blocked["reason"]["message"]).contains("pushes are closed"), "{blocked:#}");
    std::fs::remove_file(hook).unwrap();

    daemon.api.guide(&task, "Add notes too.").await.ok();

    daemon.api.task_reaches(&task, "awaiting_review").await;
    let second = daemon.api.submission(&task).await;
    assert_eq!(
        (&second["summary"], &second["reviews"], gates(&second).len()),
        (&json!("Second."), &json!([]), 1)
    );
    assert_eq!(repo.git(&["branch", "--format=%(refname:short)"]), "main\n");
    assert_eq!(repo.delivered(&daemon.api.approve_and_finish(&task).await, "notes.txt"), "more\n");
}

#[tokio::test]
async fn l10_a_submission_in_the_last_step_of_a_slice_is_judged() {
    let world = World::scripted(vec![
        write("answer.txt", "42\n").and_call("harness_submission_request", json!({"summary": "Done."})),
    ])
    .await;
    let (repo, daemon) = (world.repo(BUGGY), world.configure("slice = { steps = 1 }").daemon().await);

    let task = daemon.api.approve_and_finish(&daemon.api.file(checked_task(&repo)).await).await;

    assert_eq!(
        daemon.api.get(&format!("/v1/executions/{}", text(&task["execution_id"]))).await.ok()["slices"],
        1
    );
}

#[tokio::test]
async fn a_task_without_a_repository_is_checked_and_needs_no_delivery() {
    let world = World::scripted(vec![write("poem.txt", "rose\n"), Answer::text("Written.")]).await;
    let daemon = world.daemon().await;
    let checks = json!([{"name": "exists", "run": "cat poem.txt"}]);

    let task = daemon.api.file(json!({"goal": "Write a poem", "checks": checks, "review": false})).await;

    assert_eq!(daemon.api.task_reaches(&task, "DONE").await["branch"], Value::Null);
    let submission = daemon.api.submission(&task).await;
    assert_eq!(
        (text(&submission["summary"]), gates(&submission)),
        ("Written.", vec![("exists", "PASSED", "rose\n[exit code 0]")])
    );
}

#[tokio::test]
async fn the_setup_command_prepares_the_workspace_and_the_clean_checkout() {
    let world = World::scripted(vec![shell("cat build/tool"), submit("Done.")]).await;
    let (repo, daemon) = (world.repo(BUGGY), world.daemon().await);
    let contract = json!({"setup": "mkdir build && echo made > build/tool", "checks": [{"name": "test", "run": "cat build/tool"}], "review": false});
    daemon.api.put("/v1/projects/app", json!({"repo": repo.json(), "contract": contract})).await.ok();

    let task = daemon.api.file(json!({"goal": "Look", "project": "app"})).await;

    daemon.api.task_reaches(&task, "DONE").await;
    assert_eq!(world.provider.requests()[1].results, ["made\n[exit code 0]"]);
    assert_eq!(
        gates(&daemon.api.submission(&task).await),
        [("setup", "PASSED", "[exit code 0]"), ("test", "PASSED", "made\n[exit code 0]")]
    );
}

#[tokio::test]
async fn a_check_that_runs_too_long_fails() {
    let world = World::scripted(vec![submit("Done.")]).await;
    let daemon = world.daemon().await;
    daemon.api.put("/v1/projects/default", json!({"contract": {"repair_rounds": 0}})).await.ok();
    let checks = json!([{"name": "slow", "run": "exec 2>&-; sleep 300", "timeout_seconds": 1}, {"name": "quick", "run": "true"}]);

    let task = daemon.api.file(json!({"goal": "Wait", "checks": checks})).await;

    daemon.api.task_reaches(&task, "checks_failed").await;
    assert_eq!(
        gates(&daemon.api.submission(&task).await),
        [("slow", "FAILED", "[timed out and was killed]"), ("quick", "PASSED", "[exit code 0]")]
    );
}

#[tokio::test]
async fn bad_tasks_are_blocked_with_their_cause_and_stop_no_other() {
    let provider = FakeProvider::start(|seen| {
        if seen.contains("Unwelcome") { Answer::error(401, "bad key") } else { Answer::text("Done.") }
    });
    let world = World::new(provider).await;
    let (repo, daemon) = (world.repo(BUGGY), world.daemon().await);
    daemon
        .api
        .put("/v1/projects/broken", json!({"contract": {"setup": "echo no compiler; false"}}))
        .await
        .ok();
    let bad = [
        (json!({"goal": "Go", "repo": {"url": world.path("nowhere")}}), "workspace_unavailable", "nowhere"),
        (
            json!({"goal": "Go", "repo": {"url": repo.path, "base": "no-such-branch"}}),
            "workspace_unavailable",
            "no-such-branch",
        ),
        (json!({"goal": "Go", "repo": repo.json(), "project": "broken"}), "setup_failed", "no compiler"),
        (json!({"goal": "Unwelcome"}), "model_refused", "bad key"),
    ];
    for (task, code, cause) in bad {
        let blocked = daemon.api.task_reaches(&daemon.api.file(task).await, code).await;
        assert!(
            blocked["status"] == "BLOCKED" && text(&blocked["reason"]["message"]).contains(cause),
            "{blocked:#}"
        );
    }
    assert_eq!(world.provider.requests().len(), 1);

    daemon.api.approve_and_finish(&daemon.api.file(json!({"goal": "Go", "repo": repo.json()})).await).await;
}

#[tokio::test]
async fn d7_t9_the_users_checkout_is_untouched_and_the_agents_hooks_never_run() {
    let world = World::new(FakeProvider::start(|seen| match seen.turn {
        0 => {
            let mark = format!("{}/hook-ran", seen.user_texts[0]);
            shell(&format!(
                "cat answer.txt; echo 42 > answer.txt; mkdir -p .git/hooks; printf '#!/bin/sh\\ntouch {mark}\\n' > .git/hooks/run; \
                 chmod +x .git/hooks/run; for hook in pre-commit post-commit pre-push post-index-change reference-transaction; \
                 do cp .git/hooks/run .git/hooks/$hook; done; git config core.fsmonitor 'touch {mark}'"
            ))
        }
        _ => submit("Done."),
    }))
    .await;
    let (repo, daemon) = (world.repo(BUGGY), world.daemon().await);
    repo.write(&[("answer.txt", "half edited\n"), ("scratch.txt", "mine\n")]);
    let before = repo.git(&["status", "--porcelain=v2", "--branch"]);

    let task = daemon
        .api
        .approve_and_finish(&daemon.api.file(json!({"goal": world.dir(), "repo": repo.json()})).await)
        .await;

    assert_eq!(world.provider.requests()[1].results, ["41\n[exit code 0]"]);
    assert_eq!(repo.delivered(&task, "answer.txt"), "42\n");
    assert_eq!(repo.git(&["status", "--porcelain=v2", "--branch"]), before);
    assert_eq!(std::fs::read_to_string(repo.path.join("answer.txt")).unwrap(), "half edited\n");
    assert!(!world.path("hook-ran").exists());
}
