//! Outside agents under the same leases, waits and gates as the built-in one.

mod acp;
mod acp_faults;
mod http;
mod puppet;

use std::process::Output;

use crate::support::*;

/// The transcript's inputs, replies and results, a line each.
async fn story(daemon: &Daemon, record: &Value) -> Vec<String> {
    let line = |entry: &Value| {
        let first_line = entry["text"].as_str()?.lines().next().unwrap_or_default();
        let calls =
            entry["calls"].as_array().into_iter().flatten().map(|call| format!("[{}]", text(&call["tool"])));
        Some(format!("{}: {first_line}{}", text(&entry["type"]), calls.collect::<String>()))
    };
    daemon.api.transcript(record).await.iter().filter_map(line).collect()
}

/// What `doctor --agent outside` finds about agents and the settings.
async fn doctor(world: &World) -> Vec<(String, String)> {
    let mut command = longhaul(world.dir());
    command.args([
        "doctor",
        "--json",
        "--config",
        "settings.toml",
        "--data-dir",
        "doctor",
        "--agent",
        "outside",
    ]);
    let Output { stdout, .. } = tokio::process::Command::from(command).output().await.unwrap();
    let report: Value = serde_json::from_slice(&stdout).unwrap();
    let is_wanted =
        |it: &&Value| it["subject"] == "agent" || (it["subject"] == "settings" && it["status"] != "ok");
    let findings = report["items"].as_array().unwrap().iter().filter(is_wanted);
    findings.map(|it| (text(&it["status"]).to_owned(), text(&it["detail"]).to_owned())).collect()
}

#[tokio::test]
async fn settings_that_cannot_work_are_refused_with_the_cause() {
    let world = World::scripted(Vec::new()).await;
    for (settings, cause) in [
        ("command = ['x']", "`command` is for runtime = \"acp\", and this agent's is \"builtin\""),
        ("runtime = 'acp'", "needs a `command`"),
        ("runtime = 'acp'\ncommand = ['x']\nmodel = 'main'", "`model` is for runtime = \"builtin\""),
        ("runtime = 'http'\nurl = 'http://127.0.0.1:1'", "and a `secret`"),
        ("runtime = 'acp'\ncommand = ['x']\nenv = { KEY = '${UNSET}' }", "the daemon has no variable UNSET"),
        ("runtime = 'acp'\ncommand = ['no-such-agent']", "no-such-agent: not found"),
    ] {
        let findings = doctor(world.configure(&format!("[agents.outside]\n{settings}"))).await;
        assert!(findings[0].0 == "broken" && findings[0].1.contains(cause), "{settings}: {findings:?}");
    }
}
