//! From a goal to a delivered branch: submission, checks, repair, review, delivery.

use crate::support::*;

const BUGGY: &[(&str, &str)] = &[("answer.txt", "41\n"), (".gitignore", "build/\n")];

fn write(path: &str, content: &str) -> Answer {
    Answer::call("write_file", json!({"path": path, "content": content}))
}

fn submit(summary: &str) -> Answer {
    Answer::call("harness_submission_request", json!({"summary": summary}))
}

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
