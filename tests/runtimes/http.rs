//! An agent service, as the documented contract describes it.

use std::{fs, process::Stdio, time::Duration};

use axum::{
    Json, Router,
    http::{HeaderMap, StatusCode},
    routing::post,
};
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    net::TcpListener,
    sync::{mpsc, oneshot},
    time::timeout,
};

use super::doctor;
use crate::support::*;

const SECRET: &str = "open-sesame-open-sesame";

struct Asked {
    headers: HeaderMap,
    body: Value,
    answer: oneshot::Sender<(StatusCode, String)>,
}

impl Asked {
    fn answer(self, status: u16, body: impl ToString) {
        self.answer.send((StatusCode::from_u16(status).unwrap(), body.to_string())).unwrap();
    }
}

/// A service whose requests the test answers.
struct Service(mpsc::UnboundedReceiver<Asked>);

impl Service {
    async fn new(more: &str) -> (Self, World) {
        let (sender, requests) = mpsc::unbounded_channel();
        let chat = async move |headers: HeaderMap, Json(body): Json<Value>| {
            let (answer, answered) = oneshot::channel();
            let _ = sender.send(Asked { headers, body, answer });
            answered.await.unwrap_or_default()
        };
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let world = World::scripted(Vec::new()).await;
        configure(&world, &format!("http://{}", listener.local_addr().unwrap()), more);
        tokio::spawn(axum::serve(listener, Router::new().route("/v1/chat", post(chat))).into_future());
        (Self(requests), world)
    }

    async fn asked(&mut self) -> Asked {
        timeout(Duration::from_secs(60), self.0.recv()).await.expect("no request came").unwrap()
    }
}

fn configure(world: &World, url: &str, more: &str) {
    world.configure(&format!(
        "[agents.outside]\nruntime = 'http'\nurl = '{url}'\nsecret = '{SECRET}'\n{more}"
    ));
}

#[tokio::test]
async fn l7_a_service_cannot_approve_and_gets_its_state_and_results_back_and_the_same_key_after_a_crash() {
    let (mut service, world) = Service::new("approval = { mode = 'risk', tools = ['shell'] }").await;
    let (mut daemon, repo) = (world.daemon().await, world.repo(&[("README", "x")]));
    let task = daemon.api.file(json!({"goal": "Work", "agent": "outside", "repo": repo.json()})).await;
    let first = service.asked().await;
    assert_eq!(first.headers["authorization"], format!("Bearer {SECRET}").as_str());
    assert_eq!(
        (&first.body["input"], &first.body["state"]),
        (&json!([{"type": "message", "text": "Work"}]), &Value::Null)
    );
    let first_key = first.headers["idempotency-key"].clone();
    let calls = json!([
        {"id": "a", "name": "shell", "arguments": {"command": "echo hi >> made"}},
        {"id": "b", "name": "approve", "arguments": {}},
    ]);
    let usage = json!({"input_tokens": 7, "output_tokens": 3});
    first.answer(200, json!({"outcome": "continue", "tool_calls": calls, "state": {"n": 1}, "usage": usage}));
    daemon.api.answer(&daemon.api.open_waits(&task, 1).await[0], json!({"approved": true})).await.ok();
    let second = service.asked().await;

    daemon.kill();
    let daemon = world.daemon().await;

    let again = service.asked().await;
    assert_eq!(
        (&again.body, &again.headers["idempotency-key"]),
        (&second.body, &second.headers["idempotency-key"])
    );
    assert_ne!(again.headers["idempotency-key"], first_key);
    assert_eq!((&again.body["state"], &again.body["input"][0]["call_id"]), (&json!({"n": 1}), &json!("a")));
    assert_eq!(
        again.body["input"][1],
        json!({"type": "tool_result", "call_id": "b", "text": "Error: there is no tool named \"approve\".", "is_error": true})
    );
    again.answer(200, json!({"outcome": "done", "messages": ["Made it."]}));
    let task = daemon.api.approve_and_finish(&task).await;
    assert_eq!(
        (repo.delivered(&task, "made"), &task["usage"]["input_tokens"]),
        ("hi\n".to_owned(), &json!(7))
    );
}

#[tokio::test]
async fn each_slice_is_one_request_with_a_key_of_its_own() {
    let (mut service, world) = Service::new("").await;
    let Daemon { api, .. } = &world.daemon().await;
    let execution = api
        .post("/v1/executions", json!({"input": "Work", "agent": "outside", "auto_resume": false}))
        .await
        .ok();
    let (slices, mut keys) =
        (format!("/v1/executions/{}/slices", id(&execution)), std::collections::HashSet::new());

    for (said, outcome) in
        [("continue", "CONTINUATION_REQUIRED"), ("continue", "CONTINUATION_REQUIRED"), ("done", "DONE")]
    {
        let serve = async {
            let asked = service.asked().await;
            assert!(keys.insert(asked.headers["idempotency-key"].clone()));
            asked.answer(200, json!({"outcome": said}));
        };
        assert_eq!(tokio::join!(api.post(&slices, json!({})), serve).0.ok()["outcome"], outcome);
    }
}

#[tokio::test]
async fn each_way_in_which_a_service_fails_is_named() {
    let (mut service, world) = Service::new("timeout = '3s'").await;
    let daemon = world.daemon().await;
    let file = async || daemon.api.file(json!({"goal": "Work", "agent": "outside", "review": false})).await;
    for (status, body, state, cause) in [
        (401, "Wrong secret", "BLOCKED", "answered 401 Unauthorized: Wrong secret"),
        (403, SECRET, "BLOCKED", "answered 403 Forbidden: [key]"),
        (200, "<html>", "BLOCKED", "it is not JSON: \"<html>\""),
        (200, r#"{"outcome": "done", "message": "x"}"#, "BLOCKED", "unknown field `message`"),
        (200, r#"{"outcome": "failed", "messages": ["No quota."]}"#, "BLOCKED", "gave up: No quota."),
        (503, "Busy", "WAITING", "answered 503 Service Unavailable: Busy"),
    ] {
        let task = file().await;
        service.asked().await.answer(status, body);
        let reason = daemon.api.task_reaches(&task, state).await["reason"].clone();
        assert!(text(&reason["message"]).contains(cause), "{reason}");
    }

    let task = file().await;
    let _hung = service.asked().await;
    service.asked().await.answer(200, json!({"outcome": "done"}));
    daemon.api.task_reaches(&task, "DONE").await;
    assert!(daemon.log().contains("The service of the agent outside gave no answer in 3s."));
}

#[tokio::test]
async fn the_example_service_takes_a_command_line_through_the_doctor_and_a_task() {
    let world = World::scripted(Vec::new()).await;
    let agent = r#"case $1 in
        *'Result of'*) echo Made it. ;;
        *'one word: ready'*) echo ready ;;
        *) echo 'CALL {"name": "write_file", "arguments": {"path": "made", "content": "hi"}}' ;;
    esac"#;
    fs::write(world.path("agent.sh"), agent).unwrap();
    let mut command = tokio::process::Command::new("python3");
    command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/examples/agent_service.py"));
    command.args(["--port", "0", "--", "sh", "agent.sh", "{prompt}"]).env("AGENT_SECRET", SECRET);
    let mut service =
        command.current_dir(world.dir()).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
    let url = BufReader::new(service.stdout.take().unwrap()).lines().next_line().await.unwrap().unwrap();
    configure(&world, &url, "");

    assert_eq!(Api::new(&url, "wrong").post("/v1/chat", json!({})).await.status, 401);
    assert_eq!(doctor(&world).await, [("ok".to_owned(), "outside answered: ready".to_owned())]);
    let (daemon, repo) = (world.daemon().await, world.repo(&[("README", "x")]));
    let task = daemon.api.file(json!({"goal": "Work", "agent": "outside", "repo": repo.json()})).await;
    assert_eq!(repo.delivered(&daemon.api.approve_and_finish(&task).await, "made"), "hi");
}
