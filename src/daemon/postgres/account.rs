//! The user that the server runs as: the daemon's own, unless that is root, which PostgreSQL refuses.

use std::{
    fs::{self, Permissions},
    os::unix::{
        fs::{MetadataExt, PermissionsExt, lchown},
        process::CommandExt,
    },
    path::Path,
    process::Command,
};

use nix::unistd::{Uid, User, geteuid};

use super::{PostgresError, Result, at};

/// None stands for the daemon's own user.
pub(super) struct Account(Option<User>);

impl Account {
    /// The owner of an existing cluster, or else the first of `names` that the system has.
    pub(super) fn choose(data: &Path, names: &[&str]) -> Result<Self> {
        if !geteuid().is_root() {
            return Ok(Self(None));
        }
        let owner = data.metadata().ok().map(|data| Uid::from_raw(data.uid())).filter(|uid| !uid.is_root());
        let user = owner
            .and_then(|uid| User::from_uid(uid).ok().flatten())
            .or_else(|| names.iter().find_map(|name| User::from_name(name).ok().flatten()));
        user.map(|user| Self(Some(user))).ok_or(PostgresError::NoAccount)
    }

    /// A command of this user, with nothing of the daemon's environment, such as its locale or its keys.
    pub(super) fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.current_dir("/").env_clear().env("LC_ALL", "C").env("TZ", "UTC");
        command.envs(std::env::vars_os().filter(|(name, _)| name == "PATH" || name == "LD_LIBRARY_PATH"));
        if let Some(user) = &self.0 {
            command.uid(user.uid.as_raw()).gid(user.gid.as_raw());
        }
        command
    }

    /// Fails with the first folder on the way to `wanted` that this user cannot enter.
    pub(super) fn check_reach(&self, wanted: &Path, remedy: &'static str) -> Result<()> {
        let Some(user) = &self.0 else { return Ok(()) };
        let shell = Path::new("/bin/sh");
        let enters = |folder: &Path| {
            let tried = self.command(shell).args(["-c", "cd \"$0\""]).arg(folder).output();
            tried.map(|output| output.status.success()).map_err(at(shell))
        };
        let mut closed = None;
        for folder in wanted.ancestors() {
            if enters(folder)? {
                break;
            }
            closed = Some(folder.to_owned());
        }
        closed.map_or(Ok(()), |closed| {
            Err(PostgresError::Unreachable { user: user.name.clone(), closed, wanted: wanted.into(), remedy })
        })
    }

    /// Makes a folder this user's alone. A cluster that root copied or restored belongs to root throughout.
    pub(super) fn give(&self, folder: &Path) -> Result<()> {
        fs::set_permissions(folder, Permissions::from_mode(0o700)).map_err(at(folder))?;
        let Some(user) = &self.0 else { return Ok(()) };
        if folder.metadata().map_err(at(folder))?.uid() == user.uid.as_raw() {
            return Ok(());
        }
        let walk = ignore::WalkBuilder::new(folder).standard_filters(false).build();
        let entries: Result<Vec<_>, _> = walk.map(|entry| entry.map_err(std::io::Error::other)).collect();
        // The top comes last, so that an interrupted change is taken up again.
        for entry in entries.map_err(at(folder))?.iter().rev() {
            lchown(entry.path(), Some(user.uid.as_raw()), Some(user.gid.as_raw()))
                .map_err(at(entry.path()))?;
        }
        Ok(())
    }
}
