//! The files through which a daemon and the commands on its machine find each other.

use std::{
    fs::{self, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
};

#[derive(Clone, Debug)]
pub(crate) struct DataDir(pub(crate) PathBuf);

impl DataDir {
    /// Postgres does not run as root, and the user that it runs as cannot enter root's home.
    pub(crate) fn usual() -> Self {
        let own = dirs::data_dir().filter(|_| !nix::unistd::geteuid().is_root());
        Self(own.unwrap_or_else(|| "/var/lib".into()).join("longhaul"))
    }

    /// Others may pass through the folder, as Postgres must when the daemon is root, but read nothing in it.
    pub(crate) fn create(&self) -> io::Result<()> {
        fs::create_dir_all(&self.0)?;
        if fs::read_dir(&self.0)?.next().is_none() {
            fs::set_permissions(&self.0, Permissions::from_mode(0o711))?;
        }
        Ok(())
    }

    /// Holds the admin token, unless the environment gives one.
    pub(crate) fn admin_token(&self) -> PathBuf {
        self.0.join("admin-token")
    }

    /// Holds the token for an agent outside the daemon, which cannot approve.
    pub(crate) fn client_token(&self) -> PathBuf {
        self.0.join("client-token")
    }

    /// Holds the address of the API that last started on this folder.
    pub(crate) fn url(&self) -> PathBuf {
        self.0.join("url")
    }

    /// What a daemon that was started in the background prints.
    pub(crate) fn log(&self) -> PathBuf {
        self.0.join("daemon.log")
    }

    /// Locked by the command that is starting a daemon.
    pub(crate) fn start_lock(&self) -> PathBuf {
        self.0.join("start.lock")
    }

    /// For each editor's session, the snapshot that was last applied to its folder.
    pub(crate) fn applied(&self) -> PathBuf {
        self.0.join("applied")
    }

    pub(super) fn stop_pipe(&self) -> PathBuf {
        self.0.join("stop")
    }
}
