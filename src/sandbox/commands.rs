//! The daemon's side of this host's commands: starting shims, and waiting on, stopping and listing records.

use std::{
    fs::{self, File},
    io::{self, ErrorKind, Read, Write},
    os::unix::fs::OpenOptionsExt,
    path::{self, Path, PathBuf},
    process::Stdio,
    sync::Arc,
    time::Duration,
};

use chrono::{DateTime, Utc};
use nix::libc::{ENXIO, O_NONBLOCK};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::unix::pipe,
    time::{sleep, timeout},
};
use uuid::Uuid;

use super::{
    CommandId, CommandState, SandboxError, blocking, processes,
    record::{ALIVE, CANCEL, Origin, Phase, Record, SCRATCH_PREFIX, Started, if_present},
    shim::{self, Launch},
};

/// Longer than a shim takes to end even a command that resists.
const STOP_PATIENCE: Duration = Duration::from_secs(30);
/// For processes that are already dying.
const SETTLE: Duration = Duration::from_millis(2);
/// A scratch folder of this age was left by a crash, unless it is locked.
const SCRATCH_LIFETIME: Duration = Duration::from_secs(3600);

/// This host's command records. It keeps nothing in memory, so any number of daemons may share the folder.
#[derive(Clone, Debug)]
pub(crate) struct Commands {
    pub(super) dir: Arc<Path>,
    pub(super) shim: Arc<Path>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct CommandRecord {
    pub(crate) id: CommandId,
    /// Nil, with an empty `workspace`, if [`Commands::stop`] prevented the command.
    pub(crate) owner: Uuid,
    pub(crate) workspace: PathBuf,
    pub(crate) background: bool,
    pub(crate) running: bool,
    pub(crate) started_at: DateTime<Utc>,
}

impl Commands {
    /// `dir` is created when first needed. `shim` is a program that understands `__shim DIR`.
    pub(crate) fn new(dir: PathBuf, shim: PathBuf) -> Self {
        Self { dir: absolute(dir).into(), shim: shim.into() }
    }

    /// Every record, oldest first. It also clears away what crashes left half made.
    pub(crate) async fn list(&self) -> Result<Vec<CommandRecord>, SandboxError> {
        let dir = self.dir.clone();
        blocking(move || list(&dir).map_err(SandboxError::io(format!("cannot list {}", dir.display())))).await
    }

    pub(crate) async fn state(&self, id: CommandId) -> Result<CommandState, SandboxError> {
        self.on_record(id, "read", Record::state).await
    }

    /// Waits up to `patience` for a command to end. It holds one file descriptor, and no thread.
    pub(crate) async fn wait(&self, id: CommandId, patience: Duration) -> Result<CommandState, SandboxError> {
        if !patience.is_zero() {
            timeout(patience, self.shim_gone(id)).await.unwrap_or(Ok(()))?;
        }
        self.state(id).await
    }

    /// Ends a command and returns when its processes are gone. One that has not started never will.
    pub(crate) async fn stop(&self, id: CommandId) -> Result<(), SandboxError> {
        self.stop_as(id, Origin::default()).await
    }

    /// Removes the record of a command that is not running. Its id could then be started again.
    pub(crate) async fn forget(&self, id: CommandId) -> Result<(), SandboxError> {
        match self.read(id).await? {
            None => Ok(()),
            Some((_, Phase::Running)) => Err(SandboxError::Invalid(format!("command {id} is still running"))),
            Some((_, Phase::Ended(_) | Phase::Lost)) => {
                // Without the record, nothing could find what a lost command left behind.
                self.stop(id).await?;
                self.on_record(id, "remove", Record::remove).await
            }
        }
    }

    pub(super) async fn read(&self, id: CommandId) -> Result<Option<(Started, Phase)>, SandboxError> {
        self.on_record(id, "read", Record::read).await
    }

    /// Returns once the script runs, or another claimant has the id.
    pub(super) async fn start(&self, id: CommandId, launch: &Launch) -> Result<(), SandboxError> {
        let failed = || SandboxError::io(format!("cannot start command {id}"));
        let request = serde_json::to_vec(launch).map_err(io::Error::from).map_err(failed())?;
        let (mut stdin, mut stderr, exit) = self.spawn_shim(id).await?;
        // A shim that fails before it has read this says why on stderr.
        let _ = stdin.write_all(&request).await;
        drop(stdin);
        let mut complaint = String::new();
        stderr.read_to_string(&mut complaint).await.map_err(failed())?;
        if complaint.is_empty() && self.read(id).await?.is_some() {
            return Ok(());
        }
        let status = exit.await.map_err(io::Error::from).flatten().map_err(failed())?;
        if status.code() == Some(shim::UNAVAILABLE.into()) {
            return Err(SandboxError::Unavailable(complaint));
        }
        Err(failed()(io::Error::other(format!("its shim ended with {status}. {complaint}"))))
    }

    async fn spawn_shim(&self, id: CommandId) -> Result<SpawnedShim, SandboxError> {
        let mut command = tokio::process::Command::new(&*self.shim);
        command.arg0("longhaul").arg("__shim").arg(self.record(id).0).env_clear();
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped());
        let action = format!("cannot run the shim {}", self.shim.display());
        blocking(move || {
            let mut child = command.spawn().map_err(|error| match error.kind() {
                ErrorKind::NotFound | ErrorKind::PermissionDenied => {
                    SandboxError::Unavailable(format!("{action}: {error}"))
                }
                _ => SandboxError::io(action)(error),
            })?;
            let (stdin, stderr) = child.stdin.take().zip(child.stderr.take()).expect("both are piped");
            // Reaps the shim whether or not anyone still waits for the command.
            Ok((stdin, stderr, tokio::spawn(async move { child.wait().await })))
        })
        .await
    }

    /// As [`Self::stop`]; a command that it prevents is recorded as `origin`'s.
    pub(super) async fn stop_as(&self, id: CommandId, origin: Origin) -> Result<(), SandboxError> {
        let stopping = async {
            loop {
                match self.read(id).await? {
                    None => {
                        let origin = origin.clone();
                        self.on_record(id, "prevent", move |record| record.prevent(origin)).await?;
                    }
                    Some((_, Phase::Running)) => {
                        self.on_record(id, "cancel", cancel).await?;
                        self.shim_gone(id).await?;
                    }
                    Some((Started { session: Some(session), .. }, Phase::Lost)) => {
                        if !blocking(move || Ok(processes::kill_strays(session, &id.to_string()))).await? {
                            return Ok(());
                        }
                        sleep(SETTLE).await;
                    }
                    Some((_, Phase::Ended(_) | Phase::Lost)) => return Ok(()),
                }
            }
        };
        let overdue = |_| SandboxError::io(format!("cannot stop command {id}"))(ErrorKind::TimedOut.into());
        timeout(STOP_PATIENCE, stopping).await.map_err(overdue)?
    }

    async fn shim_gone(&self, id: CommandId) -> Result<(), SandboxError> {
        loop {
            if let Some(mut alive) = self.on_record(id, "watch", watch).await? {
                let closed = alive.read(&mut [0]).await;
                closed.map_err(SandboxError::io(format!("cannot watch command {id}")))?;
            }
            if !matches!(self.read(id).await?, Some((_, Phase::Running))) {
                return Ok(());
            }
            // A killed shim's files close one after the other.
            sleep(SETTLE).await;
        }
    }

    fn record(&self, id: CommandId) -> Record {
        Record(self.dir.join(id.to_string()))
    }

    async fn on_record<T: Send + 'static>(
        &self,
        id: CommandId,
        verb: &'static str,
        work: impl FnOnce(&Record) -> io::Result<T> + Send + 'static,
    ) -> Result<T, SandboxError> {
        let record = self.record(id);
        blocking(move || work(&record).map_err(SandboxError::io(format!("cannot {verb} command {id}")))).await
    }
}

type SpawnedShim = (
    tokio::process::ChildStdin,
    tokio::process::ChildStderr,
    tokio::task::JoinHandle<io::Result<std::process::ExitStatus>>,
);

/// Records are read by daemons with other working folders.
pub(super) fn absolute(path: PathBuf) -> PathBuf {
    path::absolute(&path).unwrap_or(path)
}

/// A pipe that ends when the record's shim does, if that shim is there.
fn watch(record: &Record) -> io::Result<Option<pipe::Receiver>> {
    let opened = File::options().read(true).custom_flags(O_NONBLOCK).open(record.0.join(ALIVE));
    let Some(mut alive) = if_present(opened)? else { return Ok(None) };
    // A FIFO that was opened after its writer left never polls as ended; only a read tells.
    match alive.read(&mut [0]) {
        Err(error) if error.kind() == ErrorKind::WouldBlock => pipe::Receiver::from_file(alive).map(Some),
        ended => ended.map(|_| None),
    }
}

fn cancel(record: &Record) -> io::Result<()> {
    let opened = File::options().write(true).custom_flags(O_NONBLOCK).open(record.0.join(CANCEL));
    match opened.and_then(|mut cancel| cancel.write_all(b".")) {
        // The shim has just gone.
        Err(error) if error.raw_os_error() == Some(ENXIO) || error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => if_present(written).map(drop),
    }
}

fn list(dir: &Path) -> io::Result<Vec<CommandRecord>> {
    let mut records = Vec::new();
    for entry in if_present(fs::read_dir(dir))?.into_iter().flatten() {
        let entry = entry?;
        let name = entry.file_name().to_string_lossy().into_owned();
        if name.starts_with(SCRATCH_PREFIX) {
            let age =
                entry.metadata().and_then(|found| found.modified()).ok().and_then(|at| at.elapsed().ok());
            let is_free = || File::open(entry.path()).is_ok_and(|folder| folder.try_lock().is_ok());
            if age > Some(SCRATCH_LIFETIME) && is_free() {
                // Another daemon may be at it too, and the next listing tries again.
                let _ = fs::remove_dir_all(entry.path());
            }
        }
        let Ok(id) = name.parse().map(CommandId) else { continue };
        match Record(entry.path()).read() {
            Ok(Some((Started { origin: Origin { owner, workspace, background }, at, .. }, phase))) => {
                let running = matches!(phase, Phase::Running);
                records.push(CommandRecord { id, owner, workspace, background, running, started_at: at });
            }
            Ok(None) => {}
            Err(error) if matches!(error.kind(), ErrorKind::InvalidData | ErrorKind::UnexpectedEof) => {
                tracing::warn!(%id, %error, "skipping a damaged command record");
            }
            Err(error) => return Err(error),
        }
    }
    records.sort_by_key(|record| record.started_at);
    Ok(records)
}
