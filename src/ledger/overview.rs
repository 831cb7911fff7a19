//! The state of all that an actor sees: what needs people, the workers, the queue and the spend.

use chrono::{DateTime, NaiveDate, Utc};

use super::{COUNT_CAP, Ledger, Result};
use crate::domain::Actor;

/// Each up to [`COUNT_CAP`], or a little more.
#[derive(Clone, Copy, Default)]
pub(crate) struct Attention {
    pub(crate) inbox: i64,
    pub(crate) decisions: i64,
    pub(crate) skills: i64,
}

pub(crate) struct WorkerState {
    pub(crate) name: String,
    pub(crate) host: String,
    pub(crate) is_draining: bool,
    pub(crate) is_missing: bool,
    pub(crate) started_at: DateTime<Utc>,
    pub(crate) slices: i64,
    pub(crate) jobs: i64,
}

pub(crate) struct QueueSummary {
    /// Up to [`COUNT_CAP`].
    pub(crate) ready: i64,
    /// Of those that were counted.
    pub(crate) oldest: Option<DateTime<Utc>>,
    pub(crate) running: i64,
    pub(crate) jobs: i64,
}

pub(crate) struct DailySpend {
    pub(crate) day: NaiveDate,
    pub(crate) model: String,
    pub(crate) steps: i64,
    pub(crate) tokens: i64,
    pub(crate) nano_usd: i64,
    pub(crate) is_unpriced: bool,
}

impl Ledger {
    pub(crate) async fn attention(&self, actor: &Actor) -> Result<Attention> {
        let counts = sqlx::query_as!(
            Attention,
            r#"select (select count(*) from (
                          (select from waits
                           where status = 'OPEN' and needs_person and ($1::uuid is null or project_id = $1)
                             and ($2::text is null or task_id is not null or is_open_to(execution_id, $2))
                           order by created_at, id limit $3)
                          union all
                          (select from submissions
                           where status in ('AWAITING_REVIEW', 'AWAITING_COMPLETION') and ($1::uuid is null or project_id = $1)
                           order by updated_at, id limit $3)
                          union all
                          (select from tasks where status = 'BLOCKED' and ($1::uuid is null or project_id = $1)
                           order by updated_at, id limit $3)) i) as "inbox!",
                      (select count(*) from (
                          select from decisions where status = 'PROPOSED' and ($1::uuid is null or project_id = $1)
                          order by created_at, id limit $3) d) as "decisions!",
                      (select count(*) from (
                          select from skills where status = 'DRAFT' and ($1::uuid is null or project_id = $1)
                          order by created_at, id limit $3) s) as "skills!""#,
            actor.project as _,
            actor.limited_to(),
            COUNT_CAP,
        );
        Ok(counts.fetch_one(&mut *self.filtered_read().await?).await?)
    }

    pub(crate) async fn latest_event(&self) -> Result<i64> {
        Ok(sqlx::query_scalar!("select max(id) from events").fetch_one(&self.pool).await?.unwrap_or_default())
    }

    /// Workers serve all projects, so an actor who is limited to one is not shown them.
    pub(crate) async fn worker_states(&self, actor: &Actor) -> Result<Option<Vec<WorkerState>>> {
        if actor.project.is_some() {
            return Ok(None);
        }
        let workers = sqlx::query_as!(
            WorkerState,
            r#"select w.name, h.name as host, w.draining as is_draining, w.missing_since is not null as "is_missing!", w.started_at,
                      (select count(*) from executions where worker_id = w.id) as "slices!",
                      (select count(*) from jobs where worker_id = w.id) as "jobs!"
               from workers w join hosts h on h.id = w.host_id order by w.started_at limit $1"#,
            COUNT_CAP,
        );
        Ok(Some(workers.fetch_all(&mut *self.filtered_read().await?).await?))
    }

    pub(crate) async fn queue_summary(&self, actor: &Actor) -> Result<QueueSummary> {
        let queue = sqlx::query_as!(
            QueueSummary,
            r#"select count(*) as "ready!", min(ready_at) as oldest,
                      (select count(*) from executions where worker_id is not null and ($1::uuid is null or project_id = $1)) as "running!",
                      (select count(*) from (select from jobs where $1::uuid is null or project_id = $1 limit $2) j) as "jobs!"
               from (select ready_at from executions
                     where status = 'READY' and may_run and ready_at <= now() and ($1::uuid is null or project_id = $1)
                     order by project_id, lane, priority desc, ready_at limit $2) r"#,
            actor.project as _,
            COUNT_CAP,
        );
        Ok(queue.fetch_one(&mut *self.filtered_read().await?).await?)
    }

    pub(crate) async fn spend_since(&self, actor: &Actor, first_day: NaiveDate) -> Result<Vec<DailySpend>> {
        let spend = sqlx::query_as!(
            DailySpend,
            r#"select day, model, sum(steps)::bigint as "steps!", sum(tokens)::bigint as "tokens!", sum(nano_usd)::bigint as "nano_usd!",
                      bool_or(unpriced) as "is_unpriced!"
               from daily_spend where project_id = any(array(select id from projects where id = coalesce($1, id))) and day >= $2
               group by day, model having sum(tokens) > 0 or sum(steps) > 0"#,
            actor.project as _,
            first_day,
        );
        Ok(spend.fetch_all(&mut *self.filtered_read().await?).await?)
    }
}
