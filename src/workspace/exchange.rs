//! Commits that go to a client outside the daemon, and come back from it.

use memchr::memmem;

use super::{
    PackSource, Result, Source, WorkspaceError, Workspaces,
    attributes::as_committed,
    history,
    remote::Remote,
    resolve,
    store::{Attributes, EMPTY_COMMIT},
};
use crate::domain::{Commit, Repo};

const MAX_PATCH_BYTES: u64 = 64 << 20;

impl Workspaces {
    /// What leads to the snapshot `head` from the base or from `since`, as `git apply` takes it.
    /// None if `since` is no earlier state of these files.
    pub(crate) async fn patch(
        &self,
        source: &Source,
        since: Option<&str>,
        head: &Commit,
        packs: &dyn PackSource,
    ) -> Result<Option<Vec<u8>>> {
        let store = self.store(source.url.as_deref()).await?;
        store.supply_both(&source.base, head, packs).await?;
        let dir = store.temp_git_dir(Attributes::Ignored).await?;
        let from = since.map_or(source.base.clone(), |since| Commit(since.to_owned()));
        if from != source.base {
            let snapshots = dir.git(["rev-list", &head.0, &format!("^{}", source.base)]).line().await?;
            if !snapshots.lines().any(|snapshot| snapshot == from.0) {
                return Ok(None);
            }
        }
        let (from, to) = (as_committed(&store, &from).await?, as_committed(&store, head).await?);
        let compare = dir.git(["diff-tree", "-r", "-M", "--binary", &from, &to]);
        let patch = compare.output_limit(MAX_PATCH_BYTES).expect(&[0]).await?;
        if patch.truncated {
            return Err(WorkspaceError::Refused(format!("The patch has over {MAX_PATCH_BYTES} bytes.")));
        }
        Ok(Some(patch.stdout))
    }

    /// A bundle of what the repository lacks of `commit`, which this host has. None if it lacks nothing.
    pub(crate) async fn bundle(&self, repo: Option<&Repo>, commit: &Commit) -> Result<Option<Vec<u8>>> {
        let store = self.store(repo.map(|repo| &*repo.url)).await?;
        let tip = match repo {
            Some(repo) => {
                Some(resolve::resolve(&store, repo.start()).await?).filter(|tip| tip.0 != EMPTY_COMMIT)
            }
            None => None,
        };
        let dir = store.temp_git_dir(Attributes::Ignored).await?;
        if let Some(tip) = &tip
            && history::contains(&dir, tip, commit).await?
        {
            return Ok(None);
        }
        dir.git(["update-ref", "refs/heads/start", &commit.0]).run().await?;
        let create = dir.git(["bundle", "create", "-q", "-", "refs/heads/start"]);
        Ok(Some(create.args(tip.map(|tip| format!("^{tip}"))).run().await?))
    }

    /// Gets a client's commit from its bundle, or else from the repository. `Refused` is the client's to mend.
    pub(crate) async fn receive(
        &self,
        url: Option<&str>,
        start: &Commit,
        commit: &Commit,
        bundle: Option<&[u8]>,
        packs: &dyn PackSource,
    ) -> Result<()> {
        let refuse = |why: String| Err(WorkspaceError::Refused(why));
        let store = self.store(url).await?;
        store.supply(start, packs).await?;
        // This also refuses a name that git would read as an option.
        let is_known = store.has(commit).await?;
        let dir = store.temp_git_dir(Attributes::Ignored).await?;
        if let Some(bundle) = bundle {
            let Some(header) = memmem::find(bundle, b"\n\nPACK") else {
                return refuse("the bundle is not one that `git bundle create` wrote".to_owned());
            };
            // Unlike `git bundle unbundle`, this checks every object, so no path can leave the workspace.
            let unpacked =
                dir.git(["unpack-objects", "-q", "--strict"]).input(&bundle[header + 2..]).output().await?;
            if unpacked.code != Some(0) {
                return refuse(format!("the bundle cannot be unpacked: {}", unpacked.stderr));
            }
        } else if !is_known && Remote::of(&store).await?.fetch_commit(&commit.0).await?.is_none() {
            return refuse(format!("the repository has no commit {commit}; push it, or send a bundle"));
        }
        let walk = dir.git([
            "rev-list",
            "--quiet",
            "--objects",
            &format!("{commit}^{{commit}}"),
            &format!("^{start}"),
        ]);
        if walk.output().await?.code != Some(0) {
            return refuse(format!("the bundle does not hold all of the commit {commit}"));
        }
        // Its files replace the workspace's, so any other commit would quietly undo work.
        if !history::contains(&dir, commit, start).await? {
            return refuse(format!("the commit {commit} does not descend from the claim's start, {start}"));
        }
        let read = dir.git(["read-tree", &commit.0]).output().await?;
        if read.code != Some(0) {
            return refuse(format!("the commit {commit} cannot be checked out: {}", read.stderr));
        }
        store.mark_whole(commit).await
    }
}
