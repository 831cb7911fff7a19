//! Finding and signalling the processes of one command, through `/proc`.

use std::{collections::HashMap, fs};

use nix::{
    sys::signal::{Signal, kill},
    unistd::{Pid, getpid},
};

/// Every process of a command has its id in this variable.
pub(super) const COMMAND_VARIABLE: &str = "LONGHAUL_COMMAND";

struct Process {
    id: Pid,
    parent: Pid,
    session: Pid,
}

/// Signals all processes below this one, parents first. A subreaper finds orphans there too.
pub(super) fn signal_descendants(signal: Signal, except: Option<Pid>) {
    let mut children: HashMap<Pid, Vec<Pid>> = HashMap::new();
    for process in all() {
        children.entry(process.parent).or_default().push(process.id);
    }
    let mut pending = children.remove(&getpid()).unwrap_or_default();
    while let Some(id) = pending.pop() {
        if Some(id) != except {
            // It may have ended since it was listed.
            let _ = kill(id, signal);
        }
        pending.extend(children.remove(&id).unwrap_or_default());
    }
}

/// Kills what is left in a dead shim's session, and says whether anything was.
///
/// The session's number may have been given out again, so a process must also carry the command's id.
pub(super) fn kill_strays(session: i32, command: &str) -> bool {
    let mark = format!("{COMMAND_VARIABLE}={command}");
    let marked = |process: &Process| {
        let variables = fs::read(format!("/proc/{}/environ", process.id)).unwrap_or_default();
        variables.split(|byte| *byte == 0).any(|variable| variable == mark.as_bytes())
    };
    let strays = all().filter(|process| process.session.as_raw() == session).filter(marked);
    strays.filter(|process| kill(process.id, Signal::SIGKILL).is_ok()).count() > 0
}

fn all() -> impl Iterator<Item = Process> {
    fs::read_dir("/proc").into_iter().flatten().filter_map(|entry| {
        let entry = entry.ok()?;
        let id = Pid::from_raw(entry.file_name().to_str()?.parse().ok()?);
        let stat = fs::read(entry.path().join("stat")).ok()?;
        // "pid (name) state parent group session ...", where the name may hold anything.
        let stat = String::from_utf8_lossy(&stat);
        let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
        let mut number = |skip| fields.nth(skip)?.parse().ok().map(Pid::from_raw);
        Some(Process { id, parent: number(1)?, session: number(1)? })
    })
}
