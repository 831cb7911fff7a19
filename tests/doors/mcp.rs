//! The MCP door, with the official Python SDK.

use std::{
    path::{Path, PathBuf},
    process::Stdio,
};

use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader, Lines},
    process::{Child, ChildStdout, Command},
};

use super::*;

const SDK_VERSION: &str = "2.4.1";
const TOOLS: &str = "task_file task_get task_list offer_list claim_take claim_get claim_renew claim_release claim_submit \
                     harness_context_get harness_fact_record harness_decision_propose harness_evidence_record";

/// A Python that has the SDK, which is installed on first use.
async fn python() -> Option<PathBuf> {
    let venv = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("mcp-{SDK_VERSION}"));
    let script = r#"[ -e "$0/ready" ] || { python3 -m venv "$0" && "$0/bin/pip" install -q "mcp==$1" && touch "$0/ready"; }"#;
    let installed =
        Command::new("sh").args(["-c", script]).arg(&venv).arg(SDK_VERSION).status().await.unwrap();
    installed.success().then(|| venv.join("bin/python"))
}

struct Sdk {
    child: Child,
    lines: Lines<BufReader<ChildStdout>>,
}

impl Sdk {
    fn start(python: &Path, world: &World, daemon: &Daemon, mode: &str, on_stdio: bool) -> Self {
        let mut command = Command::new(python);
        command.args([concat!(env!("CARGO_MANIFEST_DIR"), "/tests/doors/client.py"), mode]);
        command.args(on_stdio.then(|| longhaul(world.dir()).get_program().to_owned()));
        command
            .env_clear()
            .env("HOME", world.dir())
            .env("LONGHAUL_URL", &daemon.url)
            .env("LONGHAUL_TOKEN", ADMIN_TOKEN);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true).spawn().unwrap();
        Self { lines: BufReader::new(child.stdout.take().unwrap()).lines(), child }
    }

    async fn next(&mut self) -> Value {
        serde_json::from_str(&self.lines.next_line().await.unwrap().expect("the client goes on")).unwrap()
    }

    async fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let line = format!("{}\n", json!([tool, arguments]));
        self.child.stdin.as_mut().unwrap().write_all(line.as_bytes()).await.unwrap();
        self.next().await
    }
}

#[tokio::test]
async fn l7_the_sdk_files_claims_and_submits_in_both_modes_on_both_transports_and_even_an_admin_cannot_approve()
 {
    let Some(python) = python().await else {
        return eprintln!("skipped: the Python MCP SDK cannot be installed");
    };
    let world = World::scripted(vec![]).await;
    let repo = world.repo(&[("answer.txt", "41\n")]);
    repo.git(&["switch", "-qc", "work"]);
    repo.commit(&[("answer.txt", "42\n")]);
    let daemon = world.configure(EXTERNAL).daemon().await;
    assert_eq!(daemon.api.with_token("guess").post("/mcp", json!({})).await.problem(), (401, "unauthorized"));

    let through = async |mode, version: &str, on_stdio| {
        let mut sdk = Sdk::start(&python, &world, &daemon, mode, on_stdio);
        assert_eq!(
            sdk.next().await,
            json!({"version": version, "tools": TOOLS.split(' ').collect::<Vec<_>>()})
        );
        let new = json!({"goal": "Fix it", "agent": "outside", "repo": repo.path, "base": "main", "checks": checks()});
        let task = sdk.call("task_file", new).await;
        daemon.api.task_reaches(&task, "unclaimed").await;
        let claim = sdk.call("claim_take", json!({"task_id": id(&task)})).await;
        let claim = id(&claim);
        assert_eq!(sdk.call("claim_renew", json!({"claim_id": claim})).await["status"], "HELD");
        let seen =
            sdk.call("harness_evidence_record", json!({"claim_id": claim, "summary": "It is 42"})).await;
        let seen = text(&seen["text"]).trim_end_matches('.').rsplit(' ').next().unwrap();
        let fact = json!({"claim_id": claim, "statement": "It was 41", "evidence": [seen]});
        assert!(text(&sdk.call("harness_fact_record", fact).await["text"]).starts_with("Recorded"));
        let short =
            sdk.call("claim_submit", json!({"claim_id": claim, "commit": "abc", "summary": "Fixed"})).await;
        assert!(text(&short["failure"]).starts_with("commit: must be all 40 digits"), "{short}");
        sdk.call(
            "claim_submit",
            json!({"claim_id": claim, "commit": head(&repo), "summary": "Fixed", "evidence": [seen]}),
        )
        .await;

        daemon.api.task_reaches(&task, "awaiting_review").await;
        let submission = sdk.call("task_get", json!({"task_id": id(&task)})).await["submission"].take();
        assert_eq!(
            (&submission["gates"][0]["status"], text(&submission["evidence"][0]["id"])),
            (&json!("PASSED"), seen)
        );
        assert_eq!(sdk.call("review", json!({"verdict": "APPROVED"})).await, json!({"code": -32602}));
        let unreviewed = sdk.call("task_file", json!({"goal": "Go", "review": false})).await;
        assert!(text(&unreviewed["failure"]).contains("unknown field `review`"), "{unreviewed}");
        assert_eq!(repo.delivered(&daemon.api.approve_and_finish(&task).await, "answer.txt"), "42\n");
        drop(sdk.child.stdin.take());
        assert!(sdk.child.wait().await.unwrap().success());
    };

    tokio::join!(
        through("auto", "2026-07-28", false),
        through("auto", "2026-07-28", true),
        through("legacy", "2025-11-25", false),
        through("legacy", "2025-11-25", true),
    );
}
