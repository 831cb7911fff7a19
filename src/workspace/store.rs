//! The git objects that this host has of one repository.
//!
//! ```text
//! objects/          only added to
//! whole/<commit>    this commit, its files and its history are all in `objects`
//! shallow/<commit>  history ends here, because the remote is a shallow clone
//! trees/<commit>    the tree that a checkout of this commit writes
//! latest            the last commit fetched, which tells the next fetch what it may leave out
//! ```

use std::{
    collections::HashSet,
    fs,
    ops::Deref,
    path::{Path, PathBuf},
};

use sha2::{Digest, Sha256};

use super::{
    Pack, PackSource, Result, WorkspaceError,
    disk::{self, At, Scratch, blocking},
    git::{Environment, GitDir},
    history,
    remote::Remote,
};
use crate::domain::Commit;

/// The base of every empty workspace: the name of `EMPTY_COMMIT_TEXT`.
pub(super) const EMPTY_COMMIT: &str = "5b075f347710e4978a84bb6ab0f9543c50dbebc3";
const EMPTY_COMMIT_TEXT: &str = "tree 4b825dc642cb6eb9a060e54bf8d69288fbee4904
author longhaul <longhaul@localhost> 0 +0000
committer longhaul <longhaul@localhost> 0 +0000

Start with no files
";

/// Half of the largest value that Postgres takes.
const MAX_PACK_BYTES: u64 = 512 << 20;

/// How a git directory treats `.gitattributes`.
#[derive(Clone, Copy)]
pub(super) enum Attributes {
    /// Bytes go in and out as they are, and no file can opt out of a diff.
    Ignored,
    /// As in any clone, but with no filter programs.
    Obeyed,
}

#[derive(Clone)]
pub(super) struct Store {
    path: PathBuf,
    pub(super) scratch: PathBuf,
    pub(super) url: Option<String>,
    pub(super) environment: Environment,
}

/// A git directory on the store's objects, for one piece of work.
pub(super) struct TempGitDir {
    dir: GitDir,
    _scratch: Scratch,
}

impl Deref for TempGitDir {
    type Target = GitDir;

    fn deref(&self) -> &GitDir {
        &self.dir
    }
}

impl Store {
    pub(super) async fn open(
        stores: &Path,
        scratch: PathBuf,
        url: Option<&str>,
        environment: Environment,
    ) -> Result<Self> {
        let name = url.map_or("empty".to_owned(), |url| hex::encode(&Sha256::digest(url)[..16]));
        let store = Self { path: stores.join(name), scratch, url: url.map(str::to_owned), environment };
        blocking(move || {
            for part in ["objects/pack", "whole", "shallow", "trees"] {
                disk::create_private(&store.path.join(part))?;
            }
            Ok(store)
        })
        .await
    }

    /// Makes a git directory at `path`. Blocks.
    pub(super) fn git_dir(&self, path: PathBuf, attributes: Attributes) -> Result<GitDir> {
        let attributes = match attributes {
            Attributes::Ignored => "* -text !eol !ident !filter !working-tree-encoding !diff !merge\n",
            Attributes::Obeyed => "",
        };
        self.lay_out(&path, &[("config", include_str!("store.gitconfig")), ("info/attributes", attributes)])?;
        Ok(GitDir { path, objects: self.path.join("objects"), environment: self.environment.clone() })
    }

    /// Writes what every git directory has, and these files. Blocks.
    pub(super) fn lay_out(&self, path: &Path, files: &[(&str, &str)]) -> Result<()> {
        for folder in ["refs/heads", "info"] {
            fs::create_dir_all(path.join(folder)).at(path)?;
        }
        let ends = disk::names_in(&self.path.join("shallow"))?;
        if !ends.is_empty() {
            fs::write(path.join("shallow"), ends.join("\n") + "\n").at(path)?;
        }
        for (name, content) in [("HEAD", "ref: refs/heads/work\n")].iter().chain(files) {
            fs::write(path.join(name), content).at(path)?;
        }
        Ok(())
    }

    pub(super) async fn temp_git_dir(&self, attributes: Attributes) -> Result<TempGitDir> {
        let store = self.clone();
        blocking(move || {
            let scratch = Scratch::new(&store.scratch)?;
            Ok(TempGitDir { dir: store.git_dir(scratch.path().to_owned(), attributes)?, _scratch: scratch })
        })
        .await
    }

    pub(super) async fn temp_folder(&self) -> Result<Scratch> {
        let scratch = self.scratch.clone();
        blocking(move || Scratch::new(&scratch)).await
    }

    /// Asking git would not do: a killed fetch can leave a commit without its files.
    pub(super) async fn has(&self, commit: &Commit) -> Result<bool> {
        let marker = self.note_path("whole", commit)?;
        tokio::fs::try_exists(&marker).await.at(&marker)
    }

    pub(super) async fn mark_whole(&self, commit: &Commit) -> Result<()> {
        let marker = self.note_path("whole", commit)?;
        tokio::fs::write(&marker, "").await.at(&marker)
    }

    /// Records that `dir` has fetched `commit`.
    pub(super) async fn mark_fetched(&self, dir: &GitDir, commit: &Commit) -> Result<()> {
        let shallow = dir.path.join("shallow");
        let ends = disk::unless_missing(tokio::fs::read_to_string(&shallow).await).at(&shallow)?;
        for end in ends.unwrap_or_default().lines() {
            let marker = self.note_path("shallow", &Commit(end.to_owned()))?;
            tokio::fs::File::create(&marker).await.at(&marker)?.sync_all().await.at(&marker)?;
        }
        self.mark_whole(commit).await?;
        write_name(&self.path.join("latest"), &commit.0).await
    }

    pub(super) async fn last_fetched(&self) -> Option<String> {
        read_name(&self.path.join("latest")).await
    }

    pub(super) async fn checked_out_tree(&self, commit: &Commit) -> Result<Option<String>> {
        Ok(read_name(&self.note_path("trees", commit)?).await)
    }

    pub(super) async fn note_checked_out_tree(&self, commit: &Commit, tree: &str) -> Result<()> {
        write_name(&self.note_path("trees", commit)?, tree).await
    }

    /// Every commit passes through here before it reaches a command line.
    fn note_path(&self, kind: &str, commit: &Commit) -> Result<PathBuf> {
        if !is_object_name(&commit.0) {
            return Err(WorkspaceError::Refused(format!("{:?} is not the full name of a commit", commit.0)));
        }
        Ok(self.path.join(kind).join(&commit.0))
    }

    /// Makes `commit` whole: from recorded packs as far back as they go, and before that from the remote.
    pub(super) async fn supply(&self, commit: &Commit, packs: &dyn PackSource) -> Result<()> {
        if self.has(commit).await? {
            return Ok(());
        }
        let dir = self.temp_git_dir(Attributes::Ignored).await?;
        // Packs are found newest first and apply oldest first. They wait on disk, as there may be many.
        let (mut waiting, mut seen, mut next) = (Vec::new(), HashSet::new(), commit.clone());
        while !self.has(&next).await? {
            if !seen.insert(next.clone()) {
                return Err(WorkspaceError::Refused(format!("the snapshot {next} descends from itself")));
            }
            if next.0 == EMPTY_COMMIT {
                dir.git(["hash-object", "-w", "-t", "tree", "--stdin"]).run().await?;
                dir.git(["hash-object", "-w", "-t", "commit", "--stdin"])
                    .input(EMPTY_COMMIT_TEXT)
                    .run()
                    .await?;
                self.mark_whole(&next).await?;
                break;
            }
            let Some(pack) = packs.pack(&next).await? else {
                self.fetch(&next).await?;
                break;
            };
            let file = dir.path.join(&next.0);
            tokio::fs::write(&file, pack.bytes).await.at(&file)?;
            waiting.push((std::mem::replace(&mut next, pack.parent), file));
        }
        for (commit, file) in waiting.into_iter().rev() {
            dir.git(["unpack-objects", "-q"]).input(tokio::fs::read(&file).await.at(&file)?).run().await?;
            self.mark_whole(&commit).await?;
        }
        Ok(())
    }

    /// Makes a workspace's head and base whole. A base that a merge made has no pack but the head's.
    pub(super) async fn supply_both(
        &self,
        base: &Commit,
        head: &Commit,
        packs: &dyn PackSource,
    ) -> Result<()> {
        self.supply(head, packs).await?;
        if self.has(base).await? {
            return Ok(());
        }
        let dir = self.temp_git_dir(Attributes::Ignored).await?;
        // Git fails on a commit that it lacks.
        if history::contains(&dir, head, base).await == Ok(true) {
            return self.mark_whole(base).await;
        }
        self.supply(base, packs).await
    }

    async fn fetch(&self, commit: &Commit) -> Result<()> {
        if self.url.is_some() && Remote::of(self).await?.fetch_commit(&commit.0).await?.is_some() {
            return Ok(());
        }
        Err(WorkspaceError::Refused(format!(
            "the commit {commit} is in no snapshot and in no repository; if retention removed it, push its branch again"
        )))
    }

    /// Packs a commit that `dir` has just made on top of `parent`, or of its files.
    pub(super) async fn pack(&self, dir: &GitDir, commit: Commit, parent: &Commit) -> Result<Pack> {
        let output = dir
            .git(["pack-objects", "-q", "--revs", "--thin", "--delta-base-offset", "--stdout"])
            // A submitted commit does not descend from `parent`, so the tree is left out by name.
            .input(format!("{commit}\n^{parent}\n^{parent}^{{tree}}\n"))
            .output_limit(MAX_PACK_BYTES)
            .expect(&[0])
            .await?;
        if output.truncated {
            return Err(WorkspaceError::Refused(format!(
                "one step changed more than {} MiB of files; list build output and data in .gitignore",
                MAX_PACK_BYTES >> 20
            )));
        }
        self.mark_whole(&commit).await?;
        Ok(Pack { commit, parent: parent.clone(), bytes: output.stdout })
    }
}

pub(super) fn is_object_name(text: &str) -> bool {
    text.len() == 40 && text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}

/// These files only save work, so one that is missing or half written counts as absent.
async fn read_name(path: &Path) -> Option<String> {
    tokio::fs::read_to_string(path).await.ok().filter(|name| is_object_name(name))
}

async fn write_name(path: &Path, name: &str) -> Result<()> {
    tokio::fs::write(path, name).await.at(path)
}
