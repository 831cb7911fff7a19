//! Giving a workspace to the user that its commands run as. Only a root daemon needs to, or can.

use std::path::PathBuf;

use cap_std::fs::MetadataExt;
use nix::{
    fcntl::AtFlags,
    unistd::{Gid, Uid, fchownat, geteuid},
};

use super::files::Files;

/// Looks at every file, since tools, merges and restores all write as the daemon. It follows no symlink.
/// What it cannot reach it leaves, and a command that needs that says so.
pub(super) fn hand_over(files: &Files, uid: u32, gid: u32) {
    if !geteuid().is_root() {
        return;
    }
    let (user, group) = (Some(Uid::from_raw(uid)), Some(Gid::from_raw(gid)));
    let mut pending = vec![PathBuf::from(".")];
    while let Some(path) = pending.pop() {
        let Ok(folder) = files.dir.open_dir(&path) else { continue };
        for entry in folder.entries().into_iter().flatten().flatten() {
            let Ok(found) = entry.metadata() else { continue };
            if found.uid() != uid {
                let _ = fchownat(&folder, &*entry.file_name(), user, group, AtFlags::AT_SYMLINK_NOFOLLOW);
            }
            if found.is_dir() {
                pending.push(path.join(entry.file_name()));
            }
        }
    }
    let _ = fchownat(&files.dir, ".", user, group, AtFlags::empty());
}

/// Undoes that after a change of the settings: root without capabilities cannot write to others' files.
pub(super) fn take_back(files: &Files) {
    if files.dir.dir_metadata().is_ok_and(|found| found.uid() != 0) {
        hand_over(files, 0, 0);
    }
}
