//! Ends, by group commit, the executions whose end concerns nothing else.
//!
//! It is a short way to the rows that `release` writes, and leaves to that any execution with a task, a parent,
//! a channel, mail, a process, a wait, a subagent or a successor, and any whose rows somebody has locked.

use std::{collections::HashSet, time::Duration};

use super::{
    Lease, Result,
    codec::storable,
    group_commit::{Grouped, column},
    pools::Pool,
    tx::Subject,
};
use crate::domain::{ExecutionStatus, Happened, SliceOutcome};

pub(super) struct Finish {
    pub(super) lease: Lease,
    pub(super) worker: String,
    pub(super) output: String,
    pub(super) extract_after: Option<Duration>,
}

impl Grouped for Finish {
    /// Whether it has ended.
    type Outcome = bool;

    async fn write(pool: &Pool, batch: &[&Self]) -> Result<Vec<bool>> {
        let mut tx = pool.begin().await?;
        // The next statement then sees all that the locks' last holders committed.
        let locked = sqlx::query_scalar!(
            "select e.id from executions e, lateral (
                 select from sessions where id = e.session_id and scope <> 'task' for no key update skip locked) s
             where e.id = any($1) for no key update of e skip locked",
            &column(batch, |finish| finish.lease.execution.0),
        );
        let locked: HashSet<_> = locked.fetch_all(&mut *tx.db).await?.into_iter().collect();
        let ours: Vec<_> =
            batch.iter().copied().filter(|finish| locked.contains(&finish.lease.execution)).collect();
        let outputs = column(&ours, |finish| storable(&finish.output));
        // With `any(array[…])` the only plan is one lookup for each. Unlike `not exists`, the subqueries
        // cannot be planned as joins that read a whole index.
        let ended = sqlx::query_scalar!(
            r#"with ended as (
                   update executions e
                   set status = 'DONE', reason = null, output = b.output, worker_id = null, ended_at = now()
                   from unnest($1::uuid[], $2::bigint[], $3::text[], $4::float8[]) as b (id, fence, output, extract_after)
                   where e.id = any(array[b.id]) and e.fence = b.fence and e.status = 'RUNNING'
                     and e.task_id is null and e.parent_id is null and e.reply_to is null and not e.has_mail and not e.has_processes
                     and (select true from executions where session_id = e.session_id and id <> e.id and ended_at is null limit 1) is null
                     and (select true from executions where parent_id = e.id and not is_reported limit 1) is null
                     and (select true from waits where execution_id = e.id and status = 'OPEN' limit 1) is null
                   returning e.id, e.fence, e.project_id, e.session_id, b.extract_after),
               queued as (
                   insert into memory_jobs (project_id, user_name, session_id, execution_id, not_before)
                   select project_id, (select user_name from sessions where id = session_id), session_id, id,
                          now() + make_interval(secs => extract_after)
                   from ended where extract_after is not null
                   on conflict (project_id, user_name, session_id) do update set is_renewed = true, execution_id = excluded.execution_id)
               select fence as "fence!" from ended"#,
            &column(&ours, |finish| finish.lease.execution.0),
            &column(&ours, |finish| finish.lease.fence),
            outputs.iter().map(AsRef::as_ref).collect::<Vec<&str>>() as _,
            column(&ours, |finish| finish.extract_after.map(|after| after.as_secs_f64())) as _,
        );
        let ended = ended.fetch_all(&mut *tx.db).await?;
        let outcomes = column(batch, |finish| ended.contains(&finish.lease.fence));
        for (Self { lease, worker, .. }, _) in
            batch.iter().zip(&outcomes).filter(|(_, has_ended)| **has_ended)
        {
            let subject =
                Subject { project: Some(lease.project), task: None, execution: Some(lease.execution) };
            tx.emit(subject, Happened::SliceEnded { outcome: SliceOutcome::Done, worker: worker.clone() });
            tx.emit(subject, Happened::ExecutionEnded { status: ExecutionStatus::Done, reason: None });
        }
        tx.commit().await?;
        Ok(outcomes)
    }
}
