//! Each size that a request may have, and the next one.

use reqwest::Method;

use crate::support::*;

/// Makes a body of the given size.
type Body<'a> = &'a dyn Fn(usize) -> Value;

fn planned(more: Value) -> Value {
    let mut task = json!({"goal": "Go", "start": false});
    task.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
    task
}

#[tokio::test]
async fn each_size_is_taken_up_to_its_limit_and_refused_by_name_past_it() {
    let world = World::scripted(vec![]).await;
    let Daemon { api, .. } = &world.daemon().await;
    let task = api.plan("First").await;
    let [signal, guidance] = ["signals/s", "guidance"].map(|end| format!("/v1/tasks/{}/{end}", id(&task)));
    let x = |count: usize| "x".repeat(count);
    let checks =
        |count| (0..count).map(|n: usize| json!({"name": n.to_string(), "run": "true"})).collect::<Vec<_>>();
    let files = |count| {
        (0..count)
            .map(|n: usize| json!({"name": n.to_string(), "content_base64": "eA=="}))
            .collect::<Vec<_>>()
    };

    let rows: [(&str, &str, usize, Body); 9] = [
        ("/v1/tasks", "goal", 1 << 20, &|n| planned(json!({"goal": x(n)}))),
        ("/v1/tasks", "title", 200, &|n| planned(json!({"title": "é".repeat(n)}))),
        ("/v1/tasks", "checks", 100, &|n| planned(json!({"checks": checks(n)}))),
        ("/v1/tasks", "checks[0].run", 64 << 10, &|n| {
            planned(json!({"checks": [{"name": "c", "run": x(n)}]}))
        }),
        ("/v1/tasks", "depends_on", 1000, &|n| planned(json!({"depends_on": vec![id(&task); n]}))),
        (&guidance, "text", 1 << 20, &|n| json!({"text": x(n)})),
        (&signal, "body", 64, &|n| (0..n).fold(json!(0), |inner, _| json!([inner]))),
        ("/v1/facts", "statement", 2000, &|n| json!({"statement": x(n)})),
        ("/v1/evidence", "attachments", 10, &|n| json!({"summary": "Seen", "attachments": files(n)})),
    ];

    for (path, field, limit, body) in rows {
        let (at, past) = (api.post(path, body(limit)).await, api.post(path, body(limit + 1)).await);
        assert!(at.status < 300, "{field}: {}", at.body);
        assert_eq!((past.status, text(&past.body["field"])), (422, field));
        assert!(text(&past.body["detail"]).contains(&limit.to_string()), "{}", past.body);
    }
    assert_eq!(api.items("/v1/tasks?limit=500").await.len(), 6);
    assert_eq!(api.get("/v1/tasks?limit=501").await.status, 422);
}

#[tokio::test]
async fn a_body_is_read_up_to_4_mib_and_128_levels() {
    let world = World::scripted(vec![]).await;
    let Daemon { api, .. } = &world.daemon().await;
    let send = async |body: String| Api::send(api.request(Method::POST, "/v1/tasks").body(body)).await;
    let task = planned(json!({})).to_string();
    let padded = |size: usize| format!("{task}{}", " ".repeat(size - task.len()));

    send(padded(4 << 20)).await.ok();
    assert_eq!(send(padded((4 << 20) + 1)).await.problem(), (413, "too_large"));
    assert_eq!(send("[".repeat(4 << 20)).await.problem(), (400, "malformed"));
}
