//! An ACP agent that misbehaves fails its own slice, and nothing else.

use super::{
    puppet::{KEY, Memory::*, Stage, file},
    story,
};
use crate::support::*;

#[tokio::test]
async fn a2_an_agent_that_ignores_a_cancel_is_killed_with_its_children() {
    if confinement::is_skipped() {
        return;
    }
    let (stage, world) = Stage::new("grace = '200ms'\napproval = { mode = 'step' }").await;
    let daemon = world.daemon().await;
    let task = file(&daemon).await;
    let mut agent = stage.prompted(Replays).await;
    agent.send("!trap '' TERM; echo kept > file; setsid sleep 600 &").await;

    assert_eq!(agent.ask("execute", json!({"command": "deploy"})).await, "session/cancel");

    while agent.receive().await.is_some() {}
    daemon.api.task_reaches(&task, "WAITING").await;
    let last = story(&daemon, &task).await.pop().unwrap();
    assert_eq!(last, "notice: The agent did not stop within 200ms of a cancel, so it is killed.");

    daemon.api.answer(&daemon.api.open_waits(&task, 1).await[0], json!({"approved": false})).await.ok();
    let mut agent = stage.prompted(Replays).await;
    agent.send(r#"!setsid sleep 600 & echo "\"$(cat file)\"" >&3"#).await;
    assert_eq!(agent.receive().await, Some(json!("kept")));
    daemon.api.tell(&task, "cancel").await.ok();
    while agent.receive().await.is_some() {}
}

#[tokio::test]
async fn a_crash_garbage_and_a_hang_are_each_named_and_the_third_blocks_the_task_until_a_retry() {
    let (stage, world) = Stage::new("timeout = '3s'").await;
    let daemon = world.daemon().await;
    let task = file(&daemon).await;

    let mut agent = stage.prompted(Replays).await;
    agent.did("true").await;
    agent.send("!echo 'Out of memory' >&2; exit 1").await;
    stage.prompted(Replays).await.send("!yes '<html>'").await;
    let _hung = stage.prompted(Replays).await;

    assert_eq!(
        daemon.api.task_reaches(&task, "BLOCKED").await["reason"]["message"],
        "The agent outside was silent for 3s."
    );
    let transcript = daemon.api.transcript(&task).await;
    let notices: Vec<_> =
        transcript.iter().filter(|it| it["type"] == "notice").map(|it| text(&it["text"])).collect();
    assert_eq!(
        notices[0],
        "The agent outside exited before it had answered. Its error output ends:\nOut of memory"
    );
    assert!(
        notices[1].contains("something other than ACP. Its last line was not JSON-RPC: \"<html>\""),
        "{notices:?}"
    );

    daemon.api.tell(&task, "retry").await.ok();
    stage.prompted(Replays).await.finish("Done.").await;
    daemon.api.task_reaches(&task, "DONE").await;
}

#[tokio::test]
async fn an_agents_key_is_in_neither_the_journal_nor_the_reason_nor_the_log() {
    let (stage, world) = Stage::new("").await;
    let daemon = world.daemon().await;
    let task = file(&daemon).await;

    let mut agent = stage.prompted(Replays).await;
    agent.did(&format!("true {KEY}")).await;
    agent.send("!echo Bad key $API_KEY >&2; exit 1").await;
    let mut second = stage.prompted(Replays).await;
    second.say(&format!("Not with {KEY}.")).await;
    second.stop("refusal").await;

    assert_eq!(
        daemon.api.task_reaches(&task, "BLOCKED").await["reason"]["message"],
        "The agent refused to go on. Not with [key]."
    );
    let shown = format!("{:?}{}", daemon.api.transcript(&task).await, daemon.log());
    assert!(shown.contains("Bad key [key]") && !shown.contains(KEY), "{shown}");
}

#[tokio::test]
async fn a_long_refusal_is_shortened_for_the_reason() {
    let (stage, world) = Stage::new("").await;
    let daemon = world.daemon().await;
    let task = file(&daemon).await;

    let mut agent = stage.prompted(Replays).await;
    agent.say(&"no".repeat(5000)).await;
    agent.stop("refusal").await;

    let blocked = daemon.api.task_reaches(&task, "BLOCKED").await;
    assert_eq!(
        text(&blocked["reason"]["message"]),
        format!("The agent refused to go on. {0}\n[... 9400 bytes omitted ...]\n{0}", "no".repeat(150))
    );
}

#[tokio::test]
async fn an_agent_that_is_not_signed_in_blocks_its_task_at_once_and_its_ways_are_listed() {
    let (stage, world) = Stage::new("ledger_tools = false").await;
    let daemon = world.daemon().await;
    let task = file(&daemon).await;

    let mut agent = stage.started().await;
    let hello = agent.receive().await.unwrap();
    agent
        .answer(
            &hello["id"],
            json!({"protocolVersion": 1, "authMethods": [{"id": "api-key", "name": "Key"}]}),
        )
        .await;
    let new = agent.receive().await.unwrap();
    agent.fail(&new["id"], -32000, "Authentication required").await;
    agent.send("!exit").await;

    assert_eq!(new["params"]["mcpServers"], json!([]));
    assert_eq!(
        daemon.api.task_reaches(&task, "BLOCKED").await["reason"]["message"],
        "The agent is not signed in: Authentication required. Give it its key in `env`, or set `auth_method` to one of [\"api-key\"]."
    );
}

#[tokio::test]
async fn what_is_unknown_is_declined_and_an_endless_line_a_misfit_and_another_version_are_named() {
    let (stage, world) = Stage::new("").await;
    let daemon = world.daemon().await;
    let task = file(&daemon).await;

    let mut agent = stage.prompted(Replays).await;
    let params =
        json!({"sessionId": "s1", "update": {"sessionUpdate": "of_the_future"}, "path": "/etc/passwd"});
    agent.send(json!({"jsonrpc": "2.0", "method": "session/update", "params": params})).await;
    agent.answer(&json!("never asked"), json!({})).await;
    for (method, code) in [("fs/read_text_file", -32601), ("session/request_permission", -32602)] {
        agent.send(json!({"jsonrpc": "2.0", "id": 7, "method": method, "params": params})).await;
        assert_eq!(agent.receive().await.unwrap()["error"]["code"], code);
    }
    agent.send("!cat /dev/zero").await;
    stage.prompted(Replays).await.stop("bored").await;
    let mut agent = stage.started().await;
    let hello = agent.receive().await.unwrap();
    agent.answer(&hello["id"], json!({"protocolVersion": 2})).await;
    agent.send("!exit").await;

    let reason = &daemon.api.task_reaches(&task, "BLOCKED").await["reason"];
    assert!(text(&reason["message"]).contains("version 1 but peer negotiated 2"), "{reason}");
    let story = story(&daemon, &task).await;
    assert_eq!(story[1], "notice: The agent outside wrote a line of over 16777216 bytes.");
    assert!(
        story[2].contains("to session/prompt that does not fit: stopReason: unknown variant `bored`"),
        "{story:?}"
    );
}
