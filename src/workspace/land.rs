//! Puts a commit on a branch of the remote, and believes only the remote about it.

use super::{Landing, Result, WorkspaceError, history::contains, remote::Remote, resolve, store::Store};
use crate::domain::Commit;

/// A push is repeated only when the branch has moved and the commit is still ahead of it.
const MAX_PUSHES: usize = 3;

pub(super) async fn land(store: &Store, commit: &Commit, branch: Option<&str>) -> Result<Landing> {
    let remote = Remote::of(store).await?;
    let branch = match branch {
        Some(branch) => branch.to_owned(),
        None => resolve::default_branch(&remote).await?,
    };
    let name = format!("refs/heads/{branch}");
    if branch.contains('\0')
        || remote.dir.git(["check-ref-format", &name]).expect(&[0, 1]).await?.code != Some(0)
    {
        return Err(WorkspaceError::Refused(format!("{branch:?} is not a valid branch name")));
    }
    let checked_out = || {
        WorkspaceError::Refused(format!(
            "the branch {branch} is checked out in {}, and a checkout is never changed; switch to another \
             branch there and retry, or deliver to a branch of its own and merge that",
            remote.name()
        ))
    };
    // A push can fail after it took effect, and can succeed without the branch showing it.
    let (mut tried, mut pushed) = (Vec::new(), Ok(()));
    loop {
        let tip = match remote.refs().await?.remove(&name) {
            Some(listed) => Some(remote.fetch_ref(&name, &listed).await?),
            None => None,
        };
        if let Some(tip) = &tip
            && contains(&remote.dir, tip, commit).await?
        {
            return Ok(Landing::Landed { branch });
        }
        if remote.has_checked_out(&name).await? {
            return Err(checked_out());
        }
        if let Some(tip) = &tip
            && !contains(&remote.dir, commit, tip).await?
        {
            return Ok(Landing::Behind { branch, tip: tip.clone() });
        }
        if tried.contains(&tip) || tried.len() == MAX_PUSHES {
            break;
        }
        tried.push(tip);
        pushed = remote.push(commit, &name).await;
    }
    Err(match pushed {
        Err(WorkspaceError::Refused(why)) if why.contains("branch is currently checked out") => checked_out(),
        Err(error) => error,
        Ok(()) => WorkspaceError::Failed(format!(
            "{} took the push, but does not show {commit} on {branch}",
            remote.name()
        )),
    })
}
