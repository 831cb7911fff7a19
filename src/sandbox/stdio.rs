//! Programs that are talked to over their standard streams.

use std::{any::Any, collections::BTreeMap, io, process::Stdio};

use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    process::{Child, Command},
};

/// A shell's arguments for running the words after them, so that it is the sandbox's `PATH` that counts.
pub(super) const EXEC: [&str; 3] = ["-c", r#"exec "$@""#, "longhaul"];

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Program {
    /// The program, which is looked for on the sandbox's `PATH`, and its arguments.
    pub(crate) words: Vec<String>,
    /// Added to what every command of the sandbox gets.
    pub(crate) variables: BTreeMap<String, String>,
}

pub(crate) struct Pipes {
    pub(crate) stdin: Box<dyn AsyncWrite + Send + Unpin>,
    pub(crate) stdout: Box<dyn AsyncRead + Send + Unpin>,
    /// It must be read, or the program blocks once the pipe is full.
    pub(crate) stderr: Box<dyn AsyncRead + Send + Unpin>,
    /// Dropping it kills the program and what that started.
    pub(crate) life: Box<dyn Any + Send + Sync>,
}

impl Pipes {
    /// Starts `command` on this host, in a process group of its own.
    pub(crate) fn of(command: &mut Command) -> io::Result<Self> {
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        let mut child = command.spawn()?;
        let streams = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((stdin, stdout), stderr) = streams.expect("all three are piped");
        Ok(Self {
            stdin: Box::new(stdin),
            stdout: Box::new(stdout),
            stderr: Box::new(stderr),
            life: Box::new(Group(child)),
        })
    }
}

/// A process that leads a group. Unless it has been waited for, which frees its id, dropping it kills them all.
pub(crate) struct Group(pub(crate) Child);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0.id() {
            let _ = killpg(Pid::from_raw(leader.cast_signed()), Signal::SIGKILL);
        }
    }
}
