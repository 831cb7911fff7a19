//! Who is alive, and taking back the leases of those who are not.
//!
//! Postgres is the judge, by its own clock. A worker is alive while it holds its advisory lock, on a
//! connection that it uses for nothing but a regular beat. The lock goes at once when the process dies,
//! and after `timeout` without a beat when it freezes or is cut off.
//!
//! A missing lock is not yet death: connections break, and when Postgres restarts everyone's does. So a
//! worker is evicted only after its lock has been missing for `grace`, and only by one whose own
//! connection is older than `settle`, which gives all others that long to come back. A wrong eviction
//! costs time and nothing else, since the evicted worker's fences are then old.

use std::time::Duration;

use serde::Deserialize;
use sqlx::{ConnectOptions, PgConnection};

use super::{Ledger, LedgerError, Result, Topic, tx::Subject};
use crate::domain::{Happened, HostId, WorkerId, rules::CRASHES_BEFORE_ISOLATION};

/// With a worker's number, its advisory lock.
const WORKER_LOCK: i32 = 0x6c68_0002;

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct LivenessSettings {
    #[serde(with = "humantime_serde")]
    pub(crate) beat: Duration,
    #[serde(with = "humantime_serde")]
    pub(crate) timeout: Duration,
    #[serde(with = "humantime_serde")]
    pub(crate) grace: Duration,
    #[serde(with = "humantime_serde")]
    pub(crate) settle: Duration,
}

impl Default for LivenessSettings {
    fn default() -> Self {
        Self {
            beat: Duration::from_millis(200),
            timeout: Duration::from_secs(3),
            grace: Duration::from_millis(500),
            settle: Duration::from_secs(2),
        }
    }
}

/// One life of a daemon. An evicted daemon comes back as a new worker.
#[derive(Clone, Debug)]
pub(crate) struct Worker {
    pub(crate) id: WorkerId,
    pub(crate) host: HostId,
    pub(crate) name: String,
    number: i32,
}

/// The connection that holds a worker's lock.
pub(crate) struct Presence {
    connection: PgConnection,
    worker: Worker,
    settings: LivenessSettings,
}

#[derive(Debug)]
pub(crate) struct Beat {
    pub(crate) is_evicted: bool,
    /// The leases that the worker holds.
    pub(crate) fences: Vec<i64>,
    /// Workers that count as dead.
    pub(crate) overdue: Vec<WorkerId>,
    /// Workers of this host whose lock is missing. The host can tell sooner whether they are dead.
    pub(crate) missing_neighbours: Vec<WorkerId>,
    /// Some work was in flight at repeated crashes and waits to be run alone.
    pub(crate) has_suspects: bool,
}

impl Presence {
    pub(crate) async fn beat(&mut self) -> Result<Beat> {
        let beat = sqlx::query_as!(
            Beat,
            r#"with seen as (
                   select w.id, w.host_id, w.missing_since, not exists (
                       select from pg_locks l
                       where l.locktype = 'advisory' and l.granted and l.classid = $3::int::oid and l.objid = w.number::oid
                         and l.objsubid = 2 and l.database = (select oid from pg_database where datname = current_database())
                   ) as is_missing
                   from workers w where w.id <> $1
               ), me as (
                   select backend_start < now() - make_interval(secs => $5) as is_settled from pg_stat_get_activity(pg_backend_pid())
               ), marked as (
                   update workers set missing_since = case when missing_since is null then now() end
                   where id = any(array(
                       select w.id from workers w join seen using (id), me
                       where is_missing = (w.missing_since is null) and (is_settled or not is_missing)
                       for no key update of w skip locked))
               )
               select not exists (select from workers where id = $1) as "is_evicted!",
                      array(select fence from executions where worker_id = $1
                            union all select fence from jobs where worker_id = $1) as "fences!",
                      array(select id from seen, me
                            where is_missing and is_settled and missing_since < now() - make_interval(secs => $4))
                          as "overdue!: Vec<WorkerId>",
                      array(select id from seen where is_missing and host_id = $2) as "missing_neighbours!: Vec<WorkerId>",
                      exists (select from executions where status = 'READY' and crashes >= $6 and crashes > 0)
                          or exists (select from jobs where worker_id is null and crashes >= $6) as "has_suspects!""#,
            self.worker.id.0,
            self.worker.host.0,
            WORKER_LOCK,
            self.settings.grace.as_secs_f64(),
            self.settings.settle.as_secs_f64(),
            CRASHES_BEFORE_ISOLATION,
        );
        Ok(beat.fetch_one(&mut self.connection).await?)
    }
}

impl Ledger {
    pub(crate) async fn register_worker(
        &self,
        id: WorkerId,
        host: HostId,
        host_name: &str,
    ) -> Result<Worker> {
        let name = format!("{host_name}:{}", std::process::id());
        let number = sqlx::query_scalar!(
            "with host as (insert into hosts (id, name) values ($2, $3) on conflict (id) do update set name = $3 returning id)
             insert into workers (id, host_id, name, application_name) select $1, id, $4, $5 from host returning number",
            id.0,
            host.0,
            host_name,
            name,
            &*self.application_name,
        );
        Ok(Worker { number: number.fetch_one(&self.pool).await?, id, host, name })
    }

    /// Takes the worker's lock, or takes it again after its connection broke.
    pub(crate) async fn be_present(&self, worker: &Worker, settings: &LivenessSettings) -> Result<Presence> {
        let mut connection = self.direct.connect().await?;
        let is_locked = sqlx::query_scalar!(
            r#"select pg_try_advisory_lock($1, $2) as "is_locked!"
               from set_config('idle_session_timeout', $3, false) a,
                    set_config('idle_in_transaction_session_timeout', $3, false) b,
                    set_config('synchronous_commit', 'off', false) c"#,
            WORKER_LOCK,
            worker.number,
            settings.timeout.as_millis().to_string(),
        );
        if !is_locked.fetch_one(&mut connection).await? {
            return Err(LedgerError::Unavailable(
                "this worker's last connection has not ended yet".to_owned(),
            ));
        }
        sqlx::query!("update workers set missing_since = null where id = $1", worker.id.0)
            .execute(&mut connection)
            .await?;
        Ok(Presence { connection, worker: worker.clone(), settings: settings.clone() })
    }

    /// Takes back a dead worker's leases, unless it has come back.
    pub(crate) async fn evict(&self, id: WorkerId) -> Result<()> {
        let mut tx = self.begin().await?;
        // Holding its lock keeps it, and other evictors, away until this commits.
        let dead = sqlx::query!(
            "select name, application_name from workers where id = $1 and pg_try_advisory_xact_lock($2, number)",
            id.0,
            WORKER_LOCK,
        );
        let Some(dead) = dead.fetch_optional(&mut *tx.db).await? else { return Ok(()) };
        // A frozen daemon's transactions may hold the very rows that are needed here.
        sqlx::query!(
            "select pg_terminate_backend(pid) from pg_stat_activity
             where application_name = $1 and application_name <> $2 and usename = current_user and xact_start is not null",
            dead.application_name,
            &*self.application_name,
        )
        .fetch_all(&mut *tx.db)
        .await?;
        tx.remove_worker(id, &dead.name, 1).await?;
        tx.commit().await?;
        tracing::warn!(worker = dead.name, "a worker is gone; its leases are free");
        Ok(())
    }

    /// Other hosts need no longer leave work to this worker's.
    pub(crate) async fn begin_draining(&self, worker: &Worker) -> Result<()> {
        sqlx::query!("update workers set draining = true where id = $1", worker.id.0)
            .execute(&self.pool)
            .await?;
        Ok(())
    }

    /// Gives back whatever the worker still holds, without counting a crash.
    pub(crate) async fn retire(&self, worker: &Worker) -> Result<()> {
        let mut tx = self.begin().await?;
        tx.remove_worker(worker.id, &worker.name, 0).await?;
        tx.commit().await
    }

    /// Gives back leases that the worker holds without knowing it, as after a claim whose answer was lost.
    pub(crate) async fn return_leases(&self, worker: &Worker, fences: &[i64]) -> Result<()> {
        let mut tx = self.begin().await?;
        tx.revoke_leases(worker.id, &worker.name, Some(fences), 0).await?;
        tx.commit().await
    }
}

impl super::tx::Tx<'_> {
    async fn remove_worker(&mut self, id: WorkerId, name: &str, crashes: i32) -> Result<()> {
        sqlx::query!(
            "with removed as (delete from workers where id = $1 returning host_id)
             update hosts set left_at = now() where id = (select host_id from removed)",
            id.0,
        )
        .execute(&mut *self.db)
        .await?;
        self.revoke_leases(id, name, None, crashes).await
    }

    /// The executions keep their place in the queue. One that finished meanwhile is no longer matched.
    async fn revoke_leases(
        &mut self,
        worker: WorkerId,
        name: &str,
        only: Option<&[i64]>,
        crashes: i32,
    ) -> Result<()> {
        let executions = sqlx::query!(
            "update executions set status = 'READY', worker_id = null, crashes = crashes + $3, was_interrupted = true
             where worker_id = $1 and ($2::bigint[] is null or fence = any($2)) returning id, project_id, task_id",
            worker.0,
            only,
            crashes,
        );
        for row in executions.fetch_all(&mut *self.db).await? {
            let subject =
                Subject { project: Some(row.project_id), task: row.task_id, execution: Some(row.id) };
            self.emit(subject, Happened::LeaseRevoked { worker: name.to_owned() });
        }
        let jobs = sqlx::query!(
            "update jobs j set worker_id = null, crashes = crashes + $3, ready_at = now() from tasks t
             where t.id = j.task_id and worker_id = $1 and ($2::bigint[] is null or fence = any($2)) returning t.id, t.project_id",
            worker.0,
            only,
            crashes,
        );
        for row in jobs.fetch_all(&mut *self.db).await? {
            let subject = Subject { project: Some(row.project_id), task: Some(row.id), execution: None };
            self.emit(subject, Happened::LeaseRevoked { worker: name.to_owned() });
        }
        self.hint(Topic::Work);
        self.hint(Topic::Jobs);
        self.hint(Topic::Leases);
        Ok(())
    }
}
