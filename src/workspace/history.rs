//! The kinds of commit, and which descends from which.
//!
//! The daemon's own kinds are told by their committer. An outside client can choose that too, but its commit
//! only supplies files, and never becomes a base.

use super::{
    Result,
    git::{GitDir, Identity, text},
    store::{EMPTY_COMMIT, is_object_name},
};
use crate::domain::Commit;

const SNAPSHOT_EMAIL: &str = "snapshot@longhaul.invalid";
const SNAPSHOT_SUBJECT: &str = "Snapshot on ";
const JOIN_EMAIL: &str = "join@longhaul.invalid";

pub(super) enum Kind {
    /// The bytes on disk in a workspace that had this base. The other kinds follow `.gitattributes`.
    Snapshot {
        base: Commit,
    },
    /// Stands for several commits where one is needed. It may hold conflict markers, so it is never
    /// the parent of a submission.
    Join(Vec<Commit>),
    Ordinary,
}

pub(super) async fn kind(dir: &GitDir, commit: &Commit) -> Result<Kind> {
    let fields = dir.git(["log", "-1", "-z", "--format=%ce%x00%P%x00%s", &commit.0]).records().await?;
    let fields: Vec<_> = fields.iter().map(|field| text(field)).collect();
    Ok(match &fields[..] {
        [email, parents, _] if email == JOIN_EMAIL => Kind::Join(commits(parents)),
        [email, _, subject] if email == SNAPSHOT_EMAIL => match subject.strip_prefix(SNAPSHOT_SUBJECT) {
            Some(base) if is_object_name(base) => Kind::Snapshot { base: Commit(base.to_owned()) },
            _ => Kind::Ordinary,
        },
        _ => Kind::Ordinary,
    })
}

/// The parents of a submission on this base.
pub(super) async fn parents_for(dir: &GitDir, base: &Commit) -> Result<Vec<Commit>> {
    Ok(match kind(dir, base).await? {
        Kind::Join(parents) => parents,
        _ if base.0 == EMPTY_COMMIT => Vec::new(),
        Kind::Snapshot { .. } | Kind::Ordinary => vec![base.clone()],
    })
}

pub(super) async fn snapshot(dir: &GitDir, tree: &str, parents: &[Commit], base: &Commit) -> Result<Commit> {
    commit(dir, tree, parents, &format!("{SNAPSHOT_SUBJECT}{base}"), &marked(SNAPSHOT_EMAIL)).await
}

pub(super) async fn join(dir: &GitDir, tree: &str, parents: &[Commit]) -> Result<Commit> {
    commit(dir, tree, parents, "Join the work that this task builds on", &marked(JOIN_EMAIL)).await
}

fn marked(email: &str) -> Identity {
    Identity { email: email.to_owned(), ..Identity::default() }
}

pub(super) async fn commit(
    dir: &GitDir,
    tree: &str,
    parents: &[Commit],
    message: &str,
    by: &Identity,
) -> Result<Commit> {
    let command = dir.git(["commit-tree", tree]).args(parents.iter().flat_map(|parent| ["-p", &parent.0]));
    // Git refuses a message with a NUL in it.
    Ok(Commit(command.by(by).input(format!("{}\n", message.replace('\0', "").trim())).line().await?))
}

pub(super) async fn contains(dir: &GitDir, tip: &Commit, commit: &Commit) -> Result<bool> {
    let answer = dir.git(["merge-base", "--is-ancestor", &commit.0, &tip.0]).expect(&[0, 1]).await?;
    Ok(answer.code == Some(0))
}

/// The latest commits that both descend from.
pub(super) async fn common(dir: &GitDir, one: &Commit, other: &Commit) -> Result<Vec<Commit>> {
    let found = dir.git(["merge-base", "--all", &one.0, &other.0]).expect(&[0, 1]).await?;
    Ok(commits(&text(&found.stdout)))
}

fn commits(names: &str) -> Vec<Commit> {
    names.split_whitespace().map(|name| Commit(name.to_owned())).collect()
}
