//! The MCP door, with the official Python SDK.

use super::{sdk::Sdk, *};

const TOOLS: &str = "task_file task_get task_list offer_list claim_take claim_get claim_renew claim_release claim_submit \
                     harness_context_get harness_fact_record harness_decision_propose harness_evidence_record";

#[tokio::test]
async fn l7_the_sdk_files_claims_and_submits_in_both_modes_on_both_transports_and_cannot_approve() {
    let world = World::scripted(vec![]).await;
    let repo = world.repo(&[("answer.txt", "41\n")]);
    repo.git(&["switch", "-qc", "work"]);
    repo.commit(&[("answer.txt", "42\n")]);
    let daemon = world.configure(EXTERNAL).daemon().await;
    assert_eq!(daemon.api.with_token("guess").post("/mcp", json!({})).await.problem(), (401, "unauthorized"));

    daemon.api.put("/v1/projects/default", json!({"repo": {"url": repo.path, "base": "main"}})).await.ok();
    let token = client_token(&world);

    let through = async |mode, version: &str, transport| {
        // On stdio it finds its own token, and leaves the admin's alone.
        let variables = match transport {
            "stdio" => vec![("LONGHAUL_ADMIN_TOKEN", ADMIN_TOKEN)],
            _ => vec![("LONGHAUL_URL", &*daemon.url), ("LONGHAUL_TOKEN", &*token)],
        };
        let mut sdk = Sdk::start(&world, "client.py", &[mode, transport], &variables);
        assert_eq!(
            sdk.next().await,
            json!({"version": version, "tools": TOOLS.split(' ').collect::<Vec<_>>()})
        );
        let new = json!({"goal": "Fix it", "agent": "outside", "checks": checks()});
        let task = sdk.call("task_file", new).await;
        daemon.api.task_reaches(&task, "unclaimed").await;
        let claim = sdk.call("claim_take", json!({"task_id": id(&task)})).await;
        let claim = id(&claim);
        assert_eq!(sdk.call("claim_renew", json!({"claim_id": claim})).await["status"], "HELD");
        let seen =
            sdk.call("harness_evidence_record", json!({"claim_id": claim, "summary": "It is 42"})).await;
        let seen = text(&seen["text"]).trim_end_matches('.').rsplit(' ').next().unwrap();
        let fact = json!({"claim_id": claim, "statement": "It was 41", "evidence": [seen]});
        assert!(text(&sdk.call("harness_fact_record", fact).await["text"]).starts_with("Recorded"));
        let short =
            sdk.call("claim_submit", json!({"claim_id": claim, "commit": "abc", "summary": "Fixed"})).await;
        assert!(text(&short["failure"]).starts_with("commit: must be all 40 digits"), "{short}");
        sdk.call(
            "claim_submit",
            json!({"claim_id": claim, "commit": head(&repo), "summary": "Fixed", "evidence": [seen]}),
        )
        .await;

        daemon.api.task_reaches(&task, "awaiting_review").await;
        let submission = sdk.call("task_get", json!({"task_id": id(&task)})).await["submission"].take();
        assert_eq!(
            (&submission["gates"][0]["status"], text(&submission["evidence"][0]["id"])),
            (&json!("PASSED"), seen)
        );
        assert_eq!(sdk.call("review", json!({"verdict": "APPROVED"})).await, json!({"code": -32602}));
        let unreviewed = sdk.call("task_file", json!({"goal": "Go", "review": false})).await;
        assert!(text(&unreviewed["failure"]).contains("unknown field `review`"), "{unreviewed}");
        assert_eq!(repo.delivered(&daemon.api.approve_and_finish(&task).await, "answer.txt"), "42\n");
        sdk.close().await;
    };

    tokio::join!(
        through("auto", "2026-07-28", "http"),
        through("auto", "2026-07-28", "stdio"),
        through("legacy", "2025-11-25", "http"),
        through("legacy", "2025-11-25", "stdio"),
    );
}

#[tokio::test]
async fn l7_an_admins_token_gets_no_further_tool_and_cannot_claim() {
    let world = World::scripted(vec![]).await;
    let (repo, daemon) = (world.repo(&[("README", "x")]), world.configure(EXTERNAL).daemon().await);
    let mut sdk = Sdk::start(&world, "client.py", &["auto", "stdio"], &[("LONGHAUL_TOKEN", ADMIN_TOKEN)]);
    assert_eq!(sdk.next().await["tools"], json!(TOOLS.split(' ').collect::<Vec<_>>()));

    let task = sdk
        .call("task_file", json!({"goal": "Fix it", "agent": "outside", "repo": repo.path, "base": "main"}))
        .await;

    daemon.api.task_reaches(&task, "unclaimed").await;
    let refused = sdk.call("claim_take", json!({})).await;
    assert!(text(&refused["failure"]).contains("can approve work, so it may not claim"), "{refused}");
    sdk.close().await;
}
