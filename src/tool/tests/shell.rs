//! Foreground and background commands.

use std::{fs, time::Duration};

use super::*;
use crate::sandbox::CommandId;

const UNTIL_GO: &str = "echo ran >> log; until [ -e go ]; do sleep 0.01; done; echo done";

#[tokio::test]
async fn a_result_has_the_output_and_the_end() {
    let fixture = Fixture::usual();
    let shell = async |arguments| call(&fixture, "shell", arguments).await;
    assert_eq!(shell(json!({"command": "echo hi"})).await.unwrap(), "hi\n[exit code 0]");
    assert_eq!(shell(json!({"command": "printf no; exit 2"})).await.unwrap_err(), "no\n[exit code 2]");
    let late = shell(json!({"command": "sleep 300", "timeout_seconds": 1})).await.unwrap_err();
    assert!(late.ends_with("[timed out and was killed]"), "{late}");
    assert_eq!(shell(json!({"command": ":", "timeout_seconds": u64::MAX})).await.unwrap(), "[exit code 0]");
    assert!(shell(json!({"command": "echo \0"})).await.unwrap_err().contains("NUL"));
    assert!(shell(json!({"command": "#".repeat(200_000)})).await.unwrap_err().contains("write it to a file"));
}

#[tokio::test]
async fn t2_the_model_sees_the_head_and_the_tail() {
    let text = call(&Fixture::usual(), "shell", json!({"command": "seq 20000"})).await.unwrap();
    assert!(text.len() < 41_000 && text.starts_with("1\n2\n") && text.ends_with("\n20000\n[exit code 0]"));
}

#[tokio::test]
async fn a_slow_command_detaches_and_reattach_collects_it_once() {
    let fixture = Fixture::usual();
    let impatient =
        tool(&fixture, "shell", &ToolSettings { detach_after: Duration::ZERO, ..Default::default() });
    let (id, arguments) = (InvocationId::generate(), json!({"command": UNTIL_GO}));
    assert_eq!(impatient.reattach(id, &arguments).await.unwrap(), ToolOutcome::StillRunning);
    assert_eq!(impatient.reattach(id, &arguments).await.unwrap(), ToolOutcome::StillRunning);
    fixture.put("go", "");
    let outcome = tool(&fixture, "shell", &ToolSettings::default()).reattach(id, &arguments).await;
    assert_eq!(outcome.unwrap(), ToolOutcome::success("done\n[exit code 0]"));
    assert_eq!(fs::read_to_string(fixture.file("log")).unwrap(), "ran\n");
}

#[tokio::test]
async fn dropping_a_call_leaves_its_command_running() {
    let fixture = Fixture::usual();
    let shell = tool(&fixture, "shell", &ToolSettings::default());
    let (id, arguments) = (InvocationId::generate(), json!({"command": UNTIL_GO}));
    tokio::select! {
        outcome = shell.run(id, &arguments) => panic!("{outcome:?}"),
        () = until(async || fixture.file("log").exists()) => fixture.put("go", ""),
    }
    let state = fixture.commands.wait(CommandId(id.0), PATIENCE).await.unwrap();
    assert!(matches!(state, crate::sandbox::CommandState::Ended { output, .. } if output == "done\n"));
}

#[tokio::test]
async fn a_command_whose_shim_dies_is_lost_and_not_run_again() {
    let fixture = Fixture::new(SandboxKind::Host);
    let shell = tool(&fixture, "shell", &ToolSettings::default());
    let (id, arguments) = (InvocationId::generate(), json!({"command": "echo ran >> log; kill -KILL $PPID"}));
    assert_eq!(shell.run(id, &arguments).await.unwrap(), ToolOutcome::Lost);
    assert_eq!(shell.reattach(id, &arguments).await.unwrap(), ToolOutcome::Lost);
    assert_eq!(fs::read_to_string(fixture.file("log")).unwrap(), "ran\n");
}

#[tokio::test]
async fn a_background_process_is_read_and_stopped_by_its_id() {
    let (fixture, id) = (Fixture::usual(), InvocationId::generate());
    let process = json!({"process": id});
    assert!(
        call(&fixture, "process_stop", process.clone()).await.unwrap_err().contains("there is no process")
    );

    let shell =
        tool(&fixture, "shell", &ToolSettings { shell_timeout: Duration::ZERO, ..Default::default() });
    let arguments = json!({"command": format!("{TRACKED} echo up; sleep 300 & wait"), "background": true});
    let started = ToolOutcome::success(format!("Started process {id} in the background."));
    assert_eq!(shell.run(id, &arguments).await.unwrap(), started);
    until(async || call(&fixture, "process_output", process.clone()).await.unwrap() == "up\n[still running]")
        .await;
    assert!(fixture.commands.list().await.unwrap()[0].background);
    assert_eq!(call(&fixture, "process_stop", process).await.unwrap(), "up\n[stopped before it finished]");
    assert!(!fixture.processes_remain());
}
