//! The Postgres that `longhaul serve` runs for itself, as root and as an ordinary user.

use std::{
    fs,
    os::unix::{fs::chown, process::CommandExt},
    path::Path,
    process::Command,
};

use nix::{
    sys::signal::{
        Signal::{SIGINT, SIGKILL, SIGSTOP},
        kill, killpg,
    },
    unistd::{Pid, geteuid, getpgid},
};

use super::{outside::mark_and_block, scene::*};
use crate::support::*;

const NOBODY: u32 = 65534;

/// A daemon's machine. Its task writes a file, runs a command that blocks, and asks the model last of all.
struct Machine {
    scene: Scene,
    /// The daemon's user, if that is not the test's own.
    user: Option<u32>,
    last: Hold,
}

/// Root also tries an ordinary user. Nobody else can try root.
fn users() -> Vec<Option<u32>> {
    if geteuid().is_root() {
        return vec![None, Some(NOBODY)];
    }
    eprintln!("skipped in part: only root can run the daemon as root");
    vec![None]
}

pub fn postmaster(data_dir: &Path) -> Pid {
    let state = fs::read_to_string(data_dir.join("postgres/data/postmaster.pid")).unwrap();
    Pid::from_raw(state.lines().next().unwrap().parse().unwrap())
}

impl Machine {
    async fn new(user: Option<u32>) -> Self {
        let last = Hold::new();
        let command = shell(&format!("{}; cat kept", mark_and_block("run")));
        let scene =
            Scene::scripted(vec![write("kept", "kept\n"), command, submit("Done.").held(&last)]).await;
        // The build folder may be closed to other users. A copy made here could still be open at its exec.
        let copied = Command::new("cp").arg(env!("CARGO_BIN_EXE_longhaul")).arg(scene.world.dir()).status();
        assert!(copied.unwrap().success());
        chown(scene.world.dir(), user, user).unwrap();
        Self { scene: scene.agent("sandbox.kind = 'host'"), user, last }
    }

    fn serve(&self) -> Command {
        let usual = self.scene.serve("a");
        let mut command = Command::new(self.scene.world.path("longhaul"));
        command.args(usual.get_args()).current_dir(self.scene.world.dir()).env_clear();
        command.envs(usual.get_envs().filter_map(|(name, value)| Some((name, value?))));
        command.env_remove("LONGHAUL_DATABASE_URL");
        if let Some(user) = self.user {
            command.uid(user).gid(user);
        }
        command
    }

    async fn daemon(&self) -> Daemon {
        Daemon::start(self.serve(), self.scene.world.dir()).await
    }

    /// Returns while the task's command runs.
    async fn begin(&self) -> (Daemon, Value) {
        let daemon = self.daemon().await;
        let task = daemon.api.file(json!({"goal": "Do the work", "review": false})).await;
        self.scene.outside.has_marks(1).await;
        (daemon, task)
    }

    fn postmaster(&self) -> Pid {
        postmaster(&self.scene.world.path("a"))
    }

    /// Every process of the server holds this lock.
    fn postgres_is_gone(&self) -> bool {
        fs::File::open(self.scene.world.path("a/postgres/server.lock")).unwrap().try_lock_shared().is_ok()
    }

    async fn postgres_ends(&self) {
        until("no process of Postgres is left", async || self.postgres_is_gone().then_some(())).await;
    }

    async fn assert_finishes_with_nothing_repeated(&self, mut daemon: Daemon, task: &Value) {
        self.scene.outside.release();
        self.last.release();
        daemon.api.task_reaches(task, "DONE").await;
        assert_eq!(self.scene.results()[1], "kept\n[exit code 0]");
        assert_eq!((self.scene.turns(), self.scene.outside.marks().len()), (vec![0, 1, 2], 1));
        daemon.kill();
        self.postgres_ends().await;
    }
}

#[tokio::test]
async fn killing_the_daemon_leaves_no_postgres_behind_and_a_restart_has_the_data() {
    for user in users() {
        let machine = Machine::new(user).await;
        let (mut daemon, task) = machine.begin().await;
        assert!(!machine.postgres_is_gone());

        daemon.kill();

        machine.postgres_ends().await;
        machine.assert_finishes_with_nothing_repeated(machine.daemon().await, &task).await;
    }
}

#[tokio::test]
async fn killing_the_daemon_and_all_of_postgres_at_once_loses_nothing_acknowledged() {
    for user in users() {
        let machine = Machine::new(user).await;
        let (mut daemon, task) = machine.begin().await;
        let planned = daemon.api.file(json!({"goal": "Later", "start": false})).await;

        // All are stopped first, so that none reacts to another's death. The group has the watchdog in it.
        let postmaster = machine.postmaster();
        let group = getpgid(Some(postmaster)).unwrap();
        daemon.signal(SIGSTOP);
        killpg(group, SIGSTOP).unwrap();
        let children = Command::new("pgrep").args(["--parent", &postmaster.to_string()]).output().unwrap();
        for child in String::from_utf8(children.stdout).unwrap().lines() {
            kill(Pid::from_raw(child.parse().unwrap()), SIGKILL).unwrap();
        }
        killpg(group, SIGKILL).unwrap();
        daemon.kill();

        let daemon = machine.daemon().await;
        let log = fs::read_to_string(machine.scene.world.path("a/postgres/log")).unwrap();
        assert!(log.contains("automatic recovery"), "{log}");
        assert_eq!(daemon.api.task(&planned).await, planned);
        machine.assert_finishes_with_nothing_repeated(daemon, &task).await;
    }
}

#[tokio::test]
async fn a_killed_postmaster_is_started_again_and_the_task_finishes() {
    for user in users() {
        let machine = Machine::new(user).await;
        let (daemon, task) = machine.begin().await;

        kill(machine.postmaster(), SIGKILL).unwrap();

        machine.assert_finishes_with_nothing_repeated(daemon, &task).await;
    }
}

#[tokio::test]
async fn ctrl_c_drains_with_the_database_still_up_and_then_stops_it() {
    for user in users() {
        let machine = Machine::new(user).await;
        let (mut daemon, task) = machine.begin().await;
        machine.scene.outside.release();
        machine.scene.world.provider.wait_for_request(3).await;

        killpg(daemon.pid(), SIGINT).unwrap();
        until("the daemon drains", async || daemon.log().contains("stopping").then_some(())).await;
        assert_eq!(daemon.api.task(&task).await["status"], "ACTIVE");
        machine.last.release();

        assert_eq!(daemon.exited().await.code(), Some(0));
        assert!(machine.postgres_is_gone());
        machine.assert_finishes_with_nothing_repeated(machine.daemon().await, &task).await;
    }
}

#[tokio::test]
async fn a_second_daemon_on_the_folder_is_refused_and_disturbs_nothing() {
    for user in users() {
        let machine = Machine::new(user).await;
        let (daemon, task) = machine.begin().await;
        let postmaster = machine.postmaster();

        let second = machine.serve().output().unwrap();

        let complaint = String::from_utf8_lossy(&second.stderr);
        assert_eq!(second.status.code(), Some(1));
        assert!(complaint.contains("another longhaul daemon is using"), "{complaint}");
        assert_eq!(machine.postmaster(), postmaster);
        machine.assert_finishes_with_nothing_repeated(daemon, &task).await;
    }
}
