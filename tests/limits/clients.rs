//! What a client meets past the limits on its rate and on what it holds open.

use reqwest::Method;
use tokio::{io::AsyncWriteExt, net::TcpStream};

use crate::support::*;

#[tokio::test]
async fn a_token_past_its_rate_is_refused_and_the_probes_are_not() {
    let world = World::scripted(vec![]).await;
    let Daemon { api, .. } = &world.configure("[limits]\nrequests_per_minute = 1").daemon().await;

    api.get("/v1/tasks").await.ok();
    let refused = api.request(Method::GET, "/v1/tasks").send().await.unwrap();

    assert!(refused.headers().contains_key("retry-after"));
    assert_eq!(api.post("/v1/tasks", json!({"goal": "Go"})).await.problem(), (429, "rate_limited"));
    api.get("/readyz").await.ok();
}

#[tokio::test]
async fn a_stream_holds_its_place_until_it_is_closed() {
    let world = World::scripted(vec![]).await;
    let Daemon { api, .. } = &world.configure("[limits]\nopen_requests = 2").daemon().await;
    let streams = [api.stream("/v1/events", None).await, api.stream("/v1/events", None).await];

    assert_eq!(api.get("/v1/tasks").await.problem(), (429, "too_many_open"));
    drop(streams);

    until("there is room again", async || (api.get("/v1/tasks").await.status == 200).then_some(())).await;
}

#[tokio::test]
async fn an_open_connection_costs_the_daemon_little_memory() {
    let world = World::scripted(vec![]).await;
    let daemon = world.daemon().await;
    let (before, mut streams) = (daemon.heap_kib(), Vec::new());

    for _ in 0..200 {
        streams.push(daemon.api.stream("/v1/events", None).await);
    }

    let each = daemon.heap_kib().saturating_sub(before) / 200;
    assert!(each < 500, "{each} KiB");
}

#[tokio::test]
async fn only_so_many_large_bodies_are_read_at_once_and_small_requests_go_on() {
    let world = World::scripted(vec![]).await;
    let Daemon { api, url, .. } = &world.daemon().await;
    let head = format!(
        "POST /v1/tasks HTTP/1.1\r\nHost: h\r\nAuthorization: Bearer {ADMIN_TOKEN}\r\nContent-Length: 4000000\r\n\r\n"
    );
    let large =
        async || api.post("/v1/tasks", json!({"goal": "x".repeat(70_000), "start": false})).await.status;
    let mut unfinished = Vec::new();

    until("a large request is refused", async || {
        for _ in 0..32 {
            unfinished.push(TcpStream::connect(url.trim_start_matches("http://")).await.unwrap());
            unfinished.last_mut()?.write_all(head.as_bytes()).await.unwrap();
        }
        (large().await == 429).then_some(())
    })
    .await;

    api.file(json!({"goal": "Small", "start": false})).await;
    drop(unfinished);
    until("there is room again", async || (large().await == 201).then_some(())).await;
}
