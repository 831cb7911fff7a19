//! Claiming an execution for one slice, and giving it back.

use std::time::{Duration, Instant};

use super::{
    Ledger, LedgerError, Result, Topic, Work, Worker, WorkspaceState,
    executions::{Ending, LockedExecution},
    tasks::LockedTask,
    tx::{Subject, Tx},
};
use crate::domain::{
    Commit, Contract, ExecutionId, ExecutionStatus, Happened, HostId, ProjectId, Reason, ReasonCode, Repo,
    SessionId, SliceOutcome, TaskId, TaskStatus, WorkspaceId,
    rules::{CRASHES_BEFORE_ISOLATION, fault_delay},
};

/// A worker's right to advance an execution, its session and its workspace.
#[derive(Clone, Debug)]
pub(crate) struct Lease {
    pub(crate) execution: ExecutionId,
    /// No two leases ever have the same, and a later one's is larger.
    pub(crate) fence: i64,
    pub(crate) project: ProjectId,
    pub(crate) session: SessionId,
    pub(crate) task: Option<TaskId>,
    pub(crate) workspace: WorkspaceId,
    pub(crate) host: HostId,
}

impl Lease {
    pub(super) fn subject(&self) -> Subject {
        Subject { project: Some(self.project), task: self.task, execution: Some(self.execution) }
    }
}

/// A claimed execution, with all that its slice needs besides the journal.
#[derive(Clone, Debug)]
pub(crate) struct Assignment {
    pub(crate) lease: Lease,
    pub(crate) agent: String,
    pub(crate) model: Option<String>,
    pub(crate) repo: Option<Repo>,
    pub(crate) task_title: Option<String>,
    /// The task's contract, or else the project's.
    pub(crate) contract: Contract,
    pub(crate) workspace: Option<WorkspaceState>,
    pub(crate) has_mail: bool,
    /// It had background processes when its files were last saved.
    pub(crate) has_processes: bool,
    /// Workers that died holding it since it last made progress.
    pub(crate) crashes: i32,
    /// Its last slice did not end in good order.
    pub(crate) was_interrupted: bool,
    /// When the claim was sent.
    pub(crate) claimed: Instant,
}

/// What a worker will take.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Taking {
    pub(crate) limit: usize,
    /// Only work that was in flight at repeated crashes, instead of only other work.
    pub(crate) suspects: bool,
    /// How long work waits for a busy host that has its files.
    pub(crate) host_preference: Duration,
    /// How long work waits for an absent host that has its processes.
    pub(crate) host_grace: Duration,
}

/// How a slice ended.
#[derive(Debug)]
pub(crate) enum Release {
    Continue,
    Wait,
    /// `work` is what a task's execution submits.
    Done {
        output: String,
        work: Option<Box<Work>>,
    },
    Failed(Reason),
    /// It broke off for a cause that may pass, and is tried again after a delay.
    Fault(String),
}

impl Ledger {
    pub(crate) async fn claim(&self, worker: &Worker, taking: Taking) -> Result<Vec<Assignment>> {
        let claimed = Instant::now();
        // The lock on the worker's row makes an eviction wait for this claim, and so revoke it too.
        let rows = sqlx::query!(
            r#"with claimed as (
                   update executions
                   set status = 'RUNNING', worker_id = $1, fence = nextval('fences'), slices = slices + 1, reason = null
                   where id = any(array(
                       select e.id from executions e
                       where e.status = 'READY' and e.ready_at <= now() and (e.crashes >= $3) = $4
                         and exists (select from workers where id = $1 for key share)
                         and (e.host_id is null or e.host_id = $2 or (
                             select case
                                 when e.has_processes
                                      or exists (select from invocations i where i.execution_id = e.id and i.status = 'STARTED')
                                 then not exists (select from workers where host_id = h.id)
                                      and h.left_at < now() - make_interval(secs => $6)
                                 else not exists (select from workers where host_id = h.id and not draining)
                                      or e.ready_at < now() - make_interval(secs => $5)
                             end from hosts h where h.id = e.host_id))
                       order by e.priority desc, e.ready_at limit $7 for no key update skip locked))
                   returning id, fence, project_id, session_id, task_id, has_mail, has_processes, crashes, faults
               )
               select c.id, c.fence, c.project_id, c.session_id, c.task_id, c.has_mail, c.has_processes, c.crashes, c.faults,
                      s.workspace_id, s.agent, s.model, s.repo, t.title as "title?",
                      coalesce(t.contract, p.contract) as "contract: Contract",
                      w.base as "base?: Commit", w.head as "head?: Commit", w.host_id as "host?: HostId"
               from claimed c
               join sessions s on s.id = c.session_id
               join projects p on p.id = c.project_id
               left join tasks t on t.id = c.task_id
               left join workspaces w on w.id = s.workspace_id"#,
            worker.id.0,
            worker.host.0,
            CRASHES_BEFORE_ISOLATION,
            taking.suspects,
            taking.host_preference.as_secs_f64(),
            taking.host_grace.as_secs_f64(),
            i64::try_from(taking.limit).unwrap_or(i64::MAX),
        );
        let assignments = rows.fetch_all(&self.pool).await?.into_iter().map(|row| Assignment {
            lease: Lease {
                execution: row.id,
                fence: row.fence,
                project: row.project_id,
                session: row.session_id,
                task: row.task_id,
                workspace: row.workspace_id,
                host: worker.host,
            },
            agent: row.agent,
            model: row.model,
            repo: row.repo,
            task_title: row.title,
            contract: row.contract.unwrap_or_default(),
            workspace: row.base.zip(row.head).zip(row.host).map(|((base, head), host)| WorkspaceState {
                base,
                head,
                host,
            }),
            has_mail: row.has_mail,
            has_processes: row.has_processes,
            crashes: row.crashes,
            was_interrupted: row.crashes + row.faults > 0,
            claimed,
        });
        Ok(assignments.collect())
    }

    /// Fails if the lease is no longer held.
    pub(crate) async fn confirm(&self, lease: &Lease) -> Result<()> {
        let held = sqlx::query!(
            "select from executions where id = $1 and fence = $2 and status = 'RUNNING'",
            lease.execution.0,
            lease.fence,
        );
        held.fetch_optional(&self.pool).await?.map(drop).ok_or(LedgerError::LeaseLost)
    }

    pub(crate) async fn release(&self, worker: &Worker, lease: &Lease, release: &Release) -> Result<()> {
        let mut tx = self.begin().await?;
        if let Release::Done { work: Some(work), .. } = release {
            tx.store_pack(lease.workspace, &work.pack).await?;
        }
        let mut task = match lease.task {
            Some(task) => Some(tx.lock_task(task).await?),
            None => None,
        };
        tx.lock_session(lease.session).await?;
        let execution = tx.lock_leased(lease).await?;
        let mut slice = SliceEnd { tx: &mut tx, worker, execution: &execution, task: task.as_mut() };
        match release {
            // What came in during the last step must be heard before the execution parks or ends.
            Release::Wait | Release::Done { .. } if execution.has_mail => slice.go_on().await?,
            Release::Continue => slice.go_on().await?,
            Release::Wait => slice.park().await?,
            Release::Done { output, work } => slice.finish(output, work.as_deref()).await?,
            Release::Failed(reason) => slice.fail(reason.clone()).await?,
            Release::Fault(cause) => slice.try_later(cause).await?,
        }
        tx.commit().await
    }
}

impl Tx<'_> {
    /// The fence of every worker write but the group commit, which has its own.
    pub(super) async fn lock_leased(&mut self, lease: &Lease) -> Result<LockedExecution> {
        let execution = self.lock_execution(lease.execution).await?;
        let is_held = execution.status == ExecutionStatus::Running && execution.fence == lease.fence;
        if is_held { Ok(execution) } else { Err(LedgerError::LeaseLost) }
    }
}

/// The rows that the end of a slice changes, locked.
struct SliceEnd<'a, 'tx> {
    tx: &'a mut Tx<'tx>,
    worker: &'a Worker,
    execution: &'a LockedExecution,
    task: Option<&'a mut LockedTask>,
}

impl SliceEnd<'_, '_> {
    async fn go_on(&mut self) -> Result<()> {
        self.announce(SliceOutcome::ContinuationRequired);
        self.unlease(ExecutionStatus::Ready, None, Duration::ZERO).await?;
        self.tx.hint(Topic::Work);
        self.set_task(TaskStatus::Active, None).await
    }

    async fn park(&mut self) -> Result<()> {
        let Some(reason) = self.tx.reason_to_wait(self.execution.id).await? else {
            return self.try_later("The agent paused with nothing to wait for.").await;
        };
        self.announce(SliceOutcome::Waiting);
        self.unlease(ExecutionStatus::Waiting, Some(&reason), Duration::ZERO).await?;
        self.set_task(TaskStatus::Waiting, Some(reason)).await
    }

    async fn try_later(&mut self, cause: &str) -> Result<()> {
        let Some(delay) = fault_delay(self.execution.faults) else {
            return self.fail(ReasonCode::RepeatedFaults.because(cause)).await;
        };
        let reason = ReasonCode::Retrying
            .because(format!("Trying again in {}: {cause}", humantime::format_duration(delay)));
        self.announce(SliceOutcome::ContinuationRequired);
        self.unlease(ExecutionStatus::Ready, Some(&reason), delay).await?;
        self.set_task(TaskStatus::Active, Some(reason)).await
    }

    async fn finish(&mut self, output: &str, work: Option<&Work>) -> Result<()> {
        self.announce(SliceOutcome::Done);
        let ending = Ending { status: ExecutionStatus::Done, reason: None, output: Some(output.to_owned()) };
        self.tx.end_execution(self.execution, ending).await?;
        match (&mut self.task, work) {
            (Some(task), Some(work)) => self.tx.submit(task, self.execution.id, self.worker.host, work).await,
            (Some(_), None) => {
                Err(LedgerError::Broken("a task's execution ended without a commit".to_owned()))
            }
            (None, _) => Ok(()),
        }
    }

    async fn fail(&mut self, reason: Reason) -> Result<()> {
        self.announce(SliceOutcome::Failed);
        let ending = Ending { status: ExecutionStatus::Failed, reason: Some(reason.clone()), output: None };
        self.tx.end_execution(self.execution, ending).await?;
        self.set_task(TaskStatus::Blocked, Some(reason)).await
    }

    fn announce(&mut self, outcome: SliceOutcome) {
        self.tx.emit(
            self.execution.subject(),
            Happened::SliceEnded { outcome, worker: self.worker.name.clone() },
        );
    }

    async fn set_task(&mut self, status: TaskStatus, reason: Option<Reason>) -> Result<()> {
        match &mut self.task {
            Some(task) => self.tx.set_status(task, status, reason).await,
            None => Ok(()),
        }
    }

    /// A delay counts as a fault. The worker outlived the slice, so it was not this that crashed others.
    async fn unlease(
        &mut self,
        status: ExecutionStatus,
        reason: Option<&Reason>,
        delay: Duration,
    ) -> Result<()> {
        sqlx::query!(
            "update executions
             set status = $2, reason = $3, worker_id = null, ready_at = clock_timestamp() + make_interval(secs => $4),
                 faults = faults + ($4 > 0)::int, crashes = 0
             where id = $1",
            self.execution.id.0,
            status as _,
            reason as _,
            delay.as_secs_f64(),
        )
        .execute(&mut *self.tx.db)
        .await?;
        Ok(())
    }
}
