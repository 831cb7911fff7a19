//! Translates between commits and files where `.gitattributes` makes them differ, as with `eol=crlf`.
//!
//! Snapshots hold the bytes on disk. So the base is converted once on the way out, as a checkout would,
//! and the changed files once on the way in, as `git add` would. A child's base is a snapshot,
//! which needs no converting on the way out and has its parent's changes converted on the way in.

use std::collections::{BTreeSet, HashSet};

use super::{
    Result,
    git::{GitDir, removal, text},
    history::{self, Kind},
    store::{Attributes, Store, TempGitDir},
};
use crate::domain::Commit;

/// The tree of the files that a checkout of `base` writes.
pub(super) async fn checked_out(store: &Store, base: &Commit) -> Result<String> {
    if let Some(tree) = store.checked_out_tree(base).await? {
        return Ok(tree);
    }
    let dir = store.temp_git_dir(Attributes::Ignored).await?;
    let tree = match history::kind(&dir, base).await? {
        Kind::Snapshot { .. } => dir.tree_of(&base.0).await?,
        Kind::Join(_) | Kind::Ordinary => written(store, &base.0).await?,
    };
    store.note_checked_out_tree(base, &tree).await?;
    Ok(tree)
}

/// The tree of the files that git writes for a committed tree.
pub(super) async fn written(store: &Store, tree: &str) -> Result<String> {
    let (converting, exact) = pair(store).await?;
    converting.git(["read-tree", tree]).run().await?;
    let paths = converting.git(["ls-files", "-z"]).records().await?;
    let affected = affected(&converting, &paths, &["eol", "ident", "working-tree-encoding"]).await?;
    if affected.is_empty() {
        return exact.tree_of(tree).await;
    }
    exact.git(["read-tree", tree]).run().await?;
    copy(store, &converting, &exact, &affected, &[]).await?;
    exact.git(["write-tree"]).line().await
}

/// The tree of a commit. For a snapshot, the tree that submitting it would commit.
pub(super) async fn as_committed(store: &Store, commit: &Commit) -> Result<String> {
    let dir = store.temp_git_dir(Attributes::Ignored).await?;
    let (mut snapshots, mut below) = (Vec::new(), commit.clone());
    while let Kind::Snapshot { base } = history::kind(&dir, &below).await? {
        snapshots.push(std::mem::replace(&mut below, base));
    }
    let mut tree = dir.tree_of(&below.0).await?;
    for snapshot in snapshots.into_iter().rev() {
        tree = convert(store, &below, &tree, &snapshot.0).await?;
        below = snapshot;
    }
    Ok(tree)
}

/// The tree to commit for a tree of files. Whatever is as it was checked out keeps the base's object.
pub(super) async fn committed(store: &Store, base: &Commit, files: &str) -> Result<String> {
    convert(store, base, &as_committed(store, base).await?, files).await
}

async fn convert(store: &Store, base: &Commit, base_as_committed: &str, files: &str) -> Result<String> {
    let start = checked_out(store, base).await?;
    let (converting, exact) = pair(store).await?;
    exact.git(["read-tree", files]).run().await?;
    converting.git(["read-tree", base_as_committed]).run().await?;

    let changes = exact.git(["diff-tree", "-r", "-z", &start, files]).records().await?;
    let (mut entries, mut written) = (Vec::new(), Vec::new());
    for [change, path] in changes.as_chunks::<2>().0 {
        match text(change).split(' ').collect::<Vec<_>>()[..] {
            [_, mode, _, object, status] if status != "D" => {
                entries.push((path, [format!("{mode} {object}\t").as_bytes(), path].concat()));
                written.extend(mode.starts_with("100").then(|| path.clone()));
            }
            _ => entries.push((path, removal(path))),
        }
    }
    // The rules are those that the agent left. Only a directory that obeys them can list them.
    let rules = store.temp_git_dir(Attributes::Obeyed).await?;
    rules.git(["read-tree", files]).run().await?;
    let affected = affected(&rules, &written, &["text", "eol", "ident", "working-tree-encoding"]).await?;

    // Affected files keep the base's entry for now: `text=auto` looks at it to spare a file that has CRLF.
    let converted: HashSet<_> = affected.iter().collect();
    let plain = entries.iter().filter(|(path, _)| !converted.contains(path)).map(|(_, entry)| entry);
    converting.git(["update-index", "-z", "--index-info"]).input_records(plain).run().await?;
    if !affected.is_empty() {
        let rule_files = rules.git(["ls-files", "-z", ":(glob)**/.gitattributes"]).records().await?;
        copy(store, &exact, &converting, &affected, &rule_files).await?;
    }
    converting.git(["write-tree"]).line().await
}

async fn pair(store: &Store) -> Result<(TempGitDir, TempGitDir)> {
    tokio::try_join!(store.temp_git_dir(Attributes::Obeyed), store.temp_git_dir(Attributes::Ignored))
}

/// The paths that have one of these attributes, by the rules in the index.
async fn affected(dir: &GitDir, paths: &[Vec<u8>], attributes: &[&str]) -> Result<Vec<Vec<u8>>> {
    let check = dir.git(["check-attr", "--cached", "-z", "--stdin"]).args(attributes).on_files(&dir.path);
    let answers = check.input_records(paths).records().await?;
    let set = answers
        .as_chunks::<3>()
        .0
        .iter()
        .filter(|[_, _, value]| value != b"unspecified" && value != b"unset");
    Ok(set.map(|[path, _, _]| path.clone()).collect::<BTreeSet<_>>().into_iter().collect())
}

/// Writes files out of one index and reads them into another, each by its own rules.
async fn copy(
    store: &Store,
    from: &GitDir,
    to: &GitDir,
    paths: &[Vec<u8>],
    beside: &[Vec<u8>],
) -> Result<()> {
    let folder = store.temp_folder().await?;
    let write = from.git(["checkout-index", "-f", "-z", "--stdin"]).on_files(folder.path());
    write.input_records(paths.iter().chain(beside)).run().await?;
    let read = to.git(["update-index", "--add", "--replace", "-z", "--stdin"]).on_files(folder.path());
    read.input_records(paths).run().await.map(drop)
}
