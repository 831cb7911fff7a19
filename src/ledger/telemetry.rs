//! What an operator sees of the ledger: counts and log lines of what this process committed, and the backlog.

use metrics::{counter, describe_counter, describe_histogram};

use super::{Ledger, Result, tx::Subject};
use crate::domain::{Happened, TaskStatus, WaitKind};

/// The unfinished work of all daemons.
pub(crate) struct Backlog {
    pub(crate) queues: Vec<QueueState>,
    pub(crate) waits: Vec<(WaitKind, i64)>,
    pub(crate) tasks: Vec<(TaskStatus, i64)>,
    pub(crate) workers: i64,
}

pub(crate) struct QueueState {
    pub(crate) name: String,
    pub(crate) ready: i64,
    /// How long the oldest of those has been ready.
    pub(crate) age_seconds: f64,
    pub(crate) running: i64,
}

pub(crate) fn describe_metrics() {
    describe_histogram!(
        "longhaul_step_seconds",
        "Time that a step spent on its model's reply, or on its tools."
    );
    describe_histogram!("longhaul_journal_commit_seconds", "Time to make a journal append durable.");
    describe_counter!("longhaul_steps_total", "Model replies that were recorded.");
    describe_counter!("longhaul_tokens_total", "Tokens of recorded model calls.");
    describe_counter!(
        "longhaul_cost_nanodollars_total",
        "Cost of recorded calls to models that have a price."
    );
    describe_counter!(
        "longhaul_takeovers_total",
        "Leases taken back from a worker that did not release them."
    );
    describe_counter!("longhaul_waits_opened_total", "Waits that were opened.");
    describe_counter!("longhaul_executions_ended_total", "Executions that ended.");
    // A rate misses the first event of a series that does not start at 0.
    counter!("longhaul_takeovers_total").increment(0);
}

pub(super) fn count_spend(model: &str, input_tokens: i64, output_tokens: i64, nano_usd: i64) {
    for (direction, tokens) in [("input", input_tokens), ("output", output_tokens)] {
        counter!("longhaul_tokens_total", "model" => model.to_owned(), "direction" => direction)
            .increment(tokens.cast_unsigned());
    }
    counter!("longhaul_cost_nanodollars_total", "model" => model.to_owned())
        .increment(nano_usd.cast_unsigned());
}

/// For an event that has committed. A reason's sentence may quote a user's text, so only its code is logged.
pub(super) fn observe(subject: Subject, happened: &Happened) {
    let span = || {
        let (task, execution) =
            (subject.task.map(tracing::field::display), subject.execution.map(tracing::field::display));
        tracing::info_span!(parent: None, "event", task, execution)
    };
    match happened {
        Happened::TaskChanged { status, reason } => {
            let reason = reason.as_ref().map(|reason| tracing::field::display(reason.code));
            tracing::info!(parent: &span(), %status, reason, "the task changed");
        }
        Happened::ExecutionEnded { status, reason } => {
            counter!("longhaul_executions_ended_total", "status" => <&str>::from(status)).increment(1);
            let reason = reason.as_ref().map(|reason| tracing::field::display(reason.code));
            tracing::info!(parent: &span(), %status, reason, "the execution ended");
        }
        Happened::LeaseRevoked { worker } => {
            counter!("longhaul_takeovers_total").increment(1);
            tracing::info!(parent: &span(), worker, "the lease was taken back");
        }
        Happened::WaitOpened { kind, .. } => {
            counter!("longhaul_waits_opened_total", "kind" => <&str>::from(kind)).increment(1)
        }
        _ => {}
    }
}

impl Ledger {
    /// Each condition on a table that grows is that of an index, so finished work is not read.
    pub(crate) async fn backlog(&self) -> Result<Backlog> {
        let mut db = self.filtered_read().await?;
        let queues = sqlx::query_as!(
            QueueState,
            r#"select name as "name!", ready as "ready!", coalesce(extract(epoch from now() - oldest), 0)::float8 as "age_seconds!", running as "running!"
               from (select 'executions', count(*), min(ready_at), (select count(*) from executions where worker_id is not null)
                     from executions where status = 'READY' and may_run and ready_at <= now()
                     union all
                     select 'jobs', count(*), min(ready_at), (select count(*) from jobs where worker_id is not null)
                     from jobs where worker_id is null and ready_at <= now()) q (name, ready, oldest, running)"#,
        );
        let waits = sqlx::query!(
            r#"select kind, count(*) as "count!" from waits where status = 'OPEN' group by kind"#
        );
        let tasks = sqlx::query!(
            r#"select status, count(*) as "count!" from tasks
               where status in ('PLANNED', 'ACTIVE', 'WAITING', 'BLOCKED', 'IN_REVIEW') group by status"#
        );
        let workers =
            sqlx::query_scalar!(r#"select count(*) as "count!" from workers where missing_since is null"#);
        Ok(Backlog {
            queues: queues.fetch_all(&mut *db).await?,
            waits: waits.fetch_all(&mut *db).await?.iter().map(|row| (row.kind, row.count)).collect(),
            tasks: tasks.fetch_all(&mut *db).await?.iter().map(|row| (row.status, row.count)).collect(),
            workers: workers.fetch_one(&mut *db).await?,
        })
    }
}
