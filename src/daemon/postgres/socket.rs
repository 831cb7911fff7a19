//! Chooses where the server's unix socket lies.

use std::{
    fs,
    os::unix::fs::{MetadataExt, symlink},
    path::{Path, PathBuf},
};

use sha2::{Digest, Sha256};
use uuid::Uuid;

use super::{Result, at};

/// With no TCP listener, the port only names the socket.
pub(super) const PORT: u16 = 5432;
pub(super) const NAME: &str = ".s.PGSQL.5432";

/// The smallest limit among Linux, macOS and the BSDs.
const MAX_PATH_BYTES: usize = 103;

/// `dir/socket`, unless that is too long for a socket's address or cannot be quoted in a setting. Then it is
/// a link to a private folder in /tmp.
pub(super) fn folder(dir: &Path) -> Result<PathBuf> {
    let near = dir.join("socket");
    if let Ok(far) = near.read_link() {
        // A killed daemon's folder is used again, so that an orphan can be found there. After a reboot
        // anyone may have made a folder of that name, but not in the name of the cluster's owner.
        let owner = |path: &Path| {
            path.symlink_metadata().ok().filter(|found| found.is_dir()).map(|found| found.uid())
        };
        if owner(&far).is_some_and(|uid| Some(uid) == owner(&dir.join("data"))) && was_made_for(&far, dir) {
            return Ok(far);
        }
        fs::remove_file(&near).map_err(at(&near))?;
    }
    // PostgreSQL's clients take a comma for the end of a path.
    let fits = |path: &str| path.len() + 1 + NAME.len() <= MAX_PATH_BYTES && !path.contains(['"', ',']);
    if near.to_str().is_some_and(fits) {
        return Ok(near);
    }
    // The data folder may have been moved here from a shorter path.
    let _ = fs::remove_dir_all(&near);
    let far = PathBuf::from(format!("/tmp/{}{}", far_prefix(dir), Uuid::new_v4().simple()));
    symlink(&far, &near).map_err(at(&near))?;
    Ok(far)
}

/// A copy of a data folder has the link too, and must not take the socket of the original.
fn was_made_for(far: &Path, dir: &Path) -> bool {
    far.file_name().is_some_and(|name| name.to_string_lossy().starts_with(&far_prefix(dir)))
}

fn far_prefix(dir: &Path) -> String {
    format!("longhaul-{}-", hex::encode(&Sha256::digest(dir.as_os_str().as_encoded_bytes())[..4]))
}
