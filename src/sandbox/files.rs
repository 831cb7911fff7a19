//! Reading and writing a workspace's files from the daemon, without leaving the workspace.

use std::{
    io::{self, ErrorKind, Read, Write},
    path::{Path, PathBuf},
};

use cap_std::{
    ambient_authority,
    fs::{Dir, OpenOptions, OpenOptionsExt},
};
use nix::libc::{ELOOP, ENXIO, O_NOCTTY, O_NONBLOCK};
use uuid::Uuid;

use super::{SandboxError, WORKSPACE, record::if_present};

/// The largest file that the daemon takes into memory.
pub(super) const MAX_FILE_BYTES: u64 = 16 * 1024 * 1024;

pub(super) struct Files {
    /// The kernel resolves every path below this, so a command cannot win a race with a symlink.
    pub(super) dir: Dir,
    root: PathBuf,
}

impl Files {
    pub(super) fn open(root: PathBuf) -> Result<Self, SandboxError> {
        let dir = Dir::open_ambient_dir(&root, ambient_authority());
        Ok(Self {
            dir: dir.map_err(SandboxError::io(format!("cannot open the workspace {}", root.display())))?,
            root,
        })
    }

    /// `path` from the workspace's root, whichever name for that root it starts with.
    pub(super) fn relative(&self, path: &str) -> Result<PathBuf, SandboxError> {
        let path = Path::new(path);
        let below = path.strip_prefix(&self.root).or_else(|_| path.strip_prefix(WORKSPACE)).unwrap_or(path);
        if below.is_absolute() {
            return Err(outside(path));
        }
        Ok(if below.as_os_str().is_empty() { ".".into() } else { below.to_owned() })
    }

    pub(super) fn read(&self, path: &Path) -> Result<Vec<u8>, SandboxError> {
        self.read_at_most(path, MAX_FILE_BYTES).map_err(|error| classify("read", path, error))
    }

    pub(super) fn read_at_most(&self, path: &Path, max_bytes: u64) -> io::Result<Vec<u8>> {
        // Opening a FIFO would otherwise wait for a writer.
        let file =
            self.dir.open_with(path, OpenOptions::new().read(true).custom_flags(O_NONBLOCK | O_NOCTTY))?;
        let metadata = file.metadata()?;
        require_file(&metadata)?;
        if metadata.len() > max_bytes {
            let fault =
                format!("it has {} bytes, over the limit of {max_bytes}; use the shell", metadata.len());
            return Err(io::Error::new(ErrorKind::FileTooLarge, fault));
        }
        let mut content = Vec::with_capacity(metadata.len() as usize);
        file.take(max_bytes).read_to_end(&mut content)?;
        Ok(content)
    }

    pub(super) fn write(&self, path: &Path, content: &[u8]) -> Result<(), SandboxError> {
        self.replace(path, content).map_err(|error| classify("write", path, error))
    }

    /// Writes beside the file and renames, so that a full disk leaves the old content.
    fn replace(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        if path.as_os_str().as_encoded_bytes().ends_with(b"/") {
            return Err(io::Error::new(ErrorKind::IsADirectory, "a file's name cannot end in /"));
        }
        // A symlink stays, and its target changes.
        let is_link = if_present(self.dir.symlink_metadata(path))?.is_some_and(|found| found.is_symlink());
        let path = if is_link { self.dir.canonicalize(path)? } else { path.to_owned() };
        let old = if_present(self.dir.metadata(&path))?;
        old.iter().try_for_each(require_file)?;
        let folder = path.parent().unwrap_or(Path::new(""));
        self.dir.create_dir_all(folder)?;
        let draft = folder.join(format!(".longhaul-{}", Uuid::new_v4()));
        let mut file = self.dir.open_with(&draft, OpenOptions::new().write(true).create_new(true))?;
        let written = old
            .map_or(Ok(()), |old| file.set_permissions(old.permissions()))
            .and_then(|()| file.write_all(content))
            .and_then(|()| self.dir.rename(&draft, &self.dir, &path));
        // The write's error is the one to report.
        written.inspect_err(|_| drop(self.dir.remove_file(&draft)))
    }
}

fn require_file(metadata: &cap_std::fs::Metadata) -> io::Result<()> {
    match metadata {
        _ if metadata.is_file() => Ok(()),
        _ if metadata.is_dir() => Err(io::Error::new(ErrorKind::IsADirectory, "it is a folder")),
        _ => Err(io::Error::new(ErrorKind::InvalidInput, "it is not a regular file")),
    }
}

/// Tells a fault of the request from a fault of the host.
pub(super) fn classify(verb: &str, path: &Path, error: io::Error) -> SandboxError {
    use ErrorKind::*;
    let action = format!("cannot {verb} {}", path.display());
    match (error.kind(), error.raw_os_error()) {
        // cap-std's own refusal has no number from the system.
        (PermissionDenied, None) => outside(path),
        (NotFound | PermissionDenied | AlreadyExists | IsADirectory | NotADirectory | FileTooLarge, _)
        | (InvalidInput | InvalidFilename, _)
        | (_, Some(ELOOP | ENXIO)) => SandboxError::Invalid(format!("{action}: {error}")),
        _ => SandboxError::Io { action, source: error },
    }
}

fn outside(path: &Path) -> SandboxError {
    SandboxError::Invalid(format!("{} leads outside the workspace", path.display()))
}
