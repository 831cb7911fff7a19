//! What becomes of a call whose result is lost, by its effect.

use super::{outside::mark_and_block, scene::*, tripwire::Tripwire};
use crate::support::*;

fn deploy() -> String {
    format!("echo half >> notes.txt; {}; echo whole | tee -a notes.txt", mark_and_block("deploy"))
}

async fn deploying() -> Scene {
    Scene::scripted(vec![growing_edit(), shell(&deploy()), submit("Done.")]).await
}

/// Restarts the machine once a command has left the `nth` mark. Commands no longer block after that.
async fn reboot(scene: &Scene, mut daemon: Daemon, nth: usize) -> Daemon {
    scene.outside.has_marks(nth).await;
    scene.power_off(&mut daemon).await;
    let daemon = scene.daemon("a").await;
    scene.outside.release();
    daemon
}

/// The one open wait, which must be about the deployment.
async fn question(api: &Api, task: &Value) -> Value {
    let wait = until("a person is asked", async || {
        let waits = api.items(&format!("/v1/waits?task={}&status=OPEN", id(task))).await;
        waits.into_iter().find(|wait| wait["kind"] == "RECONCILIATION")
    })
    .await;
    let call = invocations(api, task).await.pop().unwrap();
    let request = &wait["request"];
    assert_eq!((&request["tool"], &request["arguments"]), (&json!("shell"), &json!({"command": deploy()})));
    assert_eq!((&call["id"], text(&call["status"])), (&request["invocation_id"], "UNKNOWN"));
    wait
}

async fn reconcile_after_a_reboot(outcome: &str) -> (Scene, String, Vec<Value>) {
    let scene = deploying().await;
    let (daemon, task) = scene.begin().await;
    let daemon = reboot(&scene, daemon, 1).await;

    let wait = question(&daemon.api, &task).await;
    daemon.api.task_reaches(&task, "reconciliation").await;
    assert_eq!((scene.turns(), scene.outside.marks().len()), (vec![0, 1], 1));
    daemon.api.answer(&wait, json!({"outcome": outcome, "comment": "I read the log."})).await.ok();

    let notes = scene.delivered_notes(&daemon, &task).await;
    assert_eq!(scene.turns(), [0, 1, 2]);
    (scene, notes, invocations(&daemon.api, &task).await)
}

#[tokio::test]
async fn a_lost_outside_call_takes_a_persons_verdict_and_is_not_run_again() {
    for outcome in ["SUCCEEDED", "FAILED"] {
        let (scene, notes, calls) = reconcile_after_a_reboot(outcome).await;

        let told = scene.results().remove(1);
        assert!(told.contains(&outcome.to_lowercase()) && told.contains("I read the log."), "{told}");
        assert_eq!((&*notes, each(&calls, "status")), ("start\nedited\n", vec![outcome]));
        assert_eq!(scene.outside.marks(), ["deploy"]);
    }
}

#[tokio::test]
async fn retry_runs_a_lost_outside_call_once_more_on_restored_files() {
    let (scene, notes, calls) = reconcile_after_a_reboot("RETRY").await;

    assert_eq!(scene.results()[1], "whole\n[exit code 0]");
    assert_eq!(
        (&*notes, each(&calls, "status")),
        ("start\nedited\nhalf\nwhole\n", vec!["FAILED", "SUCCEEDED"])
    );
    assert_eq!(scene.outside.marks(), ["deploy", "deploy"]);
}

#[tokio::test]
async fn a_lost_calls_files_are_undone_also_beside_a_background_process() {
    let scene = Scene::scripted(vec![background("sleep 600"), shell(&deploy()), submit("Done.")]).await;
    let (daemon, task) = scene.begin().await;
    let daemon = reboot(&scene, daemon, 1).await;

    daemon.api.task_reaches(&task, "reconciliation").await;
    daemon.api.answer(&question(&daemon.api, &task).await, json!({"outcome": "RETRY"})).await.ok();

    assert_eq!(scene.delivered_notes(&daemon, &task).await, "start\nhalf\nwhole\n");
}

#[tokio::test]
async fn a_command_whose_shim_is_killed_under_a_live_daemon_is_unknown_and_leaves_no_process() {
    let scene = deploying().await.agent("sandbox.kind = 'host'");
    let (daemon, task) = scene.begin().await;
    scene.outside.has_marks(1).await;

    scene.world.kill_shims();
    daemon.api.answer(&question(&daemon.api, &task).await, json!({"outcome": "RETRY"})).await.ok();
    scene.outside.has_marks(2).await;
    scene.outside.release();

    assert_eq!(scene.delivered_notes(&daemon, &task).await, "start\nedited\nhalf\nwhole\n");
}

#[tokio::test]
async fn a_call_on_a_host_that_never_returns_is_unknown_whether_or_not_it_had_become_a_wait() {
    for (settings, state) in [("", "ACTIVE"), ("tools.detach_after = '50ms'", "process")] {
        let scene = deploying().await.agent(settings);
        let (mut daemon, task) = scene.begin().await;
        scene.outside.has_marks(1).await;
        daemon.api.task_reaches(&task, state).await;

        daemon.kill();
        let daemon = scene.daemon("b").await;
        let wait = question(&daemon.api, &task).await;
        assert!(text(&wait["request"]["reason"]).contains("may still be running"), "{wait:#}");
        daemon.api.answer(&wait, json!({"outcome": "SUCCEEDED"})).await.ok();

        assert_eq!(scene.delivered_notes(&daemon, &task).await, "start\nedited\n");
        assert_eq!(scene.outside.marks(), ["deploy"]);
    }
}

#[tokio::test]
async fn a_host_that_returns_late_shows_the_real_result_and_leaves_the_verdict_to_the_person() {
    let scene = deploying().await;
    let (mut daemon, task) = scene.begin().await;
    scene.outside.has_marks(1).await;
    daemon.kill();
    let successor = scene.daemon("b").await;
    let wait = question(&successor.api, &task).await;
    scene.outside.release();
    scene.commands_end().await;

    let _returned = scene.daemon("a").await;

    assert_eq!(late_result(&successor.api, &task).await, "whole\n[exit code 0]");
    assert_eq!(question(&successor.api, &task).await, wait);
}

async fn late_result(api: &Api, task: &Value) -> String {
    until("a late result is recorded", async || {
        invocations(api, task).await[0]["late_result"].as_str().map(str::to_owned)
    })
    .await
}

async fn assert_restored_and_told(scene: &Scene, daemon: &Daemon, task: &Value) {
    assert_eq!(scene.delivered_notes(daemon, task).await, "start\nedited\n");
    assert!(scene.results()[1].contains("The workspace is back to how it was"), "{:?}", scene.results());
    assert_eq!(scene.outside.marks(), ["deploy"]);
}

#[tokio::test]
async fn a_lost_confined_call_restores_the_last_snapshot_and_tells_the_model() {
    if confinement::is_skipped() {
        return;
    }
    let scene = deploying().await.agent(NO_NETWORK);
    let (daemon, task) = scene.begin().await;

    assert_restored_and_told(&scene, &reboot(&scene, daemon, 1).await, &task).await;
}

#[tokio::test]
async fn a_contract_that_calls_the_shell_confined_makes_a_reboot_need_nobody() {
    let scene = deploying().await;
    let (daemon, task) = scene.begin_under(json!({"effects": {"shell": "confined"}})).await;

    assert_restored_and_told(&scene, &reboot(&scene, daemon, 1).await, &task).await;
}

#[tokio::test]
async fn a_contract_that_calls_the_shell_repeatable_runs_it_again_on_restored_files() {
    let scene = deploying().await;
    let (daemon, task) = scene.begin_under(json!({"effects": {"shell": "repeatable"}})).await;

    let daemon = reboot(&scene, daemon, 1).await;

    assert_eq!(scene.delivered_notes(&daemon, &task).await, "start\nedited\nhalf\nwhole\n");
    assert_eq!(scene.results()[1], "whole\n[exit code 0]");
    assert_eq!((scene.turns(), scene.outside.marks().len()), (vec![0, 1, 2], 2));
}

#[tokio::test]
async fn a_contract_that_calls_a_repeatable_tool_outside_has_a_person_asked_before_it_runs_again() {
    let hold = Hold::new();
    let scene = Scene::scripted(vec![growing_edit().held(&hold), submit("Done.")]).await;
    let (mut daemon, task) = scene.begin_under(json!({"effects": {"edit_file": "outside"}})).await;
    scene.world.provider.wait_for_request(1).await;
    let mut wire = Tripwire::at_entry(&scene.world, "call_ended").await;
    hold.release();
    wire.sprung().await;

    daemon.kill();
    wire.roll_back().await;

    let daemon = scene.daemon("a").await;
    let wait = daemon.api.open_waits(&task, 1).await.remove(0);
    assert_eq!((text(&wait["kind"]), text(&wait["request"]["tool"])), ("RECONCILIATION", "edit_file"));
    daemon.api.answer(&wait, json!({"outcome": "RETRY"})).await.ok();
    assert_eq!(scene.delivered_notes(&daemon, &task).await, "start\nedited\n");
}

#[tokio::test]
async fn l16_a_task_does_not_complete_until_its_unknown_call_is_reconciled() {
    let scene = deploying().await;
    let (mut daemon, task) = scene.begin().await;
    scene.outside.has_marks(1).await;
    scene.power_off(&mut daemon).await;
    // The execution fails for want of a key, so that the next one can get past the open question.
    let mut keyless = scene.serve("a");
    keyless.env("LONGHAUL__MODELS__MAIN__API_KEY_ENV", "UNSET");
    Daemon::start(keyless, scene.world.dir()).await.api.task_reaches(&task, "agent_unavailable").await;
    let daemon = scene.daemon("a").await;
    let (api, wait) = (&daemon.api, question(&daemon.api, &task).await);

    api.tell(&task, "retry").await.ok();
    api.task_reaches(&task, "IN_REVIEW").await;
    // Deliveries are claimed oldest first, so a later task's shows that this one was passed over.
    scene.outside.release();
    api.task_reaches(&api.file(scene.task()).await, "DONE").await;

    assert_eq!(api.task(&task).await["reason"]["code"], "reconciliation");
    assert_eq!(scene.repo.git(&["branch", "--list", "longhaul/*"]).lines().count(), 1);
    api.answer(&wait, json!({"outcome": "SUCCEEDED"})).await.ok();
    assert_eq!(scene.delivered_notes(&daemon, &task).await, "start\nedited\n");
}

#[tokio::test]
async fn l16_an_unknown_call_can_be_reconciled_after_a_cancel_but_not_run_again() {
    let scene = deploying().await;
    let (daemon, task) = scene.begin().await;
    let daemon = reboot(&scene, daemon, 1).await;
    let (api, wait) = (&daemon.api, question(&daemon.api, &task).await);

    api.tell(&task, "cancel").await.ok();

    assert_eq!(api.answer(&wait, json!({"outcome": "RETRY"})).await.status, 409);
    api.answer(&wait, json!({"outcome": "FAILED"})).await.ok();
    assert_eq!(each(&invocations(api, &task).await, "status"), ["FAILED"]);
    assert_eq!(api.task(&task).await["status"], "CANCELLED");
    assert_eq!(scene.outside.marks(), ["deploy"]);
}

#[tokio::test]
async fn l16_a_call_that_is_found_lost_only_after_a_cancel_is_unknown_too() {
    for successor in ["a", "b"] {
        let scene = deploying().await;
        let (mut daemon, task) = scene.begin().await;
        scene.outside.has_marks(1).await;
        scene.power_off(&mut daemon).await;

        cancel_without_a_worker(&scene, &task).await;

        question(&scene.daemon(successor).await.api, &task).await;
    }
}

async fn cancel_without_a_worker(scene: &Scene, task: &Value) {
    let mut command = scene.serve("api");
    command.args(["--role", "api"]);
    Daemon::start(command, scene.world.dir()).await.api.tell(task, "cancel").await.ok();
}

#[tokio::test]
async fn l17_a_cancel_stops_the_command_and_records_how_it_ended() {
    let scene = deploying().await;
    let (daemon, task) = scene.begin().await;
    scene.outside.has_marks(1).await;

    daemon.api.tell(&task, "cancel").await.ok();

    assert!(late_result(&daemon.api, &task).await.ends_with("[stopped before it finished]"));
    scene.commands_end().await;
    assert_eq!(daemon.api.task(&task).await["status"], "CANCELLED");
    assert_eq!(scene.turns(), [0, 1]);
}

#[tokio::test]
async fn l17_a_result_that_arrives_after_a_cancel_is_recorded_and_the_task_stays_cancelled() {
    let scene = deploying().await;
    let (mut daemon, task) = scene.begin().await;
    scene.outside.has_marks(1).await;
    daemon.kill();

    cancel_without_a_worker(&scene, &task).await;
    scene.outside.release();
    scene.commands_end().await;
    let daemon = scene.daemon("a").await;

    assert_eq!(late_result(&daemon.api, &task).await, "whole\n[exit code 0]");
    assert_eq!(each(&invocations(&daemon.api, &task).await, "status"), ["SUCCEEDED"]);
    assert_eq!(daemon.api.task(&task).await["status"], "CANCELLED");
    assert_eq!(scene.turns(), [0, 1]);
}
