//! Runs a set number of executions until each is finished or waits, with the checks and deliveries that
//! are ready, and then ends.

use std::time::Duration;

use tokio::sync::watch;

use super::{
    Workshop,
    claim::{Executions, Jobs, start, taking, try_claim},
    held::Held,
    presence::Standing,
    schedule,
};
use crate::ledger::Taking;

pub(super) async fn work_off(
    workshop: &Workshop,
    held: &Held,
    mut standing: watch::Receiver<Standing>,
    most: usize,
) {
    let settings = &workshop.settings;
    let mut taken = Vec::new();
    let mut endings = held.endings();
    loop {
        let present =
            standing.wait_for(|standing| standing.is_present).await.map(|standing| standing.worker.clone());
        let Ok(Some(worker)) = present else { continue };
        let running = held.fences().len();
        let is_caught_up =
            schedule::catch_up(&workshop.ledger).await.is_ok_and(|next| next != Some(Duration::ZERO));
        let room = settings.concurrency.get().saturating_sub(running);
        let mut claimed = try_claim::<Executions>(
            workshop,
            &worker,
            Taking { only: Some(&taken), ..taking(workshop, room) },
        )
        .await
        .unwrap_or_default();
        let room = (room - claimed.len()).min(most.saturating_sub(taken.len()));
        claimed.extend(
            try_claim::<Executions>(workshop, &worker, taking(workshop, room)).await.unwrap_or_default(),
        );
        let jobs = try_claim::<Jobs>(
            workshop,
            &worker,
            taking(workshop, settings.job_concurrency.get().saturating_sub(running)),
        )
        .await
        .unwrap_or_default();
        if running == 0 && is_caught_up && claimed.is_empty() && jobs.is_empty() {
            return tracing::info!(executions = taken.len(), "nothing more is ready");
        }
        for work in claimed {
            if !taken.contains(&work.lease.execution) {
                taken.push(work.lease.execution);
            }
            start::<Executions>(workshop, held, &worker, work, ());
        }
        jobs.into_iter().for_each(|job| start::<Jobs>(workshop, held, &worker, job, ()));
        let _ = tokio::time::timeout(settings.poll, endings.one_ended()).await;
    }
}
