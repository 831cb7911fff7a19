//! What holds for every route: tokens, projects, idempotency, problems, pages.

use futures::future::join_all;
use reqwest::Method;

use crate::support::*;

async fn idle_world() -> (World, Daemon) {
    let world = World::scripted(vec![Answer::text("Done.")]).await;
    let daemon = world.daemon().await;
    (world, daemon)
}

async fn post_with_key(api: &Api, path: &str, key: &str, body: Value) -> Reply {
    Api::send(api.request(Method::POST, path).header("Idempotency-Key", key).json(&body)).await
}

#[tokio::test]
async fn l2_a_key_makes_one_entity_however_often_and_however_fast_it_is_sent() {
    let (_world, Daemon { api, .. }) = &idle_world().await;
    let body = json!({"goal": "Once", "start": false});

    let twins = join_all((0..8).map(|_| post_with_key(api, "/v1/tasks", "k", body.clone()))).await;

    let task = api.items("/v1/tasks").await;
    assert_eq!(
        twins.into_iter().map(|twin| (twin.status, twin.body)).collect::<Vec<_>>(),
        vec![(201, task[0].clone()); 8]
    );
    assert_eq!(task.len(), 1);
    assert_eq!(
        post_with_key(api, "/v1/tasks", "k", json!({"start": false, "goal": "Once"})).await.ok(),
        task[0]
    );
    assert_eq!(
        post_with_key(api, "/v1/tasks", "k", json!({"goal": "Twice"})).await.problem(),
        (409, "idempotency_key_reused")
    );
    assert_ne!(
        post_with_key(api, "/v1/tasks", "k", json!({"goal": "Once", "project": "other"})).await.ok()["id"],
        task[0]["id"]
    );

    for (verb, body) in [("guidance", json!({"text": "Once"})), ("cancel", json!({}))] {
        let path = format!("/v1/tasks/{}/{verb}", id(&task[0]));
        for twin in join_all((0..3).map(|_| post_with_key(api, &path, verb, body.clone()))).await {
            twin.ok();
        }
    }
    assert_eq!(api.transcript(&task[0]).await.len(), 2);
    let executions =
        join_all((0..3).map(|_| post_with_key(api, "/v1/executions", "e", json!({"input": "Hi"})))).await;
    assert!(executions.iter().all(|twin| twin.status == 201 && twin.body["id"] == executions[0].body["id"]));
}

#[tokio::test]
async fn bad_input_names_its_field_and_stores_nothing() {
    let (world, Daemon { api, .. }) = &idle_world().await;
    let check = |check: Value| json!({"goal": "Go", "project": "new", "checks": [{"name": "a", "run": "true"}, check]});
    let bad = [
        (json!({}), "goal"),
        (json!({"goal": " \n"}), "goal"),
        (json!({"goal": "a\0b"}), "goal"),
        (json!({"goal": "x".repeat((1 << 20) + 1)}), "goal"),
        (json!({"goal": "Go", "titel": "Typo"}), "titel"),
        (json!({"goal": "Go", "title": "two\nlines"}), "title"),
        (json!({"goal": "Go", "priority": 1_000_000}), "priority"),
        (json!({"goal": "Go", "review": "yes"}), "review"),
        (json!({"goal": "Go", "agent": "nobody"}), "agent"),
        (json!({"goal": "Go", "model": "nobody:x"}), "model"),
        (json!({"goal": "Go", "model": "anthropic:needs-a-key"}), "model"),
        (json!({"goal": "Go", "repo": {"url": "--upload-pack=x"}}), "repo.url"),
        (json!({"goal": "Go", "repo": {"url": "/srv/a", "base": "--all"}}), "repo.base"),
        (json!({"goal": "Go", "repo": {}}), "repo.url"),
        (check(json!({"name": "a", "run": "true"})), "checks[1].name"),
        (check(json!({"name": "b"})), "checks[1].run"),
        (check(json!({"name": "b", "run": "true", "timeout_seconds": 0})), "checks[1].timeout_seconds"),
        (json!(["Go"]), "body"),
    ];
    for (body, field) in bad {
        let reply = api.post("/v1/tasks", body).await;
        assert_eq!((reply.problem(), text(&reply.body["field"])), ((422, "invalid"), field));
    }
    for (query, field) in [
        ("status=NAPPING", "status"),
        ("limit=0", "limit"),
        ("cursor=x", "cursor"),
        ("prefix=xyz", "prefix"),
        ("sort=id", "sort"),
        ("project=%00", "project"),
    ] {
        assert_eq!(api.get(&format!("/v1/tasks?{query}")).await.body["field"], field);
    }
    let raw = |body: String| Api::send(api.request(Method::POST, "/v1/tasks").body(body));
    assert_eq!(raw("{\"goal\": ".to_owned()).await.problem(), (400, "malformed"));
    assert_eq!(raw("[".repeat(100_000)).await.problem(), (400, "malformed"));
    assert_eq!(raw(" ".repeat((4 << 20) + 1)).await.problem(), (413, "too_large"));
    assert_eq!(api.get("/v1/tasks/not-an-id").await.problem(), (404, "not_found"));
    assert_eq!(api.get("/v2/tasks").await.problem(), (404, "not_found"));
    let response = api.request(Method::DELETE, "/v1/tasks").send().await.unwrap();
    assert_eq!(
        (response.status().as_u16(), response.headers()["content-type"].to_str().unwrap()),
        (405, "application/problem+json")
    );

    let stored = sqlx::query_scalar::<_, i64>(
        "select (select count(*) from sessions) + (select count(*) from projects)",
    );
    assert_eq!(stored.fetch_one(&mut world.database.connect().await).await.unwrap(), 0);
}

#[tokio::test]
async fn a_task_can_add_to_its_projects_contract_and_cannot_loosen_it() {
    let (_world, Daemon { api, .. }) = &idle_world().await;
    let tests = json!({"name": "tests", "run": "make test", "timeout_seconds": null});
    api.put("/v1/projects/strict", json!({"contract": {"checks": [tests]}})).await.ok();
    let file = |more: (&str, Value)| {
        api.post("/v1/tasks", json!({"goal": "Go", "project": "strict", "start": false, more.0: more.1}))
    };

    assert_eq!(file(("review", json!(false))).await.body["field"], "review");
    assert_eq!(
        file(("checks", json!([{"name": "tests", "run": "true"}]))).await.body["field"],
        "checks[0].name"
    );
    let lint = json!({"name": "lint", "run": "make lint", "timeout_seconds": 5});
    assert_eq!(file(("checks", json!([lint]))).await.ok()["contract"]["checks"], json!([tests, lint]));
    assert_eq!(api.items("/v1/tasks").await.len(), 1);
}

#[tokio::test]
async fn a_token_of_one_project_finds_nothing_of_another() {
    let (_world, Daemon { api, .. }) = &idle_world().await;
    let theirs = api
        .task_reaches(&api.file(json!({"goal": "Secret", "project": "theirs"})).await, "awaiting_review")
        .await;
    let ours = api.with_role("admin", Some("ours")).await;

    for (noun, key) in [("tasks", "id"), ("executions", "execution_id"), ("submissions", "submission_id")] {
        assert_eq!(ours.get(&format!("/v1/{noun}/{}", text(&theirs[key]))).await.status, 404, "{noun}");
    }
    let refused = [
        ours.get(&format!("/v1/sessions/{}/events", text(&theirs["session_id"]))).await,
        ours.get(&format!("/v1/tasks/{}/events", id(&theirs))).await,
        ours.get("/v1/projects/theirs").await,
        ours.tell(&theirs, "cancel").await,
        ours.tell(&theirs, "fork").await,
        ours.review(&api.submission(&theirs).await, "APPROVED", None).await,
        ours.post("/v1/tasks", json!({"goal": "Go", "project": "theirs"})).await,
        ours.post("/v1/executions", json!({"input": "Hi", "session_id": theirs["session_id"]})).await,
        ours.post("/v1/tokens", json!({"name": "x", "role": "admin", "project": "theirs"})).await,
    ];
    assert_eq!(refused.map(|reply| reply.status), [404; 9]);
    for list in ["tasks", "inbox", "submissions"] {
        assert_eq!(ours.items(&format!("/v1/{list}")).await, [Value::Null; 0], "{list}");
    }
    assert_eq!(ours.post("/v1/tokens", json!({"name": "x", "role": "admin"})).await.ok()["project"], "ours");
    let frames = ours.stream("/v1/events", None).await.through(|frame| frame.data["name"] == "x").await;
    assert!(frames.iter().all(|frame| frame.data["project"] == "ours"), "{frames:#?}");
}

#[tokio::test]
async fn a_token_is_stored_hashed_and_stops_working_when_it_is_revoked() {
    let (world, Daemon { api, .. }) = &idle_world().await;
    let issued = api.post("/v1/tokens", json!({"name": "ci", "role": "submitter"})).await.ok();
    let ci = api.with_token(text(&issued["token"]));
    assert_eq!(ci.file(json!({"goal": "Go", "start": false})).await["created_by"], "ci");
    let row: String = sqlx::query_scalar("select tokens::text from tokens")
        .fetch_one(&mut world.database.connect().await)
        .await
        .unwrap();
    assert!(!row.contains(&text(&issued["token"])[3..]));

    Api::send(api.request(Method::DELETE, &format!("/v1/tokens/{}", id(&issued)))).await.ok();

    assert_eq!(ci.get("/v1/tasks").await.problem(), (401, "unauthorized"));
}

#[tokio::test]
async fn the_openapi_document_is_whole_and_only_three_routes_need_no_token() {
    let (_world, Daemon { api, .. }) = &idle_world().await;
    let stranger = api.with_token("guess");
    let document = stranger.get("/openapi.json").await.ok();

    let mut open = Vec::new();
    for (path, operations) in document["paths"].as_object().unwrap() {
        for method in operations.as_object().unwrap().keys() {
            let url = path.replace("{id}", &uuid::Uuid::nil().to_string());
            if Api::send(stranger.request(method.to_uppercase().parse().unwrap(), &url)).await.status != 401 {
                open.push(path.as_str());
            }
        }
    }

    assert_eq!(open, ["/healthz", "/readyz"]);
    let whole = document.to_string();
    for reference in whole.split("\"$ref\":\"#").skip(1).map(|rest| rest.split('"').next().unwrap()) {
        assert!(document.pointer(reference).is_some(), "{reference} is missing");
    }
    // Generators of clients need the one, and stumble over the other.
    assert!(
        document["paths"]["/v1/tasks"]["post"]["responses"]["201"]["description"] == "Created"
            && !whole.contains("allOf")
    );
    let filed = api.file(json!({"goal": "Go"})).await;
    let task = api.task_reaches(&filed, "awaiting_review").await;
    let first_frame = async |path: &str| {
        let Frame { id, name, data } = api.stream(path, None).await.next().await.unwrap();
        json!({"id": id, "event": name, "data": data.to_string()})
    };
    let stream = &document["paths"]["/v1/events"]["get"]["responses"]["200"]["content"]["text/event-stream"];
    assert_eq!(stream["schema"]["$ref"], "#/components/schemas/EventFrame");
    for (name, answer) in [
        ("EventFrame", first_frame("/v1/events").await),
        ("SessionFrame", first_frame(&format!("/v1/sessions/{}/events", text(&task["session_id"]))).await),
        ("Filed", filed),
        ("Task", task.clone()),
        ("Page_InboxItem", api.get("/v1/inbox").await.ok()),
        ("TranscriptEntry", api.transcript(&task).await.remove(1)),
        ("Event", api.stream("/v1/events", None).await.next().await.unwrap().data),
    ] {
        let schema =
            json!({"$ref": format!("#/components/schemas/{name}"), "components": document["components"]});
        jsonschema::validate(&schema, &answer).unwrap();
        assert!(!jsonschema::is_valid(&schema, &json!({})));
    }
}

#[tokio::test]
async fn pages_cover_a_list_once_and_a_prefix_finds_a_task() {
    let (_world, Daemon { api, .. }) = &idle_world().await;
    let mut filed = Vec::new();
    for number in 0..5 {
        filed.insert(0, api.file(json!({"goal": format!("Task {number}"), "start": false})).await);
    }

    let mut pages = vec![api.get("/v1/tasks?limit=2").await.ok()];
    while let Some(cursor) = pages.last().unwrap()["next_cursor"].as_str() {
        pages.push(api.get(&format!("/v1/tasks?limit=2&cursor={cursor}")).await.ok());
    }

    assert_eq!(
        pages.iter().map(|page| page["items"].clone()).collect::<Vec<_>>(),
        filed.chunks(2).map(|page| json!(page)).collect::<Vec<_>>()
    );
    assert_eq!(api.items(&format!("/v1/tasks?prefix={}", &id(&filed[3])[..11])).await, [filed[3].clone()]);
}
