//! Folders that appear and disappear in one step, by way of the scratch folder.

use std::{
    fs::{self, DirBuilder, Permissions},
    io,
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use cap_std::{
    ambient_authority,
    fs::{Dir, MetadataExt},
};
use uuid::Uuid;

use super::{Result, WorkspaceError};

/// Far longer than any git command may take.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 60 * 60);

/// Names the path in an I/O error.
pub(super) trait At<T> {
    fn at(self, path: &Path) -> Result<T>;
}

impl<T> At<T> for io::Result<T> {
    fn at(self, path: &Path) -> Result<T> {
        self.map_err(|error| WorkspaceError::Failed(format!("{}: {error}", path.display())))
    }
}

pub(super) fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        other => other.map(Some),
    }
}

pub(super) async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| WorkspaceError::Failed(error.to_string()))?
}

/// A new folder that is removed on drop, unless it was moved away.
pub(super) struct Scratch(PathBuf);

impl Scratch {
    pub(super) fn new(scratch: &Path) -> Result<Self> {
        create_private(scratch)?;
        let path = scratch.join(Uuid::now_v7().to_string());
        fs::create_dir(&path).at(&path)?;
        Ok(Self(path))
    }

    pub(super) fn path(&self) -> &Path {
        &self.0
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let path = std::mem::take(&mut self.0);
        // What this fails to remove is left to `sweep`.
        let remove = move || drop(remove_tree(&path));
        match tokio::runtime::Handle::try_current() {
            Ok(runtime) => drop(runtime.spawn_blocking(remove)),
            Err(_) => remove(),
        }
    }
}

pub(super) fn create_private(path: &Path) -> Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path).at(path)
}

pub(super) fn move_into_place(built: &Path, target: &Path) -> Result<()> {
    target.parent().map(create_private).transpose()?;
    fs::rename(built, target).at(target)
}

/// Removes a folder so that nobody ever sees half of it.
pub(super) fn discard(path: &Path, scratch: &Path) -> Result<()> {
    let bin = Scratch::new(scratch)?;
    // Moving a folder rewrites its `..`, which needs write access.
    unless_missing(fs::set_permissions(path, Permissions::from_mode(0o700))).at(path)?;
    unless_missing(fs::rename(path, bin.path())).at(path)?;
    remove_tree(bin.path())
}

pub(super) fn remove_tree(path: &Path) -> Result<()> {
    let removed = match fs::remove_dir_all(path) {
        // Go's module cache, for one, is made of read-only folders.
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied => {
            give_owner_access(path).and_then(|()| fs::remove_dir_all(path))
        }
        other => other,
    };
    unless_missing(removed).at(path).map(drop)
}

/// Lets the owner read every file and use every folder. No symlink leads it out, whatever runs meanwhile.
pub(super) fn give_owner_access(top: &Path) -> io::Result<()> {
    let with = |mode: u32, bits: u32| Permissions::from_mode(mode | bits);
    fs::set_permissions(top, with(top.metadata()?.permissions().mode(), 0o700))?;
    let top = Dir::open_ambient_dir(top, ambient_authority())?;
    let mut folders = vec![PathBuf::from(".")];
    while let Some(folder) = folders.pop() {
        // What is gone by now, or is another user's, is left.
        for entry in top.read_dir(&folder).into_iter().flatten().flatten() {
            let (path, Ok(found)) = (folder.join(entry.file_name()), entry.metadata()) else { continue };
            let needed = if found.is_dir() { 0o700 } else { 0o400 };
            if found.mode() & needed != needed {
                let _ = top
                    .set_permissions(&path, cap_std::fs::Permissions::from_std(with(found.mode(), needed)));
            }
            folders.extend(found.is_dir().then_some(path));
        }
    }
    Ok(())
}

/// The names in a folder, sorted. A missing folder has none.
pub(super) fn names_in(folder: &Path) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for entry in unless_missing(fs::read_dir(folder)).at(folder)?.into_iter().flatten() {
        names.extend(entry.at(folder)?.file_name().into_string());
    }
    names.sort();
    Ok(names)
}

pub(super) fn ids_in(folder: &Path) -> Result<Vec<Uuid>> {
    Ok(names_in(folder)?.iter().filter_map(|name| name.parse().ok()).collect())
}

/// Removes scratch folders that their daemon can no longer be using. Their names hold their age.
pub(super) fn sweep(scratch: &Path) -> Result<()> {
    for id in ids_in(scratch)? {
        let Some(made) = id.get_timestamp() else { continue };
        let made = SystemTime::UNIX_EPOCH + Duration::from_secs(made.to_unix().0);
        if made.elapsed().is_ok_and(|age| age > ABANDONED_AFTER)
            && let Err(error) = remove_tree(&scratch.join(id.to_string()))
        {
            tracing::warn!(%error, "cannot remove a scratch folder");
        }
    }
    Ok(())
}
