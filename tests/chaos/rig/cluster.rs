//! A Postgres server of one test's own, with fsync on, that can be stopped and crashed.

use std::{
    fs::{self, File},
    os::unix::{fs::chown, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::{Pid, geteuid},
};
use parking_lot::Mutex;
use sqlx::{Connection, PgConnection};

use crate::support::until;

pub const SOCKET: &str = ".s.PGSQL.5432";
/// Postgres refuses to run as root.
const NOBODY: u32 = 65534;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stop {
    /// A clean shutdown.
    Fast,
    /// No checkpoint, so the next start recovers from the log.
    Immediate,
    /// `kill -9` for every process of the server.
    Kill,
}

pub struct Cluster {
    dir: PathBuf,
    programs: PathBuf,
    server: Mutex<Option<Child>>,
}

/// The URL of the server whose socket is in `dir`.
pub fn url_at(dir: &Path) -> String {
    format!("postgres://postgres@localhost:5432/postgres?host={}", dir.display())
}

impl Cluster {
    pub async fn create(dir: PathBuf) -> Self {
        fs::create_dir(&dir).unwrap();
        if geteuid().is_root() {
            chown(&dir, Some(NOBODY), Some(NOBODY)).unwrap();
        }
        let tools = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/tools.sh");
        let found =
            Command::new("bash").args(["-c", "source \"$0\" && postgres_bin", tools]).output().unwrap();
        assert!(found.status.success(), "no Postgres binaries were found; run scripts/install-tools");
        let programs = String::from_utf8(found.stdout).unwrap().trim().into();
        let cluster = Self { dir, programs, server: Mutex::default() };
        let mut initdb = cluster.command("initdb");
        initdb.args("--username postgres --auth trust --encoding UTF8 --no-locale --no-sync".split(' '));
        assert!(initdb.status().unwrap().success(), "initdb failed; see {}/log", cluster.dir.display());
        cluster.start().await;
        cluster
    }

    pub fn socket(&self) -> PathBuf {
        self.dir.join(SOCKET)
    }

    pub async fn connect(&self) -> PgConnection {
        until("Postgres answers", async || self.try_connect().await).await
    }

    /// Returns once it takes connections.
    pub async fn start(&self) {
        until("Postgres is up", async || {
            self.launch_unless_running();
            self.try_connect().await
        })
        .await;
    }

    /// Returns once it is gone.
    pub async fn stop(&self, how: Stop) {
        let server = Pid::from_raw(self.server.lock().as_ref().unwrap().id().cast_signed());
        match how {
            Stop::Fast => kill(server, Signal::SIGINT).unwrap(),
            Stop::Immediate => kill(server, Signal::SIGQUIT).unwrap(),
            Stop::Kill => {
                // Frozen, it neither starts another child nor reaps one.
                kill(server, Signal::SIGSTOP).unwrap();
                children_of(server).chain([server]).for_each(|process| _ = kill(process, Signal::SIGKILL));
            }
        }
        until("Postgres has stopped", async || self.server.lock().take_if(has_exited)).await.wait().unwrap();
    }

    pub async fn restart(&self, how: Stop) {
        self.stop(how).await;
        self.start().await;
    }

    /// Ends every client's connection, as an administrator can.
    pub async fn terminate_connections(&self) {
        let terminate = "select pg_terminate_backend(pid) from pg_stat_activity
                         where backend_type = 'client backend' and pid <> pg_backend_pid()";
        sqlx::query(terminate).execute(&mut self.connect().await).await.unwrap();
    }

    async fn try_connect(&self) -> Option<PgConnection> {
        PgConnection::connect(&url_at(&self.dir)).await.ok()
    }

    /// A new server exits for as long as a process of a killed one still has the shared memory.
    fn launch_unless_running(&self) {
        let mut server = self.server.lock();
        if server.as_mut().is_none_or(has_exited) {
            let mut postgres = self.command("postgres");
            postgres.arg("-k").arg(&self.dir).args(["--listen_addresses=", "--port=5432", "--fsync=on"]);
            // The default leaves files in /dev/shm after a kill.
            *server = Some(postgres.arg("--dynamic_shared_memory_type=mmap").spawn().unwrap());
        }
    }

    fn command(&self, program: &str) -> Command {
        let log = File::options().create(true).append(true).open(self.dir.join("log")).unwrap();
        let mut command = Command::new(self.programs.join(program));
        command.arg("-D").arg(self.dir.join("data")).current_dir("/").process_group(0);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log);
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        if let Some(mut server) = self.server.get_mut().take_if(|server| !has_exited(server)) {
            let _ = kill(Pid::from_raw(server.id().cast_signed()), Signal::SIGQUIT);
            let _ = server.wait();
        }
    }
}

fn has_exited(process: &mut Child) -> bool {
    process.try_wait().unwrap().is_some()
}

fn children_of(parent: Pid) -> impl Iterator<Item = Pid> {
    let line = format!("\nPPid:\t{parent}\n");
    let processes = fs::read_dir("/proc").unwrap().flatten();
    let children = processes.filter(move |process| {
        fs::read_to_string(process.path().join("status")).is_ok_and(|status| status.contains(&line))
    });
    children.filter_map(|child| child.file_name().to_str()?.parse().ok()).map(Pid::from_raw)
}
