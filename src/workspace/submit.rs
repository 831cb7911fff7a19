//! Makes the one commit that is checked, reviewed and delivered, and describes it.

use super::{
    Pack, Result, attributes,
    git::{GitDir, split_tab, text},
    history,
    store::{Attributes, Store},
    tree::name,
};
use crate::domain::{ChangedFile, Commit, Diff};

const MAX_PATCH_BYTES: u64 = 8 << 20;

/// `files` is the tree of the snapshot `head`.
pub(super) async fn submit(
    store: &Store,
    base: &Commit,
    head: &Commit,
    files: &str,
    message: &str,
) -> Result<(Pack, Diff)> {
    let tree = attributes::committed(store, base, files).await?;
    let dir = store.temp_git_dir(Attributes::Ignored).await?;
    let parents = history::parents_for(&dir, base).await?;
    let commit = history::commit(&dir, &tree, &parents, message, &dir.identity().await?).await?;
    let diff = diff(&dir, &attributes::as_committed(store, base).await?, &commit).await?;
    Ok((store.pack(&dir, commit, head).await?, diff))
}

async fn diff(dir: &GitDir, base: &str, commit: &Commit) -> Result<Diff> {
    let compare = |format: &[&str]| dir.git(["diff-tree", "-r", "-M"]).args(format).args([base, &commit.0]);
    let patch = compare(&["-p"]).output_limit(MAX_PATCH_BYTES).expect(&[0]).await?;
    let mut records = compare(&["--numstat", "-z"]).records().await?.into_iter();
    let mut files = Vec::new();
    while let Some(record) = records.next() {
        let (added, rest) = split_tab(&record);
        let (removed, path) = split_tab(rest);
        // A rename has its two paths in the next two records.
        let (renamed_from, path) = match path {
            [] => (records.next().as_deref().map(name), name(&records.next().unwrap_or_default())),
            path => (None, name(path)),
        };
        let (added, removed) = (text(added).parse().ok(), text(removed).parse().ok());
        files.push(ChangedFile { path, renamed_from, added, removed });
    }
    Ok(Diff { files, patch: patch.stdout, truncated: patch.truncated })
}
