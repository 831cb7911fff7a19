//! What may not be recorded or read, and by whom.

use super::*;

#[tokio::test]
async fn l15_another_projects_records_do_not_exist_for_tokens_or_for_agents() {
    let world = World::new(FakeProvider::start(|seen| match (&ids_in(&seen.user_texts[0])[..], seen.turn) {
        ([], 0) => decision("Secret"),
        ([their_fact, their_evidence], 0) => fact(json!({"invalidates": their_fact, "reason": "No."}))
            .and_call(
                "harness_fact_record",
                json!({"statement": "A", "invalidates": their_fact, "reason": "No."}),
            )
            .and_call("harness_fact_record", json!({"statement": "B", "evidence": [their_evidence]}))
            .and_call("harness_context_get", json!({})),
        _ => Answer::text("Done."),
    }))
    .await;
    let Daemon { api, .. } = &world.daemon().await;
    let task = api
        .task_reaches(&api.file(json!({"goal": "Go", "project": "theirs"})).await, "awaiting_review")
        .await;
    let decision = judge(api, &api.items("/v1/decisions").await[0], "accept", None).await.ok();
    let fact = api.post("/v1/facts", json!({"statement": "Secret", "task_id": id(&task)})).await.ok();
    let attachments = json!([{"name": "a", "content_base64": ""}]);
    let seen = api
        .post("/v1/evidence", json!({"summary": "Secret", "project": "theirs", "attachments": attachments}));
    let seen = seen.await.ok();
    let ours = api.with_role("admin", Some("ours")).await;

    let refused = [
        ours.get(&format!("/v1/facts/{}", id(&fact))).await,
        ours.get(&format!("/v1/decisions/{}", id(&decision))).await,
        ours.get(&format!("/v1/evidence/{}", id(&seen))).await,
        ours.get(&format!("/v1/evidence/{}/content", id(&seen))).await,
        ours.get(&format!("/v1/evidence/{}/attachments/1", id(&seen))).await,
        judge(&ours, &decision, "reject", None).await,
        ours.post(&format!("/v1/facts/{}/invalidate", id(&fact)), json!({"reason": "No."})).await,
        ours.post("/v1/facts", json!({"statement": "A", "project": "theirs"})).await,
        ours.post("/v1/evidence", json!({"summary": "A", "task_id": id(&task)})).await,
        // Not even an admin of all projects can tie one to another.
        api.post("/v1/facts", json!({"statement": "A", "project": "ours", "task_id": id(&task)})).await,
        api.post("/v1/facts", json!({"statement": "A", "project": "ours", "evidence": [id(&seen)]})).await,
        api.post(
            "/v1/facts",
            json!({"statement": "A", "project": "ours", "supersedes": id(&fact), "reason": "B"}),
        )
        .await,
    ];
    ours.execution_reaches(&ours.say(&format!("{} {}", id(&fact), id(&seen)), None).await, "DONE").await;

    assert_eq!(refused.map(|reply| reply.status), [404; 12]);
    let results = results(&world);
    assert_eq!(
        results[..3],
        ["fact", "fact", "evidence"].map(|noun| format!("Error: There is no such {noun}."))
    );
    assert_eq!(results[3].matches("(0 in all)\nNone.").count(), 4, "{}", results[3]);
    for list in ["facts", "decisions", "evidence", "facts?project=theirs"] {
        assert_eq!(ours.items(&format!("/v1/{list}")).await, [Value::Null; 0], "{list}");
    }
    assert_eq!(api.items("/v1/facts").await, [fact]);
}

#[tokio::test]
async fn bad_input_is_refused_by_name_and_an_agents_nul_is_kept_readable() {
    let long = "x".repeat(2001);
    let attach = |paths: Value| evidence(json!({"summary": "s", "attachments": paths}));
    let answers = vec![
        shell("head -c 5000000 /dev/zero > big; touch small"),
        attach(json!(["big", "big"])),
        attach(json!(vec!["small"; 11])),
        attach(json!(["small", "missing"])),
        attach(json!(["../outside"])),
        evidence(json!({"summary": "s", "content": "x".repeat((1 << 20) + 1)})),
        fact(json!({})),
        fact(json!({"statement": long})),
        fact(json!({"statement": "s", "evidence": ["I saw it"]})),
        fact(json!({"invalidates": uuid::Uuid::nil()})),
        decision("two\nlines"),
        context(json!({"cursor": "1"})),
        context(json!({"section": "facts", "cursor": "1"})),
        context(json!({"section": "task", "cursor": "x"})),
        fact(json!({"statement": "a\0b"})),
        decision("a\0b"),
        evidence(json!({"summary": "a\0b", "content": "c\0d", "attachments": ["big"]})),
        Answer::text("Done."),
    ];
    let world = World::scripted(answers).await;
    let Daemon { api, .. } = &world.with_window(NEVER_FULL, "").daemon().await;
    api.execution_reaches(&api.say("Go", None).await, "DONE").await;

    for (path, body, field) in [
        ("facts", json!({"statement": long}), "statement"),
        ("facts", json!({"statement": "a\0b"}), "statement"),
        ("facts", json!({"statement": "s", "reason": "why"}), "reason"),
        ("evidence", json!({"summary": "s", "producer": "daemon"}), "producer"),
        (
            "evidence",
            json!({"summary": "s", "attachments": [{"name": "", "content_base64": ""}]}),
            "attachments[0].name",
        ),
        (
            "evidence",
            json!({"summary": "s", "attachments": [{"name": "a", "content_base64": "?"}]}),
            "attachments[0].content_base64",
        ),
    ] {
        assert_eq!(api.post(&format!("/v1/{path}"), body).await.body["field"], field);
    }

    insta::assert_snapshot!(results(&world)[1..14].join("\n"));
    assert_eq!(columns(&api.items("/v1/facts").await, &["statement"]), json!([["a\u{fffd}b"]]));
    assert_eq!(columns(&api.items("/v1/decisions").await, &["title"]), json!([["a\u{fffd}b"]]));
    assert_eq!(
        columns(&api.items("/v1/evidence").await, &["summary", "excerpt"]),
        json!([["a\u{fffd}b", "c\0d"]])
    );
}
