//! Gives every conflict markers, even where git leaves none, so that none can be overlooked.

use std::collections::{BTreeMap, HashSet};

use super::{
    Result,
    git::{GitDir, split_tab, text},
    history,
    tree::{self, Entry, Listing},
};
use crate::domain::Commit;

/// What git is told that the sides are called. It writes these in markers and in the names of files
/// that it moves aside. The caller's label cannot serve, as it need not be a valid name for a ref.
pub(super) const OURS: &str = "this-task";
pub(super) const THEIRS: &str = "other-work";

const MARKER_LENGTH: usize = 7;

/// What a merged tree is for, which decides what becomes of a conflict that cannot hold markers.
#[derive(Clone, Copy)]
pub(super) enum Purpose {
    /// The agent gets a note and the other version beside the file.
    Files,
    /// Nothing is added, so a copy that the agent leaves behind shows in its diff.
    Base,
    /// The note replaces the file, so two sides that chose differently conflict again.
    Ancestor,
}

/// Each path in conflict, with our version and theirs.
pub(super) struct Conflicts(BTreeMap<Vec<u8>, [Option<Entry>; 2]>);

impl Conflicts {
    /// From the records that `merge-tree` prints after the tree.
    pub(super) fn parse(records: &[Vec<u8>]) -> Self {
        let mut paths = BTreeMap::<_, [Option<Entry>; 2]>::new();
        for record in records {
            let (fields, path) = split_tab(record);
            if let [mode, object, stage @ ("2" | "3")] = text(fields).split(' ').collect::<Vec<_>>()[..] {
                let entry = Entry { mode: mode.to_owned(), object: object.to_owned() };
                paths.entry(path.to_vec()).or_default()[usize::from(stage == "3")] = Some(entry);
            }
        }
        Self(paths)
    }

    /// The merged tree with all its conflicts marked, and the paths that the agent must see to.
    pub(super) async fn mark(
        self,
        dir: &GitDir,
        merged: &str,
        label: &str,
        purpose: Purpose,
    ) -> Result<(String, Vec<String>)> {
        if self.0.is_empty() {
            return Ok((merged.to_owned(), Vec::new()));
        }
        let label = label.replace(char::is_control, " ");
        let mut listing = tree::list(dir, merged).await?;
        let mut paths = Vec::new();
        for (path, [ours, theirs]) in self.0 {
            let Some(entry) = listing.get(&path).cloned() else { continue };
            paths.push(path.clone());
            let marked = entry.text(dir).await?.and_then(|content| match (&ours, &theirs) {
                _ if lines(&content).any(|line| marks(line, b'>', THEIRS)) => Some(relabel(&content, &label)),
                (Some(_), None) => Some(enclose(&content, b"", &label)),
                (None, Some(_)) => Some(enclose(b"", &content, &label)),
                _ => None,
            });
            if let Some(marked) = marked {
                listing.insert(path, Entry::file(dir, &entry.mode, marked).await?);
                continue;
            }
            let note = include_str!("conflict_note.txt").replace("{path}", &tree::name(&path));
            let note = Entry::file(dir, "100644", enclose(note.as_bytes(), b"", &label)).await?;
            match purpose {
                Purpose::Files => {
                    let copy = ours.and(theirs).filter(|theirs| theirs.mode != "160000");
                    paths.extend(copy.map(|copy| put_beside(&mut listing, &path, THEIRS, copy)));
                    paths.push(put_beside(&mut listing, &path, "conflict", note));
                }
                Purpose::Base => {}
                Purpose::Ancestor => drop(listing.insert(path, note)),
            }
        }
        paths.sort();
        let marked = tree::overlay(dir, merged, &paths, &listing).await?;
        Ok((marked, paths.iter().map(|path| tree::name(path)).collect()))
    }
}

/// Those of `paths` that hold a marker in `committed`, which is a tree to commit on `base`.
pub(super) async fn unresolved(
    dir: &GitDir,
    base: &Commit,
    committed: &str,
    paths: &[String],
) -> Result<Vec<String>> {
    let mut earlier = Vec::new();
    for parent in history::parents_for(dir, base).await? {
        earlier.push(tree::list(dir, &parent.0).await?);
    }
    let (wanted, mut found) = (paths.iter().collect::<HashSet<_>>(), HashSet::new());
    for (path, entry) in tree::list(dir, committed).await? {
        if !wanted.contains(&tree::name(&path)) {
            continue;
        }
        let mut markers = markers_in(dir, &entry).await?;
        // A manual or a test may have such lines as its proper content.
        for entry in earlier.iter().filter_map(|listing| listing.get(&path)) {
            let proper = markers_in(dir, entry).await?;
            markers.retain(|line| marks(line, b'<', OURS) || !proper.contains(line));
        }
        found.extend((!markers.is_empty()).then(|| tree::name(&path)));
    }
    Ok(paths.iter().filter(|path| found.contains(*path)).cloned().collect())
}

async fn markers_in(dir: &GitDir, entry: &Entry) -> Result<Vec<Vec<u8>>> {
    let content = entry.text(dir).await?.unwrap_or_default();
    let markers = lines(&content).filter(|line| marks(line, b'<', "") || marks(line, b'>', ""));
    Ok(markers.map(|line| line.trim_ascii_end().to_vec()).collect())
}

fn lines(content: &[u8]) -> impl Iterator<Item = &[u8]> {
    content.split_inclusive(|&byte| byte == b'\n')
}

/// The run of `sign` that starts a marker, and what follows its space. Git lengthens nested markers.
fn split_marker(line: &[u8], sign: u8) -> Option<(&[u8], &[u8])> {
    let (run, rest) = line.split_at(line.iter().take_while(|&&byte| byte == sign).count());
    Some((run, rest.strip_prefix(b" ")?)).filter(|_| run.len() >= MARKER_LENGTH)
}

fn marks(line: &[u8], sign: u8, side: &str) -> bool {
    split_marker(line, sign).is_some_and(|(_, rest)| rest.starts_with(side.as_bytes()))
}

fn relabel(content: &[u8], label: &str) -> Vec<u8> {
    let relabelled = |line| {
        let (run, rest) = split_marker(line, b'>')?;
        Some([run, b" ", label.as_bytes(), rest.strip_prefix(THEIRS.as_bytes())?].concat())
    };
    lines(content).flat_map(|line| relabelled(line).unwrap_or_else(|| line.to_vec())).collect()
}

/// Two whole files as one conflict.
fn enclose(ours: &[u8], theirs: &[u8], label: &str) -> Vec<u8> {
    let end = if ours.ends_with(b"\r\n") || theirs.ends_with(b"\r\n") { "\r\n" } else { "\n" };
    let mut content = format!("<<<<<<< {OURS}{end}").into_bytes();
    for (side, marker) in [(ours, "=======".to_owned()), (theirs, format!(">>>>>>> {label}"))] {
        content.extend(side);
        if !content.ends_with(b"\n") {
            content.extend(end.bytes());
        }
        content.extend(marker.bytes().chain(end.bytes()));
    }
    content
}

/// Adds an entry under a name that no file or folder has, and gives that name.
fn put_beside(listing: &mut Listing, path: &[u8], suffix: &str, entry: Entry) -> Vec<u8> {
    let mut name = [path, b"~", suffix.as_bytes()].concat();
    while listing.range(name.clone()..).next().is_some_and(|(next, _)| next.starts_with(&name)) {
        name.push(b'_');
    }
    listing.insert(name.clone(), entry);
    name
}
