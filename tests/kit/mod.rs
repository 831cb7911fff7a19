//! What an agent brings to its work: workspace files, skills, MCP servers and the host's hooks.

mod files;
mod hooks;
mod mcp;
mod mcp_http;
mod skills;

use std::{fs, path::Path};

use axum::Router;
use tokio_util::task::AbortOnDropHandle;

use crate::support::{Answer, Daemon, Seen, Value, World, json, text};

fn put(dir: &Path, files: &[(&str, &str)]) {
    for (name, content) in files {
        let path = dir.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
}

fn skill(name: &str, description: &str, body: &str) -> String {
    format!("---\nname: {name}\ndescription: {description}\n---\n{body}\n")
}

fn load(name: &str) -> Answer {
    Answer::call("skill_load", json!({"name": name}))
}

/// Runs an execution to its end. `more` holds other fields of the request.
async fn run(daemon: &Daemon, mut more: Value) -> Value {
    more["input"] = "Work".into();
    let execution = daemon.api.post("/v1/executions", more).await.ok();
    daemon.api.execution_reaches(&execution, "DONE").await
}

async fn entries(daemon: &Daemon, record: &Value, kind: &str) -> Vec<Value> {
    daemon.api.transcript(record).await.into_iter().filter(|entry| entry["type"] == kind).collect()
}

async fn notices(daemon: &Daemon, record: &Value) -> Vec<String> {
    entries(daemon, record, "notice").await.iter().map(|entry| text(&entry["text"]).to_owned()).collect()
}

/// The tool results in the model's latest request.
fn results(world: &World) -> Vec<String> {
    world.provider.requests().last().unwrap().results.clone()
}

fn tools_like<'a>(request: &'a Seen, start: &str) -> Vec<&'a str> {
    request.tools.iter().map(String::as_str).filter(|name| name.starts_with(start)).collect()
}

/// The lines of the prompt's list of skills.
fn listed_skills(request: &Seen) -> Vec<&str> {
    let section = request.system.split("# Skills\n").nth(1).unwrap_or_default().lines();
    section.skip_while(|line| !line.starts_with("- ")).map_while(|line| line.strip_prefix("- ")).collect()
}

/// Serves on loopback until the handle is dropped.
async fn serve(router: Router) -> (String, AbortOnDropHandle<()>) {
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    (url, AbortOnDropHandle::new(tokio::spawn(async { axum::serve(listener, router).await.unwrap() })))
}

#[tokio::test]
async fn settings_that_could_not_work_stop_the_daemon_with_the_cause() {
    let world = World::scripted(vec![]).await;
    let cases = [
        ("handlers = [{ name = 'h' }]", "agents.default.handlers: h needs either `command` or `url`"),
        ("context_sources = [{ name = 'c', url = 'u', tools = [] }]", "c is no handler"),
        ("mcp.servers.s.args = []", "the server s needs either `command` or `url`"),
        ("tool_rules.deny = ['shell(rm *)']", "would never match"),
        ("files.sources = [{ git = 'https://me:key@localhost/r' }]", "git: must not hold credentials"),
    ];
    for (settings, cause) in cases {
        let output = world.configure(settings).serve("host-a").output().unwrap();
        let said = String::from_utf8_lossy(&output.stderr);
        assert!(!output.status.success() && said.contains(cause), "{said}");
    }
}
