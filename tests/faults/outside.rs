//! The world beyond the workspace: commands leave marks in it, and wait in it for the test's word.
//!
//! It is a FIFO and a lock in a folder that the sandbox mounts, so it works without a network too.

use std::{
    fs::{self, File, Permissions},
    io::{ErrorKind, Read},
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::PathBuf,
};

use nix::{libc::O_NONBLOCK, sys::stat::Mode, unistd::mkfifo};
use parking_lot::Mutex;

use crate::support::until;

/// A command that leaves a mark.
pub fn mark(name: &str) -> String {
    format!("echo {name} > $OUTSIDE/marks")
}

/// A command that leaves a mark, and then blocks until [`Outside::release`].
pub fn mark_and_block(name: &str) -> String {
    format!("{}; flock --shared $OUTSIDE/hold true", mark(name))
}

pub struct Outside {
    /// What `$OUTSIDE` must name.
    pub dir: PathBuf,
    fifo: File,
    marks: Mutex<String>,
    hold: File,
}

impl Outside {
    pub fn create(dir: PathBuf) -> Self {
        fs::create_dir(&dir).unwrap();
        let path = dir.join("marks");
        mkfifo(&path, Mode::empty()).unwrap();
        fs::set_permissions(&path, Permissions::from_mode(0o666)).unwrap();
        let fifo = File::options().read(true).write(true).custom_flags(O_NONBLOCK).open(path).unwrap();
        let hold = File::create(dir.join("hold")).unwrap();
        hold.lock().unwrap();
        Self { dir, fifo, marks: Mutex::default(), hold }
    }

    /// Every mark so far, in order.
    pub fn marks(&self) -> Vec<String> {
        let mut marks = self.marks.lock();
        assert_eq!((&self.fifo).read_to_string(&mut marks).unwrap_err().kind(), ErrorKind::WouldBlock);
        marks.lines().map(str::to_owned).collect()
    }

    pub async fn has_marks(&self, count: usize) {
        until(&format!("commands have left {count} marks"), async || {
            (self.marks().len() >= count).then_some(())
        })
        .await;
    }

    /// Lets the blocked commands go on, and all later ones.
    pub fn release(&self) {
        self.hold.unlock().unwrap();
    }
}
