//! What this program does inside a sandbox container.
//!
//! | Process | Job |
//! |---|---|
//! | `__contained idle` | Process 1. It keeps the container up, and kills what a dead shim left |
//! | `__shim` | One command, as everywhere |
//! | `__contained relay` | One program that is talked to over its standard streams |
//!
//! These run as root, with only the capabilities to become the [`Guest`] and to signal it. All else runs
//! as the guest, which is what keeps a command from its shim and from the records.

use std::{
    env,
    ffi::OsStr,
    fs::{self, File, Permissions},
    io::{self, Write},
    os::{
        fd::AsFd,
        unix::{fs::PermissionsExt, process::CommandExt},
    },
    path::{Path, PathBuf},
    process::{Command, ExitCode},
    thread,
    time::Duration,
};

use nix::{
    sys::{
        prctl,
        signal::Signal,
        stat::{Mode, fchmod},
        wait::{WaitPidFlag, WaitStatus, waitpid},
    },
    unistd::{self, Pid, Uid},
};
use serde::{Deserialize, Serialize};

use crate::sandbox::{
    WORKSPACE, backchannel,
    environment::{Environment, Variables},
    processes::signal_descendants,
    stdio::EXEC,
};

const PRIVATE: &str = "/.longhaul/private";
pub(super) const RECORDS: &str = "/.longhaul/private/commands";
/// Holds a [`Relay`].
pub(super) const RELAY_VARIABLE: &str = "LONGHAUL_RELAY";
const NOBODY: u32 = 65534;
const POLL: Duration = Duration::from_millis(50);

/// The user that commands run as.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(in crate::sandbox) struct Guest {
    pub(in crate::sandbox) uid: u32,
    pub(in crate::sandbox) gid: u32,
    daemon_uid: u32,
}

impl Guest {
    /// The daemon's own user, since both work on the same files. Never root, nor root's group.
    pub(in crate::sandbox) fn of_this_daemon() -> Self {
        let (uid, gid) = (unistd::geteuid().as_raw(), unistd::getegid().as_raw());
        let unless_root = |id| if id == 0 { NOBODY } else { id };
        Self { uid: unless_root(uid), gid: unless_root(gid), daemon_uid: uid }
    }

    /// The first act of a root process in the container. Adds the image's variables, and finds its shell.
    pub(in crate::sandbox) fn enter(self, variables: &mut Variables) -> io::Result<PathBuf> {
        // From here on it is root's group that lets this process through.
        fs::set_permissions(PRIVATE, Permissions::from_mode(0o710))?;
        // Records belong to the daemon.
        unistd::setfsuid(Uid::from_raw(self.daemon_uid));
        let mut environment = Environment::of_this_process();
        environment.0.retain(|name, value| name != RELAY_VARIABLE && !value.is_empty());
        environment.0.append(variables);
        let shell = environment.shell();
        *variables = environment.0;
        Ok(shell)
    }

    pub(in crate::sandbox) fn run_as(self, command: &mut Command) {
        command.uid(self.uid).gid(self.gid).current_dir(WORKSPACE);
    }

    /// Without this, the guest could write to the pipe and not open it again as `/dev/stdout`.
    pub(in crate::sandbox) fn share(pipe: impl AsFd) {
        let _ = fchmod(pipe, Mode::from_bits_truncate(0o666));
    }
}

#[derive(Serialize, Deserialize)]
pub(super) struct Relay {
    pub(super) guest: Guest,
    pub(super) words: Vec<String>,
    pub(super) variables: Variables,
    /// The daemon has a lock on this file for as long as the program may live.
    pub(super) leash: PathBuf,
    /// The daemon's end of the program's backchannel.
    pub(super) socket: Option<PathBuf>,
}

/// `longhaul __contained ROLE`.
pub(crate) fn run_contained(role: &OsStr) -> ExitCode {
    let ran = match role.to_str() {
        Some("idle") if unistd::getpid().as_raw() == 1 => idle(),
        Some("relay") => relay(),
        _ => Err(io::Error::other("this runs only in a sandbox container")),
    };
    if let Err(error) = &ran {
        let _ = writeln!(io::stderr(), "longhaul: {error}");
    }
    ran.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

/// Shims adopt their own orphans, so a process becomes this one's child only when its shim has died.
fn idle() -> ! {
    loop {
        kill_children();
        thread::sleep(POLL);
    }
}

fn relay() -> io::Result<()> {
    let Relay { guest, words, mut variables, leash, socket } =
        serde_json::from_str(&env::var(RELAY_VARIABLE).map_err(io::Error::other)?)?;
    [io::stdin().as_fd(), io::stdout().as_fd(), io::stderr().as_fd()].into_iter().for_each(Guest::share);
    let inner_end = socket.as_ref().map(|_| backchannel::listen_inside()).transpose()?;
    let shell = guest.enter(&mut variables)?;
    if let Some((listener, socket)) = inner_end.zip(socket) {
        thread::spawn(move || backchannel::forward(&listener, &Path::new(RECORDS).join(socket)));
    }
    let leash = File::open(Path::new(RECORDS).join(leash))?;
    prctl::set_child_subreaper(true)?;
    let mut command = Command::new(shell);
    guest.run_as(command.args(EXEC).args(words).env_clear().envs(variables).process_group(0));
    let main = Pid::from_raw(command.spawn()?.id().cast_signed());
    thread::spawn(move || {
        let _ = leash.lock_shared();
        signal_descendants(Signal::SIGKILL, None);
    });
    while waitpid(None, None).is_ok_and(|ended| ended.pid() != Some(main)) {}
    kill_children();
    Ok(())
}

/// Returns when there are none.
fn kill_children() {
    while let Ok(status) = waitpid(None, Some(WaitPidFlag::WNOHANG)) {
        if status == WaitStatus::StillAlive {
            signal_descendants(Signal::SIGKILL, None);
            thread::sleep(POLL / 10);
        }
    }
}
