//! Takes ready work while there is room for it, and runs each piece as a task of its own.

use std::{sync::Arc, time::Duration};

use futures::FutureExt;
use tokio::{
    sync::{Semaphore, watch},
    time::timeout,
};
use tracing::Instrument;

use super::{
    WorkerSettings, Workshop, delivery, gates,
    held::{Held, Signals},
    patience::persist,
    presence::Standing,
    slice,
};
use crate::{
    domain::{JobKind, ReasonCode, rules::CRASHES_BEFORE_PARKING},
    ledger::{Assignment, Job, Ledger, LedgerError, Release, Taking, Topic, Worker},
    runtime::Halt,
};

/// A claim that takes this long is on a dead connection.
const CLAIM_TIMEOUT: Duration = Duration::from_secs(5);
const RETRY: Duration = Duration::from_millis(100);
/// Behind a queue, a free place waits this long for others to be filled with it.
const GATHERING: Duration = Duration::from_millis(20);
/// After this long alone without a crash, a suspect gets company again.
const ISOLATION: Duration = Duration::from_secs(60);
const CRASHED: &str = "Workers died every time they took this up, also when it ran alone.";

/// A kind of leased work.
pub(super) trait Queue: 'static {
    type Work: Send + 'static;
    const TOPIC: Topic;
    /// Whether work that ends can make room under a project's or a model's limit.
    const HAS_LIMITS: bool;

    fn room(settings: &WorkerSettings) -> usize;
    fn claim(
        ledger: &Ledger,
        worker: &Worker,
        taking: Taking<'_>,
    ) -> impl Future<Output = Result<Vec<Self::Work>, LedgerError>>;
    fn fence(work: &Self::Work) -> i64;
    fn run(
        workshop: Workshop,
        worker: Arc<Worker>,
        work: Self::Work,
        signals: Signals,
    ) -> impl Future<Output = ()> + Send;
}

pub(super) fn taking(Workshop { settings, agents, .. }: &Workshop, limit: usize) -> Taking<'_> {
    Taking {
        limit,
        suspects: false,
        only: None,
        host_preference: settings.host_preference,
        host_grace: settings.host_grace,
        models: &**agents,
    }
}

/// None if the database did not answer. Leases that the claim took all the same are returned by `presence`.
pub(super) async fn try_claim<Q: Queue>(
    workshop: &Workshop,
    worker: &Worker,
    taking: Taking<'_>,
) -> Option<Vec<Q::Work>> {
    match timeout(CLAIM_TIMEOUT, Q::claim(&workshop.ledger, worker, taking)).await {
        Ok(Ok(claimed)) => Some(claimed),
        Ok(Err(LedgerError::Unavailable(_))) | Err(_) => None,
        Ok(Err(error)) => {
            tracing::error!(%error, "cannot claim work");
            Some(Vec::new())
        }
    }
}

/// Runs claimed work as a task of its own, which keeps `places` until it ends.
pub(super) fn start<Q: Queue>(
    workshop: &Workshop,
    held: &Held,
    worker: &Arc<Worker>,
    work: Q::Work,
    places: impl Send + 'static,
) {
    let hold = held.hold(Q::fence(&work));
    let running = Q::run(workshop.clone(), worker.clone(), work, hold.signals.clone());
    tokio::spawn(running.map(move |()| drop((places, hold))));
}

/// Never returns.
pub(super) async fn keep_claiming<Q: Queue>(
    workshop: &Workshop,
    held: &Held,
    mut standing: watch::Receiver<Standing>,
) {
    let settings = &workshop.settings;
    let room = Arc::new(Semaphore::new(Q::room(settings)));
    let mut news = workshop.ledger.hints().listen(Q::TOPIC);
    let mut endings = held.endings();
    let claim = async |worker: &Worker, limit, suspects| {
        try_claim::<Q>(workshop, worker, Taking { suspects, ..taking(workshop, limit) }).await
    };
    loop {
        drop(room.acquire().await);
        let present =
            standing.wait_for(|standing| standing.is_present).await.map(|standing| standing.clone());
        let Ok(Standing { worker: Some(worker), has_suspects, .. }) = present else { continue };

        if has_suspects && let Some(suspect) = claim(&worker, 1, true).await.unwrap_or_default().pop() {
            let hold = held.hold(Q::fence(&suspect));
            let _alone = loop {
                held.ask_others_to_yield(Q::fence(&suspect));
                if let Ok(floor) = timeout(settings.poll, held.floor.write()).await {
                    break floor;
                }
            };
            let running = Q::run(workshop.clone(), worker.clone(), suspect, hold.signals.clone());
            let _ = timeout(ISOLATION, tokio::spawn(running.map(move |()| drop(hold)))).await;
            continue;
        }

        let floor = Arc::new(held.floor.clone().read_owned().await);
        let limit = room.available_permits();
        let Some(claimed) = claim(&worker, limit, false).await else {
            // The news that set this claim off will not come again.
            tokio::time::sleep(RETRY).await;
            continue;
        };
        let may_be_more = claimed.len() == limit;
        for work in claimed {
            start::<Q>(workshop, held, &worker, work, (room.clone().try_acquire_owned(), floor.clone()));
        }
        drop(floor);
        if may_be_more {
            let worth_a_claim = u32::try_from(Q::room(settings) / 8).unwrap_or(u32::MAX);
            drop(timeout(GATHERING, room.acquire_many(worth_a_claim)).await);
        } else {
            tokio::select! {
                () = news.wait(settings.poll) => {}
                () = endings.one_ended(), if Q::HAS_LIMITS => {}
            }
        }
    }
}

/// Runs `work` until its lease is revoked. A panic in it is a fault of that work alone.
async fn guarded<T>(signals: &Signals, work: impl Future<Output = Result<T, Halt>>) -> Result<T, Halt> {
    match signals.revoked.run_until_cancelled(std::panic::AssertUnwindSafe(work).catch_unwind()).await {
        Some(Ok(outcome)) => outcome,
        Some(Err(_)) => Err(Halt::Fault("The daemon hit a bug; its log has the details.".to_owned())),
        None => Err(Halt::Superseded),
    }
}

pub(super) struct Executions;

impl Queue for Executions {
    type Work = Assignment;
    const TOPIC: Topic = Topic::Work;
    const HAS_LIMITS: bool = true;

    fn room(settings: &WorkerSettings) -> usize {
        settings.concurrency.get()
    }

    async fn claim(
        ledger: &Ledger,
        worker: &Worker,
        taking: Taking<'_>,
    ) -> Result<Vec<Assignment>, LedgerError> {
        ledger.claim(worker, taking).await
    }

    fn fence(work: &Assignment) -> i64 {
        work.lease.fence
    }

    async fn run(workshop: Workshop, worker: Arc<Worker>, work: Assignment, signals: Signals) {
        let lease = &work.lease;
        let span = tracing::info_span!("slice", execution = %lease.execution, task = lease.task.map(tracing::field::display));
        let ended = if work.crashes >= CRASHES_BEFORE_PARKING {
            Err(Halt::Failed(ReasonCode::RepeatedCrashes.because(CRASHED)))
        } else {
            guarded(&signals, Box::pin(slice::run(&workshop, &work, &signals.should_yield)))
                .instrument(span.clone())
                .await
        };
        if let Err(halt @ (Halt::Failed(_) | Halt::Fault(_) | Halt::Outage { .. } | Halt::Superseded)) =
            &ended
        {
            tracing::warn!(parent: &span, cause = %halt, "the slice broke off");
        }
        let release = match ended {
            Ok(release) => release,
            Err(Halt::Failed(reason)) => Release::Failed(reason),
            Err(Halt::Fault(cause)) => Release::Fault(cause),
            Err(Halt::Outage { cause, retry_after }) => Release::Outage { cause, retry_after },
            Err(Halt::OutOfBudget(shortfall)) => Release::OutOfBudget(shortfall),
            Err(Halt::Paused) => Release::Wait,
            Err(Halt::Superseded) => return,
        };
        if let Err(error @ (LedgerError::Broken(_) | LedgerError::Refused(_))) =
            persist(|| workshop.ledger.release(&worker, lease, &release)).await
        {
            tracing::error!(parent: &span, %error, "the slice's outcome was not stored");
            let fault = Release::Fault(error.to_string());
            let _ = persist(|| workshop.ledger.release(&worker, lease, &fault)).await;
        }
    }
}

pub(super) struct Jobs;

impl Queue for Jobs {
    type Work = Job;
    const TOPIC: Topic = Topic::Jobs;
    const HAS_LIMITS: bool = false;

    fn room(settings: &WorkerSettings) -> usize {
        settings.job_concurrency.get()
    }

    async fn claim(ledger: &Ledger, worker: &Worker, taking: Taking<'_>) -> Result<Vec<Job>, LedgerError> {
        ledger.claim_jobs(worker, taking).await
    }

    fn fence(job: &Job) -> i64 {
        job.lease.fence
    }

    async fn run(workshop: Workshop, _: Arc<Worker>, job: Job, signals: Signals) {
        let doing = async {
            match job.kind {
                _ if job.crashes >= CRASHES_BEFORE_PARKING => {
                    Err(Halt::Failed(ReasonCode::RepeatedCrashes.because(CRASHED)))
                }
                JobKind::Gates => gates::run(&workshop, &job, &signals.should_yield).await,
                JobKind::Delivery => delivery::run(&workshop, &job).await,
            }
        };
        let span = tracing::info_span!("job", kind = %job.kind, task = %job.lease.task);
        if let Err(halt @ (Halt::Failed(_) | Halt::Fault(_))) =
            guarded(&signals, Box::pin(doing)).instrument(span.clone()).await
        {
            let (cause, may_pass) = (halt.to_string(), matches!(halt, Halt::Fault(_)));
            tracing::warn!(parent: &span, cause, "the job broke off");
            let _ = persist(|| workshop.ledger.fail_job(&job, &cause, may_pass)).await;
        }
    }
}
