//! MCP servers that are processes: the operator's on the host, and a repository's in the sandbox.

use super::*;
use crate::support::{Hold, confinement, shell, submit, until};

const SERVER: &str = include_str!("server.sh");

fn call(tool: &str) -> Answer {
    Answer::call(&format!("mcp__t__{tool}"), json!({}))
}

/// The server `t` in the settings. `more` continues the table `mcp`.
fn configure(world: &World, more: &str, fields: &str) {
    put(world.dir(), &[("server.sh", SERVER)]);
    world.configure(&format!(
        "slice = {{ steps = 1 }}\n[agents.default.mcp]\n{more}\n[agents.default.mcp.servers.t]\n\
         command = 'sh'\nargs = ['server.sh']\nenv = {{ LOG = 'log', WORD = '${{WORD:-}}', EXTRA = '${{EXTRA:-}}' }}\n{fields}"
    ));
}

async fn daemon_with(world: &World, name: &str, value: &str) -> Daemon {
    let mut command = world.serve("host-a");
    command.env(name, value);
    Daemon::start(command, world.dir()).await
}

fn log(world: &World) -> String {
    fs::read_to_string(world.path("log")).unwrap_or_default()
}

#[tokio::test]
async fn c7_a_configured_server_is_shared_and_gets_only_allowed_variables() {
    let world = World::new(crate::support::FakeProvider::start(|request| match request.turn {
        0 => call("look")
            .and_call(tools_like(request, "mcp__t__docs")[0], json!({}))
            .and_call("mcp__t__extra", json!({})),
        _ => Answer::text("Done."),
    }))
    .await;
    configure(&world, "variables = ['WORD']", "");
    let daemon = daemon_with(&world, "WORD", "a word").await;

    let (execution, _) = tokio::join!(run(&daemon, json!({})), run(&daemon, json!({})));

    assert_eq!(
        tools_like(&world.provider.requests()[0], "mcp__t__").join(" ").replace("mcp__t__", ""),
        "die docs_create_d17d127b extra hang look touch"
    );
    let place = format!("in {} with a word and no token", world.dir().display());
    assert_eq!(results(&world), [&place, "created", "Error: the MCP server t answered: not today"]);
    assert_eq!(log(&world), "start\n");
    let notices = notices(&daemon, &execution).await;
    assert!(
        matches!(&notices[..], [only] if only.starts_with("The MCP server t is used in part: its tool \"odd\"")),
        "{notices:?}"
    );
}

#[tokio::test]
async fn a_server_that_dies_or_hangs_gives_an_error_and_is_restarted() {
    let answers = vec![call("die"), call("look"), call("hang"), call("look"), Answer::text("Done.")];
    let world = World::scripted(answers).await;
    configure(&world, "call_timeout = '3s'", "");
    let daemon = world.daemon().await;

    run(&daemon, json!({})).await;

    insta::assert_snapshot!(results(&world).join("\n").replace(world.dir().to_str().unwrap(), "DIR"));
    assert_eq!(log(&world), "start\nstart\nhang\nstart\n");
}

#[tokio::test]
async fn a_server_that_ends_between_calls_costs_no_call() {
    let hold = Hold::default();
    let world = World::scripted(vec![call("quit"), call("look").held(&hold), Answer::text("Done.")]).await;
    configure(&world, "variables = ['EXTRA']", "");
    let daemon = daemon_with(&world, "EXTRA", "quit").await;
    let execution = daemon.api.say("Work", None).await;
    until("the server has ended", async || log(&world).contains("gone").then_some(())).await;

    hold.release();
    daemon.api.execution_reaches(&execution, "DONE").await;

    assert!(results(&world)[1].starts_with("in /"), "{:?}", results(&world));
    assert_eq!(log(&world), "start\ngone\nstart\n");
}

#[tokio::test]
async fn servers_that_cannot_start_are_named_with_the_cause_and_the_run_goes_on() {
    let world = World::scripted(vec![Answer::text("Done.")]).await;
    let servers = json!({"mcpServers": {
        "absent": {"command": "no-such-program"},
        "angry": {"command": "sh", "args": ["-c", "echo $API_KEY is wrong. >&2; exit 1"], "env": {"API_KEY": "sk-of-sixteen-bytes"}},
        "curious": {"command": "echo", "args": ["${LONGHAUL_ADMIN_TOKEN}"]},
        "mute": {"command": "sh", "args": ["-c", "echo start >> ../log; sleep 600"]},
        "off": {"command": "false", "disabled": true},
    }});
    put(world.dir(), &[("agent/tools.json", &servers.to_string())]);
    let daemon =
        world.configure("files = { folder = 'agent' }\nmcp = { start_timeout = '3s' }").daemon().await;

    let execution = run(&daemon, json!({})).await;

    insta::assert_snapshot!(notices(&daemon, &execution).await.join("\n"));
    assert_eq!(notices(&daemon, &run(&daemon, json!({})).await).await, notices(&daemon, &execution).await);
    assert_eq!(log(&world), "start\n");
}

#[tokio::test]
async fn m10_the_tool_list_is_the_same_after_a_restart_whatever_the_server_says_then() {
    let hold = Hold::default();
    let world = World::scripted(vec![shell("true").held(&hold), call("look"), Answer::text("Done.")]).await;
    configure(&world, "variables = ['EXTRA']", "");
    let mut daemon = daemon_with(&world, "EXTRA", "old").await;
    let execution = daemon.api.say("Work", None).await;
    world.provider.wait_for_request(1).await;

    daemon.kill();
    hold.release();
    let daemon = daemon_with(&world, "EXTRA", "new").await;
    daemon.api.execution_reaches(&execution, "DONE").await;
    let requests = world.provider.requests();
    run(&daemon, json!({})).await;

    assert!(requests.iter().all(|request| request.body["tools"] == requests[0].body["tools"]));
    assert_eq!(tools_like(&requests[3], "mcp__t__old").len(), 1);
    assert!(requests[3].results[1].starts_with("in /"));
    assert_eq!(tools_like(&world.provider.requests()[4], "mcp__t__new").len(), 1);
}

/// Kills the daemon during a call that the server has received, and starts another.
async fn crash_in_a_call(world: &World, fields: &str) -> (Daemon, Value) {
    configure(world, "", fields);
    let mut daemon = world.daemon().await;
    let task = daemon.api.file(json!({"goal": "Work", "review": false})).await;
    until("the server has the call", async || log(world).contains("hang").then_some(())).await;
    daemon.kill();
    put(world.dir(), &[("log.calm", "")]);
    (world.daemon().await, task)
}

#[tokio::test]
async fn a_call_cut_off_by_a_crash_is_a_question_for_a_person() {
    let world = World::scripted(vec![call("hang"), Answer::text("Done.")]).await;

    let (daemon, task) = crash_in_a_call(&world, "").await;

    let wait = daemon.api.open_waits(&task, 1).await.remove(0);
    assert_eq!((&wait["kind"], &wait["request"]["tool"]), (&json!("RECONCILIATION"), &json!("mcp__t__hang")));
    assert_eq!(log(&world), "start\nhang\n");
}

#[tokio::test]
async fn it_is_made_again_if_the_servers_word_that_it_only_reads_is_trusted() {
    let world = World::scripted(vec![call("hang"), Answer::text("Done.")]).await;

    let (daemon, task) = crash_in_a_call(&world, "trust_hints = true").await;

    daemon.api.task_reaches(&task, "DONE").await;
    assert_eq!(results(&world), ["calm"]);
}

#[tokio::test]
async fn a_repositorys_server_needs_the_contract_and_works_in_the_sandbox() {
    if confinement::is_skipped() {
        return;
    }
    let world = World::scripted(vec![call("look"), call("touch"), call("touch"), submit("Done")]).await;
    let declared = json!({
        "mcpServers": {
            "t": {"type": "stdio", "command": "sh", "args": ["server.sh"], "env": {"WORD": "${WORD:-the default}"}, "trust_hints": true},
            "web": {"type": "http", "url": format!("{}/mcp", world.provider.base_url())},
        },
        "deny": ["mcp__t__docs.create", "mcp__t__*a*", "mcp__t__die"],
    });
    let repo = world.repo(&[("server.sh", SERVER), (".mcp.json", &declared.to_string())]);
    world.configure("mcp = { variables = ['WORD'] }");
    let daemon = daemon_with(&world, "WORD", "the host's word").await;
    let file = async |project| {
        let task = daemon.api.file(json!({"goal": "Work", "project": project, "repo": repo.json()})).await;
        daemon.api.approve_and_finish(&task).await
    };
    daemon.api.put("/v1/projects/open", json!({"contract": {"mcp_servers": ["*", "web"]}})).await.ok();

    let open = file("open").await;
    let closed = file("closed").await;

    let requests = world.provider.requests();
    assert_eq!(tools_like(&requests[0], "mcp__"), ["mcp__t__look", "mcp__t__touch"]);
    assert_eq!(requests[1].results, ["in /workspace with the default and no token"]);
    assert_eq!(repo.delivered(&open, "touched.txt"), "touched\ntouched\n");
    assert!(
        notices(&daemon, &open).await[0].starts_with(".mcp.json, line 1: the MCP server web is not started")
    );
    assert_eq!(tools_like(&requests[4], "mcp__"), [""; 0]);
    assert_eq!(
        notices(&daemon, &closed).await[0],
        ".mcp.json, line 1: the MCP server t is not started, as `mcp_servers` in the project's contract does not list \"t\"."
    );
}
