//! Three-way merges in the store.
//!
//! Each side, and their ancestor, is merged in the form in which it would be committed. So a snapshot
//! and a submission agree about line endings, whichever of them git finds as the ancestor.

use std::{pin::Pin, slice};

use super::{
    Combined, Incoming, Result, WorkspaceError, attributes,
    conflicts::{Conflicts, OURS, Purpose, THEIRS},
    disk::At,
    git::{Identity, records, text},
    history,
    store::{Attributes, EMPTY_COMMIT, Store, TempGitDir},
    tree,
};
use crate::domain::Commit;

const EMPTY_TREE: &str = "4b825dc642cb6eb9a060e54bf8d69288fbee4904";

/// What a merge makes of a workspace.
pub(super) struct Plan {
    pub(super) base: Commit,
    /// The tree of the files.
    pub(super) files: String,
    pub(super) conflicts: Vec<String>,
}

/// A commit, and the tree that stands for it in a merge.
struct Side {
    commit: Commit,
    tree: String,
}

pub(super) struct Merger<'a> {
    store: &'a Store,
    dir: TempGitDir,
    label: &'a str,
}

impl<'a> Merger<'a> {
    pub(super) async fn new(store: &'a Store, label: &'a str) -> Result<Self> {
        Ok(Self { store, dir: store.temp_git_dir(Attributes::Ignored).await?, label })
    }

    pub(super) async fn combine(&self, ours: &Commit, theirs: &Commit, message: &str) -> Result<Combined> {
        let dir = &self.dir;
        if self.has(ours, theirs).await? {
            return Ok(Combined::Contained);
        }
        let (tree, conflicts) = self.merge(&self.side(ours).await?, theirs, Purpose::Base).await?;
        if !conflicts.is_empty() {
            return Ok(Combined::Conflict);
        }
        // With the target first, landing this keeps the target's line of first parents.
        let parents = [theirs.clone(), ours.clone()];
        let commit = history::commit(dir, &tree, &parents, message, &dir.identity().await?).await?;
        Ok(Combined::Clean(self.store.pack(dir, commit, ours).await?))
    }

    /// `files` is the tree of the files at `head`. None if there is nothing to merge.
    pub(super) async fn plan(
        &self,
        base: &Commit,
        head: &Commit,
        files: &str,
        theirs: &Commit,
        kind: Incoming,
    ) -> Result<Option<Plan>> {
        // A dependency that a child brought into the head must still join the base, or it could never land.
        let new_base = match kind {
            Incoming::Dependency if !self.has(base, theirs).await? => self.base_with(base, theirs).await?,
            Incoming::Child if !self.has(head, theirs).await? => base.clone(),
            Incoming::Dependency | Incoming::Child => return Ok(None),
        };
        let (store, dir) = (self.store, &self.dir);
        let ours = Side { commit: head.clone(), tree: attributes::committed(store, base, files).await? };
        let (merged, conflicts) = self.merge(&ours, theirs, Purpose::Files).await?;

        // A file that the merge leaves alone keeps its bytes, unless new rules give them another meaning.
        let written = tree::list(dir, &attributes::written(store, &merged).await?).await?;
        let changed = tree::differing(dir, &ours.tree, &merged).await?;
        let files = tree::overlay(dir, files, &changed, &written).await?;
        let read_back = attributes::committed(store, &new_base, &files).await?;
        let misread = tree::differing(dir, &read_back, &merged).await?;
        let files = tree::overlay(dir, &files, &misread, &written).await?;
        Ok(Some(Plan { base: new_base, files, conflicts }))
    }

    async fn has(&self, tip: &Commit, commit: &Commit) -> Result<bool> {
        Ok(commit.0 == EMPTY_COMMIT || history::contains(&self.dir, tip, commit).await?)
    }

    /// `theirs` if it has all of `base`, or else a join of it and of what it lacks.
    async fn base_with(&self, base: &Commit, theirs: &Commit) -> Result<Commit> {
        let old = history::parents_for(&self.dir, base).await?;
        let (mut parents, mut place) = (Vec::new(), None);
        for parent in old {
            if self.has(theirs, &parent).await? {
                place.get_or_insert(parents.len());
            } else {
                parents.push(parent);
            }
        }
        if parents.is_empty() {
            return Ok(theirs.clone());
        }
        parents.insert(place.unwrap_or(parents.len()), theirs.clone());
        // `theirs` may settle conflicts between the parents that it replaces, so then the join starts afresh.
        let parts = if place.is_some() { parents.clone() } else { vec![base.clone(), theirs.clone()] };
        history::join(&self.dir, &self.merge_all(parts, Purpose::Base).await?, &parents).await
    }

    /// The tree of all these commits together. It is boxed because finding an ancestor calls it again.
    fn merge_all(
        &self,
        commits: Vec<Commit>,
        purpose: Purpose,
    ) -> Pin<Box<dyn Future<Output = Result<String>> + Send + '_>> {
        Box::pin(async move {
            let Some((first, others)) = commits.split_first() else { return Ok(EMPTY_TREE.to_owned()) };
            let mut all = self.side(first).await?;
            for next in others {
                let (tree, _) = self.merge(&all, next, purpose).await?;
                let commit = history::join(&self.dir, &tree, &[all.commit, next.clone()]).await?;
                all = Side { commit, tree };
            }
            Ok(all.tree)
        })
    }

    /// The merged tree, and the paths in conflict.
    async fn merge(&self, ours: &Side, theirs: &Commit, purpose: Purpose) -> Result<(String, Vec<String>)> {
        let dir = &self.dir;
        let ancestor =
            self.merge_all(history::common(dir, &ours.commit, theirs).await?, Purpose::Ancestor).await?;

        // Git 2.39 cannot be told the ancestor, so it gets a history of just these three trees.
        let by = Identity::default();
        let root = history::commit(dir, &ancestor, &[], "ancestor", &by).await?;
        for (name, tree) in [(OURS, &ours.tree), (THEIRS, &self.side(theirs).await?.tree)] {
            let tip = history::commit(dir, tree, slice::from_ref(&root), name, &by).await?;
            let path = dir.path.join("refs/heads").join(name);
            tokio::fs::write(&path, tip.0).await.at(&path)?;
        }
        let command = dir.git(["merge-tree", "--write-tree", "-z", "--no-messages", OURS, THEIRS]);
        let output = command.expect(&[0, 1]).await?;
        let failed = || WorkspaceError::Failed(format!("git cannot merge {theirs}: {}", output.stderr));
        let records = records(&output.stdout);
        let (tree, stages) = records.split_first().ok_or_else(failed)?;
        let (tree, conflicts) = Conflicts::parse(stages).mark(dir, &text(tree), self.label, purpose).await?;
        if output.code != Some(0) && conflicts.is_empty() {
            return Err(failed());
        }
        Ok((tree, conflicts))
    }

    async fn side(&self, commit: &Commit) -> Result<Side> {
        Ok(Side { commit: commit.clone(), tree: attributes::as_committed(self.store, commit).await? })
    }
}
