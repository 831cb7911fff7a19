//! Clones, snapshots, diffs, merges and delivery, on the `git` program.
//!
//! ```text
//! stores/<hash of url>/   every object that this host has of one repository    store.rs
//! folders/<id>/<n>/       a workspace's files, lock and index                  folder.rs, claim.rs
//! checkouts/<run>/        a clean checkout for checks                          clone.rs
//! scratch/                what is being built or removed                       disk.rs
//! ```
//!
//! Daemons share nothing but git objects and marker files, which are only ever added. Refs, indexes and
//! git's lock files live in git directories that have one user each, so a daemon that is killed or
//! frozen cannot block another.

mod attributes;
mod claim;
mod clone;
mod conflicts;
mod disk;
mod exchange;
mod folder;
mod git;
mod github;
mod history;
mod land;
mod merge;
mod remote;
mod resolve;
mod scan;
mod store;
mod submit;
#[cfg(test)]
mod tests;
mod tree;

use std::path::{Path, PathBuf};

use async_trait::async_trait;
use uuid::Uuid;

use self::{
    disk::{At, blocking},
    git::Environment,
    merge::Merger,
    store::Store,
};
pub(crate) use self::{
    folder::Folder,
    github::{ForgeError, GitHub, GitHubSettings, Repository},
};
use crate::domain::{Commit, WorkspaceId};

type Result<T, E = WorkspaceError> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum WorkspaceError {
    /// A person must act: no such repository or ref, no access, a refused push.
    #[error("{0}")]
    Refused(String),
    /// It may work later: the network, a full disk, the database.
    #[error("{0}")]
    Failed(String),
}

/// The objects of `commit` that `parent` lacks, as a thin git pack.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Pack {
    pub(crate) commit: Commit,
    pub(crate) parent: Commit,
    pub(crate) bytes: Vec<u8>,
}

/// Where the packs that [`Folder`] returned were kept.
#[async_trait]
pub(crate) trait PackSource: Send + Sync {
    async fn pack(&self, commit: &Commit) -> Result<Option<Pack>>;
}

/// What a workspace starts from. Without a url it starts empty.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Source {
    pub(crate) url: Option<String>,
    pub(crate) base: Commit,
}

impl Source {
    pub(crate) fn empty() -> Self {
        Self { url: None, base: Commit(store::EMPTY_COMMIT.to_owned()) }
    }
}

/// Asked once a folder is locked and before anything in it changes. A worker that has lost its lease
/// must be stopped here: any earlier, and it could freeze between the question and the lock.
#[async_trait]
pub(crate) trait Doorkeeper: Send + Sync {
    async fn admit(&self, files: &Path) -> Result<Admission>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Admission {
    /// Make the files equal the head.
    Reset,
    /// A background process has been at work in the folder since the last snapshot.
    AsItIs,
}

pub(crate) enum Open<'a> {
    /// Take a folder that nobody holds, or a new one.
    Restore(&'a dyn Doorkeeper),
    /// A command runs or ran in this `files` folder: take it as it is, even from a frozen daemon.
    Reattach(PathBuf),
}

/// What may differ from the last snapshot.
#[derive(Clone, Debug)]
pub(crate) enum Changed {
    /// Nothing but these relative paths, or what they link to.
    Paths(Vec<String>),
    Anything,
}

/// Whose work is merged into a workspace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Incoming {
    /// A dependency's delivered commit, or the moved target. It joins the base.
    Dependency,
    /// A child's submitted commit. It becomes part of this task's own change.
    Child,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Merged {
    /// The new head. Its parent is the old head.
    pub(crate) pack: Pack,
    /// The base from now on. It may be in no pack but this one.
    pub(crate) base: Commit,
    /// The paths that the merge changed.
    pub(crate) files: Vec<String>,
    pub(crate) conflicts: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Combined {
    /// Ours has theirs already.
    Contained,
    /// A commit with both as parents. The pack's parent is ours.
    Clean(Pack),
    Conflict,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Landing {
    Landed {
        branch: String,
    },
    /// The branch has commits that ours lacks, and was left as it is.
    Behind {
        branch: String,
        tip: Commit,
    },
}

/// The workspaces of one host.
#[derive(Clone)]
pub(crate) struct Workspaces {
    root: PathBuf,
    environment: Environment,
}

impl Workspaces {
    pub(crate) fn new(root: PathBuf) -> Self {
        // Git runs in other folders than the daemon does.
        let root = std::path::absolute(&root).unwrap_or(root);
        Self { root, environment: Environment::new(std::env::vars_os()) }
    }

    /// Fetches `base`, a branch, tag or commit, and pins it. The default is the remote's HEAD.
    pub(crate) async fn resolve(&self, url: Option<&str>, base: Option<&str>) -> Result<Source> {
        match (url, base) {
            (None, None) => Ok(Source::empty()),
            (None, Some(base)) => {
                Err(WorkspaceError::Refused(format!("the base {base:?} needs a repository")))
            }
            (Some(_), _) => {
                let base = resolve::resolve(&self.store(url).await?, base).await?;
                Ok(Source { url: url.map(str::to_owned), base })
            }
        }
    }

    /// Takes a folder for this workspace. `head` is the base or the last recorded snapshot.
    pub(crate) async fn open(
        &self,
        id: WorkspaceId,
        source: &Source,
        head: &Commit,
        packs: &dyn PackSource,
        mode: Open<'_>,
    ) -> Result<Folder> {
        let store = self.store(source.url.as_deref()).await?;
        store.supply_both(&source.base, head, packs).await?;
        match mode {
            Open::Restore(doorkeeper) => {
                Folder::restore(store, self.home(id), &source.base, head, doorkeeper).await
            }
            Open::Reattach(files) => Folder::reattach(store, self.home(id), files, &source.base, head).await,
        }
    }

    /// A clean checkout of `commit`. It replaces an earlier checkout of the same run.
    pub(crate) async fn checkout(
        &self,
        run: Uuid,
        source: &Source,
        commit: &Commit,
        packs: &dyn PackSource,
    ) -> Result<PathBuf> {
        let store = self.store(source.url.as_deref()).await?;
        store.supply(commit, packs).await?;
        let built = clone::with_files(&store, commit).await?;
        self.remove_checkout(run).await?;
        let path = self.checkout_path(run);
        let target = path.clone();
        blocking(move || disk::move_into_place(built.path(), &target)).await?;
        Ok(path)
    }

    pub(crate) fn existing_checkout(&self, run: Uuid) -> Option<PathBuf> {
        Some(self.checkout_path(run)).filter(|path| path.is_dir())
    }

    pub(crate) async fn remove_checkout(&self, run: Uuid) -> Result<()> {
        let (path, scratch) = (self.checkout_path(run), self.scratch());
        blocking(move || disk::discard(&path, &scratch)).await
    }

    /// Merges `theirs` with a submitted commit, without a folder.
    pub(crate) async fn combine(
        &self,
        source: &Source,
        ours: &Commit,
        theirs: &Commit,
        message: &str,
        packs: &dyn PackSource,
    ) -> Result<Combined> {
        let store = self.store(source.url.as_deref()).await?;
        store.supply(ours, packs).await?;
        store.supply(theirs, packs).await?;
        Merger::new(&store, &theirs.0).await?.combine(ours, theirs, message).await
    }

    /// Pushes `commit` to `branch`, or to the remote's default branch, never by force. It has landed once
    /// the remote shows it there.
    pub(crate) async fn land(
        &self,
        source: &Source,
        commit: &Commit,
        branch: Option<&str>,
        packs: &dyn PackSource,
    ) -> Result<Landing> {
        let store = self.store(source.url.as_deref()).await?;
        store.supply(commit, packs).await?;
        land::land(&store, commit, branch).await
    }

    /// The `files` folders of this workspace on this host, newest first.
    pub(crate) fn folders_of(&self, id: WorkspaceId) -> Vec<PathBuf> {
        let folders = claim::folders(&self.home(id)).unwrap_or_default();
        folders.iter().map(|folder| folder.join(claim::FILES)).collect()
    }

    /// The workspaces and checkouts on this host. It also clears what killed daemons left half built.
    pub(crate) async fn list(&self) -> Result<(Vec<WorkspaceId>, Vec<Uuid>)> {
        let (root, scratch) = (self.root.clone(), self.scratch());
        blocking(move || {
            disk::sweep(&scratch)?;
            let workspaces = disk::ids_in(&root.join("folders"))?.into_iter().map(WorkspaceId).collect();
            Ok((workspaces, disk::ids_in(&root.join("checkouts"))?))
        })
        .await
    }

    /// Removes the folders of this workspace that nobody holds.
    pub(crate) async fn remove(&self, id: WorkspaceId) -> Result<()> {
        let (home, scratch) = (self.home(id), self.scratch());
        blocking(move || {
            claim::remove_free(&home, &scratch, |_| true)?;
            match std::fs::remove_dir(&home) {
                Err(error) if error.kind() == std::io::ErrorKind::DirectoryNotEmpty => Ok(()),
                removed => disk::unless_missing(removed).at(&home).map(drop),
            }
        })
        .await
    }

    async fn store(&self, url: Option<&str>) -> Result<Store> {
        Store::open(&self.root.join("stores"), self.scratch(), url, self.environment.clone()).await
    }

    fn home(&self, id: WorkspaceId) -> PathBuf {
        self.root.join("folders").join(id.to_string())
    }

    fn checkout_path(&self, run: Uuid) -> PathBuf {
        self.root.join("checkouts").join(run.to_string())
    }

    fn scratch(&self) -> PathBuf {
        self.root.join("scratch")
    }
}
