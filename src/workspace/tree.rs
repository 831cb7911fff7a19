//! Reads and edits trees in the store, with no files on disk.

use std::collections::BTreeMap;

use super::{
    Result,
    git::{GitDir, removal, split_tab, text},
};

/// A file, a link or a submodule.
#[derive(Clone)]
pub(super) struct Entry {
    pub(super) mode: String,
    pub(super) object: String,
}

pub(super) type Listing = BTreeMap<Vec<u8>, Entry>;

impl Entry {
    pub(super) async fn file(dir: &GitDir, mode: &str, content: Vec<u8>) -> Result<Self> {
        let object = dir.git(["hash-object", "-w", "--stdin"]).input(content).line().await?;
        Ok(Self { mode: mode.to_owned(), object })
    }

    /// The content, if this is a file that git would merge by lines.
    pub(super) async fn text(&self, dir: &GitDir) -> Result<Option<Vec<u8>>> {
        if !self.mode.starts_with("100") {
            return Ok(None);
        }
        let content = dir.git(["cat-file", "blob", &self.object]).run().await?;
        Ok((!content.iter().take(8000).any(|&byte| byte == 0)).then_some(content))
    }
}

pub(super) async fn list(dir: &GitDir, tree: &str) -> Result<Listing> {
    let entry = |record: &Vec<u8>| {
        let (fields, path) = split_tab(record);
        let fields = text(fields);
        let (mode, object) = (fields.split(' ').next()?, fields.split(' ').nth(2)?);
        Some((path.to_vec(), Entry { mode: mode.to_owned(), object: object.to_owned() }))
    };
    Ok(dir.git(["ls-tree", "-r", "-z", tree]).records().await?.iter().filter_map(entry).collect())
}

pub(super) async fn differing(dir: &GitDir, one: &str, other: &str) -> Result<Vec<Vec<u8>>> {
    dir.git(["diff-tree", "-r", "-z", "--name-only", one, other]).records().await
}

/// `tree` with `paths` as `from` has or lacks them. It uses the index of `dir`.
pub(super) async fn overlay(dir: &GitDir, tree: &str, paths: &[Vec<u8>], from: &Listing) -> Result<String> {
    if paths.is_empty() {
        return Ok(tree.to_owned());
    }
    let record = |path: &Vec<u8>| match from.get(path) {
        Some(Entry { mode, object }) => [format!("{mode} {object}\t").as_bytes(), path].concat(),
        None => removal(path),
    };
    dir.git(["read-tree", tree]).run().await?;
    dir.git(["update-index", "-z", "--index-info"]).input_records(paths.iter().map(record)).run().await?;
    dir.git(["write-tree"]).line().await
}

pub(super) fn name(path: &[u8]) -> String {
    String::from_utf8_lossy(path).into_owned()
}
