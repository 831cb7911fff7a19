//! A task on one page.

use super::*;

#[tokio::test]
async fn the_report_has_the_goal_outcome_changes_gates_decisions_gaps_and_the_whole_trees_spend() {
    let decision = json!({"title": "Storage", "choice": "One file.", "rationale": "It is small."});
    let claim = json!({"summary": "Split it.\n\n# Not a heading", "known_gaps": ["No *docs*."], "risks": ["Refunds."]});
    let priced = |answers: Vec<Answer>| answers.into_iter().map(|answer| answer.usage(1000, 100)).collect();
    let world = cast(vec![
        (
            "Split the payments",
            priced(vec![
                split(json!([{"goal": "Write the test"}])),
                wait_for(json!({"tasks": []})),
                write("pay.txt", "new\nlines\n")
                    .and_call("harness_fact_record", json!({"statement": "Amounts are cents."})),
                Answer::call("harness_submission_request", claim),
            ]),
        ),
        (
            "Write the test",
            priced(vec![
                write("tests/pay.sh", "true\n").and_call("harness_decision_propose", decision),
                done(),
            ]),
        ),
    ])
    .await;
    let model = format!(
        "[models.priced]\nprovider = 'openai'\nmodel = 'dear'\nbase_url = '{}'\nprice = {{ input = 10, output = 100 }}",
        world.provider.base_url()
    );
    let (repo, daemon) = (world.repo(&[("pay.txt", "old\n")]), world.configure(&model).daemon().await);
    let api = &daemon.api;
    let task = json!({"goal": "Split the payments", "repo": repo.json(), "model": "priced", "checks": check("sh tests/pay.sh"), "budget": {"usd": 40}});
    let task = api.approve_and_finish(&api.file(task).await).await;

    let path = format!("/v1/tasks/{}/report", id(&task));
    let (report, page) = (api.get(&path).await.ok(), api.get(&format!("{path}?format=markdown")).await.ok());

    assert_eq!((&report["task"], &report["submission"]), (&task, &api.submission(&task).await));
    let filed = text(&task["created_at"])[..16].replace('T', " ");
    let page = text(&page)
        .replace(&id(&task)[..8], "TASK")
        .replace(&id(&report["subtasks"][0])[..8], "CHILD")
        .replace(&text(&report["submission"]["commit"])[..8], "COMMIT")
        .replace(&filed, "DATE")
        .replace(
            &format!(" {}s of work", report["spend"]["active_seconds"].as_f64().unwrap().round()),
            " TIME of work",
        );
    insta::assert_snapshot!(page);
}
