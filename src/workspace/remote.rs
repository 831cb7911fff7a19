//! Lists, fetches from and pushes to the user's repository, and says what a failure means.

use std::{
    collections::BTreeMap,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::Duration,
};

use nix::unistd::{Uid, User, geteuid};

use super::{
    Result, WorkspaceError,
    disk::{At, blocking},
    git::{Git, Output, records, text},
    store::{Attributes, Store, TempGitDir, is_object_name},
};
use crate::domain::Commit;

const LISTING_TIME_LIMIT: Duration = Duration::from_secs(120);

/// Git's exit code is the same for every failure, so only its words tell that a retry cannot help.
const REFUSALS: [&str; 23] = [
    "does not appear to be a git repository",
    "not a git repository",
    "not found",
    "could not be found",
    "not exported",
    "authentication failed",
    "could not read username",
    "could not read password",
    "permission denied",
    "permission to",
    "insufficient permission",
    "access denied",
    "host key verification failed",
    "dubious ownership",
    "not allowed",
    "' blocked",
    "certificate",
    "returned error: 400",
    "returned error: 401",
    "returned error: 403",
    "read-only",
    "read only",
    "rejected]",
];

/// Troubles that pass, though the remote reports them as a rejection.
const PASSING: [&str; 3] = ["no space left", "quota exceeded", ".lock': file exists"];

pub(super) struct Remote<'a> {
    store: &'a Store,
    url: &'a str,
    pub(super) dir: TempGitDir,
    /// For a repository on this host, the shell words that run git at its end.
    local_git: Option<String>,
    /// For a repository on this host, its git directory.
    local_dir: Option<PathBuf>,
}

impl<'a> Remote<'a> {
    pub(super) async fn of(store: &'a Store) -> Result<Self> {
        let Some(url) = store.url.as_deref() else {
            return Err(WorkspaceError::Refused("this workspace has no repository".to_owned()));
        };
        let malformed =
            || WorkspaceError::Refused(format!("{url:?} is neither a git url nor an absolute path"));
        if url.is_empty() || url.contains(char::is_control) {
            return Err(malformed());
        }
        let dir = store.temp_git_dir(Attributes::Ignored).await?;
        let rewritten = dir.git_as_user(["ls-remote", "--get-url", "--", url]).line().await?;
        let (local_dir, local_git) = match local_path(&rewritten) {
            Some(path) if path.is_relative() => return Err(malformed()),
            Some(path) => blocking(move || Ok((git_dir_of(&path), Some(git_as_owner(&path)?)))).await?,
            None => (None, None),
        };
        Ok(Self { store, url, dir, local_git, local_dir })
    }

    /// The url without its credentials.
    pub(super) fn name(&self) -> String {
        without_credentials(self.url)
    }

    /// The remote's refs, and the commit that each leads to.
    pub(super) async fn refs(&self) -> Result<BTreeMap<String, Commit>> {
        let command = self.reading(self.dir.git_as_user(["ls-remote"])).time_limit(LISTING_TIME_LIMIT);
        let listing = self.judge("read", command.output().await?)?;
        let mut refs = BTreeMap::new();
        // A tag's commit follows the tag itself, and so replaces it.
        for (object, name) in text(&listing).lines().filter_map(|line| line.split_once('\t')) {
            if !is_object_name(object) {
                let name = self.name();
                return Err(WorkspaceError::Refused(format!("{name} uses SHA-256, which is not supported")));
            }
            refs.insert(name.trim_end_matches("^{}").to_owned(), Commit(object.to_owned()));
        }
        Ok(refs)
    }

    /// The ref that the remote's HEAD names, if that has commits.
    pub(super) async fn head(&self) -> Result<Option<String>> {
        let command = self.reading(self.dir.git_as_user(["ls-remote", "--symref"])).args(["HEAD"]);
        let listing = text(&self.judge("read", command.time_limit(LISTING_TIME_LIMIT).output().await?)?);
        Ok(listing
            .lines()
            .find_map(|line| line.strip_prefix("ref: ")?.strip_suffix("\tHEAD"))
            .map(str::to_owned))
    }

    /// The ref that the remote's HEAD names while that has no commits. Git tells it only to a clone.
    pub(super) async fn unborn_head(&self) -> Result<Option<String>> {
        let folder = self.store.temp_folder().await?;
        let clone = ["clone", "-q", "--bare", "--no-local", "--single-branch", "--no-tags", "--template="];
        let command = self.reading(self.dir.git_as_user(clone)).args([folder.path()]);
        let command = command.without_env("GIT_OBJECT_DIRECTORY");
        self.judge("read", command.time_limit(LISTING_TIME_LIMIT).output().await?)?;
        let head = self.dir.git(["symbolic-ref", "-q", "HEAD"]).env("GIT_DIR", folder.path());
        Ok(Some(text(&head.expect(&[0, 1]).await?.stdout)).filter(|name| !name.is_empty()))
    }

    /// Whether a repository on this host is seen to have this ref checked out. `push` is the guard;
    /// this lets a person hear of it before any work goes into a merge.
    pub(super) async fn has_checked_out(&self, name: &str) -> Result<bool> {
        let Some(local_dir) = &self.local_dir else { return Ok(false) };
        let list = self.dir.git(["worktree", "list", "--porcelain", "-z"]).env("GIT_DIR", local_dir);
        Ok(records(&list.output().await?.stdout).contains(&format!("branch {name}").into_bytes()))
    }

    /// Fetches a ref that `refs` listed. If it has moved since, the answer is where it moved to.
    pub(super) async fn fetch_ref(&self, name: &str, listed: &Commit) -> Result<Commit> {
        if self.store.has(listed).await? {
            return Ok(listed.clone());
        }
        self.fetch(&[&format!("+{name}:refs/wanted")]).await?;
        self.pin("refs/wanted")
            .await?
            .ok_or_else(|| WorkspaceError::Refused(format!("{name} in {} is not a commit", self.name())))
    }

    /// Fetches a commit by its name in hex, or by the start of it.
    pub(super) async fn fetch_commit(&self, hex: &str) -> Result<Option<Commit>> {
        // Not every server hands out a commit by name; it may still be on a branch.
        if is_object_name(hex) && self.fetch(&[&format!("+{hex}:refs/wanted")]).await.is_ok() {
            return self.pin("refs/wanted").await;
        }
        let refs = self.refs().await?;
        let mut all = vec!["+refs/heads/*:refs/all/heads/*", "+refs/tags/*:refs/all/tags/*"];
        all.extend(refs.contains_key("HEAD").then_some("+HEAD:refs/all/head"));
        if refs.is_empty() {
            return Ok(None);
        }
        self.fetch(&all).await?;
        // The store also holds snapshots and the remains of killed fetches, which must not match.
        let history = self.dir.git(["rev-list", "--glob=refs/all"]).line().await?;
        match history.lines().filter(|commit| commit.starts_with(hex)).collect::<Vec<_>>()[..] {
            [] => Ok(None),
            [commit] => self.pin(commit).await,
            _ => Err(WorkspaceError::Refused(format!("several commits of {} start with {hex}", self.name()))),
        }
    }

    async fn fetch(&self, refspecs: &[&str]) -> Result<()> {
        if let Some(known) = self.store.last_fetched().await {
            let path = self.dir.path.join("refs/known");
            tokio::fs::write(&path, known).await.at(&path)?;
        }
        let fetch = ["fetch", "-q", "--no-tags", "--no-prune", "--no-recurse-submodules", "--update-shallow"];
        let command = self.reading(self.dir.git_as_user(fetch)).args(refspecs);
        self.judge("fetch from", command.output().await?).map(drop)
    }

    async fn pin(&self, fetched: &str) -> Result<Option<Commit>> {
        let peel = self.dir.git(["rev-parse", "-q", "--verify", &format!("{fetched}^{{commit}}")]);
        let commit = Commit(text(&peel.expect(&[0, 1]).await?.stdout));
        if commit.0.is_empty() {
            return Ok(None);
        }
        self.store.mark_fetched(&self.dir, &commit).await?;
        Ok(Some(commit))
    }

    pub(super) async fn push(&self, commit: &Commit, name: &str) -> Result<()> {
        // Whatever a local repository's settings say, its checkout stays as it is and no gc starts in it.
        let far_end = self.local_git.iter().map(|git| {
            format!("--receive-pack={git} -c receive.denyCurrentBranch=refuse -c receive.autogc=false receive-pack")
        });
        let command = self
            .dir
            .git_as_user(["push", "-q", "--no-follow-tags", "--no-signed", "--recurse-submodules=no"])
            .args(far_end)
            .args(["--", self.url, &format!("{commit}:{name}")]);
        self.judge("push to", command.output().await?).map(drop)
    }

    fn reading(&self, command: Git) -> Git {
        let far_end = self.local_git.iter().map(|git| format!("--upload-pack={git} upload-pack"));
        command.args(far_end).args(["--", self.url])
    }

    fn judge(&self, action: &str, output: Output) -> Result<Vec<u8>> {
        if output.code == Some(0) {
            return Ok(output.stdout);
        }
        let name = self.name();
        // Git shows a user name when it lacks the password. That name is often a token, from an `insteadOf` rule.
        let said = without_credentials(&output.stderr);
        let lower = said.replace(&name, "").to_lowercase();
        let mentions = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
        // Git's own words for this speak of corruption.
        if mentions(&["from promisor remote"]) {
            return Err(WorkspaceError::Refused(format!(
                "{name} is a partial clone that lacks files of its history; run `git fetch --refetch --no-filter` \
                 in it, or name its origin as the repository"
            )));
        }
        let message = format!("cannot {action} {name}: {said}");
        Err(if mentions(&REFUSALS) && !mentions(&PASSING) {
            WorkspaceError::Refused(message)
        } else {
            WorkspaceError::Failed(message)
        })
    }
}

/// `text` without the user and the password of any url in it.
fn without_credentials(text: &str) -> String {
    let mut parts = text.split("://");
    let mut clean = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let authority = part.split(|c: char| c == '/' || c.is_whitespace()).next().unwrap_or_default();
        let host_at = authority.rfind('@').map_or(0, |at| at + 1);
        clean.extend(["://", &part[host_at..]]);
    }
    clean
}

/// Git takes a url for a path unless it has a colon before any slash.
fn local_path(url: &str) -> Option<PathBuf> {
    if url.starts_with("file://") {
        let mut url = url::Url::parse(&url.replace('#', "%23").replace('?', "%3F")).ok()?;
        url.set_host(None).ok()?;
        return url.to_file_path().ok();
    }
    url.split_once(':').is_none_or(|(before, _)| before.contains('/')).then(|| url.into())
}

fn git_dir_of(repository: &Path) -> Option<PathBuf> {
    let places = [repository.join(".git"), repository.to_owned(), repository.with_added_extension("git")];
    places.into_iter().find(|place| place.exists())
}

/// Root works in another user's repository as that user. Otherwise it would run their hooks as root and
/// leave files there that they cannot change.
fn git_as_owner(repository: &Path) -> Result<String> {
    let owner = git_dir_of(repository).and_then(|place| place.metadata().ok());
    let Some(owner) = owner.filter(|owner| geteuid().is_root() && owner.uid() != 0) else {
        return Ok("git".to_owned());
    };
    let (uid, gid) = (owner.uid(), owner.gid());
    if which::which("setpriv").is_err() {
        return Err(WorkspaceError::Refused(format!(
            "{} belongs to user {uid} and the daemon runs as root; run the daemon as that user, or install \
             setpriv (util-linux)",
            repository.display()
        )));
    }
    let user = User::from_uid(Uid::from_raw(uid)).ok().flatten();
    let groups = if user.is_some() { "--init-groups" } else { "--clear-groups" };
    let home = user.map_or("/".to_owned(), |user| user.dir.to_string_lossy().into_owned());
    let home = shlex::try_quote(&home).unwrap_or_default();
    Ok(format!(
        "cd / && env -i LC_ALL=C PATH=\"$PATH\" GIT_PROTOCOL=\"$GIT_PROTOCOL\" HOME={home} \
         setpriv --reuid={uid} --regid={gid} {groups} git"
    ))
}
