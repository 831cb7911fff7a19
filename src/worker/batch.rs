//! Runs a set number of executions until each is finished or waits, with the checks and deliveries that
//! are ready, and then ends.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::sync::watch;

use super::{
    Workshop,
    claim::{Executions, Jobs, start, taking, try_claim},
    held::Held,
    patience::once,
    presence::{STRAY_AFTER, Standing},
    schedule,
};
use crate::{
    domain::{Actor, ExecutionId},
    ledger::{Taking, Worker},
};

pub(super) async fn work_off(
    workshop: &Workshop,
    held: &Held,
    mut standing: watch::Receiver<Standing>,
    most: usize,
) {
    let liveness = &workshop.settings.liveness;
    // By then `presence` has freed a dead worker's leases, and those of a claim whose answer was lost.
    let recovery = liveness.settle + liveness.grace + liveness.beat * 3 + STRAY_AFTER;
    let mut batch = Batch { workshop, held, most, taken: Vec::new() };
    let mut endings = held.endings();
    let mut idle_since = Instant::now();
    loop {
        let present =
            standing.wait_for(|standing| standing.is_present).await.map(|standing| standing.worker.clone());
        let Ok(Some(worker)) = present else { continue };
        match batch.round(&worker).await {
            None | Some(Round::Busy) => idle_since = Instant::now(),
            Some(Round::Idle { has_leases: true }) if idle_since.elapsed() < recovery => {}
            Some(Round::Idle { .. }) => {
                return tracing::info!(executions = batch.taken.len(), "nothing more is ready");
            }
        }
        let _ = tokio::time::timeout(workshop.settings.poll, endings.one_ended()).await;
    }
}

struct Batch<'a> {
    workshop: &'a Workshop,
    held: &'a Held,
    most: usize,
    taken: Vec<ExecutionId>,
}

enum Round {
    Busy,
    /// Nothing runs here and nothing is ready, though work that is leased may become so.
    Idle {
        has_leases: bool,
    },
}

impl Batch<'_> {
    /// Starts what is ready. None if the database did not answer.
    async fn round(&mut self, worker: &Arc<Worker>) -> Option<Round> {
        let (workshop, running) = (self.workshop, self.held.fences().len());
        let Workshop { ledger, settings, .. } = workshop;
        // Asked before the claims, so that a lease that is freed meanwhile shows in one or the other.
        let operator = Actor::of_admin_token();
        let workers = once(ledger.worker_states(&operator)).await.ok()?;
        let has_leases = workers.iter().flatten().any(|state| state.slices + state.jobs > 0);
        let is_caught_up = schedule::catch_up(ledger).await.is_ok_and(|next| next != Some(Duration::ZERO));
        let slices =
            self.start_slices(worker, settings.concurrency.get().saturating_sub(running), false).await?;
        let jobs =
            self.start_jobs(worker, settings.job_concurrency.get().saturating_sub(running), false).await?;
        if running + slices + jobs > 0 || !is_caught_up {
            return Some(Round::Busy);
        }
        // Work that is suspected of killing workers runs alone, so it comes last.
        if self.start_slices(worker, 1, true).await? > 0 || self.start_jobs(worker, 1, true).await? > 0 {
            self.held.emptied().await;
            return Some(Round::Busy);
        }
        Some(Round::Idle { has_leases })
    }

    /// Those of executions that the batch has taken go first. Says how many were started.
    async fn start_slices(&mut self, worker: &Arc<Worker>, room: usize, suspects: bool) -> Option<usize> {
        let (workshop, mut started) = (self.workshop, 0_usize);
        for are_new in [false, true] {
            let (limit, only) = if are_new {
                ((room - started).min(self.most.saturating_sub(self.taken.len())), None)
            } else {
                (room, Some(self.taken.as_slice()))
            };
            let wanted = Taking { suspects, only, ..taking(workshop, limit) };
            let claimed = try_claim::<Executions>(workshop, worker, wanted).await?;
            started += claimed.len();
            for work in claimed {
                if !self.taken.contains(&work.lease.execution) {
                    self.taken.push(work.lease.execution);
                }
                start::<Executions>(workshop, self.held, worker, work, ());
            }
        }
        Some(started)
    }

    async fn start_jobs(&self, worker: &Arc<Worker>, room: usize, suspects: bool) -> Option<usize> {
        let wanted = Taking { suspects, ..taking(self.workshop, room) };
        let jobs = try_claim::<Jobs>(self.workshop, worker, wanted).await?;
        let started = jobs.len();
        jobs.into_iter().for_each(|job| start::<Jobs>(self.workshop, self.held, worker, job, ()));
        Some(started)
    }
}
