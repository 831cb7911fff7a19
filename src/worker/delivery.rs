//! Pushes an accepted commit. Pushing it twice changes nothing, so a crash at any point is harmless.

use super::{Workshop, packs::Packs, patience::persist};
use crate::{ledger::Job, runtime::Halt, workspace::Source};

pub(super) async fn run(Workshop { ledger, host, .. }: &Workshop, job: &Job) -> Result<(), Halt> {
    if let (Some(repo), Some(branch)) = (&job.repo, &job.branch) {
        let source = Source { url: Some(repo.url.clone()), base: job.base.clone() };
        host.workspaces.deliver(&source, &job.commit, branch, &Packs(ledger, job.workspace)).await?;
    }
    Ok(persist(|| ledger.finish_delivery(job)).await?)
}
