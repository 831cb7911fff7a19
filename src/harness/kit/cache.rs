//! Values that many executions want at once and that may be a little old.

use std::{
    collections::HashMap,
    hash::Hash,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use tokio::sync::OnceCell;

/// A value, and when it is too old.
type Slot<V> = Arc<OnceCell<(V, Instant)>>;

pub(super) struct Cache<K, V>(Mutex<HashMap<K, Slot<V>>>);

impl<K, V> Default for Cache<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Clone> Cache<K, V> {
    /// `load` also says how long its value lasts. Those who ask meanwhile wait for it, and an error is not kept.
    pub(super) async fn get<E>(
        &self,
        key: K,
        load: impl Future<Output = Result<(V, Duration), E>>,
    ) -> Result<V, E> {
        let slot = {
            let mut slots = self.0.lock();
            let is_fresh = |slot: &Slot<V>| slot.get().is_none_or(|(_, until)| Instant::now() < *until);
            if !slots.get(&key).is_some_and(is_fresh) {
                slots.retain(|_, slot| is_fresh(slot));
            }
            slots.entry(key).or_default().clone()
        };
        let timed = async || load.await.map(|(value, life)| (value, Instant::now() + life));
        Ok(slot.get_or_try_init(timed).await?.0.clone())
    }
}
