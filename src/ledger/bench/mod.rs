//! What the benchmark asks of Postgres itself: a database of its own, a made-up past, and readings.

use sqlx::{AssertSqlSafe, ConnectOptions, Executor, Postgres, Transaction, postgres::PgConnectOptions};
use uuid::Uuid;

use super::{
    Ledger, Result,
    codec::{encode_entry, to_json},
};
use crate::domain::{Answer, Contract, Entry, Happened, ReasonCode, WaitRequest};

pub(crate) struct Scratch {
    server: PgConnectOptions,
    name: String,
}

impl Scratch {
    pub(crate) async fn create(server: PgConnectOptions) -> Result<Self> {
        let name = format!("longhaul_bench_{}", Uuid::new_v4().simple());
        server.connect().await?.execute(AssertSqlSafe(format!("create database {name}"))).await?;
        Ok(Self { server, name })
    }

    pub(crate) fn options(&self) -> PgConnectOptions {
        self.server.clone().database(&self.name)
    }

    pub(crate) async fn remove(self) -> Result<()> {
        let drop = AssertSqlSafe(format!("drop database {} with (force)", self.name));
        self.server.connect().await?.execute(drop).await?;
        Ok(())
    }
}

/// The settings that decide whether two figures can be compared.
pub(crate) struct Server {
    pub(crate) version: String,
    pub(crate) fsync: String,
    pub(crate) synchronous_commit: String,
}

impl Ledger {
    pub(crate) async fn server(&self) -> Result<Server> {
        let server = sqlx::query_as!(
            Server,
            r#"select split_part(current_setting('server_version'), ' ', 1) as "version!", current_setting('fsync') as "fsync!",
                      current_setting('synchronous_commit') as "synchronous_commit!""#
        );
        Ok(server.fetch_one(&self.pool).await?)
    }

    /// No execution is ready or running.
    pub(crate) async fn is_at_rest(&self) -> Result<bool> {
        let is_at_rest = sqlx::query_scalar!(
            r#"select not (exists (select from executions where worker_id is not null)
                        or exists (select from executions where status = 'READY' and ready_at is not null and may_run)) as "is!""#
        );
        Ok(is_at_rest.fetch_one(&self.pool).await?)
    }

    /// Of all tables and indexes.
    pub(crate) async fn stored_bytes(&self) -> Result<i64> {
        let bytes = sqlx::query_scalar!(
            r#"select sum(pg_relation_size(oid))::bigint as "bytes!" from pg_class where oid >= 16384 and relkind in ('r', 't', 'i')"#
        );
        Ok(bytes.fetch_one(&self.pool).await?)
    }

    /// The server's processes that serve others than this ledger in its database.
    pub(crate) async fn other_backends(&self) -> Result<Vec<i32>> {
        let backends = sqlx::query_scalar!(
            r#"select pid as "pid!" from pg_stat_activity
               where datname = current_database() and backend_type = 'client backend' and application_name <> $1"#,
            &*self.application_name,
        );
        Ok(backends.fetch_all(&self.pool).await?)
    }

    /// Until it is dropped, no dead row can be cleared away.
    pub(crate) async fn hold_snapshot(&self) -> Result<Transaction<'static, Postgres>> {
        Ok(self.pool.begin_with("begin isolation level repeatable read; select pg_current_xact_id()").await?)
    }

    /// Adds finished executions, each with its session, key and events, and a journal of these two entries.
    pub(crate) async fn invent_executions(&self, count: u32, journal: [&Entry; 2]) -> Result<()> {
        let invent = sqlx::query(include_str!("executions.sql"))
            .bind(i64::from(count))
            .bind(Entry::FORMAT)
            .bind(journal.map(encode_entry))
            .bind(to_json(&Happened::ExecutionCreated));
        invent.execute(&self.pool).await?;
        self.settle().await
    }

    /// Adds tasks with their sessions, executions, submissions and waits. Three in a hundred need a person.
    pub(crate) async fn invent_tasks(&self, count: u32) -> Result<()> {
        let invent = sqlx::query(include_str!("tasks.sql"))
            .bind(i64::from(count))
            .bind(to_json(&Contract::default()))
            .bind(to_json(&ReasonCode::Cancelled.because("The benchmark made it so.")))
            .bind(to_json(&WaitRequest::Question { question: "Which one?".to_owned() }))
            .bind(to_json(&Answer::Value { value: "The first.".into() }));
        invent.execute(&self.pool).await?;
        self.settle().await
    }

    /// Leaves the tables as time would have.
    async fn settle(&self) -> Result<()> {
        self.pool.execute("vacuum analyze").await?;
        self.checkpoint().await;
        Ok(())
    }

    /// Keeps earlier writes from spilling into a measurement, if the role may.
    pub(crate) async fn checkpoint(&self) {
        let _ = self.pool.execute("checkpoint").await;
    }
}
