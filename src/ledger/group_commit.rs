//! Lets many callers of one verb share a statement and a commit.
//!
//! There is no timer: whatever queued during one flush is the next.

use std::{sync::Arc, time::Duration};

use tokio::sync::{mpsc, oneshot};

use super::{LedgerError, Result, pools::Pool};

const MAX_BATCH: usize = 512;
/// A flush that takes this long is on a dead connection, and must not hold up the next.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(20);

/// One caller's part of a verb.
pub(super) trait Grouped: Send + Sync + 'static {
    type Outcome: Clone + Send;

    /// Commits all of the batch or none of it, and gives an outcome for each, in order.
    fn write(pool: &Pool, batch: &[&Self]) -> impl Future<Output = Result<Vec<Self::Outcome>>> + Send;
}

/// One of the arrays that a batch is sent as.
pub(super) fn column<'a, V, T>(batch: &[&'a V], pick: impl Fn(&'a V) -> T) -> Vec<T> {
    batch.iter().map(|part| pick(part)).collect()
}

type Waiting<V> = (Arc<V>, oneshot::Sender<Result<<V as Grouped>::Outcome>>);

pub(super) struct Queue<V: Grouped>(mpsc::UnboundedSender<Waiting<V>>);

impl<V: Grouped> Queue<V> {
    /// The flushing task ends when the queue is dropped.
    pub(super) fn start(pool: Pool) -> Arc<Self> {
        let (sender, mut receiver) = mpsc::unbounded_channel();
        tokio::spawn(async move {
            let mut waiting: Vec<Waiting<V>> = Vec::new();
            while receiver.recv_many(&mut waiting, MAX_BATCH).await > 0 {
                // A caller that has given up may have queued the same again.
                waiting.retain(|(_, caller)| !caller.is_closed());
                let batch: Vec<_> = waiting.iter().map(|(part, _)| &**part).collect();
                let outcomes = flush(&pool, &batch).await;
                for ((_, caller), outcome) in waiting.drain(..).zip(outcomes) {
                    let _ = caller.send(outcome);
                }
            }
        });
        Arc::new(Self(sender))
    }

    /// Returns after the commit.
    pub(super) async fn write(&self, part: Arc<V>) -> Result<V::Outcome> {
        let (sender, receiver) = oneshot::channel();
        let _ = self.0.send((part, sender));
        receiver.await.unwrap_or_else(|_| Err(LedgerError::Unavailable("the daemon is stopping".to_owned())))
    }
}

async fn flush<V: Grouped>(pool: &Pool, batch: &[&V]) -> Vec<Result<V::Outcome>> {
    match write_in_time(pool, batch).await {
        Ok(written) => written.into_iter().map(Ok).collect(),
        // One caller's bad part must not fail the others'.
        Err(LedgerError::Broken(_)) if batch.len() > 1 => {
            let mut outcomes = Vec::new();
            for part in batch.chunks(1) {
                outcomes.push(write_in_time(pool, part).await.map(|mut written| written.remove(0)));
            }
            outcomes
        }
        Err(error) => vec![Err(error); batch.len()],
    }
}

async fn write_in_time<V: Grouped>(pool: &Pool, batch: &[&V]) -> Result<Vec<V::Outcome>> {
    let written = tokio::time::timeout(FLUSH_TIMEOUT, V::write(pool, batch)).await;
    written.unwrap_or_else(|_| Err(LedgerError::Unavailable("it did not answer".to_owned())))
}
