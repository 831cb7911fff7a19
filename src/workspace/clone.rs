//! Builds the repositories that agents and checks get, which share nothing with the store.
//!
//! Git runs in them only while they are in the scratch folder, before anyone else can write to them.

use super::{
    Result, attributes,
    disk::{At, Scratch, blocking},
    git::{GitDir, Identity},
    history,
    store::{Attributes, Store},
};
use crate::domain::Commit;

const CONFIG: &str = "[core]\n\trepositoryformatversion = 0\n\tfilemode = true\n\tbare = false\n";

/// A folder with a `.git` whose HEAD and index are at `commit`, and no files.
pub(super) async fn without_files(store: &Store, commit: &Commit) -> Result<Scratch> {
    let commit = &as_git_expects(store, commit).await?;
    let (folder, dir) = with_history(store, commit).await?;
    dir.git(["read-tree", &commit.0]).run().await?;
    Ok(folder)
}

/// What `git clone` would give at `commit`.
pub(super) async fn with_files(store: &Store, commit: &Commit) -> Result<Scratch> {
    let (folder, dir) = with_history(store, commit).await?;
    dir.git(["read-tree", "--reset", "-u", &commit.0]).on_files(folder.path()).run().await?;
    Ok(folder)
}

/// Against a snapshot, the agent's git would show every file that `.gitattributes` converts as changed.
async fn as_git_expects(store: &Store, commit: &Commit) -> Result<Commit> {
    let dir = store.temp_git_dir(Attributes::Ignored).await?;
    let tree = attributes::as_committed(store, commit).await?;
    if tree == dir.tree_of(&commit.0).await? {
        return Ok(commit.clone());
    }
    let parents = std::slice::from_ref(commit);
    history::commit(&dir, &tree, parents, "Apply .gitattributes", &Identity::default()).await
}

async fn with_history(store: &Store, commit: &Commit) -> Result<(Scratch, GitDir)> {
    let folder = store.temp_folder().await?;
    let path = folder.path().join(".git");
    let dir = GitDir { objects: path.join("objects"), path, environment: store.environment.clone() };
    let packs = dir.objects.join("pack");
    tokio::fs::create_dir_all(&packs).await.at(&packs)?;
    let (layout, path, head) = (store.clone(), dir.path.clone(), format!("{commit}\n"));
    blocking(move || layout.lay_out(&path, &[("config", CONFIG), ("refs/heads/work", &head)])).await?;

    // Packing from the commit leaves out the snapshots of other tasks.
    let source = store.temp_git_dir(Attributes::Ignored).await?;
    let pack = source.git(["pack-objects", "-q", "--revs", "--delta-base-offset"]).args([packs.join("pack")]);
    pack.input(format!("{commit}\n")).run().await?;

    let identity = source.identity().await?;
    for (key, value) in [("user.name", &identity.name), ("user.email", &identity.email)] {
        dir.git(["config", "--", key, value]).run().await?;
    }
    Ok((folder, dir))
}
