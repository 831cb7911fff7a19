//! Work that leaves the daemon: notifications and pull requests.

mod github;
mod notifications;
mod pull_requests;

use std::{io::Write, process::Stdio};

use crate::support::*;

/// Serves on a free loopback port, and gives the address as a URL.
async fn serve(router: axum::Router) -> String {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    tokio::spawn(axum::serve(listener, router).into_future());
    url
}

/// Runs a command as the admin, and gives what it printed.
fn cli(world: &World, daemon: &Daemon, arguments: &[&str], input: &str) -> String {
    let mut command = longhaul(world.dir());
    command.args(arguments).env("LONGHAUL_URL", &daemon.url).env("LONGHAUL_TOKEN", ADMIN_TOKEN);
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    let ended = child.wait_with_output().unwrap();
    assert!(ended.status.success(), "{ended:?}");
    String::from_utf8(ended.stdout).unwrap()
}

#[track_caller]
fn assert_has(text: &str, piece: &str) {
    assert!(text.contains(piece), "{piece:?} is not in:\n{text}");
}
