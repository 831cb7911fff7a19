//! Runs commands as a user's shell does, with files or a terminal for their output.

use std::{
    fs::{self, File, Permissions},
    io::{Read, Write},
    os::unix::{fs::PermissionsExt, process::CommandExt},
    path::{Path, PathBuf},
    process::{Child, Command, Stdio},
    thread::JoinHandle,
};

use nix::{
    fcntl::{FcntlArg, FdFlag, fcntl},
    pty::{Winsize, openpty},
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use tempfile::{NamedTempFile, TempDir};

use crate::support::*;

/// Someone with a home and a data folder of their own. A daemon that they started is stopped with them.
pub struct User {
    home: TempDir,
    variables: Vec<(&'static str, String)>,
}

impl User {
    pub fn new() -> Self {
        let home = tempfile::Builder::new()
            .prefix("longhaul-test.")
            .permissions(Permissions::from_mode(0o755))
            .tempdir();
        Self { home: home.unwrap(), variables: Vec::new() }
    }

    /// The admin of a daemon that is running already.
    pub fn of(daemon: &Daemon) -> Self {
        Self::new().with("LONGHAUL_URL", &daemon.url).with("LONGHAUL_TOKEN", ADMIN_TOKEN)
    }

    pub fn with(mut self, name: &'static str, value: impl ToString) -> Self {
        self.variables.push((name, value.to_string()));
        self
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.home.path().join(name)
    }

    pub fn command(&self, arguments: &[&str]) -> Command {
        let mut command = longhaul(self.home.path());
        command.env("LONGHAUL_DATA_DIR", self.path("data")).env("LONGHAUL_LISTEN", "127.0.0.1:0");
        command.env("GIT_CEILING_DIRECTORIES", std::env::temp_dir());
        command.envs(self.variables.iter().cloned()).args(arguments).stdin(Stdio::null());
        command
    }

    pub fn start(&self, arguments: &[&str]) -> Job {
        Job::start(&mut self.command(arguments))
    }

    pub async fn run(&self, arguments: &[&str]) -> Ended {
        self.start(arguments).end().await
    }

    pub async fn run_in(&self, dir: &Path, arguments: &[&str]) -> Ended {
        Job::start(self.command(arguments).current_dir(dir)).end().await
    }

    /// Types the command that `output` offers for `purpose`.
    pub async fn take_offer(&self, output: &str, purpose: &str) -> Ended {
        let offer = output.lines().rev().find_map(|line| line.strip_prefix(&format!("  {purpose} ")));
        let words = shlex::split(offer.unwrap_or_else(|| panic!("no {purpose:?} in:\n{output}"))).unwrap();
        assert_eq!(words[0], env!("CARGO_BIN_EXE_longhaul"));
        self.run(&words[1..].iter().map(String::as_str).collect::<Vec<_>>()).await
    }
}

impl Drop for User {
    fn drop(&mut self) {
        let data = self.path("data");
        let _ = longhaul(self.home.path()).args(["stop", "--now", "--data-dir"]).arg(data).output();
    }
}

/// A command in a process group of its own. It is killed when dropped.
pub struct Job {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
    keyboard: Option<File>,
    copier: Option<JoinHandle<()>>,
}

#[derive(Debug)]
pub struct Ended {
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Job {
    pub fn start(command: &mut Command) -> Self {
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap()).process_group(0);
        Self { child: command.spawn().unwrap(), stdout, stderr, keyboard: None, copier: None }
    }

    /// All that the terminal is sent counts as stdout.
    pub fn on_terminal(mut command: Command) -> Self {
        let size = Winsize { ws_row: 40, ws_col: 200, ws_xpixel: 0, ws_ypixel: 0 };
        let pty = openpty(&size, None).unwrap();
        for end in [&pty.master, &pty.slave] {
            fcntl(end, FcntlArg::F_SETFD(FdFlag::FD_CLOEXEC)).unwrap();
        }
        let end = || pty.slave.try_clone().unwrap();
        command.env("TERM", "xterm").stdin(end()).stdout(end()).stderr(end()).process_group(0);
        let (stdout, stderr) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        let (mut screen, mut record) =
            (File::from(pty.master.try_clone().unwrap()), stdout.reopen().unwrap());
        let copier = std::thread::spawn(move || {
            let mut bytes = [0; 4096];
            while let Ok(length @ 1..) = screen.read(&mut bytes) {
                record.write_all(&bytes[..length]).unwrap();
            }
        });
        let keyboard = Some(pty.master.into());
        Self { child: command.spawn().unwrap(), stdout, stderr, keyboard, copier: Some(copier) }
    }

    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stdout).unwrap()).into_owned()
    }

    pub fn stderr(&self) -> String {
        fs::read_to_string(&self.stderr).unwrap()
    }

    /// Waits until `piece` has been printed `times` times, and returns the output without its styles.
    pub async fn shows_times(&self, piece: &str, times: usize) -> String {
        until(&format!("{piece:?} is shown"), async || {
            let shown = console::strip_ansi_codes(&(self.stdout() + self.stderr().as_str())).into_owned();
            (shown.matches(piece).count() >= times).then_some(shown)
        })
        .await
    }

    pub async fn shows(&self, piece: &str) -> String {
        self.shows_times(piece, 1).await
    }

    pub fn type_line(&self, line: &str) {
        writeln!(self.keyboard.as_ref().unwrap(), "{line}").unwrap();
    }

    /// To the whole group, as a terminal sends it.
    pub fn signal(&self, signal: Signal) {
        killpg(Pid::from_raw(self.child.id().cast_signed()), signal).unwrap();
    }

    pub async fn end(mut self) -> Ended {
        let status = until("the command ends", async || self.child.try_wait().unwrap()).await;
        let is_copied = async || self.copier.as_ref().is_none_or(JoinHandle::is_finished).then_some(());
        until("the terminal is closed", is_copied).await;
        Ended { code: status.code(), stdout: self.stdout(), stderr: self.stderr() }
    }
}

impl Drop for Job {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
        if std::thread::panicking() {
            eprintln!("--- a command printed ---\n{}{}", self.stdout(), self.stderr());
        }
    }
}

impl Ended {
    /// Its stdout, if it exited with `code`.
    #[track_caller]
    pub fn exit(&self, code: i32) -> &str {
        assert_eq!(self.code, Some(code), "{}{}", self.stdout, self.stderr);
        &self.stdout
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(self.exit(0)).unwrap()
    }

    /// The one line of a command that failed and printed nothing else.
    #[track_caller]
    pub fn error(&self) -> &str {
        assert!(matches!(self.code, Some(1 | 2)) && self.stdout.is_empty(), "{self:#?}");
        assert_eq!(self.stderr.lines().count(), 1, "{self:#?}");
        self.stderr.trim_end().strip_prefix("error: ").unwrap()
    }
}
