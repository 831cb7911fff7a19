//! An ACP agent reaches the ledger's tools from every sandbox that runs commands.

use super::stage::Stage;
use crate::{faults::scene::Scene, support::*};

/// Gives the network interfaces that the agent had.
async fn submit_from(scene: &Scene, sandbox: &str) -> String {
    let agent = include_str!("../runtimes/submitter.sh");
    scene.world.configure(&format!("[agents.outside]\nruntime = 'acp'\ncommand = ['bash', '-c', '''{agent}''']\nsandbox = {{ {sandbox} }}"));
    let Daemon { api, .. } = &scene.world.daemon_on("a").await;
    let task = api.file(json!({"goal": "Work", "agent": "outside", "repo": scene.repo.json()})).await;

    let task = api.approve_and_finish(&task).await;

    assert_eq!(api.submission(&task).await["summary"], "Through the tool.");
    scene.repo.delivered(&task, "interfaces")
}

#[tokio::test]
async fn an_acp_agent_has_the_ledgers_tools_on_the_host_and_with_the_network_off() {
    let scene = Scene::scripted(Vec::new()).await;
    submit_from(&scene, "kind = 'host'").await;
    if confinement::is_skipped() {
        return;
    }
    let interfaces = submit_from(&scene, "network = false").await;
    assert!(interfaces.contains("lo:") && !interfaces.contains("eth"), "{interfaces}");
}

#[tokio::test]
async fn an_acp_agent_has_the_ledgers_tools_in_docker_with_the_network_off() {
    let Some(stage) = Stage::scripted(Vec::new(), "").await else { return };
    let image = docker::stand_in("debian").unwrap();
    let interfaces =
        submit_from(&stage, &format!("kind = 'docker', image = '{image}', network = false")).await;
    assert!(interfaces.contains("lo:") && !interfaces.contains("eth"), "{interfaces}");
}
