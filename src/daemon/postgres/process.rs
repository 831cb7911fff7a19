//! Runs a PostgreSQL program so that it cannot outlive the daemon.
//!
//! It joins the process group of a small shell that reads a pipe from the daemon. However the daemon
//! ends, the pipe closes and the shell signals the group. Unlike the parent-death signal, this depends on
//! no thread, survives a change of user and is not Linux's alone. The terminal's Ctrl-C goes to another
//! group, the daemon's.

use std::{
    io,
    process::{ExitStatus, Stdio},
    time::Duration,
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tokio::process::{Child, Command};

/// SIGINT is PostgreSQL's fast shutdown. SIGTERM ends a program that has no handlers yet and has inherited
/// an ignored SIGINT, as the children of a background job do.
const WATCHDOG: &str = "trap '' INT TERM HUP; read _; kill -TERM 0; kill -INT 0";

/// How long each way of stopping may take before the next is tried.
const PATIENCE: Duration = Duration::from_secs(20);

/// Dropping it closes the pipe.
pub(super) struct Process {
    child: Child,
    _watchdog: Child,
}

impl Process {
    pub(super) fn spawn(command: std::process::Command) -> io::Result<Self> {
        let watchdog = Command::new("/bin/sh")
            .args(["-c", WATCHDOG])
            .env_clear()
            .current_dir("/")
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()?;
        let group = watchdog.id().ok_or_else(|| io::Error::other("its watchdog ended at once"))?;
        let child = Command::from(command).process_group(group.cast_signed()).spawn()?;
        Ok(Self { child, _watchdog: watchdog })
    }

    /// None once it has ended.
    pub(super) fn id(&self) -> Option<u32> {
        self.child.id()
    }

    pub(super) async fn wait(&mut self) -> io::Result<ExitStatus> {
        self.child.wait().await
    }

    pub(super) async fn stop(mut self) {
        // Fast shutdown, then immediate shutdown, then none. Committed work survives all three.
        for signal in [Signal::SIGINT, Signal::SIGQUIT, Signal::SIGKILL] {
            let Some(id) = self.id() else { return };
            let _ = kill(Pid::from_raw(id.cast_signed()), signal);
            let _ = tokio::time::timeout(PATIENCE, self.wait()).await;
        }
    }
}
