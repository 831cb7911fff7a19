//! Turns the base that a user named into a commit, and finds the default branch.

use std::collections::BTreeMap;

use super::{Result, Source, WorkspaceError, remote::Remote, store::Store};
use crate::domain::Commit;

pub(super) async fn resolve(store: &Store, base: Option<&str>) -> Result<Commit> {
    let remote = Remote::of(store).await?;
    let refs = remote.refs().await?;
    let base = base.unwrap_or("HEAD");
    // As in `git clone --branch`, a branch wins over a tag of the same name.
    for name in [base.to_owned(), format!("refs/heads/{base}"), format!("refs/tags/{base}")] {
        if let Some(listed) = refs.get(&name) {
            return remote.fetch_ref(&name, listed).await;
        }
    }
    if base == "HEAD" {
        return match only_branch(&remote, &refs)? {
            Some((name, listed)) => remote.fetch_ref(name, listed).await,
            None => Ok(Source::empty().base),
        };
    }
    if (4..=40).contains(&base.len())
        && base.bytes().all(|byte| byte.is_ascii_hexdigit())
        && let Some(commit) = remote.fetch_commit(&base.to_ascii_lowercase()).await?
    {
        return Ok(commit);
    }
    Err(WorkspaceError::Refused(format!("{} has no branch, tag or commit {base:?}", remote.name())))
}

/// The branch that the remote's HEAD names, or that `resolve` takes in its place.
pub(super) async fn default_branch(remote: &Remote<'_>) -> Result<String> {
    let refs = remote.refs().await?;
    let name = if refs.contains_key("HEAD") {
        remote.head().await?
    } else if let Some((name, _)) = only_branch(remote, &refs)? {
        Some(name.clone())
    } else {
        remote.unborn_head().await?
    };
    name.and_then(|name| Some(name.strip_prefix("refs/heads/")?.to_owned())).ok_or_else(|| {
        WorkspaceError::Refused(format!(
            "the HEAD of {} is on no branch; name a target branch",
            remote.name()
        ))
    })
}

/// HEAD names a branch with no commits: the repository is new, or its branch was pushed under another name.
fn only_branch<'a>(
    remote: &Remote<'_>,
    refs: &'a BTreeMap<String, Commit>,
) -> Result<Option<(&'a String, &'a Commit)>> {
    let theirs = |name: &str| name.starts_with("refs/heads/") && !name.starts_with("refs/heads/longhaul/");
    match refs.iter().filter(|(name, _)| theirs(name)).collect::<Vec<_>>()[..] {
        [] => Ok(None),
        [only] => Ok(Some(only)),
        [(first, _), (second, _), ..] => Err(WorkspaceError::Refused(format!(
            "{} has no default branch; name a base, such as {first} or {second}",
            remote.name()
        ))),
    }
}
