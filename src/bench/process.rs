//! A daemon that the benchmark has started, and what the kernel says that it uses.

use std::{
    fs::{self, File},
    path::{Path, PathBuf},
    process::Stdio,
    time::{Duration, SystemTime},
};

use anyhow::{Context, Result, anyhow};
use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tokio::{
    io::{AsyncBufReadExt, BufReader, Lines},
    process::{Child, ChildStdout, Command},
};

use crate::domain::text::head_and_tail;

pub(super) const TOKEN_VARIABLE: &str = "LONGHAUL_ADMIN_TOKEN";
const PATIENCE: Duration = Duration::from_mins(2);

/// Dropping it kills it.
pub(super) struct Daemon {
    child: Child,
    pid: i32,
    output: Lines<BufReader<ChildStdout>>,
    log: PathBuf,
    pub(super) url: String,
}

impl Daemon {
    /// `folder` holds its `config.toml`, and gets its data and its log. Returns once it is ready.
    pub(super) async fn start(folder: &Path, arguments: &[&str], variables: &[(&str, &str)]) -> Result<Self> {
        let log = folder.join("log");
        let mut command = Command::new(std::env::current_exe()?);
        let is_setting = |name: &str| name.starts_with("LONGHAUL_") && name != "LONGHAUL_PG_BIN";
        for (name, _) in std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_setting)) {
            command.env_remove(name);
        }
        command.args(arguments).args(["--listen", "127.0.0.1:0"]).envs(variables.iter().copied());
        command.arg("--config").arg(folder.join("config.toml")).arg("--data-dir").arg(folder.join("data"));
        // The stand-in provider is on loopback.
        command.env("NO_PROXY", "127.0.0.1").env_remove("no_proxy");
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(File::create(&log)?).kill_on_drop(true);
        let mut child = command.spawn().context("cannot start a daemon")?;
        let output = BufReader::new(child.stdout.take().context("no output")?).lines();
        let pid = child.id().context("no process")?.cast_signed();
        let mut daemon = Self { child, pid, output, log, url: String::new() };
        daemon.url = daemon.next_line().await?.rsplit(' ').next().unwrap_or_default().to_owned();
        Ok(daemon)
    }

    /// When its model was next asked for a step that is timed.
    pub(super) async fn next_step(&mut self) -> Result<SystemTime> {
        Ok(humantime::parse_rfc3339(&self.next_line().await?)?)
    }

    async fn next_line(&mut self) -> Result<String> {
        match tokio::time::timeout(PATIENCE, self.output.next_line()).await {
            Ok(line) => line?.ok_or_else(|| self.failure("ended")),
            Err(_) => Err(self.failure("did not get to its next step")),
        }
    }

    pub(super) fn check_alive(&mut self) -> Result<()> {
        self.child.try_wait()?.map_or(Ok(()), |_| Err(self.failure("ended")))
    }

    fn failure(&self, what: &str) -> anyhow::Error {
        anyhow!(
            "a daemon {what}. Its log:\n{}",
            head_and_tail(&fs::read_to_string(&self.log).unwrap_or_default(), 2000)
        )
    }

    pub(super) async fn stop(mut self) -> Result<()> {
        kill(Pid::from_raw(self.pid), Signal::SIGTERM)?;
        self.child.wait().await?;
        Ok(())
    }

    pub(super) fn resident_mib(&self) -> Result<f64> {
        self.mib("VmRSS:")
    }

    pub(super) fn peak_mib(&self) -> Result<f64> {
        self.mib("VmHWM:")
    }

    fn mib(&self, field: &str) -> Result<f64> {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid))?;
        let kib = status.split_whitespace().skip_while(|word| *word != field).nth(1);
        Ok(super::rounded(kib.context("the kernel gives no memory figure")?.parse::<f64>()? / 1024.0))
    }

    pub(super) fn cpu(&self) -> Result<Duration> {
        Ok(cpu_of(self.pid).context("the kernel gives no CPU figure")?.1)
    }
}

/// None unless they are Postgres processes of this machine.
pub(super) fn postgres_cpu(backends: &[i32]) -> Option<Duration> {
    let times =
        backends.iter().map(|pid| cpu_of(*pid).filter(|(name, _)| name == "postgres").map(|(_, time)| time));
    times.sum()
}

/// A process's name, and its user and system time. Linux gives those in hundredths of a second.
fn cpu_of(pid: i32) -> Option<(String, Duration)> {
    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let (name, fields) = stat.split_once('(')?.1.rsplit_once(')')?;
    let ticks: Option<u64> =
        fields.split_whitespace().skip(11).take(2).map(|ticks| ticks.parse::<u64>().ok()).sum();
    Some((name.to_owned(), Duration::from_millis(ticks? * 10)))
}
