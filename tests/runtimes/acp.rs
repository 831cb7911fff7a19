//! An ACP agent's way through a task.

use super::{
    doctor,
    puppet::{Memory::*, Stage, file},
    story,
};
use crate::support::*;

const ASK_FOR_SHELL: &str = "approval = { mode = 'risk', tools = ['shell', 'write_file'] }";

#[tokio::test]
async fn a1_after_a_crash_the_session_is_loaded_and_its_replay_is_not_recorded() {
    if confinement::is_skipped() {
        return;
    }
    let (stage, world) = Stage::new("").await;
    let repo = world.repo(&[("README", "x")]);
    let mut daemon = world.daemon().await;
    let checks = json!([{"name": "both", "run": "test -e one -a -e two"}]);
    let task = daemon
        .api
        .file(json!({"goal": "Work", "agent": "outside", "repo": repo.json(), "checks": checks}))
        .await;
    let mut agent = stage.prompted(Replays).await;
    assert_eq!(agent.opened["params"]["cwd"], "/workspace");
    assert!(
        agent.prompt.contains("- both: `test -e one -a -e two`") && agent.prompt.ends_with("\n\nWork"),
        "{}",
        agent.prompt
    );
    agent.say("First.").await;
    agent.did("echo 1 > one").await;
    until("the call is recorded", async || (story(&daemon, &task).await.len() == 3).then_some(())).await;

    daemon.kill();
    assert_eq!(agent.receive().await, None);
    let daemon = world.daemon().await;

    let mut agent = stage.prompted(Replays).await;
    assert_eq!(
        (&agent.opened["method"], &agent.opened["params"]["sessionId"]),
        (&json!("session/load"), &json!("s1"))
    );
    assert!(
        agent.prompt.contains("cut off by a crash") && agent.prompt.contains("echo 1 > one"),
        "{}",
        agent.prompt
    );
    agent.did("echo 2 > two").await;
    until("the call is recorded", async || (story(&daemon, &task).await.len() == 5).then_some(())).await;
    agent.call("harness_submission_request", json!({"summary": "Both are there."})).await;
    agent.say("Anything after a submission is dropped.").await;
    agent.obey_cancel().await;

    let task = daemon.api.approve_and_finish(&task).await;
    assert_eq!([repo.delivered(&task, "one"), repo.delivered(&task, "two")], ["1\n", "2\n"]);
    assert_eq!(daemon.api.submission(&task).await["summary"], "Both are there.");
    assert_eq!(
        story(&daemon, &task).await[..6],
        [
            "input: Work",
            "reply: First.[shell]",
            "call_ended: ran",
            "reply: [shell]",
            "call_ended: ran",
            "reply: [harness_submission_request]"
        ]
    );
}

#[tokio::test]
async fn a3_an_approval_outlives_agent_and_daemon_and_allows_the_repeated_request_once() {
    let (stage, world) = Stage::new(ASK_FOR_SHELL).await;
    let mut daemon = world.daemon().await;
    let task = file(&daemon).await;
    let mut agent = stage.prompted(Replays).await;
    assert_eq!(
        agent.ask("execute", json!({"command": "deploy", "description": "Ship"})).await,
        "session/cancel"
    );
    agent.send("!kill -9 $$").await;
    let wait = daemon.api.open_waits(&task, 1).await.remove(0);
    assert_eq!(
        daemon.api.task_reaches(&task, "WAITING").await["reason"]["message"],
        "Needs approval: shell deploy"
    );
    daemon.kill();
    let daemon = world.daemon().await;
    let edited = json!({"approved": true, "arguments": {"command": "other"}});
    assert_eq!(daemon.api.answer(&wait, edited).await.body["field"], "arguments");

    daemon.api.answer(&wait, json!({"approved": true, "comment": "Go ahead."})).await.ok();

    let mut agent = stage.prompted(Replays).await;
    assert!(
        agent.prompt.contains("A person approved this call") && agent.prompt.ends_with("Go ahead."),
        "{}",
        agent.prompt
    );
    assert_eq!(agent.ask("read", json!({"path": "notes"})).await, "allow_once!");
    agent.run("true").await;
    assert_eq!(
        agent.ask("execute", json!({"command": ["deploy"], "description": "Ship it"})).await,
        "allow_once!"
    );
    agent.run("true").await;
    assert_eq!(agent.ask("execute", json!({"command": "deploy"})).await, "session/cancel");
    agent.stop("cancelled").await;
    daemon
        .api
        .answer(
            &daemon.api.open_waits(&task, 1).await[0],
            json!({"approved": false, "comment": "Once is enough."}),
        )
        .await
        .ok();

    let mut agent = stage.prompted(Replays).await;
    assert!(
        agent.prompt.starts_with("About your call shell") && agent.prompt.contains("Once is enough."),
        "{}",
        agent.prompt
    );
    assert_eq!(agent.ask("edit", json!({"path": "notes"})).await, "session/cancel");
    agent.stop("cancelled").await;
    assert_eq!(daemon.api.open_waits(&task, 1).await[0]["request"]["reason"], "`write_file` needs approval.");
}

#[tokio::test]
async fn a4_a_model_error_that_ends_the_turn_normally_is_an_empty_change_that_the_checks_judge() {
    let (stage, world) = Stage::new("").await;
    let daemon = world.daemon().await;
    let (repo, checks) = (world.repo(&[("README", "x")]), json!([{"name": "made", "run": "test -e made"}]));
    let task = daemon
        .api
        .file(json!({"goal": "Work", "agent": "outside", "repo": repo.json(), "checks": checks}))
        .await;

    stage.prompted(Replays).await.finish("Error: HTTP 400").await;

    let mut agent = stage.prompted(SaysYesToAnyId).await;
    let submission = daemon.api.submission(&task).await;
    assert_eq!((&submission["files"], &submission["gates"][0]["status"]), (&json!([]), &json!("FAILED")));
    assert_eq!(agent.opened["method"], "session/new");
    assert!(
        agent.prompt.contains("<record>\nUser: Work\nAgent: Error: HTTP 400\n</record>"),
        "{}",
        agent.prompt
    );
    agent.send("!echo unreported > made").await;
    agent.finish("Made.").await;
    assert_eq!(repo.delivered(&daemon.api.approve_and_finish(&task).await, "made"), "unreported\n");
}

#[tokio::test]
async fn l7_the_tool_server_has_no_verb_that_approves_and_its_token_opens_nothing_else() {
    let (stage, world) = Stage::new("").await;
    let daemon = world.daemon().await;
    let task = file(&daemon).await;
    let mut agent = stage.prompted(Replays).await;
    let token = agent.token();

    let listed = agent.ask_tools(&token, "tools/list", json!({})).await.unwrap();
    let names: Vec<_> =
        listed["result"]["tools"].as_array().unwrap().iter().map(|tool| text(&tool["name"])).collect();
    assert_eq!(
        names.join(" ").replace("harness_", ""),
        "task_manage wait context_get fact_record decision_propose evidence_record submission_request"
    );
    assert_eq!(agent.call("shell", json!({"command": "true"})).await["error"]["code"], -32602);
    assert_eq!(
        agent.call("harness_task_manage", json!({"action": "complete"})).await["result"]["isError"],
        true
    );
    assert_eq!(agent.ask_tools(ADMIN_TOKEN, "tools/list", json!({})).await, None);
    assert_eq!(daemon.api.with_token(&token).get("/v1/tasks").await.status, 401);

    agent.call("harness_wait", json!({"question": "Which colour?"})).await;
    agent.obey_cancel().await;
    daemon.api.answer(&daemon.api.open_waits(&task, 1).await[0], json!({"value": "Blue"})).await.ok();

    let mut agent = stage.prompted(Refuses).await;
    assert!(
        agent.prompt.contains("no longer remember") && agent.prompt.ends_with("A person answered: Blue"),
        "{}",
        agent.prompt
    );
    assert_eq!(agent.ask_tools(&token, "tools/list", json!({})).await, None);
    agent.finish("Blue it is.").await;
    daemon.api.task_reaches(&task, "DONE").await;
}

#[tokio::test]
async fn a_handler_blocks_a_request_and_guidance_and_the_allowance_end_a_turn_between_calls() {
    let block = r#"['sh', '-c', 'echo "{\"decision\": \"block\", \"reason\": \"Not on Fridays.\"}"']"#;
    let (stage, world) = Stage::new(&format!(
        "slice = {{ steps = 2 }}\nhandlers = [{{ name = 'no', tools = ['shell'], command = {block} }}]"
    ))
    .await;
    let daemon = world.daemon().await;
    let task = file(&daemon).await;

    let mut agent = stage.prompted(Replays).await;
    assert_eq!(agent.ask("execute", json!({"command": "deploy"})).await, "session/cancel");
    assert_eq!(agent.receive().await.unwrap()["result"]["outcome"]["optionId"], "reject_once!");
    agent.stop("cancelled").await;

    let mut agent = stage.prompted(Replays).await;
    assert!(agent.prompt.contains("Not on Fridays."), "{}", agent.prompt);
    daemon.api.guide(&task, "Be brief.").await.ok();
    agent.did("true").await;
    agent.obey_cancel().await;

    let mut agent = stage.prompted(Replays).await;
    assert!(agent.prompt.contains("Be brief.") && !agent.prompt.contains("Fridays"), "{}", agent.prompt);
    agent.did("true").await;
    agent.did("true").await;
    agent.obey_cancel().await;

    let agent = stage.prompted(Replays).await;
    assert!(agent.prompt.starts_with("Go on from where you were."), "{}", agent.prompt);
    agent.finish("Done.").await;
    daemon.api.task_reaches(&task, "DONE").await;
}

#[tokio::test]
async fn the_doctor_sends_one_prompt() {
    let (stage, world) = Stage::new("").await;
    let (findings, ()) =
        tokio::join!(doctor(&world), async { stage.prompted(Replays).await.finish("ready").await });
    assert_eq!(findings, [("ok".to_owned(), "outside answered: ready".to_owned())]);
}
