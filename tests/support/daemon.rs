//! A real `longhaul serve` process.

use std::{
    fs::{self, File},
    os::unix::process::CommandExt,
    path::{Path, PathBuf},
    process::{Child, Command, ExitStatus},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use uuid::Uuid;

use super::{Api, confinement, until};

pub const ADMIN_TOKEN: &str = "admin-token-of-the-tests";

/// The program, with `home` as its home and none of this machine's settings, keys or proxies.
pub fn longhaul(home: &Path) -> Command {
    let copy = std::env::var_os("LONGHAUL_TEST_PROGRAM");
    let mut command = Command::new(copy.unwrap_or(env!("CARGO_BIN_EXE_longhaul").into()));
    command.env_clear().env("HOME", home).current_dir(home);
    command.envs(
        ["PATH", "LONGHAUL_PG_BIN", "LONGHAUL_LOG", "DOCKER_HOST"]
            .iter()
            .filter_map(|name| Some((name, std::env::var_os(name)?))),
    );
    if !confinement::works() {
        let variable = |agent: String| format!("LONGHAUL__AGENTS__{}__SANDBOX__KIND", agent.to_uppercase());
        command.envs(agents_in_the_usual_sandbox(home).into_iter().map(|agent| (variable(agent), "host")));
    }
    command
}

fn agents_in_the_usual_sandbox(home: &Path) -> Vec<String> {
    let settings = fs::read_to_string(home.join("settings.toml")).unwrap_or_default();
    let settings: toml::Table = settings.parse().unwrap_or_default();
    let Some(toml::Value::Table(agents)) = settings.get("agents") else { return vec!["default".to_owned()] };
    let has_kind = |agent: &toml::Value| agent.get("sandbox").and_then(|table| table.get("kind")).is_some();
    agents.iter().filter(|(_, agent)| !has_kind(agent)).map(|(name, _)| name.clone()).collect()
}

/// It is killed when dropped.
pub struct Daemon {
    child: Child,
    log: PathBuf,
    pub url: String,
    /// With the admin token.
    pub api: Api,
}

impl Daemon {
    /// Runs a `serve` command and waits until it is up. Its output goes to files in `dir`.
    pub async fn start(mut command: Command, dir: &Path) -> Self {
        let name = dir.join(format!("daemon-{}", Uuid::now_v7()));
        let (out, log) = (name.with_extension("out"), name.with_extension("log"));
        command.stdout(File::create(&out).unwrap()).stderr(File::create(&log).unwrap()).process_group(0);
        let mut daemon =
            Self { child: command.spawn().unwrap(), log, url: String::new(), api: Api::new("", "") };
        let greeting = until("the daemon is up", async || {
            let greeting = fs::read_to_string(&out).ok().filter(|greeting| greeting.ends_with('\n'));
            assert!(
                greeting.is_some() || daemon.child.try_wait().unwrap().is_none(),
                "it exited: {}",
                daemon.log()
            );
            greeting
        })
        .await;
        daemon.url = greeting.split_whitespace().last().unwrap().to_owned();
        daemon.api = Api::new(&daemon.url, ADMIN_TOKEN);
        daemon
    }

    pub fn pid(&self) -> Pid {
        Pid::from_raw(self.child.id().cast_signed())
    }

    /// Its resident memory, without the program's own code.
    pub fn heap_kib(&self) -> u64 {
        self.status_kib("RssAnon:")
    }

    /// The most that has been resident, with the code.
    pub fn peak_kib(&self) -> u64 {
        self.status_kib("VmHWM:")
    }

    fn status_kib(&self, label: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid())).unwrap();
        let kib = status.lines().find_map(|line| line.strip_prefix(label)).unwrap();
        kib.trim().trim_end_matches(" kB").parse().unwrap()
    }

    pub fn signal(&self, signal: Signal) {
        kill(self.pid(), signal).unwrap();
    }

    /// `kill -9`. Returns once it is gone.
    pub fn kill(&mut self) {
        let _ = self.child.kill();
        self.child.wait().unwrap();
    }

    pub fn has_exited(&mut self) -> bool {
        self.child.try_wait().unwrap().is_some()
    }

    pub async fn exited(&mut self) -> ExitStatus {
        until("the daemon has exited", async || self.child.try_wait().unwrap()).await
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }
}

impl Drop for Daemon {
    fn drop(&mut self) {
        self.kill();
        if std::thread::panicking() {
            eprintln!("--- the log of daemon {} ---\n{}", self.child.id(), self.log());
        }
    }
}
