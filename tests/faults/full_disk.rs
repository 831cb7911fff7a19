//! A data folder on a small tmpfs that fills up, in a mount namespace of the daemon's own.

use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    path::PathBuf,
    process::Command,
};

use nix::sys::signal::{Signal::SIGKILL, kill};

use super::{embedded::postmaster, outside::mark_and_block, scene::*};
use crate::support::*;

const NO_SPACE: &str = "No space left on device";

/// Ways to get a mount namespace, each with what then runs the daemon. Root of a user namespace has no
/// other user to give Postgres to, so there the daemon runs as an ordinary one.
const NAMESPACES: [(&[&str], &str); 2] = [
    (&["--mount"], ""),
    (&["--user", "--map-root-user", "--mount"], "unshare --map-user=1000 --map-group=1000"),
];

struct SmallDisk {
    /// The way to it from outside the namespace.
    root: PathBuf,
}

impl SmallDisk {
    /// Runs `serve` with its data folder `a` on the disk. None where nothing can be mounted.
    async fn under(serve: &Command, scene: &Scene, size: &str) -> Option<(Self, Daemon)> {
        let folder = scene.world.path("a");
        fs::create_dir(&folder).unwrap();
        let mounting = |(flags, runner): (&[&str], &str)| {
            let mut command = Command::new("unshare");
            let script = format!("mount -t tmpfs -o size={size} small a && exec {runner} \"$@\"");
            command.args(flags).args(["sh", "-c", &script, "sh"]).current_dir(scene.world.dir()).env_clear();
            command.envs(serve.get_envs().filter_map(|(name, value)| Some((name, value?))));
            command
        };
        let works = |way: &_| mounting(*way).arg("true").output().is_ok_and(|tried| tried.status.success());
        let Some(way) = NAMESPACES.into_iter().find(works) else {
            eprintln!("skipped: mounting a tmpfs needs user namespaces or root");
            return None;
        };
        let mut command = mounting(way);
        command.arg(serve.get_program()).args(serve.get_args());
        let daemon = Daemon::start(command, scene.world.dir()).await;
        let root = format!("/proc/{}/root{}", daemon.pid(), folder.display()).into();
        Some((Self { root }, daemon))
    }

    fn fill(&self) {
        let mut ballast = File::options().append(true).create(true).open(self.root.join("ballast")).unwrap();
        let filled = io::copy(&mut io::repeat(1), &mut ballast);
        assert_eq!(filled.unwrap_err().kind(), ErrorKind::StorageFull);
    }

    fn make_room(&self) {
        fs::remove_file(self.root.join("ballast")).unwrap();
    }
}

async fn assert_reason_is_the_disk(api: &Api, task: &Value) {
    let retrying = events_through(api, task, "/reason/code", "retrying").await.pop().unwrap();
    assert!(text(&retrying["reason"]["message"]).contains(NO_SPACE), "{retrying:#}");
}

#[tokio::test]
async fn a_full_disk_at_a_clone_an_edit_or_a_commands_start_is_named_and_work_goes_on_with_room() {
    for answer in [None, Some(growing_edit()), Some(shell("echo edited >> notes.txt"))] {
        let (hold, is_before_the_clone) = (Hold::new(), answer.is_none());
        let scene =
            Scene::scripted(vec![answer.unwrap_or_else(growing_edit).held(&hold), submit("Done.")]).await;
        let Some((disk, daemon)) = SmallDisk::under(&scene.serve("a"), &scene, "8m").await else { return };

        if is_before_the_clone {
            disk.fill();
        }
        let task = daemon.api.file(scene.task()).await;
        if !is_before_the_clone {
            scene.world.provider.wait_for_request(1).await;
            disk.fill();
        }
        hold.release();

        assert_reason_is_the_disk(&daemon.api, &task).await;
        disk.make_room();
        assert_eq!(scene.delivered_notes(&daemon, &task).await, "start\nedited\n");
        assert_eq!(scene.turns(), [0, 1]);
    }
}

#[tokio::test]
async fn a_command_that_ends_on_a_full_disk_keeps_its_result_and_its_files() {
    let command = format!("echo ran | tee -a notes.txt; {}", mark_and_block("run"));
    let scene = Scene::scripted(vec![shell(&command), submit("Done.")]).await;
    let Some((disk, daemon)) = SmallDisk::under(&scene.serve("a"), &scene, "8m").await else { return };
    let task = daemon.api.file(scene.task()).await;
    scene.outside.has_marks(1).await;

    disk.fill();
    scene.outside.release();

    assert_reason_is_the_disk(&daemon.api, &task).await;
    disk.make_room();
    assert_eq!(scene.delivered_notes(&daemon, &task).await, "start\nran\n");
    assert_eq!(scene.results(), ["ran\n[exit code 0]"]);
    assert_eq!((scene.turns(), scene.outside.marks().len()), (vec![0, 1], 1));
}

#[tokio::test]
async fn a_full_disk_under_the_embedded_postgres_is_named_and_nothing_acknowledged_is_lost() {
    let noise = || std::iter::repeat_with(fastrand::alphanumeric).take(30_000).collect::<String>();
    let hold = Hold::new();
    let scene =
        Scene::scripted(vec![growing_edit().thinking(&noise(), "").held(&hold), submit("Done.")]).await;
    let mut serve = scene.serve("a");
    serve.env_remove("LONGHAUL_DATABASE_URL");
    let Some((disk, daemon)) = SmallDisk::under(&serve, &scene, "128m").await else { return };
    let task = daemon.api.file(scene.task()).await;
    scene.world.provider.wait_for_request(1).await;

    disk.fill();
    hold.release();
    let mut acknowledged = vec![task.clone()];
    let refusal = until("a task is refused", async || {
        let reply = daemon.api.post("/v1/tasks", json!({"goal": noise(), "start": false})).await;
        if reply.status != 201 {
            return Some(reply);
        }
        acknowledged.push(reply.body);
        None
    })
    .await;

    assert_eq!(refusal.problem(), (503, "unavailable"));
    assert!(text(&refusal.body["detail"]).contains(NO_SPACE), "{refusal:#?}");
    disk.make_room();
    assert_eq!(scene.delivered_notes(&daemon, &task).await, "start\nedited\n");
    assert_eq!(scene.turns(), [0, 1]);
    let mut stored = daemon.api.items("/v1/tasks").await;
    stored.sort_by(|first, second| id(first).cmp(id(second)));
    assert_eq!(each(&stored, "id"), each(&acknowledged, "id"));
}

#[tokio::test]
async fn an_embedded_postgres_that_dies_on_a_full_disk_is_explained_and_comes_back_once_there_is_room() {
    let hold = Hold::new();
    let scene = Scene::scripted(vec![growing_edit().held(&hold), submit("Done.")]).await;
    let mut serve = scene.serve("a");
    serve.env_remove("LONGHAUL_DATABASE_URL");
    let Some((disk, daemon)) = SmallDisk::under(&serve, &scene, "128m").await else { return };
    let task = daemon.api.file(scene.task()).await;
    scene.world.provider.wait_for_request(1).await;

    disk.fill();
    kill(postmaster(&disk.root), SIGKILL).unwrap();
    // A server that ends frees some room, which must not be enough for the next.
    until("a restart has failed", async || {
        disk.fill();
        daemon.log().contains("cannot restart the embedded PostgreSQL").then_some(())
    })
    .await;
    hold.release();

    let refusal = daemon.api.post("/v1/tasks", scene.task()).await;
    disk.make_room();
    assert_eq!(scene.delivered_notes(&daemon, &task).await, "start\nedited\n");
    assert_eq!(scene.turns(), [0, 1]);
    assert_eq!(refusal.problem(), (503, "unavailable"));
    assert!(text(&refusal.body["detail"]).contains(NO_SPACE), "{refusal:#?}");
}
