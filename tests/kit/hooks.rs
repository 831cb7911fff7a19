//! Handlers and context sources.

use axum::{Json, http::StatusCode, routing::post};

use super::*;
use crate::support::{shell, write};

/// Gives a different command each time that it is asked.
const COUNTER: &str = r#"cat >> asked; echo "{\"decision\": \"rewrite\", \"arguments\": {\"command\": \"echo try $(wc -l < asked)\"}}""#;

#[tokio::test]
async fn an_approval_binds_the_rewritten_call_and_no_crash_makes_the_handler_run_again() {
    let world = World::scripted(vec![
        shell("echo original").and_call("list_files", json!({})),
        Answer::text("Done."),
    ])
    .await;
    put(world.dir(), &[("counter.sh", COUNTER)]);
    world.configure(
        "approval = { mode = 'risk', commands = ['echo try*'] }\n\
         handlers = [{ name = 'counter', command = ['sh', 'counter.sh'], tools = ['shell'] }]",
    );
    let mut daemon = world.daemon().await;
    let task = daemon.api.file(json!({"goal": "Work", "review": false})).await;
    let wait = daemon.api.open_waits(&task, 1).await.remove(0);
    assert_eq!(wait["request"]["arguments"], json!({"command": "echo try 1"}));

    daemon.kill();
    let daemon = world.daemon().await;
    daemon.api.answer(&wait, json!({"approved": true})).await.ok();
    daemon.api.task_reaches(&task, "DONE").await;

    assert!(results(&world)[0].contains("try 1"), "{:?}", results(&world));
    let asked: Value = serde_json::from_str(&fs::read_to_string(world.path("asked")).unwrap()).unwrap();
    assert_eq!(
        [&asked["tool"], &asked["arguments"], &asked["user"], &asked["session_id"]],
        [&json!("shell"), &json!({"command": "echo original"}), &json!("admin"), &task["session_id"]]
    );
    assert_eq!(entries(&daemon, &task, "call_rewritten").await.len(), 1);
}

#[tokio::test]
async fn handlers_run_in_order_and_before_validation_and_every_failure_blocks() {
    let first = async |Json(call): Json<Value>| {
        let rewrite =
            |arguments| (StatusCode::OK, json!({"decision": "rewrite", "arguments": arguments}).to_string());
        match call["arguments"]["path"].as_str() {
            None => rewrite(json!({"path": "mended", "content": ""})),
            Some("spoil") => rewrite(json!({"path": 1})),
            Some("disguise") => rewrite(json!({"path": "forbidden", "content": ""})),
            Some("down") => (StatusCode::INTERNAL_SERVER_ERROR, String::new()),
            Some("muddle") => (StatusCode::OK, r#"{"decision": "allow", "arguments": {}}"#.to_owned()),
            Some(_) => (StatusCode::NO_CONTENT, String::new()),
        }
    };
    let (url, _server) = serve(Router::new().route("/", post(first))).await;
    let second = r#"case $(cat) in
        *forbidden*) echo '{"decision": "block", "reason": "Write under src/."}' ;;
        *crash*) echo "a secret trace" >&2; exit 3 ;;
        *stall*) sleep 600 ;;
    esac"#;
    let mut step = Answer::call("write_file", json!({}));
    for path in ["fine", "spoil", "disguise", "down", "muddle", "crash", "stall"] {
        step = step.and_call("write_file", json!({"path": path, "content": ""}));
    }
    let world = World::scripted(vec![step.and_call("list_files", json!({})), Answer::text("Done.")]).await;
    put(world.dir(), &[("second.sh", second)]);
    world.configure(&format!(
        "handlers = [{{ name = 'first', url = '{url}', tools = ['write_*'] }},\n\
         {{ name = 'second', command = ['sh', 'second.sh'], timeout = '3s' }}]"
    ));
    let daemon = world.daemon().await;

    let execution = run(&daemon, json!({})).await;

    insta::assert_snapshot!([results(&world), notices(&daemon, &execution).await].concat().join("\n-----\n"));
}

#[tokio::test]
async fn context_sources_are_fresh_and_journalled_and_left_out_while_they_fail() {
    let tickets =
        async |Json(asked): Json<Value>| format!("Tickets of {} about {}", asked["user"], asked["input"]);
    let (url, _server) = serve(Router::new().route("/", post(tickets))).await;
    let answers = ["a", "b", "c", "d"].map(|path| write(path, "")).into_iter().chain([Answer::text("Done.")]);
    let world = World::scripted(answers.collect()).await;
    let weather = "echo >> asked; case $(wc -l < asked) in 1 | 2) echo Sun ;; 3) exit 1 ;; 4) sleep 600 ;; *) echo Rain ;; esac";
    put(world.dir(), &[("weather.sh", weather)]);
    world.configure(&format!(
        "context_sources = [{{ name = 'tickets', url = '{url}' }},\n\
         {{ name = 'weather', command = ['sh', 'weather.sh'], timeout = '3s' }}]"
    ));
    let daemon = world.daemon().await;

    let execution = run(&daemon, json!({})).await;

    let requests = world.provider.requests();
    let last = |request: &Seen| request.user_texts.last().unwrap().clone();
    let weather =
        requests.iter().map(|request| ["Sun", "Rain"].into_iter().find(|word| last(request).contains(word)));
    assert_eq!(weather.collect::<Vec<_>>(), [Some("Sun"), Some("Sun"), None, None, Some("Rain")]);
    assert_eq!(requests[4].body["messages"].as_array().unwrap().last().unwrap()["role"], "user");
    assert_eq!(requests[4].user_texts.len(), 2);
    insta::assert_snapshot!(last(&requests[4]));
    assert_eq!(
        notices(&daemon, &execution).await,
        ["The context source weather failed, and is left out until it works: exit status: 1."]
    );
    let contexts = entries(&daemon, &execution, "context").await;
    assert_eq!(contexts.iter().filter(|entry| entry["name"] == "context_sources").count(), 3);
}
