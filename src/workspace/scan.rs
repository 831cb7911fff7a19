//! Keeps the daemon's index and a workspace's files in step, in either direction.
//!
//! A snapshot holds every file that the base has or that is not ignored, whatever earlier snapshots held.
//! `git add` would turn a nested repository into a submodule entry and run git inside it, so this names
//! each file to `update-index` instead.

use std::{
    collections::{BTreeSet, HashSet},
    ffi::OsStr,
    fs::Metadata,
    io::ErrorKind,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
    time::Duration,
};

use backon::{ConstantBuilder, Retryable};
use tokio::sync::OnceCell;
use uuid::Uuid;

use super::{
    Changed, Result, WorkspaceError,
    disk::{self, At, blocking},
    git::{Git, GitDir, records, removal, split_tab},
};
use crate::domain::Commit;

type Paths = BTreeSet<Vec<u8>>;

const EMPTY_FILE: &str = "100644 e69de29bb2d1d6434b8b29ae775ad8c2e48c5391";

/// How many `.gitignore` files may hide one another before a reset gives up on the folder.
const CLEANING_ROUNDS: usize = 8;

pub(super) struct Index {
    dir: GitDir,
    files: PathBuf,
    base: Commit,
    base_paths: OnceCell<BasePaths>,
}

#[derive(Default)]
struct BasePaths {
    files: HashSet<Vec<u8>>,
    submodules: Vec<Vec<u8>>,
}

impl Index {
    pub(super) fn new(dir: GitDir, files: PathBuf, base: Commit) -> Self {
        Self { dir, files, base, base_paths: OnceCell::new() }
    }

    pub(super) fn dir(&self) -> &GitDir {
        &self.dir
    }

    pub(super) fn files(&self) -> &Path {
        &self.files
    }

    /// Makes the index equal `tree`, and leaves the files alone.
    pub(super) async fn reset(&self, tree: &str) -> Result<()> {
        self.read_tree(&[tree]).await
    }

    /// Makes the index and the files equal `tree`. Ignored files stay, and so do the times of equal ones.
    pub(super) async fn reset_files(&self, tree: &str) -> Result<()> {
        self.read_tree(&["-u", tree]).await?;
        // Removing a `.gitignore` uncovers the files that it hid.
        for _ in 0..CLEANING_ROUNDS {
            if self.git(["clean", "-ffd"]).run().await?.is_empty() {
                return Ok(());
            }
        }
        Err(WorkspaceError::Failed(format!("new files keep appearing in {}", self.files.display())))
    }

    /// Changes the files from one tree to another and touches no other file. `base` holds from now on.
    pub(super) async fn switch(&mut self, from: &str, to: &str, base: &Commit) -> Result<()> {
        self.remove("index.lock").await?;
        self.reset(from).await?;
        // `read_tree` would start again from no index after a failure, and so keep what must be deleted.
        self.unlock_after(self.git(["read-tree", "--reset", "-u", to]).run().await).await?;
        (self.base, self.base_paths) = (base.clone(), OnceCell::new());
        self.skip_submodules().await
    }

    async fn read_tree(&self, args: &[&str]) -> Result<()> {
        let read = || self.git(["read-tree", "--reset"]).args(args).run();
        if read().await.is_err() {
            // The index is only a cache, and a power cut can tear it.
            self.remove("index").await?;
            read().await?;
        }
        self.skip_submodules().await
    }

    /// Keeps git from looking into submodule folders, where the agent may have put a repository.
    async fn skip_submodules(&self) -> Result<()> {
        let entries = self.git(["ls-files", "-z", "--stage"]).records().await?;
        let submodules = entries.iter().filter(|entry| entry.starts_with(b"160000"));
        let skip = self.git(["update-index", "--skip-worktree", "-z", "--stdin"]);
        skip.input_records(submodules.map(|entry| split_tab(entry).1)).run().await.map(drop)
    }

    /// Makes the index equal the files, and gives their tree.
    pub(super) async fn update(&self, changed: Changed) -> Result<String> {
        // A cancelled snapshot may have left it, and nobody else uses this index.
        self.remove("index.lock").await?;
        let files = self.files.clone();
        let hinted = match changed {
            Changed::Paths(paths) => blocking(move || Ok(plain_files(&files, paths))).await?,
            Changed::Anything => None,
        };
        let attempt = || async {
            let staged = match &hinted {
                Some(paths) => self.stage(paths.clone(), Paths::new()).await,
                None => self.scan().await,
            };
            self.unlock_after(staged).await
        };
        // A background process can remove or shorten a file while git reads it.
        attempt.retry(ConstantBuilder::new().with_delay(Duration::from_millis(20)).with_max_times(3)).await?;
        self.git(["write-tree"]).line().await
    }

    /// A command may have taken the daemon's own access away, as tests of permissions do. The next try then works.
    async fn unlock_after<T>(&self, outcome: Result<T>) -> Result<T> {
        if outcome.is_err() {
            let files = self.files.clone();
            blocking(move || disk::give_owner_access(&files).at(&files)).await?;
        }
        outcome
    }

    async fn scan(&self) -> Result<()> {
        let against_base =
            ["diff-index", "--cached", "-z", "--name-status", "--diff-filter=AD", &self.base.0];
        let (touched, against_base, mut untracked) = tokio::try_join!(
            self.git(["diff-files", "-z", "--name-only", "--ignore-submodules=all"]).records(),
            self.git(against_base).records(),
            self.untracked(),
        )?;
        let (mut changed, mut added) = (Paths::from_iter(touched), Paths::new());
        for [status, path] in against_base.as_chunks::<2>().0 {
            // An added file may be ignored by now, and a removed one may be back although it is ignored.
            if status == b"A" { &mut added } else { &mut changed }.insert(path.clone());
        }

        // Git lists a nested repository as `name/`, or not at all while the index has a file of that name.
        // It enters like any other folder once the index has an entry below it.
        let (files, paths) = (self.files.clone(), changed.clone());
        let is_folder = move |path: &Vec<u8>| Ok(entry_at(&files, path)?.is_some_and(|entry| entry.is_dir()));
        let mut closed = blocking(move || filter(paths, is_folder)).await?;
        let submodules = &self.base_paths().await?.submodules;
        closed = closed
            .into_iter()
            .filter(|path| !submodules.contains(path))
            .map(|path| [&path, &b"/"[..]].concat())
            .collect();
        let mut tried = Paths::new();
        loop {
            for path in untracked {
                if path.ends_with(b"/") { &mut closed } else { &mut changed }.insert(path);
            }
            if closed.is_empty() {
                return self.stage(changed, added).await;
            }
            let name = Uuid::new_v4().to_string();
            let openers: Vec<_> = closed.iter().map(|folder| [folder, name.as_bytes()].concat()).collect();
            self.edit(openers.iter().map(|path| [EMPTY_FILE.as_bytes(), b"\t", path].concat())).await?;
            // No such files exist, so staging takes them out again.
            changed.extend(openers);
            untracked = self.untracked().await?;
            // Git will not open a folder whose name it reserves, and would list it for ever.
            tried.append(&mut closed);
            untracked.retain(|path| !tried.contains(path));
        }
    }

    /// Brings `changed` up to date in the index, and drops those of `unchanged` that are ignored.
    async fn stage(&self, mut changed: Paths, unchanged: Paths) -> Result<()> {
        let base = self.base_paths().await?;
        let in_submodule =
            |path: &[u8]| base.submodules.iter().any(|top| as_path(path).starts_with(as_path(top)));
        changed.retain(|path| !in_submodule(path));
        let all = &changed | &unchanged;
        let (files, paths) = (self.files.clone(), all.clone());
        let is_file = move |path: &Vec<u8>| {
            Ok(entry_at(&files, path)?.is_some_and(|entry| entry.is_file() || entry.is_symlink()))
        };
        let present = blocking(move || filter(paths, is_file)).await?;
        let new = present.iter().filter(|path| !base.files.contains(*path)).collect();
        let kept = &present - &self.ignored(new).await?;

        if all.len() > kept.len() {
            self.edit(all.difference(&kept).map(|path| removal(path))).await?;
        }
        if !changed.is_disjoint(&kept) {
            let add = self.git(["update-index", "--add", "--remove", "--replace", "-z", "--stdin"]);
            add.input_records(changed.intersection(&kept)).run().await?;
        }
        Ok(())
    }

    async fn untracked(&self) -> Result<Vec<Vec<u8>>> {
        let listed = self.git(["ls-files", "-z", "--others", "--exclude-standard"]).expect(&[0]).await?;
        // Git only warns of a folder that it cannot open, and leaves its files out.
        if listed.stderr.contains("Permission denied") {
            return Err(WorkspaceError::Failed(listed.stderr));
        }
        Ok(records(&listed.stdout))
    }

    async fn ignored(&self, paths: Vec<&Vec<u8>>) -> Result<Paths> {
        if paths.is_empty() {
            return Ok(Paths::new());
        }
        // `./` keeps a leading colon from being read as pathspec magic.
        let input = paths.iter().map(|path| [b"./", &path[..]].concat());
        let check = self.git(["check-ignore", "--no-index", "-z", "--stdin"]).input_records(input);
        let ignored = records(&check.expect(&[0, 1]).await?.stdout);
        Ok(ignored.iter().filter_map(|path| path.strip_prefix(b"./")).map(<[u8]>::to_vec).collect())
    }

    async fn edit(&self, entries: impl Iterator<Item = Vec<u8>>) -> Result<()> {
        self.git(["update-index", "-z", "--index-info"]).input_records(entries).run().await.map(drop)
    }

    async fn base_paths(&self) -> Result<&BasePaths> {
        let list = || async {
            let mut paths = BasePaths::default();
            for entry in self.dir.git(["ls-tree", "-r", "-z", &self.base.0]).records().await? {
                let path = split_tab(&entry).1.to_vec();
                if entry.starts_with(b"160000") {
                    paths.submodules.push(path);
                } else {
                    paths.files.insert(path);
                }
            }
            Ok(paths)
        };
        self.base_paths.get_or_try_init(list).await
    }

    async fn remove(&self, name: &str) -> Result<()> {
        let path = self.dir.path.join(name);
        disk::unless_missing(tokio::fs::remove_file(&path).await).at(&path).map(drop)
    }

    fn git<const N: usize>(&self, args: [&str; N]) -> Git {
        self.dir.git(args).on_files(&self.files)
    }
}

/// The hinted paths, unless writing to one of them can have changed what another path holds or means.
fn plain_files(files: &Path, paths: Vec<String>) -> Option<Paths> {
    let plain = |path: String| {
        let path = path.trim_start_matches("./");
        let special = path.split('/').any(|part| ["", ".", "..", ".git", ".gitignore"].contains(&part));
        let entry = if special { None } else { entry_at(files, path.as_bytes()).ok()? }?;
        (entry.is_file() && entry.nlink() == 1).then(|| path.as_bytes().to_vec())
    };
    paths.into_iter().map(plain).collect()
}

/// What is at a path as git sees it: nothing lies beyond a symlink.
fn entry_at(files: &Path, path: &[u8]) -> Result<Option<Metadata>> {
    let (mut place, mut entry) = (files.to_owned(), None::<Metadata>);
    for part in as_path(path) {
        if entry.is_some_and(|parent| !parent.is_dir()) {
            return Ok(None);
        }
        place.push(part);
        entry = match place.symlink_metadata() {
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                return Ok(None);
            }
            found => Some(found.at(&place)?),
        };
    }
    Ok(entry)
}

fn filter(paths: Paths, keep: impl Fn(&Vec<u8>) -> Result<bool>) -> Result<Paths> {
    paths.into_iter().filter_map(|path| keep(&path).map(|keep| keep.then_some(path)).transpose()).collect()
}

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}
