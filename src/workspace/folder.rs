//! A workspace's files while a worker holds them: restore, snapshot, merge, submit, release.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::LazyLock,
};

use super::{
    Admission, Changed, Doorkeeper, Incoming, Merged, Pack, PackSource, Result, WorkspaceError, attributes,
    claim::{self, Claim, FILES, RELEASED},
    clone, conflicts,
    disk::{self, At, blocking},
    history,
    merge::{Merger, Plan},
    scan::Index,
    store::{Store, is_object_name},
    submit, tree,
};
use crate::domain::{Commit, Diff};

const SETUP_DONE: &str = "setup-done";
/// Holds the base that the agent's `.git` was made for.
const CLONED_AT: &str = "cloned-at";

/// The files are not synced to disk, so what was said about them holds only until the machine stops.
static BOOT: LazyLock<Option<String>> =
    LazyLock::new(|| fs::read_to_string("/proc/sys/kernel/random/boot_id").ok());

pub(crate) struct Folder {
    claim: Claim,
    store: Store,
    index: Index,
    base: Commit,
    head: Commit,
    /// The tree of the files at `head`.
    tree: String,
    /// The files or the index may differ from `head` in ways that the caller does not know of.
    unsure: bool,
}

impl Folder {
    pub(super) async fn restore(
        store: Store,
        home: PathBuf,
        base: &Commit,
        head: &Commit,
        doorkeeper: &dyn Doorkeeper,
    ) -> Result<Self> {
        let place = home.clone();
        let mut spoiled = None;
        if let Some(claim) = blocking(move || Claim::free(&place)).await? {
            let folder = claim.folder.clone();
            let reused = match doorkeeper.admit(&folder.join(FILES)).await? {
                Admission::Reset => Self::restore_in(claim, &store, base, head).await,
                Admission::AsItIs => Self::adopt(claim, &store, base, head).await,
            };
            match reused {
                Ok(reused) => return remove_older(&store, &folder, false).await.map(|()| reused),
                Err(error) => tracing::warn!(%error, "cannot reset a workspace; using a new folder"),
            }
            spoiled = Some(folder);
        }
        if let Some(spoiled) = spoiled {
            // On a full disk, each attempt would otherwise leave one more folder.
            remove_older(&store, &spoiled, true).await?;
        }
        let scratch = store.scratch.clone();
        let claim = blocking(move || Claim::new(&home, &scratch)).await?;
        doorkeeper.admit(&claim.folder.join(FILES)).await?;
        remove_older(&store, &claim.folder, false).await?;
        Self::restore_in(claim, &store, base, head).await
    }

    async fn restore_in(claim: Claim, store: &Store, base: &Commit, head: &Commit) -> Result<Self> {
        let mut folder = Self::hold(claim, store, base, head).await?;
        if folder.unsure {
            folder.index.reset_files(&folder.tree).await?;
            folder.unsure = false;
        }
        folder.provide_agent_repository().await?;
        Ok(folder)
    }

    pub(super) async fn reattach(
        store: Store,
        home: PathBuf,
        files: PathBuf,
        base: &Commit,
        head: &Commit,
    ) -> Result<Self> {
        let claim = blocking(move || {
            // Another daemon may have reached the same folder by another path.
            let real = files.canonicalize().at(&files)?;
            let holds_files =
                |folder: &PathBuf| folder.join(FILES).canonicalize().is_ok_and(|own| own == real);
            Claim::join(claim::folders(&home)?.into_iter().find(holds_files).ok_or_else(|| {
                WorkspaceError::Failed(format!("{} is not a folder of this workspace", files.display()))
            })?)
        });
        Self::adopt(claim.await?, &store, base, head).await
    }

    async fn adopt(claim: Claim, store: &Store, base: &Commit, head: &Commit) -> Result<Self> {
        let mut folder = Self::hold(claim, store, base, head).await?;
        folder.index.reset(&folder.tree).await?;
        folder.unsure = true;
        Ok(folder)
    }

    async fn hold(claim: Claim, store: &Store, base: &Commit, head: &Commit) -> Result<Self> {
        let (store, note_start) = (store.clone(), (base.clone(), head.clone()));
        let (claim, store, dir, released_tree) = blocking(move || {
            let (dir, note) = claim.take_over(&store)?;
            let start = released_note(&note_start.0, &note_start.1);
            let tree = note.zip(start).and_then(|(note, start)| Some(note.strip_prefix(&start)?.to_owned()));
            Ok((claim, store, dir, tree.filter(|tree| is_object_name(tree))))
        })
        .await?;
        let unsure = released_tree.is_none();
        let tree = match released_tree {
            _ if head == base => attributes::checked_out(&store, base).await?,
            Some(tree) => tree,
            None => dir.tree_of(&head.0).await?,
        };
        let index = Index::new(dir, claim.folder.join(FILES), base.clone());
        Ok(Self { claim, store, index, base: base.clone(), head: head.clone(), tree, unsure })
    }

    /// Keeps the agent's `.git`, with its commits and stashes, unless it is gone or the base has moved.
    async fn provide_agent_repository(&self) -> Result<()> {
        let path = self.files().join(".git");
        let marker = self.claim.folder.join(CLONED_AT);
        let (old, old_marker, base) = (path.clone(), marker.clone(), self.base.clone());
        let kept = blocking(move || {
            let Some(found) = disk::unless_missing(old.symlink_metadata()).at(&old)? else {
                return Ok(false);
            };
            if !found.is_dir() {
                return fs::remove_file(&old).at(&old).map(|()| false);
            }
            let is_current = fs::read_to_string(old_marker).is_ok_and(|cloned_at| cloned_at == base.0);
            if is_current
                && old.join("HEAD").is_file()
                && old.join("objects").is_dir()
                && old.join("refs").is_dir()
            {
                // Left by a command that was killed. If it stays, git tells the agent what to do.
                let _ = fs::remove_file(old.join("index.lock"));
                return Ok(true);
            }
            disk::remove_tree(&old).map(|()| false)
        });
        if kept.await? {
            return Ok(());
        }
        disk::unless_missing(tokio::fs::remove_file(&marker).await).at(&marker)?;
        let built = clone::without_files(&self.store, &self.base).await?;
        tokio::fs::rename(built.path().join(".git"), &path).await.at(&path)?;
        tokio::fs::write(&marker, &self.base.0).await.at(&marker)
    }

    pub(crate) fn files(&self) -> &Path {
        self.index.files()
    }

    /// The base, or the last snapshot.
    pub(crate) fn head(&self) -> &Commit {
        &self.head
    }

    /// True until `setup_done` is called for this folder, by this process or an earlier one.
    pub(crate) fn needs_setup(&self) -> bool {
        !self.claim.folder.join(SETUP_DONE).exists()
    }

    pub(crate) async fn setup_done(&self) -> Result<()> {
        let marker = self.claim.folder.join(SETUP_DONE);
        tokio::fs::write(&marker, "").await.at(&marker)
    }

    /// Records the files as the new head, unless they equal the old one.
    pub(crate) async fn snapshot(&mut self, changed: Changed) -> Result<Option<Pack>> {
        // It stays set if this fails or is cancelled, and then the next snapshot looks at everything.
        let unsure = std::mem::replace(&mut self.unsure, true);
        let tree = self.index.update(if unsure { Changed::Anything } else { changed }).await?;
        let mut pack = None;
        if tree != self.tree {
            let dir = self.index.dir();
            let commit = history::snapshot(dir, &tree, std::slice::from_ref(&self.head), &self.base).await?;
            pack = Some(self.store.pack(dir, commit.clone(), &self.head).await?);
            (self.head, self.tree) = (commit, tree);
        }
        self.unsure = false;
        Ok(pack)
    }

    /// Merges `theirs` into the files, which must equal the head. None if there is nothing to merge.
    /// After an error the files may be half merged: drop the folder, and `open` resets them.
    pub(crate) async fn merge(
        &mut self,
        theirs: &Commit,
        kind: Incoming,
        label: &str,
        packs: &dyn PackSource,
    ) -> Result<Option<Merged>> {
        self.store.supply(theirs, packs).await?;
        let merger = Merger::new(&self.store, label).await?;
        let plan = merger.plan(&self.base, &self.head, &self.tree, theirs, kind).await?;
        let Some(Plan { base, files, conflicts }) = plan else { return Ok(None) };

        self.unsure = true;
        self.index.switch(&self.tree, &files, &base).await?;
        // A merged `.gitignore` changes which files count.
        let tree = self.index.update(Changed::Anything).await?;
        let dir = self.index.dir();
        let joined = match kind {
            Incoming::Dependency => &base,
            Incoming::Child => theirs,
        };
        let head = history::snapshot(dir, &tree, &[self.head.clone(), joined.clone()], &base).await?;
        let pack = self.store.pack(dir, head.clone(), &self.head).await?;
        self.store.mark_whole(&base).await?;
        let files =
            tree::differing(dir, &self.tree, &files).await?.iter().map(|path| tree::name(path)).collect();
        (self.base, self.head, self.tree) = (base.clone(), head, tree);
        if kind == Incoming::Dependency {
            self.provide_agent_repository().await?;
        }
        self.unsure = false;
        Ok(Some(Merged { pack, base, files, conflicts }))
    }

    /// Makes the files, which must equal the head, those of `commit`. The next snapshot records them.
    pub(crate) async fn import(&mut self, commit: &Commit) -> Result<Pack> {
        let files = attributes::checked_out(&self.store, commit).await?;
        self.unsure = true;
        self.index.switch(&self.tree, &files, &self.base).await?;
        self.store.pack(self.index.dir(), commit.clone(), &self.head).await
    }

    /// Those of `paths` that still hold conflict markers at the head.
    pub(crate) async fn unresolved(&self, paths: &[String]) -> Result<Vec<String>> {
        if paths.is_empty() {
            return Ok(Vec::new());
        }
        // Markers in a file with a `working-tree-encoding` show only once it is converted.
        let committed = attributes::committed(&self.store, &self.base, &self.tree).await?;
        conflicts::unresolved(self.index.dir(), &self.base, &committed, paths).await
    }

    /// One commit on the base with the files of the head snapshot. The head stays where it is.
    pub(crate) async fn submit(&mut self, message: &str) -> Result<(Pack, Diff)> {
        submit::submit(&self.store, &self.base, &self.head, &self.tree, message).await
    }

    /// Says that the files equal the head, which lets the next `open` of that head run no git command.
    pub(crate) async fn release(self) -> Result<()> {
        blocking(move || {
            let Some(start) = released_note(&self.base, &self.head).filter(|_| !self.unsure) else {
                return Ok(());
            };
            // The git directory is gone if a successor has taken over.
            let path = self.index.dir().path.join(RELEASED);
            let written = disk::unless_missing(fs::write(&path, start + &self.tree)).at(&path);
            drop(self);
            written.map(drop)
        })
        .await
    }
}

/// How the released mark starts. The tree of the files follows.
fn released_note(base: &Commit, head: &Commit) -> Option<String> {
    BOOT.as_ref().map(|boot| format!("{boot}{base}\n{head}\n"))
}

/// Removes the free folders that came before `folder`. A newer one may be a successor's.
async fn remove_older(store: &Store, folder: &Path, and_itself: bool) -> Result<()> {
    let (folder, scratch) = (folder.to_owned(), store.scratch.clone());
    blocking(move || {
        let is_superseded = |other: &Path| other < folder || (and_itself && other == folder);
        if let Some(Err(error)) =
            folder.parent().map(|home| claim::remove_free(home, &scratch, is_superseded))
        {
            tracing::warn!(%error, "cannot remove a superseded workspace folder");
        }
        Ok(())
    })
    .await
}
