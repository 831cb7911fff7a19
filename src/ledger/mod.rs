//! The record of all work, in Postgres. All SQL is here.
//!
//! Each verb is one transaction: lock, check the actor or the lease, ask the rule, write. Rows are
//! locked in this order, and no transaction is held across a call to anything but the database:
//!
//! idempotency key → project's graph → task → session → execution → wait, invocation, submission, job, fact, decision
//!
//! Only an agent's verbs lock two tasks, its own before its child's; `schedule` says how all else gets by with one.
//!
//! A journal has one writer at a time. While an execution is leased that is the lease's holder, and
//! everyone else leaves mail. Otherwise it is a verb that holds the session's lock.

mod answers;
mod append;
mod authors;
mod budgets;
mod claims;
mod codec;
mod containers;
mod decisions;
mod delegation;
mod delivery;
mod dependencies;
mod events;
mod evidence;
mod executions;
mod external_gates;
mod facts;
mod forks;
mod gates;
mod group_commit;
mod hints;
mod inbox;
mod inputs;
mod invocations;
mod jobs;
mod journal;
mod knowledge;
mod leases;
mod liveness;
mod memory;
mod memory_jobs;
mod merges;
mod notices;
mod notifiers;
mod offers;
mod outbox;
mod outside_claims;
mod projects;
mod pull_requests;
mod relay;
mod reports;
mod retention;
mod schedule;
mod sessions;
mod skills;
mod steering;
mod subagents;
mod submissions;
mod tasks;
mod telemetry;
#[cfg(test)]
mod tests;
mod tokens;
mod tx;
mod verdicts;
mod waits;
mod workspaces;

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use serde::Deserialize;
use sqlx::{
    ConnectOptions, Connection, PgPool,
    migrate::{MigrateError, Migrator},
    postgres::{PgConnectOptions, PgPoolOptions},
};
use uuid::Uuid;

pub(crate) use self::{
    append::Append,
    authors::Holder,
    claims::{Assignment, ModelLimits, Taking},
    containers::{ContainerFate, ContainerUse},
    delivery::{Destination, MovedBranch},
    gates::GateResult,
    hints::{Hints, Live, SessionListener, Topic},
    invocations::{CommandFate, LateResult},
    jobs::{Job, JobLease},
    knowledge::Counts,
    leases::{Lease, Release},
    liveness::{Beat, LivenessSettings, Presence, Worker},
    memory_jobs::{MemoryJob, MemoryWork},
    merges::{AppliedMerge, PendingMerge},
    offers::{HandedIn, Start},
    outbox::{Addressee, Letter},
    pull_requests::Finding,
    submissions::Work,
    telemetry::{Backlog, describe_metrics},
    tokens::generate_secret,
    tx::{Caller, IdempotencyKey},
    workspaces::{StoredPack, WorkspaceState},
};
use crate::domain::{ProjectId, Refusal};

static MIGRATIONS: Migrator = sqlx::migrate!();

#[derive(Clone)]
pub(crate) struct Ledger {
    pool: PgPool,
    /// For the connections that hold a lock or listen, which a transaction pooler would break.
    direct: Arc<PgConnectOptions>,
    hints: Arc<Hints>,
    appends: group_commit::Queue,
    begin: Arc<str>,
    /// The fence of this process's latest claim in each project.
    last_served: Arc<Mutex<HashMap<ProjectId, i64>>>,
    /// Names this process's connections, so that they can be cut if it freezes while it holds row locks.
    application_name: Arc<str>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct PoolSettings {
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

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum LedgerError {
    #[error(transparent)]
    Refused(#[from] Refusal),
    /// The fencing token is old. Nothing was stored.
    #[error("the lease has passed to another worker, or the work was cancelled")]
    LeaseLost,
    /// The same call may work later. A write may or may not have committed.
    #[error("the database is unavailable: {0}")]
    Unavailable(String),
    #[error("the database failed: {0}")]
    Broken(String),
}

pub(crate) type Result<T, E = LedgerError> = std::result::Result<T, E>;

impl From<sqlx::Error> for LedgerError {
    fn from(error: sqlx::Error) -> Self {
        use sqlx::Error::*;
        // Connection, transaction state (a read-only standby, a timeout), rollback (a deadlock),
        // resources (a full disk), a database that takes no connections,
        // operator intervention (a restart) and I/O.
        const PASSING: [&str; 7] = ["08", "25", "40", "53", "55", "57", "58"];
        match &error {
            Database(database)
                if database.code().is_some_and(|code| PASSING.iter().any(|c| code.starts_with(c))) =>
            {
                Self::Unavailable(database.message().to_owned())
            }
            Io(_) | Tls(_) | Protocol(_) | PoolTimedOut | PoolClosed | BeginFailed => {
                Self::Unavailable(error.to_string())
            }
            _ => Self::Broken(error.to_string()),
        }
    }
}

impl Ledger {
    /// Connects and brings the schema up to date. Daemons that start together take turns at that.
    pub(crate) async fn open(
        pooled: PgConnectOptions,
        direct: PgConnectOptions,
        settings: &PoolSettings,
    ) -> Result<Self> {
        let application_name: Arc<str> = format!("longhaul {}", Uuid::new_v4()).into();
        let direct = direct.disable_statement_logging();
        let mut connection = direct.connect().await?;
        MIGRATIONS.run(&mut connection).await.map_err(|error| match error {
            MigrateError::Execute(error) | MigrateError::ExecuteMigration(error, _) => error.into(),
            MigrateError::VersionMissing(_) => {
                LedgerError::Broken("a newer longhaul has migrated it; upgrade this one".to_owned())
            }
            error => LedgerError::Broken(error.to_string()),
        })?;
        connection.close().await?;

        // PgBouncer refuses this parameter, and PostgreSQL has had no need of it since version 12.
        let pooled = pooled.extra_float_digits(None);
        let pool = PgPoolOptions::new()
            .max_connections(settings.connections.get())
            .acquire_timeout(settings.acquire_timeout)
            .acquire_slow_level(tracing::log::LevelFilter::Off)
            // A connection that was in use a moment ago is not worth a round trip to test.
            .test_before_acquire(false)
            .before_acquire(|connection, meta| {
                Box::pin(async move {
                    Ok(meta.idle_for < Duration::from_millis(200) || connection.ping().await.is_ok())
                })
            })
            .connect_lazy_with(pooled.application_name(&application_name).disable_statement_logging());
        let idle_ms = settings.idle_transaction_timeout.as_millis();
        Ok(Self {
            appends: group_commit::Queue::start(pool.clone()),
            pool,
            direct: Arc::new(direct),
            hints: Arc::default(),
            last_served: Arc::default(),
            begin: format!("begin; set local idle_in_transaction_session_timeout = {idle_ms}").into(),
            application_name,
        })
    }

    pub(crate) fn hints(&self) -> &Arc<Hints> {
        &self.hints
    }

    pub(crate) async fn ping(&self) -> Result<()> {
        let is_writable = sqlx::query_scalar!(
            r#"select current_setting('transaction_read_only') = 'off' as "is_writable!""#
        );
        if is_writable.fetch_one(&self.pool).await? {
            Ok(())
        } else {
            Err(LedgerError::Unavailable("it is read-only".to_owned()))
        }
    }

    pub(crate) async fn close(&self) {
        self.pool.close().await;
    }
}
