//! This host: a data folder, with the commands and files in it. Any number of daemons may share one.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
};

use tempfile::NamedTempFile;

use crate::{
    domain::{HostId, ProjectId, WorkerId},
    sandbox::{Commands, Containers, Sandboxes},
    workspace::Workspaces,
};

pub(crate) struct Host {
    pub(super) id: HostId,
    pub(super) name: String,
    pub(super) commands: Commands,
    pub(super) containers: Containers,
    pub(crate) sandboxes: Sandboxes,
    pub(super) workspaces: Workspaces,
    dir: PathBuf,
}

/// Checks never see a cache that an agent could write to.
#[derive(Clone, Copy, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub(super) enum Cache {
    Agents,
    Gates,
}

/// Shows the other daemons of this host that a worker's process exists.
pub(super) struct LifeSign {
    _locked: NamedTempFile,
}

impl Host {
    /// `dir` is a private folder. `shim` is this program. No sandbox may see the `hidden` paths.
    pub(crate) fn open(dir: PathBuf, shim: PathBuf, hidden: Vec<PathBuf>) -> io::Result<Self> {
        fs::create_dir_all(dir.join("workers"))?;
        let commands = Commands::new(dir.join("commands"), shim);
        let id = identity(&dir)?;
        let containers = Containers::new(dir.join("docker"), id.0, commands.clone());
        Ok(Self {
            id,
            name: nix::unistd::gethostname()?.to_string_lossy().into_owned(),
            sandboxes: Sandboxes::new(commands.clone(), containers.clone(), hidden),
            commands,
            containers,
            workspaces: Workspaces::new(dir.join("workspaces")),
            dir,
        })
    }

    pub(super) fn cache(&self, project: ProjectId, cache: Cache) -> PathBuf {
        self.dir.join("caches").join(project.to_string()).join(cache.to_string())
    }

    pub(super) fn show_life(&self, worker: WorkerId) -> io::Result<LifeSign> {
        let file = tempfile::Builder::new()
            .prefix(&worker.to_string())
            .rand_bytes(0)
            .tempfile_in(self.dir.join("workers"))?;
        file.as_file().lock()?;
        Ok(LifeSign { _locked: file })
    }

    /// Whether a worker of this host has certainly exited. The kernel keeps a frozen one's lock.
    pub(super) fn has_exited(&self, worker: WorkerId) -> bool {
        let path = self.dir.join("workers").join(worker.to_string());
        File::open(&path).is_ok_and(|file| file.try_lock().is_ok()) && fs::remove_file(path).is_ok()
    }
}

/// The folder's id, which is made once, also when several daemons start together.
fn identity(dir: &Path) -> io::Result<HostId> {
    let path = dir.join("id");
    if !path.exists() {
        let mut draft = NamedTempFile::new_in(dir)?;
        writeln!(draft, "{}", HostId::generate())?;
        draft.as_file().sync_all()?;
        match draft.persist_noclobber(&path) {
            Err(error) if error.error.kind() != io::ErrorKind::AlreadyExists => return Err(error.error),
            _ => File::open(dir)?.sync_all()?,
        }
    }
    let invalid =
        |_| io::Error::new(io::ErrorKind::InvalidData, format!("{} does not hold an id", path.display()));
    fs::read_to_string(&path)?.trim().parse().map_err(invalid)
}
