//! `longhaul __shim DIR`: the process that runs one command and outlives the daemon.
//!
//! It reads a [`Launch`] from stdin, so a starter that dies halfway starts nothing, and the command's
//! environment is never on disk. It closes stderr once the command runs; what it writes there is the
//! reason why the command could not. Docker does not pass on that closing, so it also prints [`READY`].

use std::{
    collections::BTreeMap,
    fs::{self, File},
    io::{self, ErrorKind, PipeReader, Read, Write},
    os::{fd::AsFd, unix::process::CommandExt},
    path::{Path, PathBuf},
    process::{self, ExitCode},
    thread,
    time::{Duration, Instant},
};

use nix::{
    errno::Errno,
    fcntl::{FcntlArg, OFlag, fcntl},
    poll::{PollFd, PollFlags, PollTimeout, poll},
    sys::{
        prctl,
        signal::{SigSet, Signal},
        signalfd::{SfdFlags, SignalFd},
        wait::{WaitPidFlag, WaitStatus, waitpid},
    },
    unistd::{self, Pid},
};
use serde::{Deserialize, Serialize};

use super::{
    CommandEnd, CommandState,
    docker::Guest,
    processes::{COMMAND_VARIABLE, signal_descendants},
    record::{Claim, Origin, Record, Status},
};

/// The shim's exit code when the sandbox could not be set up.
pub(super) const UNAVAILABLE: u8 = 69;
pub(super) const READY: &[u8] = b"\x06";

/// From TERM to KILL.
const GRACE: Duration = Duration::from_secs(2);
/// Between rounds of KILL. A sandbox empties itself before the first, which saves a scan of `/proc`.
const KILL_INTERVAL: Duration = Duration::from_millis(20);
/// A process that KILL cannot end (another user's, or stuck in the kernel) holds the result up this long.
const KILL_PATIENCE: Duration = Duration::from_secs(10);

/// The shell first writes a byte to its stdin, which is a pipe to the shim. That tells a sandbox that
/// failed from a command that failed, and ends a shell whose shim has died. The trap keeps the shell,
/// and so the sandbox, alive while its children handle TERM. The script is not an argument, where
/// `ps` would show it and the command's own `pkill -f` would match it.
const PRELUDE: &str = r#"printf . >&0 || exit; exec </dev/null; trap 'wait; exit 143' TERM; eval "unset LONGHAUL_SCRIPT; $LONGHAUL_SCRIPT""#;
/// When a container runs out of memory, the kernel is to pick the command and not its shim.
const FIRST_TO_GO: &str = "{ echo 1000 >/proc/self/oom_score_adj; } 2>/dev/null; ";
const SCRIPT_VARIABLE: &str = "LONGHAUL_SCRIPT";

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Launch {
    pub(super) origin: Origin,
    /// A program, with its arguments, that runs the shell and takes everything with it when it dies.
    pub(super) wrapper: Vec<PathBuf>,
    /// Set when the shim is in a container. It then finds `shell` itself.
    pub(super) guest: Option<Guest>,
    pub(super) shell: PathBuf,
    pub(super) script: String,
    pub(super) variables: BTreeMap<String, String>,
    pub(super) timeout: Duration,
}

#[derive(Debug, thiserror::Error)]
enum ShimError {
    #[error("{0}")]
    Setup(String),
    #[error(transparent)]
    Io(#[from] io::Error),
}

/// Runs the command described on stdin, with `dir` as its record, unless that record exists.
pub(crate) fn run_shim(dir: &Path) -> ExitCode {
    let Err(error) = run(&Record(dir.to_owned())) else { return ExitCode::SUCCESS };
    // The starter may be dead.
    let _ = write!(io::stderr(), "{error}");
    match error {
        ShimError::Setup(_) => ExitCode::from(UNAVAILABLE),
        ShimError::Io(_) => ExitCode::FAILURE,
    }
}

fn run(record: &Record) -> Result<(), ShimError> {
    detach()?;
    let mut launch: Launch = serde_json::from_reader(io::stdin().lock()).map_err(io::Error::from)?;
    let mut session = Some(unistd::getpid().as_raw());
    if let Some(guest) = launch.guest {
        (launch.shell, session) = (guest.enter(&mut launch.variables)?, None);
    }
    let Some(mut claim) = record.claim(launch.origin.clone(), session)? else { return Ok(()) };
    let mut supervisor = match Supervisor::spawn(&launch, record) {
        Ok(supervisor) => supervisor,
        Err(error) => return withdraw(record, error),
    };
    let watched = supervisor.watch(&mut claim, &launch);
    let end = watched.inspect_err(|_| signal_descendants(Signal::SIGKILL, None))?;
    if let (CommandEnd::Exited(code), false) = (end, supervisor.ready) {
        let said = match record.state()? {
            CommandState::Running { output } if !output.trim().is_empty() => output.trim().to_owned(),
            _ => format!("it exited with code {code}"),
        };
        return withdraw(record, ShimError::Setup(said));
    }
    let status = Status { end, output_complete: claim.output.finish() };
    // The result exists only here, so it is worth waiting for the disk as long as the record is there.
    while record.publish(status).is_err_and(|error| error.kind() != ErrorKind::NotFound) {
        thread::sleep(Duration::from_secs(1));
    }
    Ok(())
}

/// The script never ran, so its id may be started again once the cause is gone.
fn withdraw(record: &Record, cause: ShimError) -> Result<(), ShimError> {
    record.remove()?;
    Err(cause)
}

/// Leaves the daemon's session, and lets go of the descriptors that it failed to mark close-on-exec.
fn detach() -> io::Result<()> {
    // Docker has done this already.
    if unistd::getsid(None)? != unistd::getpid() {
        unistd::setsid()?;
    }
    prctl::set_child_subreaper(true)?;
    let number = |entry: io::Result<fs::DirEntry>| entry.ok()?.file_name().to_str()?.parse().ok();
    let open: Vec<i32> = fs::read_dir("/proc/self/fd")?.filter_map(number).collect();
    for descriptor in open.into_iter().filter(|descriptor| *descriptor > 2) {
        // One of them was the listing's own, and is closed already.
        let _ = unistd::close(descriptor);
    }
    Ok(())
}

struct Supervisor {
    main: Pid,
    output: Option<PipeReader>,
    readiness: Option<PipeReader>,
    /// The shell got as far as the script.
    ready: bool,
}

/// The command's result is decided, and its processes are on their way out.
#[derive(Clone, Copy)]
struct Ending {
    end: CommandEnd,
    kill_from: Instant,
}

impl Supervisor {
    fn spawn(launch: &Launch, record: &Record) -> Result<Self, ShimError> {
        let (output, output_writer) = pipe()?;
        let (readiness, readiness_writer) = pipe()?;
        let program = launch.wrapper.first().unwrap_or(&launch.shell);
        let mut command = process::Command::new(program);
        command.args(launch.wrapper.iter().chain([&launch.shell]).skip(1)).arg("-c");
        match launch.guest {
            Some(guest) => {
                Guest::share(&output_writer);
                guest.run_as(command.arg([FIRST_TO_GO, PRELUDE].concat()));
            }
            None => {
                command.arg(PRELUDE).current_dir(&launch.origin.workspace);
            }
        }
        let spawned = command
            .env_clear()
            .envs(&launch.variables)
            .env(SCRIPT_VARIABLE, &launch.script)
            .env(COMMAND_VARIABLE, record.0.file_name().unwrap_or_default())
            // The command's `kill 0` must not reach the shim.
            .process_group(0)
            .stdin(readiness_writer)
            .stdout(output_writer.try_clone()?)
            .stderr(output_writer)
            .spawn();
        let child = spawned.map_err(|error| match error.kind() {
            ErrorKind::WouldBlock | ErrorKind::OutOfMemory => ShimError::Io(error),
            _ => ShimError::Setup(format!("cannot run {}: {error}", program.display())),
        })?;
        let main = Pid::from_raw(child.id().cast_signed());
        Ok(Self { main, output: Some(output), readiness: Some(readiness), ready: false })
    }

    /// Copies output until the command and all that it started are gone.
    fn watch(&mut self, claim: &mut Claim, launch: &Launch) -> io::Result<CommandEnd> {
        // Blocked only after the spawn, as the command would inherit the mask.
        let child_ended = SigSet::from(Signal::SIGCHLD);
        child_ended.thread_block()?;
        let signals = SignalFd::with_flags(&child_ended, SfdFlags::SFD_NONBLOCK)?;
        let began = Instant::now();
        let mut buffer = vec![0; 1024 * 1024];
        let mut ending: Option<Ending> = None;
        let mut cancelled = false;
        loop {
            signals.read_signal()?;
            let (exit_code, any_left) = self.reap()?;
            // After the reaping, so that the last round gets all that was written: the buffer holds a full pipe.
            claim.output.append(read_available(&mut self.output, &mut buffer)?);
            if !read_available(&mut self.readiness, &mut buffer)?.is_empty() {
                (self.ready, self.readiness) = (true, None);
                // The starter may be dead.
                let _ = unistd::write(io::stdout(), READY);
                unistd::dup2_stderr(File::options().write(true).open("/dev/null")?)?;
            }
            let now = Instant::now();
            ending = ending.or_else(|| match exit_code {
                Some(code) => Some(Ending { end: CommandEnd::Exited(code), kill_from: now + KILL_INTERVAL }),
                None if cancelled => Some(self.terminate(CommandEnd::Stopped, launch)),
                None if now - began >= launch.timeout => Some(self.terminate(CommandEnd::TimedOut, launch)),
                None => None,
            });
            let pause = match ending {
                None => launch.timeout.saturating_sub(now - began),
                Some(Ending { end, kill_from }) if !any_left || now > kill_from + KILL_PATIENCE => {
                    return Ok(end);
                }
                Some(Ending { kill_from, .. }) if now < kill_from => kill_from - now,
                Some(_) => {
                    signal_descendants(Signal::SIGKILL, None);
                    KILL_INTERVAL
                }
            };
            cancelled = self.sleep(pause, &signals, ending.is_none().then_some(&claim.cancel))?;
        }
    }

    fn terminate(&self, end: CommandEnd, launch: &Launch) -> Ending {
        if !self.ready {
            return Ending { end, kill_from: Instant::now() };
        }
        // The wrapper's death would kill the rest with no grace.
        signal_descendants(Signal::SIGTERM, (!launch.wrapper.is_empty()).then_some(self.main));
        Ending { end, kill_from: Instant::now() + GRACE }
    }

    /// Collects ended children. Returns the main one's code if it was among them, and whether any live.
    fn reap(&self) -> io::Result<(Option<i32>, bool)> {
        let mut exit_code = None;
        loop {
            match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
                Ok(WaitStatus::Exited(id, code)) if id == self.main => exit_code = Some(code),
                Ok(WaitStatus::Signaled(id, signal, _)) if id == self.main => {
                    exit_code = Some(128 + signal as i32)
                }
                Ok(WaitStatus::StillAlive) => return Ok((exit_code, true)),
                Err(Errno::ECHILD) => return Ok((exit_code, false)),
                // nix reaps a child that a real-time signal killed, and then fails to name the signal.
                Err(Errno::EINVAL) if unistd::getpgid(Some(self.main)).is_err() => {
                    exit_code = exit_code.or(Some(128 + nix::libc::SIGRTMIN()));
                }
                Ok(_) | Err(Errno::EINVAL | Errno::EINTR) => {}
                Err(error) => return Err(error.into()),
            }
        }
    }

    /// Sleeps until something happens, for `pause` at most. Says whether `cancel` was written to.
    fn sleep(&self, pause: Duration, signals: &SignalFd, cancel: Option<&File>) -> io::Result<bool> {
        let pipes = self.output.iter().chain(&self.readiness).map(AsFd::as_fd);
        let sources = cancel.map(AsFd::as_fd).into_iter().chain([signals.as_fd()]).chain(pipes);
        let mut sources: Vec<PollFd> = sources.map(|source| PollFd::new(source, PollFlags::POLLIN)).collect();
        let rounded_up = pause.saturating_add(Duration::from_millis(1));
        match poll(&mut sources, PollTimeout::try_from(rounded_up).unwrap_or(PollTimeout::MAX)) {
            Ok(_) | Err(Errno::EINTR) => Ok(cancel.is_some() && sources[0].any() == Some(true)),
            Err(error) => Err(error.into()),
        }
    }
}

/// A pipe whose reader never blocks.
fn pipe() -> io::Result<(PipeReader, io::PipeWriter)> {
    let (reader, writer) = io::pipe()?;
    fcntl(&reader, FcntlArg::F_SETFL(OFlag::O_NONBLOCK))?;
    Ok((reader, writer))
}

/// What `pipe` holds now. A pipe at its end is dropped, as it would always poll as readable.
fn read_available<'a>(pipe: &mut Option<PipeReader>, buffer: &'a mut [u8]) -> io::Result<&'a [u8]> {
    let Some(reader) = pipe else { return Ok(&[]) };
    match reader.read(buffer) {
        Ok(0) => *pipe = None,
        Ok(length) => return Ok(&buffer[..length]),
        Err(error) if error.kind() == ErrorKind::WouldBlock => {}
        Err(error) => return Err(error),
    }
    Ok(&[])
}
