//! Reads journals for things to remember and merges notes, one job at a time, away from any reply.

use std::time::Duration;

use tokio::sync::watch;

use super::{
    Workshop,
    patience::{once, persist},
    presence::Standing,
};
use crate::{
    domain::rules::fault_delay,
    ledger::{Ledger, MemoryJob, MemoryWork, Result},
    runtime::{Penned, Scribe},
};

const WITHOUT_FUNDS: Duration = Duration::from_hours(1);

/// Never returns.
pub(super) async fn keep_remembering(workshop: &Workshop, standing: watch::Receiver<Standing>) {
    loop {
        let Standing { worker, is_present, .. } = standing.borrow().clone();
        let claimed = match worker.filter(|_| is_present) {
            Some(worker) => once(workshop.ledger.claim_memory_job(&worker)).await.ok().flatten(),
            None => None,
        };
        match claimed {
            Some(job)
                if run(workshop, &job)
                    .await
                    .inspect_err(|error| tracing::warn!(%error, "a memory job broke off"))
                    .is_ok() => {}
            _ => tokio::time::sleep(workshop.settings.poll * 2).await,
        }
    }
}

async fn run(Workshop { ledger, agents, .. }: &Workshop, job: &MemoryJob) -> Result<()> {
    let scribe = agents.agent(&job.agent, job.model.as_deref()).ok().and_then(|agent| agent.scribe.clone());
    let is_unfunded =
        persist(|| ledger.funds(job.execution)).await?.shortfall.is_some_and(|shortfall| shortfall.daily);
    let Penned { result, spent } = match &scribe {
        _ if is_unfunded => Penned { result: Ok(MemoryWork::PutOff(WITHOUT_FUNDS)), spent: None },
        // A job that keeps killing its worker never gets as far as recording a failure.
        Some(scribe) if fault_delay(job.attempts - 2).is_some() || job.attempts == 1 => {
            pen(ledger, &**scribe, job).await?
        }
        _ => Penned {
            result: Err("it failed too often, or its agent keeps no memory here".to_owned()),
            spent: None,
        },
    };
    let work = result.unwrap_or_else(|cause| {
        tracing::warn!(execution = %job.execution, cause, "a memory was not updated");
        MemoryWork::Failed { again_in: fault_delay(job.attempts - 1) }
    });
    let merge_every = scribe.map(|scribe| scribe.times().merge_every).unwrap_or_default();
    persist(|| ledger.finish_memory_job(job, &work, spent.as_ref(), merge_every)).await
}

async fn pen(ledger: &Ledger, scribe: &dyn Scribe, job: &MemoryJob) -> Result<Penned<MemoryWork>> {
    let known = persist(|| ledger.recall(job.execution)).await?;
    let Some(session) = job.session else {
        let Penned { result, spent } = scribe.merge(&known).await;
        let first = |count| known.notes.iter().take(count).map(|note| note.id).collect();
        return Ok(Penned {
            result: result.map(|(text, count)| MemoryWork::Merged { text, notes: first(count) }),
            spent,
        });
    };
    let unread = persist(|| ledger.unread(session)).await?;
    let Penned { result, spent } = scribe.extract(&unread.messages, &known).await;
    Ok(Penned {
        result: result.map(|notes| MemoryWork::Extracted {
            notes,
            through: unread.through,
            has_more: unread.has_more,
        }),
        spent,
    })
}
