//! Puts a commit on a branch of the remote, and believes only the remote about it.

use super::{PackSource, Result, WorkspaceError, remote::Remote, store::Store};
use crate::domain::Commit;

pub(super) async fn deliver(
    store: &Store,
    commit: &Commit,
    branch: &str,
    packs: &dyn PackSource,
) -> Result<()> {
    store.supply(commit, packs).await?;
    let remote = Remote::of(store).await?;
    let name = format!("refs/heads/{branch}");
    if branch.contains('\0')
        || remote.dir.git(["check-ref-format", &name]).expect(&[0, 1]).await?.code != Some(0)
    {
        return Err(WorkspaceError::Refused(format!("{branch:?} is not a valid branch name")));
    }
    if delivered(&remote, commit, branch).await? {
        return Ok(());
    }
    // A push can fail after it took effect, and can succeed without the branch showing it.
    let pushed = remote.push(commit, &name).await;
    if delivered(&remote, commit, branch).await? {
        return Ok(());
    }
    pushed?;
    let name = remote.name();
    Err(WorkspaceError::Failed(format!("{name} took the push, but does not show {commit} on {branch}")))
}

/// Whether the branch contains the commit. It is an error if only force could put it there.
async fn delivered(remote: &Remote<'_>, commit: &Commit, branch: &str) -> Result<bool> {
    let name = format!("refs/heads/{branch}");
    let Some(listed) = remote.refs().await?.remove(&name) else { return Ok(false) };
    let tip = remote.fetch_ref(&name, &listed).await?;
    if contains(remote, &tip, commit).await? {
        return Ok(true);
    }
    if contains(remote, commit, &tip).await? {
        return Ok(false);
    }
    Err(WorkspaceError::Refused(format!(
        "the branch {branch} of {} holds someone else's commits (it is at {tip}), and was left as it is; \
         rename or delete it, then retry",
        remote.name()
    )))
}

async fn contains(remote: &Remote<'_>, tip: &Commit, commit: &Commit) -> Result<bool> {
    let answer = remote.dir.git(["merge-base", "--is-ancestor", &commit.0, &tip.0]).expect(&[0, 1]).await?;
    Ok(answer.code == Some(0))
}
