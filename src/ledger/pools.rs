//! The connections to Postgres, and how its planner is set up on them.

use std::{sync::Arc, time::Duration};

use serde::Deserialize;
use sqlx::{
    Connection, Executor, PgPool,
    postgres::{PgConnectOptions, PgPoolOptions},
};

use super::Hints;

/// A plan outlives the sizes that it was made for. One that reads a small table whole would go on doing so
/// while the table grows, until autovacuum next looks. A bitmap scan marks no dead entries in a queue's index.
const PLANNER: &str = "set enable_seqscan = off; set enable_bitmapscan = off; set jit = off";
/// Left to itself, Postgres plans a statement on arrays anew each time, which costs more than running it.
const PLAN_ONCE: &str = "set plan_cache_mode = force_generic_plan";
/// One each for starts, claims, appends and finishes.
const EXPRESS_CONNECTIONS: u32 = 4;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct PoolSettings {
    /// Besides those of the statements that every execution needs.
    pub(crate) connections: std::num::NonZeroU32,
    /// How long a request waits for a connection before the database counts as unavailable.
    #[serde(with = "humantime_serde")]
    pub(crate) acquire_timeout: Duration,
    /// When Postgres ends a transaction whose daemon has gone quiet, and frees its locks.
    #[serde(with = "humantime_serde")]
    pub(crate) idle_transaction_timeout: Duration,
}

impl Default for PoolSettings {
    fn default() -> Self {
        Self {
            connections: const { std::num::NonZeroU32::new(12).unwrap() },
            acquire_timeout: Duration::from_secs(2),
            idle_transaction_timeout: Duration::from_secs(3),
        }
    }
}

/// Connections, and what a transaction on them needs.
#[derive(Clone)]
pub(super) struct Pool {
    pub(super) connections: PgPool,
    pub(super) begin: Arc<str>,
    pub(super) hints: Arc<Hints>,
}

/// The pool for all verbs, and the express one, on which no number of requests can hold up a step.
/// Behind a transaction pooler a setting would land on somebody else's session, so none is made.
pub(super) fn open(options: &PgConnectOptions, is_pooled: bool, settings: &PoolSettings) -> (Pool, Pool) {
    let idle_ms = settings.idle_transaction_timeout.as_millis();
    let begin: Arc<str> = format!("begin; set local idle_in_transaction_session_timeout = {idle_ms}").into();
    let hints = Arc::<Hints>::default();
    let pool = |size, trusted: Duration, setup: &'static [&'static str]| {
        let connections = PgPoolOptions::new()
            .max_connections(size)
            .acquire_timeout(settings.acquire_timeout)
            .acquire_slow_level(tracing::log::LevelFilter::Off)
            .after_connect(move |connection, _| {
                Box::pin(async move {
                    for statement in setup.iter().filter(|_| !is_pooled) {
                        // Only a dead connection fails this, and its first use says so without an error in the log.
                        let _ = connection.execute(*statement).await;
                    }
                    Ok(())
                })
            })
            // A connection that was in use a moment ago is not worth a round trip to test.
            .test_before_acquire(false)
            .before_acquire(move |connection, meta| {
                Box::pin(async move { Ok(meta.idle_for < trusted || connection.ping().await.is_ok()) })
            })
            .connect_lazy_with(options.clone());
        Pool { connections, begin: begin.clone(), hints: hints.clone() }
    };
    // The polls for work keep trying the express ones.
    let express = pool(EXPRESS_CONNECTIONS, Duration::from_secs(3), &[PLANNER, PLAN_ONCE]);
    (pool(settings.connections.get(), Duration::from_millis(200), &[PLANNER]), express)
}
