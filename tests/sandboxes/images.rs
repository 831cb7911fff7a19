//! Pulling an image, and what a task and `doctor` say when the image or the engine is not to be had.

use std::{collections::HashMap, process::Command, sync::Arc};

use axum::{
    Router,
    http::{StatusCode, Uri, header::CONTENT_TYPE},
};
use sha2::{Digest, Sha256};
use tokio::net::TcpListener;

use super::stage::Stage;
use crate::{
    faults::scene::Scene,
    support::{docker::*, *},
};

const MANIFEST: &str = "application/vnd.docker.distribution.manifest.v2+json";

/// Serves the files of `image` on loopback as `tools:latest`, and returns the address.
async fn registry_with(image: &str) -> String {
    let packed = Command::new("docker").args(["run", "--rm", image, "tar", "-c", "bin", "tmp"]).output();
    let layer = packed.unwrap().stdout;
    let digest = |blob: &[u8]| format!("sha256:{}", hex::encode(Sha256::digest(blob)));
    let config = json!({
        "os": "linux",
        "architecture": docker(&["version", "--format", "{{.Server.Arch}}"]),
        "config": {"Env": ["PATH=/bin", "ORIGIN=the registry"]},
        "rootfs": {"type": "layers", "diff_ids": [digest(&layer)]},
    });
    let config = config.to_string().into_bytes();
    let part = |kind: &str, blob: &[u8]| json!({"mediaType": format!("application/vnd.docker.{kind}"), "size": blob.len(), "digest": digest(blob)});
    let manifest = json!({
        "schemaVersion": 2,
        "mediaType": MANIFEST,
        "config": part("container.image.v1+json", &config),
        "layers": [part("image.rootfs.diff.tar", &layer)],
    });
    let manifest = manifest.to_string().into_bytes();
    let files = Arc::new(HashMap::from([
        ("/v2/".to_owned(), Vec::new()),
        ("/v2/tools/manifests/latest".to_owned(), manifest.clone()),
        (format!("/v2/tools/manifests/{}", digest(&manifest)), manifest),
        (format!("/v2/tools/blobs/{}", digest(&config)), config),
        (format!("/v2/tools/blobs/{}", digest(&layer)), layer),
    ]));
    let serve = async move |uri: Uri| {
        files
            .get(uri.path())
            .map(|file| ([(CONTENT_TYPE, MANIFEST)], file.clone()))
            .ok_or(StatusCode::NOT_FOUND)
    };
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    tokio::spawn(axum::serve(listener, Router::new().fallback(serve)).into_future());
    address
}

fn in_image(image: &str) -> String {
    format!("sandbox.kind = 'docker'\nsandbox.image = '{image}'")
}

/// What `doctor` finds of the sandbox, on the host `a`.
async fn doctor(scene: &Scene, engine: Option<&str>) -> Value {
    let mut doctor = longhaul(scene.world.dir());
    doctor.args(["doctor", "--json", "--config", "settings.toml", "--data-dir", "a"]);
    doctor.envs(engine.map(|address| ("DOCKER_HOST", address)));
    let printed = tokio::process::Command::from(doctor).output().await.unwrap().stdout;
    let findings: Value = serde_json::from_slice(&printed).unwrap();
    findings["items"]
        .as_array()
        .unwrap()
        .iter()
        .find(|finding| finding["subject"] == "sandbox")
        .unwrap()
        .clone()
}

#[tokio::test]
async fn a_failed_pull_parks_the_task_and_an_image_that_is_there_is_pulled() {
    let Some(busybox) = stand_in("busybox") else { return };
    let registry = registry_with(&busybox).await;
    let (absent, present) = (format!("{registry}/absent:1"), format!("{registry}/tools"));
    let answers = vec![shell("echo $ORIGIN"), shell("echo $ORIGIN"), submit("Done.")];
    let stage = Stage(Scene::scripted(answers).await.agent(&in_image(&absent)));
    let (mut daemon, task) = stage.begin().await;

    let reason = &daemon.api.task_reaches(&task, "BLOCKED").await["reason"];
    assert_eq!(reason["code"], "sandbox_unavailable");
    assert!(text(&reason["message"]).contains(&format!("cannot pull the image {absent}: ")), "{reason}");

    daemon.kill();
    let settings = stage.world.path("settings.toml");
    std::fs::write(&settings, std::fs::read_to_string(&settings).unwrap().replace(&absent, &present))
        .unwrap();
    let daemon = stage.daemon("a").await;
    daemon.api.tell(&task, "retry").await.ok();
    daemon.api.task_reaches(&task, "DONE").await;

    stage.has_no_container_at_all("a").await;
    docker(&["rmi", &present]);
    assert_eq!(stage.results()[1], "the registry\n[exit code 0]");
}

#[tokio::test]
async fn an_unreachable_engine_parks_the_task_and_fails_the_doctor() {
    let scene = Scene::scripted(vec![shell("true")]).await.agent("sandbox.kind = 'docker'");
    let engine = format!("unix://{}", scene.world.path("absent.sock").display());
    let mut serve = scene.serve("a");
    serve.env("DOCKER_HOST", &engine);
    let daemon = Daemon::start(serve, scene.world.dir()).await;

    let task = daemon.api.task_reaches(&daemon.api.file(scene.task()).await, "BLOCKED").await;
    let finding = doctor(&scene, Some(&engine)).await;

    assert_eq!([&task["reason"]["code"], &finding["status"]], ["sandbox_unavailable", "broken"]);
    for said in [&task["reason"]["message"], &finding["detail"]] {
        assert!(text(said).contains(&format!("cannot reach the Docker engine at {engine}")), "{said}");
    }
}

#[tokio::test]
async fn the_doctor_runs_a_command_in_the_image() {
    let Some(image) = stand_in("busybox") else { return };
    let scene = Scene::scripted(Vec::new()).await.agent(&in_image(&image));
    let finding = doctor(&scene, None).await;
    assert_eq!(finding["detail"], format!("agent default: a trial command ran in the image {image}"));
}
