//! The leases that this process is working under, and the means to stop that work.

use std::{collections::HashMap, sync::Arc};

use tokio::sync::{RwLock, watch};
use tokio_util::sync::CancellationToken;

#[derive(Clone)]
pub(super) struct Held {
    by_fence: watch::Sender<HashMap<i64, Signals>>,
    ended: watch::Sender<()>,
    drain: CancellationToken,
    /// All work shares it, but work that is suspected of killing workers takes it alone.
    pub(super) floor: Arc<RwLock<()>>,
}

#[derive(Clone, Debug)]
pub(super) struct Signals {
    /// Give the lease back at the next good moment.
    pub(super) should_yield: CancellationToken,
    /// The lease is gone: stop at once, and touch nothing.
    pub(super) revoked: CancellationToken,
}

/// One lease's place in [`Held`], until this is dropped.
pub(super) struct Hold {
    pub(super) signals: Signals,
    fence: i64,
    held: Held,
}

pub(super) struct Endings(watch::Receiver<()>);

impl Endings {
    /// Returns if some work has ended since it last returned.
    pub(super) async fn one_ended(&mut self) {
        let _ = self.0.changed().await;
    }
}

impl Held {
    pub(super) fn new(drain: CancellationToken) -> Self {
        Self {
            by_fence: watch::Sender::default(),
            ended: watch::Sender::default(),
            drain,
            floor: Arc::default(),
        }
    }

    pub(super) fn hold(&self, fence: i64) -> Hold {
        let signals = Signals { should_yield: self.drain.child_token(), revoked: CancellationToken::new() };
        self.by_fence.send_modify(|held| drop(held.insert(fence, signals.clone())));
        Hold { signals, fence, held: self.clone() }
    }

    pub(super) fn fences(&self) -> Vec<i64> {
        self.by_fence.borrow().keys().copied().collect()
    }

    pub(super) fn revoke(&self, fence: i64) {
        self.by_fence.borrow().get(&fence).inspect(|signals| signals.revoked.cancel());
    }

    pub(super) fn revoke_all(&self) {
        self.by_fence.borrow().values().for_each(|signals| signals.revoked.cancel());
    }

    pub(super) fn ask_others_to_yield(&self, except: i64) {
        let held = self.by_fence.borrow();
        held.iter()
            .filter(|(fence, _)| **fence != except)
            .for_each(|(_, signals)| signals.should_yield.cancel());
    }

    pub(super) fn endings(&self) -> Endings {
        Endings(self.ended.subscribe())
    }

    pub(super) async fn emptied(&self) {
        let _ = self.by_fence.subscribe().wait_for(HashMap::is_empty).await;
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.held.by_fence.send_modify(|held| drop(held.remove(&self.fence)));
        self.held.ended.send_replace(());
    }
}
