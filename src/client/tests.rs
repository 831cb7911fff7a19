//! The client against a stand-in that gives answers which a real daemon gives only by chance or in a later version.

use std::{fs, sync::Arc};

use axum::{
    Json, Router,
    http::{HeaderMap, StatusCode},
    routing::{get, post},
};
use parking_lot::Mutex;
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::*;
use crate::domain::{Contract, NewTask, Task, Usage};

const ID: &str = "0a1b2c3d-0000-4000-8000-000000000000";
const AT: &str = "2030-01-01T00:00:00Z";

fn address(dir: &std::path::Path, variables: &[(&str, &str)]) -> Result<Address> {
    let lookup =
        |name: &str| variables.iter().find(|(key, _)| *key == name).map(|(_, value)| (*value).to_owned());
    Address::from_variables(DataDir(dir.to_owned()), "127.0.0.1:0".parse().unwrap(), lookup)
}

async fn client_of(router: Router) -> Client {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, router).into_future());
    let address = address("/nonexistent".as_ref(), &[("LONGHAUL_URL", &url), ("LONGHAUL_TOKEN", "t")]);
    Client::new(address.unwrap(), |_| {}).unwrap()
}

fn planned_task() -> Value {
    json!({
        "id": ID, "project": "p", "title": "t", "goal": "g", "status": "PLANNED", "agent": "a", "user": "u",
        "contract": Contract::default(), "priority": 0, "depends_on": [], "session_id": ID, "usage": Usage::default(),
        "created_by": "u", "created_at": AT, "updated_at": AT,
    })
}

#[tokio::test]
async fn the_folders_token_is_only_for_this_machine() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("admin-token"), "of-the-folder\n").unwrap();
    // Working out a route sends nothing.
    let token_for = async |variables: &[(&str, &str)]| {
        let route = address(dir.path(), variables).ok()?.route().await.ok()?;
        Some(route.token.expose_secret().to_owned())
    };
    for url in ["http://127.0.0.1:1", "http://localhost:1/", "https://[::1]:1"] {
        assert_eq!(token_for(&[("LONGHAUL_URL", url)]).await.as_deref(), Some("of-the-folder"), "{url}");
    }
    for url in [
        "http://192.0.2.1",
        "http://localhost.invalid",
        "http://127.0.0.1.invalid",
        "http://localhost@a.invalid",
    ] {
        assert_eq!(token_for(&[("LONGHAUL_URL", url)]).await, None, "{url}");
    }
    let given =
        [("LONGHAUL_URL", "https://a.invalid"), ("LONGHAUL_ADMIN_TOKEN", "admin"), ("LONGHAUL_TOKEN", "own")];
    assert_eq!(token_for(&given).await.as_deref(), Some("own"));
    assert_eq!(token_for(&given[..2]).await.as_deref(), Some("admin"));
}

#[tokio::test]
async fn a_post_is_sent_again_after_a_503_with_the_same_key() {
    let keys = Arc::new(Mutex::new(Vec::new()));
    let seen = keys.clone();
    let create = async move |headers: HeaderMap| {
        let mut seen = seen.lock();
        seen.push(headers["idempotency-key"].clone());
        let problem = json!({"title": "", "status": 503, "code": "unavailable", "detail": ""});
        match seen.len() {
            1 => (StatusCode::SERVICE_UNAVAILABLE, Json(problem)),
            _ => (StatusCode::CREATED, Json(planned_task())),
        }
    };
    let client = client_of(Router::new().route("/v1/tasks", post(create))).await;

    client.create_task(&NewTask::default()).await.unwrap();
    client.create_task(&NewTask::default()).await.unwrap();

    let [first, again, other] = &keys.lock()[..] else { panic!("not three requests") };
    assert_eq!((first == again, first == other), (true, false));
}

#[tokio::test]
async fn a_stream_that_keeps_breaking_gives_each_known_event_once() {
    // Each connection gives the one event after Last-Event-ID and half of the next.
    let one_event = async |headers: HeaderMap| {
        let id = headers["last-event-id"].to_str().unwrap().parse::<i64>().unwrap() + 1;
        let name = if id == 2 { "from_a_later_version" } else { "guidance_given" };
        let data = json!({"id": id, "at": AT, "type": name});
        format!("event: {name}\nid: {id}\ndata: {data}\n\nid: {}\ndata: {{", id + 1)
    };
    let entries = json!({"items": [{"seq": 1, "at": AT, "type": "from_a_later_version"}]});
    let router = Router::new()
        .route("/v1/tasks/{id}", get(async || Json(planned_task())))
        .route("/v1/tasks/{id}/events", get(one_event))
        .route("/v1/sessions/{id}/transcript", get(async move || Json(entries)))
        .route("/v1/sessions/{id}/events", get(async || ""));
    let task: Task = serde_json::from_value(planned_task()).unwrap();
    let mut timeline = Timeline::of(&task, &client_of(router).await);

    let mut ids = Vec::new();
    while ids.len() < 3 {
        match timeline.next().await.unwrap() {
            Moment::Event(event) => ids.push(event.id),
            Moment::Now(_) => {}
            other => panic!("{other:?}"),
        }
    }
    assert_eq!(ids, [1, 3, 4]);
}
