//! Leases on the daemon's own work for a submission: running its gates, and delivering it.

use std::time::Duration;

use super::{Destination, Ledger, LedgerError, Result, Taking, Topic, Worker, tasks::LockedTask, tx::Tx};
use crate::domain::{
    Commit, Delivery, JobId, JobKind, ProjectId, ReasonCode, Repo, SubmissionId, TaskId, TaskStatus,
    WorkspaceId,
    rules::{CRASHES_BEFORE_ISOLATION, fault_delay},
};

#[derive(Clone, Debug)]
pub(crate) struct JobLease {
    pub(crate) id: JobId,
    pub(crate) fence: i64,
    pub(crate) task: TaskId,
    pub(crate) submission: SubmissionId,
}

#[derive(Clone, Debug)]
pub(crate) struct Job {
    pub(crate) lease: JobLease,
    pub(crate) kind: JobKind,
    pub(crate) project: ProjectId,
    /// Gates run in the same kind of sandbox as the task's agent.
    pub(crate) agent: String,
    pub(crate) repo: Option<Repo>,
    pub(crate) workspace: WorkspaceId,
    pub(crate) base: Commit,
    /// The submission's candidate.
    pub(crate) commit: Commit,
    pub(crate) destination: Destination,
    pub(crate) crashes: i32,
}

impl Tx<'_> {
    /// The host that has the task's files is preferred, as it has the commit already.
    pub(super) async fn add_job(
        &mut self,
        kind: JobKind,
        task: &LockedTask,
        submission: SubmissionId,
    ) -> Result<()> {
        sqlx::query!(
            "insert into jobs (id, kind, task_id, submission_id, project_id, host_id)
             values ($1, $2, $3, $4, $6, (select w.host_id from sessions s join workspaces w on w.id = s.workspace_id where s.id = $5))",
            JobId::generate().0,
            kind as _,
            task.id.0,
            submission.0,
            task.session_id.0,
            task.project_id.0,
        )
        .execute(&mut *self.db)
        .await?;
        self.hint(Topic::Jobs);
        Ok(())
    }

    pub(super) async fn has_job(&mut self, task: &LockedTask) -> Result<bool> {
        Ok(sqlx::query!("select from jobs where task_id = $1", task.id.0)
            .fetch_optional(&mut *self.db)
            .await?
            .is_some())
    }

    pub(super) async fn end_job(&mut self, task: &LockedTask) -> Result<()> {
        sqlx::query!("delete from jobs where task_id = $1", task.id.0).execute(&mut *self.db).await?;
        self.hint(Topic::Leases);
        Ok(())
    }

    /// The fence of every write for a job. Returns its task and its count of faults.
    pub(super) async fn lock_job(&mut self, lease: &JobLease) -> Result<(LockedTask, i32)> {
        let task = self.lock_task(lease.task).await?;
        let faults = sqlx::query_scalar!(
            "select faults from jobs where id = $1 and fence = $2 and worker_id is not null for update",
            lease.id.0,
            lease.fence,
        );
        Ok((task, faults.fetch_optional(&mut *self.db).await?.ok_or(LedgerError::LeaseLost)?))
    }

    async fn unlease_job(&mut self, lease: &JobLease, delay: Duration) -> Result<()> {
        sqlx::query!(
            "update jobs
             set worker_id = null, ready_at = now() + make_interval(secs => $2), faults = faults + ($2 > 0)::int, crashes = 0
             where id = $1",
            lease.id.0,
            delay.as_secs_f64(),
        )
        .execute(&mut *self.db)
        .await?;
        self.hint(Topic::Jobs);
        Ok(())
    }
}

impl Ledger {
    /// Each place goes to the project with the fewest jobs running. A delivery is not handed out while
    /// the task has a call whose result is open.
    pub(crate) async fn claim_jobs(&self, worker: &Worker, taking: Taking<'_>) -> Result<Vec<Job>> {
        let limit = i64::try_from(taking.limit).unwrap_or(i64::MAX);
        let rows = sqlx::query!(
            "with heads as (
                 select head.id, head.ready_at,
                        row_number() over (partition by p.id order by head.ready_at)
                        + (select count(*) from jobs where worker_id is not null and project_id = p.id) as turn
                 from projects p, lateral (
                     select j.id, j.ready_at from jobs j
                     where j.project_id = p.id and j.worker_id is null and j.ready_at <= now() and (j.crashes >= $3) = $4
                       and (j.host_id is null or j.host_id = $2 or j.ready_at < now() - make_interval(secs => $5)
                            or not exists (select from workers where host_id = j.host_id and not draining))
                       and (j.kind = 'gates' or not exists (
                           select from invocations i join executions e on e.id = i.execution_id join tasks t on t.id = e.task_id
                           where i.ended_at is null and j.task_id in (t.id, t.root_id)))
                     order by j.ready_at limit $7) head
             ), claimed as (
                 update jobs set worker_id = $1, host_id = $2, fence = nextval('fences')
                 where id = any(array(
                     select j.id from heads h join jobs j using (id)
                     where j.worker_id is null and j.ready_at <= now() and exists (select from workers where id = $1 for key share)
                     order by h.turn, h.ready_at limit $6 for update of j skip locked))
                 returning id, fence, kind, task_id, submission_id, crashes
             )
             select c.id, c.fence, c.kind, c.task_id, c.submission_id, c.crashes,
                    s.project_id, s.agent, s.repo, s.workspace_id, u.base, u.candidate, u.branch, t.parent_id, t.contract
             from claimed c
             join tasks t on t.id = c.task_id
             join sessions s on s.id = t.session_id
             join submissions u on u.id = c.submission_id",
            worker.id.0,
            worker.host.0,
            CRASHES_BEFORE_ISOLATION,
            taking.suspects,
            taking.host_preference.as_secs_f64(),
            limit,
            // Other workers may be taking the first ones at this moment.
            limit.saturating_mul(4),
        );
        let jobs = rows.fetch_all(&self.pool).await?.into_iter().map(|row| Job {
            lease: JobLease {
                id: row.id,
                fence: row.fence,
                task: row.task_id,
                submission: row.submission_id,
            },
            kind: row.kind,
            project: row.project_id,
            agent: row.agent,
            destination: match row.branch {
                _ if row.repo.is_none() || row.parent_id.is_some() => Destination::Nowhere,
                Some(branch) if row.contract.delivery == Delivery::PullRequest => {
                    Destination::PullRequest(branch)
                }
                Some(branch) => Destination::Branch(branch),
                None => Destination::DefaultBranch,
            },
            repo: row.repo,
            workspace: row.workspace_id,
            base: row.base,
            commit: row.candidate,
            crashes: row.crashes,
        });
        Ok(jobs.collect())
    }

    /// Gives a job back unfinished, for any worker to go on with.
    pub(crate) async fn release_job(&self, lease: &JobLease) -> Result<()> {
        let mut tx = self.begin().await?;
        tx.lock_job(lease).await?;
        tx.unlease_job(lease, Duration::ZERO).await?;
        tx.commit().await
    }

    /// The job could not be done. If the cause `may_pass` it is tried again a few times; then its task is BLOCKED.
    pub(crate) async fn fail_job(&self, job: &Job, cause: &str, may_pass: bool) -> Result<()> {
        let mut tx = self.begin().await?;
        let (mut task, faults) = tx.lock_job(&job.lease).await?;
        let (code, what) = match job.kind {
            JobKind::Gates => (ReasonCode::GateError, "The checks could not run"),
            JobKind::Delivery => (ReasonCode::DeliveryFailed, "The work could not be delivered"),
        };
        tx.abort_gates(&task, job.lease.submission, cause).await?;
        if let Some(delay) = fault_delay(faults).filter(|_| may_pass) {
            if job.kind == JobKind::Gates {
                tx.add_gate_attempt(&task, job.lease.submission).await?;
            }
            tx.unlease_job(&job.lease, delay).await?;
            let message = format!("{what}; trying again in {}: {cause}", humantime::format_duration(delay));
            tx.set_status(&mut task, TaskStatus::InReview, Some(ReasonCode::Retrying.because(message)))
                .await?;
        } else {
            tx.end_job(&task).await?;
            tx.set_status(&mut task, TaskStatus::Blocked, Some(code.because(format!("{what}: {cause}"))))
                .await?;
        }
        tx.commit().await
    }
}
