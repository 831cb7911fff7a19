//! The lock that keeps a container from being stopped or removed while it is put to use.

use std::{
    collections::HashSet,
    fs::{self, File, TryLockError},
    io,
    os::unix::fs::MetadataExt,
    path::Path,
    time::{Duration, Instant},
};

use crate::sandbox::{SandboxError, blocking, record::if_present};

const FOLDER: &str = "holds";
/// Longer than the engine may take to stop a container.
const PATIENCE: Duration = Duration::from_secs(150);

type Lock = fn(&File) -> Result<(), TryLockError>;

pub(super) struct Hold {
    _locked: File,
}

impl Hold {
    pub(super) async fn shared(dir: &Path, name: &str) -> Result<Self, SandboxError> {
        let began = Instant::now();
        while began.elapsed() < PATIENCE {
            if let Some(hold) = Self::take(dir, name, File::try_lock_shared).await? {
                return Ok(hold);
            }
            tokio::time::sleep(Duration::from_millis(20)).await;
        }
        Err(SandboxError::io(format!("another daemon is still stopping {name}"))(
            io::ErrorKind::TimedOut.into(),
        ))
    }

    pub(super) async fn exclusive(dir: &Path, name: &str) -> Result<Option<Self>, SandboxError> {
        Self::take(dir, name, File::try_lock).await
    }

    async fn take(dir: &Path, name: &str, lock: Lock) -> Result<Option<Self>, SandboxError> {
        let folder = dir.join(FOLDER);
        let path = folder.join(name);
        blocking(move || {
            let taken = fs::create_dir_all(folder).and_then(|()| try_take(&path, lock));
            taken.map_err(SandboxError::io(format!("cannot lock {}", path.display())))
        })
        .await
    }
}

fn try_take(path: &Path, lock: Lock) -> io::Result<Option<Hold>> {
    let file = File::options().append(true).create(true).open(path)?;
    match lock(&file) {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => return Ok(None),
        Err(TryLockError::Error(error)) => return Err(error),
    }
    // Whoever had it a moment ago may have swept it away.
    let is_current = if_present(fs::metadata(path))?.map(|now| now.ino()) == Some(file.metadata()?.ino());
    Ok(is_current.then_some(Hold { _locked: file }))
}

/// Removes the free locks of all but the `existing` containers.
pub(super) fn sweep(dir: &Path, existing: &HashSet<String>) -> io::Result<()> {
    for entry in if_present(fs::read_dir(dir.join(FOLDER)))?.into_iter().flatten() {
        let entry = entry?;
        if !existing.contains(&*entry.file_name().to_string_lossy())
            && let Some(_hold) = try_take(&entry.path(), File::try_lock)?
        {
            fs::remove_file(entry.path())?;
        }
    }
    Ok(())
}
