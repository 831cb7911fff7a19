//! Lands an accepted commit, and nothing that the gates have not seen.
//!
//! If other work has come since they ran, nothing is pushed: a clean merge goes back to the gates, and a
//! conflict to the agent. Pushing a commit twice changes nothing, so a crash at any point is harmless.

use super::{Workshop, packs::Packs, patience::persist, pull_request};
use crate::{
    domain::Commit,
    ledger::{Destination, Job, MovedBranch, StoredPack},
    runtime::Halt,
    workspace::{Combined, Landing, Source},
};

pub(super) async fn run(workshop: &Workshop, job: &Job) -> Result<(), Halt> {
    let ledger = &workshop.ledger;
    let source = Source { url: job.repo.as_ref().map(|repo| repo.url.clone()), base: job.base.clone() };
    let branch = match &job.destination {
        Destination::PullRequest(branch) => return pull_request::run(workshop, job, &source, branch).await,
        Destination::Branch(branch) => Some(branch.as_str()),
        Destination::Nowhere | Destination::DefaultBranch => None,
    };
    if send_back_if_pending(workshop, job, &source).await? {
        return Ok(());
    }
    if job.destination == Destination::Nowhere {
        return Ok(persist(|| ledger.finish_delivery(job, None)).await?);
    }
    match push(workshop, job, &source, branch).await? {
        Some(branch) => Ok(persist(|| ledger.finish_delivery(job, Some(&branch))).await?),
        None => Ok(()),
    }
}

/// Gives the branch that now has the candidate. None if it had commits of others, so that the job was sent back.
pub(super) async fn push(
    workshop: &Workshop,
    job: &Job,
    source: &Source,
    branch: Option<&str>,
) -> Result<Option<String>, Halt> {
    let Workshop { ledger, host, .. } = workshop;
    match host.workspaces.land(source, &job.commit, branch, &Packs(ledger)).await? {
        Landing::Landed { branch } => Ok(Some(branch)),
        Landing::Behind { branch, tip } => {
            let moved = MovedBranch { name: branch, tip };
            match send_back_if_changed(workshop, job, source, &[(&moved.name, &moved.tip)], Some(&moved))
                .await?
            {
                true => Ok(None),
                false => Err(Halt::Fault(format!("The branch {} moved during the push.", moved.name))),
            }
        }
    }
}

/// As `send_back_if_changed`, for all that the task has yet to take in.
pub(super) async fn send_back_if_pending(
    workshop: &Workshop,
    job: &Job,
    source: &Source,
) -> Result<bool, Halt> {
    let pending = persist(|| workshop.ledger.pending_merges(Some(job.lease.task), None)).await?;
    let others = pending.iter().filter(|merge| merge.commit != job.commit);
    let incoming: Vec<_> = others.map(|merge| (&*merge.origin, &merge.commit)).collect();
    send_back_if_changed(workshop, job, source, &incoming, None).await
}

/// Merges `incoming`, each a name and a commit, into the candidate. False if it had them all already.
pub(super) async fn send_back_if_changed(
    Workshop { ledger, host, .. }: &Workshop,
    job: &Job,
    source: &Source,
    incoming: &[(&str, &Commit)],
    moved: Option<&MovedBranch>,
) -> Result<bool, Halt> {
    let mut packs: Vec<StoredPack> = Vec::new();
    for (name, theirs) in incoming {
        let ours = packs.last().map_or(&job.commit, |pack| &pack.commit);
        let message = format!("Merge {name}\n\nLonghaul-Task: {}\n", job.lease.task);
        match host.workspaces.combine(source, ours, theirs, &message, &Packs(ledger)).await? {
            Combined::Contained => {}
            Combined::Clean(pack) => packs.push(pack.into()),
            Combined::Conflict => {
                return Ok(persist(|| ledger.return_conflict(job, name, moved)).await.map(|()| true)?);
            }
        }
    }
    if !packs.is_empty() {
        persist(|| ledger.recheck(job, &packs, moved)).await?;
    }
    Ok(!packs.is_empty())
}
