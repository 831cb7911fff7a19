//! Decides who may use a workspace's folder.
//!
//! Every holder keeps a shared lock on the folder's `lock` file, and the kernel drops it when the holder
//! dies. To reset or remove a folder takes the exclusive lock for a moment, which proves that there is
//! no holder, live or frozen. Each holder has a git directory of its own, `git/<n>`, and removes those of
//! earlier holders, so one that wakes up late can change neither the index nor the released mark.

use std::{
    fs::{self, File},
    io,
    path::{Path, PathBuf},
};

use nix::{
    errno::Errno,
    fcntl::{Flock, FlockArg},
};
use uuid::Uuid;

use super::{
    Result, WorkspaceError,
    disk::{self, At, Scratch},
    git::GitDir,
    store::{Attributes, Store},
};

pub(super) const FILES: &str = "files";
pub(super) const RELEASED: &str = "released";

pub(super) struct Claim {
    pub(super) folder: PathBuf,
    _lock: Flock<File>,
}

impl Claim {
    /// The newest folder that nobody holds, if there is one.
    pub(super) fn free(home: &Path) -> Result<Option<Self>> {
        for folder in folders(home)? {
            if let Some(lock) = lock(&folder, FlockArg::LockExclusiveNonblock)? {
                lock.relock(FlockArg::LockShared).map_err(io::Error::from).at(&folder)?;
                return Ok(Some(Self { folder, _lock: lock }));
            }
        }
        Ok(None)
    }

    /// A new folder, which is locked before anyone can see it.
    pub(super) fn new(home: &Path, scratch: &Path) -> Result<Self> {
        let built = Scratch::new(scratch)?;
        fs::create_dir(built.path().join(FILES)).at(built.path())?;
        let Self { _lock, .. } = Self::join(built.path().to_owned())?;
        let folder = home.join(Uuid::now_v7().to_string());
        disk::move_into_place(built.path(), &folder)?;
        Ok(Self { folder, _lock })
    }

    /// A folder that others may hold too.
    pub(super) fn join(folder: PathBuf) -> Result<Self> {
        match lock(&folder, FlockArg::LockSharedNonblock)? {
            Some(lock) => Ok(Self { folder, _lock: lock }),
            None => Err(WorkspaceError::Failed(format!("{} is being reset or removed", folder.display()))),
        }
    }

    /// Makes this holder's git directory, with the last holder's index. Also gives what that holder wrote
    /// if it released the folder.
    pub(super) fn take_over(&self, store: &Store) -> Result<(GitDir, Option<String>)> {
        let dirs = self.folder.join("git");
        let earlier = folders(&dirs)?;
        let dir = store.git_dir(dirs.join(Uuid::now_v7().to_string()), Attributes::Ignored)?;
        let last = earlier.iter().find(|old| fs::rename(old.join("index"), dir.path.join("index")).is_ok());
        let released = last.and_then(|old| fs::read_to_string(old.join(RELEASED)).ok());
        for old in &earlier {
            disk::discard(old, &store.scratch)?;
        }
        Ok((dir, released))
    }
}

/// The folders of a workspace, newest first.
pub(super) fn folders(home: &Path) -> Result<Vec<PathBuf>> {
    Ok(disk::ids_in(home)?.iter().rev().map(|id| home.join(id.to_string())).collect())
}

pub(super) fn remove_free(home: &Path, scratch: &Path, which: impl Fn(&Path) -> bool) -> Result<()> {
    for folder in folders(home)?.into_iter().filter(|folder| which(folder)) {
        if let Some(_lock) = lock(&folder, FlockArg::LockExclusiveNonblock)? {
            disk::discard(&folder, scratch)?;
        }
    }
    Ok(())
}

/// None if the lock is taken or the folder is gone.
fn lock(folder: &Path, kind: FlockArg) -> Result<Option<Flock<File>>> {
    let path = folder.join("lock");
    let opened = File::options().read(true).append(true).create(true).open(&path);
    let Some(file) = disk::unless_missing(opened).at(&path)? else { return Ok(None) };
    match Flock::lock(file, kind) {
        // Whoever had the lock a moment ago may have used it to remove the folder.
        Ok(lock) => Ok(path.exists().then_some(lock)),
        Err((_, Errno::EWOULDBLOCK)) => Ok(None),
        Err((_, errno)) => Err(io::Error::from(errno)).at(&path),
    }
}
