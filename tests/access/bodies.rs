//! The limits on a body hold at every door.

use std::time::Duration;

use futures::future::join_all;
use reqwest::Method;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::TcpStream,
    time::timeout,
};

use crate::support::*;

const DOORS: [&str; 4] = ["/v1/tasks", "/v1/channels/support/messages", "/v1/forges/github/events", "/mcp"];

#[tokio::test]
async fn a_body_that_is_too_large_is_a_problem() {
    let world = World::scripted(vec![]).await;
    let Daemon { api, .. } = &world.daemon().await;

    for path in DOORS {
        let refused = Api::send(api.request(Method::POST, path).body(" ".repeat((4 << 20) + 1))).await;
        assert_eq!(refused.problem(), (413, "too_large"), "{path}");
    }
}

#[tokio::test]
async fn a_body_that_never_comes_is_given_up() {
    let world = World::scripted(vec![]).await;
    let daemon = world.daemon().await;
    let address = daemon.url.trim_start_matches("http://");

    let answers = DOORS.map(|path| async move {
        let head = format!(
            "POST {path} HTTP/1.1\r\nHost: h\r\nAuthorization: Bearer {ADMIN_TOKEN}\r\nContent-Length: 4000000\r\n\r\n"
        );
        let (mut connection, mut status) = (TcpStream::connect(address).await.unwrap(), String::new());
        connection.write_all(head.as_bytes()).await.unwrap();
        BufReader::new(connection).read_line(&mut status).await.unwrap();
        status
    });

    let answers = timeout(Duration::from_secs(120), join_all(answers)).await.expect("every door answers");
    assert_eq!(answers, ["HTTP/1.1 503 Service Unavailable\r\n"; 4]);
}
