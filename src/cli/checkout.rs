//! Reads the user's own repository, and never writes to it.

use std::{
    path::Path,
    process::{Output, Stdio},
};

use tokio::process::Command;

use super::{CliError, Result};
use crate::domain::Repo;

pub(super) struct Checkout<'a> {
    dir: &'a Path,
    /// The main checkout or the bare repository. A linked worktree may be gone before the task is delivered.
    pub(super) home: String,
}

impl<'a> Checkout<'a> {
    /// The repository that `dir` is in.
    pub(super) async fn around(dir: &'a Path) -> Result<Option<Self>> {
        let found = git(dir, &["rev-parse", "--path-format=absolute", "--git-common-dir"]).await?;
        if String::from_utf8_lossy(&found.stderr).contains("not a git repository (or any") {
            return Ok(None);
        }
        let common = printed(found)?;
        Ok(Some(Self { dir, home: common.strip_suffix("/.git").unwrap_or(&common).to_owned() }))
    }

    /// Pins `base`, or else HEAD, so that the task does not depend on when a worker takes it up.
    pub(super) async fn repo(&self, base: Option<&str>) -> Result<Repo> {
        let name = format!("{}^{{commit}}", base.unwrap_or("HEAD"));
        let commit = self.read(&["rev-parse", "--verify", "--quiet", "--end-of-options", &name]).await.ok();
        let home = &self.home;
        match (base, &commit) {
            (Some(base), None) => {
                Err(CliError::Cannot(format!("{home} has no branch, tag or commit {base:?}")))
            }
            (None, None) if self.has_branches().await? => {
                Err(CliError::Cannot(format!("the current branch of {home} has no commits; name a --base")))
            }
            _ => Ok(Repo { url: home.clone(), base: commit, target: None }),
        }
    }

    pub(super) async fn has_uncommitted_changes(&self) -> Result<bool> {
        let has_files = self.read(&["rev-parse", "--is-inside-work-tree"]).await? == "true";
        Ok(has_files
            && !self
                .read(&["-c", "core.quotePath=true", "status", "--porcelain", "--untracked-files=normal"])
                .await?
                .is_empty())
    }

    pub(super) async fn is_subfolder(&self) -> Result<bool> {
        Ok(!self.read(&["rev-parse", "--show-prefix"]).await?.is_empty())
    }

    async fn has_branches(&self) -> Result<bool> {
        let names = self.read(&["for-each-ref", "--format=%(refname)", "refs/heads"]).await?;
        Ok(names.lines().any(|name| !name.starts_with("refs/heads/longhaul/")))
    }

    async fn read(&self, arguments: &[&str]) -> Result<String> {
        printed(git(self.dir, arguments).await?)
    }
}

/// Whether `url` is the repository of the working folder.
pub(super) async fn is_here(url: &str) -> bool {
    Checkout::around(Path::new(".")).await.is_ok_and(|found| found.is_some_and(|found| found.home == url))
}

pub(super) async fn git(dir: &Path, arguments: &[&str]) -> Result<Output> {
    // Without the first option, `status` rewrites the index.
    let mut git = Command::new("git");
    git.args(["--no-optional-locks", "-C"]).arg(dir).args(arguments).env("LC_ALL", "C").stdin(Stdio::null());
    git.output().await.map_err(CliError::io("cannot run git"))
}

pub(super) fn printed(output: Output) -> Result<String> {
    if !output.status.success() {
        return Err(CliError::Cannot(format!("git failed: {}", String::from_utf8_lossy(&output.stderr))));
    }
    let text = String::from_utf8(output.stdout)
        .map_err(|_| CliError::Cannot("the repository's path, or a name in it, is not UTF-8".to_owned()))?;
    Ok(text.trim_end_matches('\n').to_owned())
}
