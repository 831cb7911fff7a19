//! The files through which a daemon and the commands on its machine find each other.

use std::path::PathBuf;

#[derive(Clone, Debug)]
pub(crate) struct DataDir(pub(crate) PathBuf);

impl DataDir {
    /// Postgres does not run as root, and the user that it runs as cannot enter root's home.
    pub(crate) fn usual() -> Self {
        let own = dirs::data_dir().filter(|_| !nix::unistd::geteuid().is_root());
        Self(own.unwrap_or_else(|| "/var/lib".into()).join("longhaul"))
    }

    /// Holds the admin token, unless the environment gives one.
    pub(crate) fn admin_token(&self) -> PathBuf {
        self.0.join("admin-token")
    }

    /// Holds the address of the API that last started on this folder.
    pub(crate) fn url(&self) -> PathBuf {
        self.0.join("url")
    }
}
