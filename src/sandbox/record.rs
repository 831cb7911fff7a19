//! One command's folder on disk: what the shim writes and any daemon on the host reads.
//!
//! | File | Meaning |
//! |---|---|
//! | `started` | Whose command it is. The shim holds a lock on it while it lives |
//! | `output` | See [`output`] |
//! | `status` | How it ended. It appears by rename, once every process is gone |
//! | `cancel` | A FIFO: a byte written to it asks the shim to stop. That works on a full disk |
//! | `alive` | A FIFO that the shim holds open and never writes: its end wakes those who wait |
//!
//! The folder is the start marker. It is built under another name, with the lock already held, and
//! renamed into place, which fails if the id has a folder. So one claimant wins, whether it wants to
//! run the command or to prevent it, and nobody sees a record that is half made or not yet locked.
//!
//! Shims outlive upgrades, so a newer daemon must be able to read these files.

use std::{
    fs::{self, File, TryLockError},
    io::{self, ErrorKind, Write},
    os::unix::fs::{DirBuilderExt, FileExt, MetadataExt},
    path::{Path, PathBuf},
};

use chrono::{DateTime, Utc};
use nix::{sys::stat::Mode, unistd::mkfifo};
use serde::{Deserialize, Serialize};
use tempfile::TempDir;
use uuid::Uuid;

use super::{CommandEnd, CommandState, output};

const STARTED: &str = "started";
const OUTPUT: &str = "output";
const STATUS: &str = "status";
const STATUS_DRAFT: &str = "status.draft";
pub(super) const CANCEL: &str = "cancel";
pub(super) const ALIVE: &str = "alive";
pub(super) const SCRATCH_PREFIX: &str = ".scratch-";

/// Room for the status, taken before the command can fill the disk.
const STATUS_PADDING: [u8; 128] = [b' '; 128];

/// Whose command it is. The default is nobody's: a command that was prevented by its id alone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Origin {
    pub(super) owner: Uuid,
    pub(super) workspace: PathBuf,
    pub(super) background: bool,
}

#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Started {
    pub(super) origin: Origin,
    pub(super) at: DateTime<Utc>,
    /// The shim's session, if there was a shim and it is not in a container.
    pub(super) session: Option<i32>,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(super) struct Status {
    pub(super) end: CommandEnd,
    pub(super) output_complete: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Phase {
    Running,
    Ended(Status),
    Lost,
}

/// The open files of the shim that won a record. Dropping them says that it is gone.
pub(super) struct Claim {
    _lock: File,
    _alive: File,
    pub(super) cancel: File,
    pub(super) output: output::Writer,
}

#[derive(Clone, Debug)]
pub(super) struct Record(pub(super) PathBuf);

impl Record {
    /// Makes the record for this process to run its command, unless there is one.
    pub(super) fn claim(&self, origin: Origin, session: Option<i32>) -> io::Result<Option<Claim>> {
        let draft = scratch(self.parent())?;
        let fifo = |name| {
            let path = draft.path().join(name);
            mkfifo(&path, Mode::S_IRUSR | Mode::S_IWUSR)?;
            File::options().read(true).write(true).open(path)
        };

        let (lock, output) = fill(draft.path(), &Started { origin, at: Utc::now(), session })?;
        lock.lock()?;
        let claim = Claim { _lock: lock, _alive: fifo(ALIVE)?, cancel: fifo(CANCEL)?, output };
        Ok(self.install(draft)?.then_some(claim))
    }

    /// Records the command as stopped so that it never starts, unless there is a record.
    pub(super) fn prevent(&self, origin: Origin) -> io::Result<()> {
        let draft = scratch(self.parent())?;
        let (_, output) = fill(draft.path(), &Started { origin, at: Utc::now(), session: None })?;
        let status = Status { end: CommandEnd::Stopped, output_complete: output.finish() };
        Self(draft.path().to_owned()).publish(status)?;
        self.install(draft).map(drop)
    }

    fn install(&self, mut draft: TempDir) -> io::Result<bool> {
        sync(draft.path())?;
        match fs::rename(draft.path(), &self.0) {
            Ok(()) => draft.disable_cleanup(true),
            Err(error) if matches!(error.kind(), ErrorKind::DirectoryNotEmpty | ErrorKind::AlreadyExists) => {
                return Ok(false);
            }
            Err(error) => return Err(error),
        }
        sync(self.parent()).map(|()| true)
    }

    pub(super) fn publish(&self, status: Status) -> io::Result<()> {
        let draft = self.0.join(STATUS_DRAFT);
        let file = File::options().write(true).open(&draft)?;
        file.write_all_at(&serde_json::to_vec(&status)?, 0)?;
        file.sync_data()?;
        fs::rename(draft, self.0.join(STATUS))?;
        sync(&self.0)
    }

    /// Removes the record in one step, so that no reader sees part of it.
    pub(super) fn remove(&self) -> io::Result<()> {
        let removed = self.parent().join(format!("{SCRATCH_PREFIX}{}", Uuid::new_v4()));
        if if_present(fs::rename(&self.0, &removed))?.is_some() {
            if_present(fs::remove_dir_all(removed))?;
        }
        Ok(())
    }

    /// Whose command it is and how it stands, if there is a record.
    pub(super) fn read(&self) -> io::Result<Option<(Started, Phase)>> {
        let path = self.0.join(STARTED);
        while let Some(marker) = if_present(File::open(&path))? {
            // The lock first: a shim publishes before it lets go, so "free, and then no status" is final.
            let held = match marker.try_lock_shared() {
                Ok(()) => false,
                Err(TryLockError::WouldBlock) => true,
                Err(TryLockError::Error(error)) => return Err(error),
            };
            let phase = match if_present(fs::read(self.0.join(STATUS)))? {
                Some(status) => Phase::Ended(serde_json::from_slice(&status)?),
                None if held => Phase::Running,
                None => Phase::Lost,
            };
            // A record that was removed meanwhile has no status either, and is not lost.
            if if_present(fs::metadata(&path))?.map(|now| now.ino()) == Some(marker.metadata()?.ino()) {
                return Ok(Some((serde_json::from_str(&io::read_to_string(marker)?)?, phase)));
            }
        }
        Ok(None)
    }

    pub(super) fn state(&self) -> io::Result<CommandState> {
        let Some((_, phase)) = self.read()? else { return Ok(CommandState::NeverStarted) };
        let Some(stored) = if_present(fs::read(self.0.join(OUTPUT)))? else {
            return Ok(CommandState::NeverStarted);
        };
        let mut output = output::render(&stored);
        Ok(match phase {
            Phase::Running => CommandState::Running { output },
            Phase::Lost => CommandState::Lost { output },
            Phase::Ended(Status { end, output_complete }) => {
                if !output_complete {
                    output.push_str("\n[later output could not be saved; the disk may be full]\n");
                }
                CommandState::Ended { end, output }
            }
        })
    }

    fn parent(&self) -> &Path {
        self.0.parent().unwrap_or(&self.0)
    }
}

/// A private folder among the records that is not a record itself.
pub(super) fn scratch(records: &Path) -> io::Result<TempDir> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(records)?;
    tempfile::Builder::new().prefix(SCRATCH_PREFIX).tempdir_in(records)
}

pub(super) fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

/// Writes the files that every record has, and returns the marker and the output.
fn fill(draft: &Path, started: &Started) -> io::Result<(File, output::Writer)> {
    let output = output::Writer::create(&draft.join(OUTPUT))?;
    fs::write(draft.join(STATUS_DRAFT), STATUS_PADDING)?;
    let mut marker = File::create_new(draft.join(STARTED))?;
    marker.write_all(&serde_json::to_vec(started)?)?;
    marker.sync_data()?;
    Ok((marker, output))
}

fn sync(folder: &Path) -> io::Result<()> {
    File::open(folder)?.sync_all()
}
