//! The beat that proves this worker alive. Its answer says whom to evict and which leases are still ours.

use std::{
    collections::{HashMap, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::{
    sync::watch,
    task::JoinSet,
    time::{sleep, timeout},
};

use super::{Host, held::Held, patience::once};
use crate::{
    domain::WorkerId,
    ledger::{Beat, Ledger, LedgerError, LivenessSettings, Presence, Topic, Worker},
};

const RECONNECT_DELAY: Duration = Duration::from_millis(100);
/// A lease that no slice has taken up by now came from a claim whose answer was lost.
pub(super) const STRAY_AFTER: Duration = Duration::from_secs(2);

/// What the claim loops need to know.
#[derive(Clone, Default)]
pub(super) struct Standing {
    pub(super) worker: Option<Arc<Worker>>,
    /// Only then may it claim: others would take it for dead.
    pub(super) is_present: bool,
    pub(super) has_suspects: bool,
}

/// Never returns.
pub(super) async fn keep_present(
    ledger: &Ledger,
    host: &Host,
    settings: &LivenessSettings,
    held: &Held,
    standing: &watch::Sender<Standing>,
) {
    loop {
        let id = WorkerId::generate();
        // Without it, as on a full disk, a neighbour merely takes the usual time to notice a death.
        let _life_sign = host.show_life(id);
        match once(ledger.register_worker(id, host.id, &host.name)).await {
            Ok(worker) => {
                let worker = Arc::new(worker);
                standing.send_modify(|standing| standing.worker = Some(worker.clone()));
                Life {
                    ledger,
                    host,
                    settings,
                    held,
                    standing,
                    worker,
                    strays: HashMap::new(),
                    chores: JoinSet::new(),
                }
                .run()
                .await;
                tracing::warn!("this worker was taken for dead and has lost its leases; it starts afresh");
                held.revoke_all();
            }
            Err(error) => tracing::debug!(%error, "cannot register"),
        }
        sleep(RECONNECT_DELAY).await;
    }
}

struct Life<'a> {
    ledger: &'a Ledger,
    host: &'a Host,
    settings: &'a LivenessSettings,
    held: &'a Held,
    standing: &'a watch::Sender<Standing>,
    worker: Arc<Worker>,
    /// Leases that the ledger says are ours and that nothing here works under, since when.
    strays: HashMap<i64, Instant>,
    /// These can block on row locks, so they must not hold up the beat.
    chores: JoinSet<Result<(), LedgerError>>,
}

impl Life<'_> {
    /// Returns once the worker has been evicted. Slices go on while the database is away: it may come
    /// back with their leases intact, and they can start nothing new without it.
    async fn run(mut self) {
        let mut was_lost = false;
        loop {
            let outcome = match self.in_time(self.ledger.be_present(&self.worker, self.settings)).await {
                Ok(presence) => {
                    if std::mem::take(&mut was_lost) {
                        tracing::info!("the database is back");
                    }
                    self.keep_beating(presence).await
                }
                Err(error) => Err(error),
            };
            self.standing.send_modify(|standing| standing.is_present = false);
            let Err(error) = outcome else { return };
            if !std::mem::replace(&mut was_lost, true) {
                tracing::warn!(%error, "lost the database; work goes on when it is back");
            }
            sleep(RECONNECT_DELAY).await;
        }
    }

    async fn keep_beating(&mut self, mut presence: Presence) -> Result<(), LedgerError> {
        let mut news = self.ledger.hints().listen(Topic::Leases);
        loop {
            // Taken first: a lease that is claimed during the beat may be missing from its answer.
            let working_under = self.held.fences();
            let beat = self.in_time(presence.beat()).await?;
            if beat.is_evicted {
                return Ok(());
            }
            self.standing.send_if_modified(|standing| {
                let before = (standing.is_present, standing.has_suspects);
                (standing.is_present, standing.has_suspects) = (true, beat.has_suspects);
                before != (true, beat.has_suspects)
            });
            self.compare_leases(&working_under, &beat);
            self.evict_the_dead(beat);
            // However many hints come, beats stay a small part of the load.
            sleep(self.settings.beat / 4).await;
            news.wait(self.settings.beat * 3 / 4).await;
        }
    }

    fn compare_leases(&mut self, working_under: &[i64], beat: &Beat) {
        let mut ours: HashSet<i64> = beat.fences.iter().copied().collect();
        working_under.iter().filter(|fence| !ours.remove(fence)).for_each(|fence| self.held.revoke(*fence));
        self.strays = ours
            .into_iter()
            .map(|fence| (fence, self.strays.get(&fence).copied().unwrap_or_else(Instant::now)))
            .collect();
        let strays: Vec<_> = self
            .strays
            .extract_if(|_, since| since.elapsed() > STRAY_AFTER)
            .map(|(fence, _)| fence)
            .collect();
        if !strays.is_empty() {
            let (ledger, worker) = (self.ledger.clone(), self.worker.clone());
            self.chores.spawn(async move { once(ledger.return_leases(&worker, &strays)).await });
        }
    }

    fn evict_the_dead(&mut self, beat: Beat) {
        while let Some(done) = self.chores.try_join_next() {
            if let Ok(Err(error)) = done {
                tracing::debug!(%error, "leases were not taken back yet");
            }
        }
        if self.chores.len() < 4 {
            let exited =
                beat.missing_neighbours.into_iter().filter(|neighbour| self.host.has_exited(*neighbour));
            for dead in exited.chain(beat.overdue).collect::<HashSet<_>>() {
                let ledger = self.ledger.clone();
                self.chores.spawn(async move { once(ledger.evict(dead)).await });
            }
        }
    }

    async fn in_time<T>(&self, call: impl Future<Output = Result<T, LedgerError>>) -> Result<T, LedgerError> {
        let answered = timeout(self.settings.timeout, call).await;
        answered.unwrap_or_else(|_| Err(LedgerError::Unavailable("it did not answer".to_owned())))
    }
}
