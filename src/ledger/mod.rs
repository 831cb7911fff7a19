//! The record of all work, in Postgres. All SQL is here.
//!
//! Each verb is one transaction: lock, check the actor or the lease, ask the rule, write. Rows are
//! locked in this order, and no transaction is held across a call to anything but the database:
//!
//! idempotency key → project's graph → task → session → execution → wait, invocation, submission, job, fact, decision
//!
//! Two tasks are locked only as a parent and then its child: by an agent's verbs, and to note that the parent has
//! been told of a stuck child. `schedule` says how all else gets by with one.
//!
//! A journal has one writer at a time. While an execution is leased that is the lease's holder, and
//! everyone else leaves mail. Otherwise it is a verb that holds the session's lock.

mod answers;
mod append;
mod authors;
pub(crate) mod bench;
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
mod fenced_rows;
mod finishes;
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
mod line_comments;
mod liveness;
mod memory;
mod memory_jobs;
mod merges;
mod notices;
mod notifiers;
mod offers;
mod outbox;
mod outside_claims;
mod overview;
mod pools;
mod projects;
mod pull_requests;
mod relay;
mod reports;
mod retention;
mod schedule;
mod sessions;
mod sign_ins;
mod skills;
mod starts;
mod steering;
mod subagents;
mod submissions;
mod task_search;
mod task_story;
mod tasks;
mod telemetry;
#[cfg(test)]
mod tests;
mod tokens;
mod tx;
mod verdicts;
mod waits;
mod workspaces;

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use sqlx::{
    ConnectOptions, Connection, PgPool,
    migrate::{MigrateError, Migrator},
    postgres::PgConnectOptions,
};
use uuid::Uuid;

use self::group_commit::Queue;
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
    overview::{Attention, DailySpend, QueueSummary, WorkerState},
    pools::PoolSettings,
    pull_requests::Finding,
    sign_ins::{COOKIE_LIFE, Credential},
    submissions::Work,
    task_search::{COUNT_CAP, SEARCH_DEPTH, TaskLine},
    task_story::{Kinship, MOST_RELATIVES, Relative},
    telemetry::{Backlog, describe_metrics},
    tokens::generate_secret,
    tx::Caller,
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
    express: PgPool,
    starts: Arc<Queue<starts::Opening>>,
    appends: Arc<Queue<fenced_rows::Rows>>,
    finishes: Arc<Queue<finishes::Finish>>,
    begin: Arc<str>,
    /// The fence of this process's latest claim in each project.
    last_served: Arc<Mutex<HashMap<ProjectId, i64>>>,
    /// Names this process's connections, so that they can be cut if it freezes while it holds row locks.
    application_name: Arc<str>,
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

/// For work on each of many rows: what is wrong with one is logged and must not hold up the rest. Says whether it worked.
fn unless_broken(outcome: Result<()>, row: impl std::fmt::Display, work: &str) -> Result<bool> {
    match outcome {
        Err(error @ (LedgerError::Broken(_) | LedgerError::Refused(_))) => {
            tracing::error!(%row, %error, "cannot {work}; others go first");
            Ok(false)
        }
        outcome => outcome.map(|()| true),
    }
}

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
    /// `direct` is given when `pooled` leads to a transaction pooler.
    pub(crate) async fn open(
        pooled: PgConnectOptions,
        direct: Option<PgConnectOptions>,
        settings: &PoolSettings,
    ) -> Result<Self> {
        let application_name: Arc<str> = format!("longhaul {}", Uuid::new_v4()).into();
        let is_pooled = direct.is_some();
        let direct = direct.unwrap_or_else(|| pooled.clone()).disable_statement_logging();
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
        let pooled =
            pooled.extra_float_digits(None).application_name(&application_name).disable_statement_logging();
        let (general, express) = pools::open(&pooled, is_pooled, settings);
        Ok(Self {
            pool: general.connections,
            hints: general.hints,
            begin: general.begin,
            starts: Queue::start(express.clone()),
            appends: Queue::start(express.clone()),
            finishes: Queue::start(express.clone()),
            express: express.connections,
            direct: Arc::new(direct),
            last_served: Arc::default(),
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
        tokio::join!(self.pool.close(), self.express.close());
    }
}
