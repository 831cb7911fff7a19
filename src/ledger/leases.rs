//! A lease on an execution, and what giving it back decides.

use std::{sync::Arc, time::Duration};

use super::{
    Ledger, LedgerError, Result, Topic, Work, Worker,
    executions::{Ending, LockedExecution},
    finishes::Finish,
    tasks::LockedTask,
    tx::Tx,
    waits::OpenWait,
};
use crate::domain::{
    ExecutionId, ExecutionStatus, Happened, HostId, ProjectId, Reason, ReasonCode, SessionId, Shortfall,
    SliceOutcome, TaskId, TaskStatus, WaitId, WaitRequest, WorkspaceId,
    rules::{fault_delay, outage_delay},
};

/// A worker's right to advance an execution, its session and its workspace.
#[derive(Clone, Debug, Default)]
pub(crate) struct Lease {
    pub(crate) execution: ExecutionId,
    /// No two leases ever have the same, and a later one's is larger.
    pub(crate) fence: i64,
    pub(crate) project: ProjectId,
    pub(crate) session: SessionId,
    /// As it was at the claim. An execution without one can get one during its slice.
    pub(crate) task: Option<TaskId>,
    pub(crate) is_subagent: bool,
    pub(crate) workspace: WorkspaceId,
    pub(crate) host: HostId,
    pub(crate) agent: Arc<str>,
}

/// How a slice ended.
#[derive(Debug)]
pub(crate) enum Release {
    Continue,
    /// An outside client may claim it now.
    Offer,
    /// For the waits that are open already.
    Wait,
    OutOfBudget(Shortfall),
    /// No model can be reached. `retry_after` is the provider's own wish.
    Outage {
        cause: String,
        retry_after: Option<Duration>,
    },
    /// `work` is what a task's execution submits.
    Done {
        output: String,
        work: Option<Box<Work>>,
        /// How soon the journal is to be read for things to remember.
        extract_after: Option<Duration>,
    },
    Failed(Reason),
    /// It broke off for a cause that may pass, and is tried again after a delay.
    Fault(String),
}

impl Ledger {
    /// Fails if the lease is no longer held.
    pub(crate) async fn confirm(&self, lease: &Lease) -> Result<()> {
        self.holder(lease).await.map(drop)
    }

    pub(crate) async fn release(&self, worker: &Worker, lease: &Lease, release: &Release) -> Result<()> {
        if let Release::Done { output, work: None, extract_after } = release {
            let finish = Finish {
                lease: lease.clone(),
                worker: worker.name.clone(),
                output: output.clone(),
                extract_after: *extract_after,
            };
            if self.finishes.write(finish.into()).await? {
                return Ok(());
            }
        }
        self.release_alone(worker, lease, release).await
    }

    pub(super) async fn release_alone(
        &self,
        worker: &Worker,
        lease: &Lease,
        release: &Release,
    ) -> Result<()> {
        let mut tx = self.begin().await?;
        if let Release::Done { work: Some(work), .. } = release {
            tx.store_pack(lease.workspace, &work.pack).await?;
        }
        let mut task = tx.lock_task_of(lease.execution).await?;
        tx.lock_session(lease.session).await?;
        let execution = tx.lock_leased(lease).await?;
        let mut slice = SliceEnd { tx: &mut tx, worker, execution: &execution, task: task.as_mut() };
        let budget_wait = WaitId::generate();
        match release {
            // What came in during the last step must be heard before the execution parks or ends.
            Release::Wait | Release::Offer | Release::Done { .. } if execution.has_mail => {
                slice.go_on().await?
            }
            Release::Done { work: None, .. } if execution.task_id.is_some() => slice.go_on().await?,
            Release::Offer => {
                slice
                    .unlease(ExecutionStatus::Ready, Some(super::offers::unclaimed()), Duration::ZERO, false)
                    .await?;
                tx.open_offer(execution.id).await?;
            }
            Release::Continue => slice.go_on().await?,
            Release::Wait => slice.park().await?,
            Release::OutOfBudget(shortfall) => {
                slice.park_for(budget_wait, WaitRequest::Budget(shortfall.clone())).await?
            }
            Release::Outage { cause, retry_after } => slice.sit_out(cause, *retry_after).await?,
            Release::Done { output, work, extract_after } => {
                slice.finish(output, work.as_deref()).await?;
                if let Some(after) = extract_after {
                    tx.queue_extraction(lease, *after).await?;
                }
            }
            Release::Failed(reason) => slice.fail(reason.clone()).await?,
            Release::Fault(cause) => slice.try_later(cause).await?,
        }
        tx.commit().await?;
        if matches!(release, Release::OutOfBudget(_)) {
            // A top-up since the check found no wait to end.
            self.release_if_funded(budget_wait, lease.execution).await?;
        }
        Ok(())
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
        if self.is_paused().await? {
            return self.wait_for(WaitRequest::Pause.reason(), false).await;
        }
        self.tx.hint(Topic::Work);
        self.unlease(ExecutionStatus::Ready, self.execution.reason_while_ready(), Duration::ZERO, false).await
    }

    /// A pause keeps the mail flag raised, so only then is there any need to look.
    async fn is_paused(&mut self) -> Result<bool> {
        Ok(self.execution.has_mail
            && self
                .tx
                .open_waits(self.execution.id)
                .await?
                .iter()
                .any(|wait| wait.request == WaitRequest::Pause))
    }

    async fn park(&mut self) -> Result<()> {
        match self.tx.open_waits(self.execution.id).await?.first() {
            Some(wait) => self.wait_for(wait.request.reason(), false).await,
            None => self.try_later("The agent paused with nothing to wait for.").await,
        }
    }

    async fn park_for(&mut self, id: WaitId, request: WaitRequest) -> Result<()> {
        let is_outage = matches!(request, WaitRequest::Retry { .. });
        let reason = if self.is_paused().await? { WaitRequest::Pause.reason() } else { request.reason() };
        self.tx.open_wait(self.execution, &OpenWait { id, call_id: None, request }).await?;
        self.wait_for(reason, is_outage).await
    }

    async fn wait_for(&mut self, reason: Reason, is_fault: bool) -> Result<()> {
        self.unlease(ExecutionStatus::Waiting, Some(reason), Duration::ZERO, is_fault).await
    }

    async fn sit_out(&mut self, cause: &str, retry_after: Option<Duration>) -> Result<()> {
        let Some(usual) = outage_delay(self.execution.faults) else {
            return self.fail(ReasonCode::ModelUnavailable.because(cause)).await;
        };
        let seconds = retry_after.unwrap_or(usual).as_secs().max(1).try_into().unwrap_or(u32::MAX);
        self.park_for(WaitId::generate(), WaitRequest::Retry { cause: cause.to_owned(), seconds }).await
    }

    async fn try_later(&mut self, cause: &str) -> Result<()> {
        let Some(delay) = fault_delay(self.execution.faults) else {
            return self.fail(ReasonCode::RepeatedFaults.because(cause)).await;
        };
        if self.is_paused().await? {
            return self.wait_for(WaitRequest::Pause.reason(), true).await;
        }
        let reason = ReasonCode::Retrying
            .because(format!("Trying again in {}: {cause}", humantime::format_duration(delay)));
        self.unlease(ExecutionStatus::Ready, Some(reason), delay, true).await
    }

    /// A task's work is submitted only when that of all its children is in it.
    async fn finish(&mut self, output: &str, work: Option<&Work>) -> Result<()> {
        if let Some(subagent) = self.tx.unreported_subagent(self.execution.id).await? {
            return self.park_for(WaitId::generate(), subagent).await;
        }
        if let Some(task) = &self.task {
            let rest = sqlx::query!(
                r#"select array(select id from tasks where parent_id = $1 and status not in ('DONE', 'CANCELLED')) as "children!: Vec<TaskId>",
                          exists (select from merges where task_id = $1 and conflicts is null) as "has_merges!""#,
                task.id.0,
            );
            let rest = rest.fetch_one(&mut *self.tx.db).await?;
            if !rest.children.is_empty() {
                return self.park_for(WaitId::generate(), WaitRequest::Tasks { tasks: rest.children }).await;
            }
            if rest.has_merges {
                return self.go_on().await;
            }
        }
        self.announce(SliceOutcome::Done);
        let ending = Ending { status: ExecutionStatus::Done, reason: None, output: Some(output.to_owned()) };
        self.tx.end_execution(self.execution, ending).await?;
        match self.task.as_mut().zip(work) {
            Some((task, work)) => self.tx.submit(task, self.execution.id, work).await,
            None => Ok(()),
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

    /// The worker outlived the slice, so it was not this execution that crashed others.
    async fn unlease(
        &mut self,
        status: ExecutionStatus,
        reason: Option<Reason>,
        delay: Duration,
        is_fault: bool,
    ) -> Result<()> {
        sqlx::query!(
            "update executions
             set status = $2, reason = $3, worker_id = null, ready_at = clock_timestamp() + make_interval(secs => $4),
                 faults = faults + $5::bool::int, was_interrupted = was_interrupted or $5, crashes = 0, may_run = auto_resume
             where id = $1",
            self.execution.id.0,
            status as _,
            reason as _,
            delay.as_secs_f64(),
            is_fault,
        )
        .execute(&mut *self.tx.db)
        .await?;
        let (outcome, task_status) = match status {
            ExecutionStatus::Waiting => (SliceOutcome::Waiting, TaskStatus::Waiting),
            _ => (SliceOutcome::ContinuationRequired, TaskStatus::Active),
        };
        self.announce(outcome);
        self.set_task(task_status, reason).await
    }
}
