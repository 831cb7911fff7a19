//! Scenarios against real git, and the host, repository and pack store that they share.

mod conflicts;
mod cost;
mod delivery;
mod holders;
mod landing;
mod merges;
mod snapshots;
mod sources;

use std::{
    collections::{BTreeMap, HashMap},
    fs,
    os::unix::fs::{PermissionsExt, symlink},
    path::Path,
    process::Command,
};

use parking_lot::Mutex;
use tempfile::TempDir;

use super::*;
use crate::domain::{ChangedFile, Diff};

#[derive(Default)]
struct Packs(Mutex<HashMap<Commit, Pack>>);

impl Packs {
    fn keep(&self, pack: Pack) -> Commit {
        let commit = pack.commit.clone();
        self.0.lock().insert(commit.clone(), pack);
        commit
    }
}

#[async_trait]
impl PackSource for Packs {
    async fn pack(&self, commit: &Commit) -> Result<Option<Pack>> {
        Ok(self.0.lock().get(commit).cloned())
    }
}

struct World {
    temp: TempDir,
    /// The user's checkout, on the branch `trunk`.
    repo: PathBuf,
    host: Workspaces,
    packs: Packs,
    id: WorkspaceId,
}

impl World {
    fn without_commits() -> Self {
        let temp = TempDir::new().unwrap();
        let repo = temp.path().join("dépôt d'essai");
        fs::create_dir(&repo).unwrap();
        git(&repo, &["init", "-q", "-b", "trunk"]);
        let host = host(temp.path(), &[]);
        Self { temp, repo, host, packs: Packs::default(), id: WorkspaceId::generate() }
    }

    fn with(files: &[(&str, &str)]) -> Self {
        let world = Self::without_commits();
        commit(&world.repo, files);
        world
    }

    fn url(&self) -> Option<&str> {
        self.repo.to_str()
    }

    fn move_to_an_empty_disk(&mut self) {
        self.host = host(self.temp.path(), &[]);
    }

    async fn start(&self) -> (Source, Folder) {
        let source = self.host.resolve(self.url(), None).await.unwrap();
        let folder = self.restore(&source, &source.base).await;
        (source, folder)
    }

    async fn restore(&self, source: &Source, head: &Commit) -> Folder {
        self.host.open(self.id, source, head, &self.packs, Open::Restore(&Admission::Reset)).await.unwrap()
    }

    async fn snapshot(&self, folder: &mut Folder) -> Commit {
        self.packs.keep(folder.snapshot(Changed::Anything).await.unwrap().expect("a change"))
    }

    async fn submit(&self, folder: &mut Folder) -> (Commit, Diff) {
        if let Some(pack) = folder.snapshot(Changed::Anything).await.unwrap() {
            self.packs.keep(pack);
        }
        let (pack, diff) = folder.submit("--amend the thing").await.unwrap();
        (self.packs.keep(pack), diff)
    }

    /// Submits one new file, `work.txt`.
    async fn finished_task(&self) -> (Source, Commit) {
        let (source, mut folder) = self.start().await;
        write(folder.files(), &[("work.txt", "done\n")]);
        (source, self.submit(&mut folder).await.0)
    }

    async fn deliver(&self, source: &Source, commit: &Commit) -> Result<()> {
        let branch = "longhaul/task";
        let landing = self.host.land(source, commit, Some(branch), &self.packs).await?;
        assert_eq!(landing, Landing::Landed { branch: branch.to_owned() });
        Ok(())
    }

    async fn checkout(&self, source: &Source, commit: &Commit) -> PathBuf {
        self.host.checkout(Uuid::new_v4(), source, commit, &self.packs).await.unwrap()
    }

    /// A program that leaves the returned file behind if anything runs it.
    fn tripwire(&self, path: &Path) -> PathBuf {
        let tripped = self.temp.path().join("tripped");
        script(path, &format!("touch '{}'", tripped.display()));
        tripped
    }
}

/// One of several workspaces in a world, with what the ledger would keep of it.
struct Task {
    id: WorkspaceId,
    source: Source,
    folder: Folder,
}

impl World {
    async fn task_on(&self, source: Source) -> Task {
        let (id, open) = (WorkspaceId::generate(), Open::Restore(&Admission::Reset));
        let folder = self.host.open(id, &source, &source.base, &self.packs, open).await.unwrap();
        Task { id, source, folder }
    }

    async fn task(&self) -> Task {
        self.task_on(self.host.resolve(self.url(), None).await.unwrap()).await
    }

    async fn child_of(&self, parent: &Task) -> Task {
        self.task_on(Source { base: parent.folder.head().clone(), ..parent.source.clone() }).await
    }

    async fn edit(&self, task: &mut Task, files: &[(&str, &str)]) {
        write(task.folder.files(), files);
        self.snapshot(&mut task.folder).await;
    }

    async fn finish(&self, mut task: Task, files: &[(&str, &str)]) -> Commit {
        write(task.folder.files(), files);
        self.submit(&mut task.folder).await.0
    }

    async fn merge(&self, task: &mut Task, theirs: &Commit, kind: Incoming) -> Merged {
        let head = task.folder.head().clone();
        let merged = task.folder.merge(theirs, kind, "task 7: b", &self.packs).await.unwrap().expect("news");
        assert_eq!((&merged.pack.parent, &merged.pack.commit), (&head, task.folder.head()));
        assert_eq!(task.folder.snapshot(Changed::Anything).await, Ok(None));
        self.packs.keep(merged.pack.clone());
        task.source.base = merged.base.clone();
        merged
    }

    /// Restores the task on an empty disk, where it must have the same files.
    async fn move_task(&mut self, task: &mut Task) {
        self.move_to_an_empty_disk();
        let (head, open) = (task.folder.head(), Open::Restore(&Admission::Reset));
        let folder = self.host.open(task.id, &task.source, head, &self.packs, open).await.unwrap();
        assert_eq!(contents(folder.files()), contents(task.folder.files()));
        task.folder = folder;
    }

    async fn land(&self, source: &Source, commit: &Commit, branch: Option<&str>) -> Result<Landing> {
        self.host.land(source, commit, branch, &self.packs).await
    }
}

fn parents(repo: &Path) -> Vec<Commit> {
    git(repo, &["log", "-1", "--format=%P"]).split_whitespace().map(|name| Commit(name.to_owned())).collect()
}

/// A host with an empty disk, whose daemon has `home` as its home and these variables.
fn host(home: &Path, variables: &[(&str, &str)]) -> Workspaces {
    let path = std::env::var("PATH").unwrap();
    let usual = [("PATH", &*path), ("HOME", home.to_str().unwrap()), ("GIT_CONFIG_NOSYSTEM", "1")];
    let environment =
        Environment::new(usual.iter().chain(variables).map(|(name, value)| (name.into(), value.into())));
    Workspaces { root: home.join(format!("hôte {}", Uuid::new_v4())), environment }
}

fn git(dir: &Path, args: &[&str]) -> String {
    let output = Command::new("git")
        .env_clear()
        .env("PATH", std::env::var("PATH").unwrap())
        .args(["-c", "user.name=user", "-c", "user.email=user@localhost", "-c", "safe.directory=*"])
        .args(args)
        .current_dir(dir)
        .output()
        .unwrap();
    assert!(output.status.success(), "git {args:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim_end().to_owned()
}

fn commit(repo: &Path, files: &[(&str, &str)]) -> Commit {
    write(repo, files);
    git(repo, &["add", "-Af"]);
    git(repo, &["commit", "-q", "--allow-empty", "-m", "Change"]);
    Commit(git(repo, &["rev-parse", "HEAD"]))
}

fn write(dir: &Path, files: &[(&str, &str)]) {
    for (name, content) in files {
        let path = dir.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }
}

fn script(path: &Path, body: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, format!("#!/bin/sh\n{body}\n")).unwrap();
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

fn read(dir: &Path, name: &str) -> String {
    fs::read_to_string(dir.join(name)).unwrap()
}

/// Every file outside `.git` folders: its kind and its bytes.
fn contents(dir: &Path) -> BTreeMap<PathBuf, (&'static str, Vec<u8>)> {
    let mut walk = ignore::WalkBuilder::new(dir);
    let entries = walk.standard_filters(false).filter_entry(|entry| entry.file_name() != ".git").build();
    let describe = |path: PathBuf| {
        let found = path.symlink_metadata().unwrap();
        let content = match path.read_link() {
            Ok(target) => ("link", target.into_os_string().into_encoded_bytes()),
            Err(_) if !found.is_file() => return None,
            Err(_) if found.permissions().mode() & 0o100 != 0 => ("program", fs::read(&path).unwrap()),
            Err(_) => ("file", fs::read(&path).unwrap()),
        };
        Some((path.strip_prefix(dir).unwrap().to_owned(), content))
    };
    entries.filter_map(|entry| describe(entry.unwrap().into_path())).collect()
}

fn names(dir: &Path) -> Vec<String> {
    contents(dir).keys().map(|path| path.display().to_string()).collect()
}

fn paths(diff: &Diff) -> Vec<&str> {
    diff.files.iter().map(|file| file.path.as_str()).collect()
}

#[track_caller]
fn assert_refused<T: std::fmt::Debug>(result: Result<T>, words: &str) {
    assert!(matches!(&result, Err(WorkspaceError::Refused(why)) if why.contains(words)), "{result:?}");
}

#[async_trait]
impl Doorkeeper for Admission {
    async fn admit(&self, _: &Path) -> Result<Admission> {
        Ok(*self)
    }
}

fn strings(words: &[&str]) -> Vec<String> {
    words.iter().map(|&word| word.to_owned()).collect()
}
