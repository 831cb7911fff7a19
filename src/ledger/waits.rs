//! Opening, closing and reading waits. An execution's lock guards its waits.

use std::{ops::RangeInclusive, time::Duration};

use serde_json::json;
use uuid::Uuid;

use super::{Ledger, Result, Topic, executions::LockedExecution, tasks::LockedTask, tx::Tx};
use crate::domain::{
    Actor, Answer, Entry, ExecutionId, ExecutionStatus, Happened, InputSource, InvocationId, Page, Reason,
    Refusal, Shortfall, TaskId, TaskStatus, Wait, WaitId, WaitKind, WaitQuery, WaitRequest, WaitStatus,
    Window, ids_from, prompt,
};

#[derive(Clone, Debug)]
pub(super) struct OpenWait {
    pub(super) id: WaitId,
    pub(super) call_id: Option<InvocationId>,
    pub(super) request: WaitRequest,
}

impl Ledger {
    pub(crate) async fn wait(&self, actor: &Actor, id: WaitId) -> Result<Wait> {
        let found =
            self.find_waits(actor, id.0..=id.0, &WaitQuery::default(), Window::new(None, None)?).await?;
        Ok(found.into_iter().next().ok_or(Refusal::NotFound("wait"))?)
    }

    /// Oldest first.
    pub(crate) async fn waits(&self, actor: &Actor, query: &WaitQuery) -> Result<Page<Wait>> {
        let window = Window::new(query.limit, query.cursor.as_deref())?;
        let waits = self.find_waits(actor, ids_from(query.prefix.as_deref())?, query, window).await?;
        Ok(window.page(waits, |wait| (wait.created_at, wait.id.0)))
    }

    async fn find_waits(
        &self,
        actor: &Actor,
        ids: RangeInclusive<Uuid>,
        query: &WaitQuery,
        window: Window,
    ) -> Result<Vec<Wait>> {
        let (after_at, after_id) = window.after();
        let waits = sqlx::query_as!(
            Wait,
            "select id, kind, status, request, answer, answered_by, execution_id, task_id, deadline, created_at, closed_at
             from waits
             where id between $1 and $2 and ($3::uuid is null or project_id = $3) and ($4::uuid is null or task_id = $4)
               and ($5::text is null or status = $5) and (created_at, id) > ($6, $7)
               and ($9::text is null or task_id is not null or is_open_to(execution_id, $9))
             order by created_at, id limit $8",
            ids.start(),
            ids.end(),
            actor.project as _,
            query.task as _,
            query.status as _,
            after_at,
            after_id,
            window.rows(),
            actor.limited_to(),
        );
        Ok(waits.fetch_all(&mut *self.filtered_read().await?).await?)
    }

    /// Gives a wait the daemon's own answer, unless it has ended.
    pub(super) async fn end_wait(
        &self,
        id: WaitId,
        answer: impl FnOnce(&WaitRequest) -> Answer,
    ) -> Result<()> {
        let mut tx = self.begin().await?;
        let owner = sqlx::query_scalar!("select execution_id from waits where id = $1", id.0)
            .fetch_one(&mut *tx.db)
            .await?;
        let (mut task, execution) = tx.lock_with_task(owner).await?;
        if let Some(wait) = tx.open_waits(owner).await?.into_iter().find(|wait| wait.id == id) {
            tx.answer(task.as_mut(), &execution, &wait, answer(&wait.request)).await?;
        }
        tx.commit().await
    }

    /// Ends some of the waits whose deadline has passed, and says how long until the next.
    pub(crate) async fn pass_deadlines(&self) -> Result<Option<Duration>> {
        let next = sqlx::query!(
            r#"select id, extract(epoch from deadline - now())::float8 as "seconds_left!"
               from waits where status = 'OPEN' and deadline is not null order by deadline limit 100"#
        );
        let mut time_left = None;
        for wait in next.fetch_all(&self.pool).await? {
            if wait.seconds_left > 0.0 {
                return Ok(Duration::try_from_secs_f64(wait.seconds_left).ok());
            }
            match self.end_wait(wait.id, WaitRequest::answer_at_deadline).await {
                Ok(()) => time_left = Some(Duration::ZERO),
                Err(error) => tracing::warn!(wait = %wait.id, %error, "a deadline was not acted on"),
            }
        }
        Ok(time_left)
    }
}

impl Tx<'_> {
    pub(super) async fn open_wait(&mut self, execution: &LockedExecution, wait: &OpenWait) -> Result<()> {
        let OpenWait { id, call_id, request } = wait;
        let kind = request.kind();
        sqlx::query!(
            "insert into waits (id, project_id, execution_id, task_id, kind, status, needs_person, call_id, invocation_id, request, deadline)
             values ($1, $2, $3, $4, $5, 'OPEN', $6, $7, $8, $9,
                     case when $11 then date_trunc('day', now(), 'UTC') + interval '24 hours'
                          else clock_timestamp() + make_interval(secs => $10) end)",
            id.0,
            execution.project_id.0,
            execution.id.0,
            execution.serves as _,
            kind as _,
            kind.needs_person(),
            call_id as _,
            request.invocation() as _,
            request as _,
            request.timeout().map(|timeout| timeout.as_secs_f64()),
            matches!(request, WaitRequest::Budget(Shortfall { daily: true, .. })),
        )
        .execute(&mut *self.db)
        .await?;
        match (request, execution.task_id) {
            (WaitRequest::Process { .. }, _) => self.hint(Topic::Leases),
            (WaitRequest::Subagent { .. }, _) => self.hint(Topic::Schedule),
            (WaitRequest::Tasks { .. }, Some(task)) => self.nudge(task, false).await?,
            _ if request.timeout().is_some() => self.hint(Topic::Schedule),
            _ => {}
        }
        if kind.needs_person() {
            self.tell_channel(execution, "wait", json!({"wait_id": id, "kind": kind, "request": request}))
                .await?;
        }
        self.emit(execution.subject(), Happened::WaitOpened { wait_id: *id, kind });
        Ok(())
    }

    /// The one that says most about why the execution is parked comes first.
    pub(super) async fn open_waits(&mut self, execution: ExecutionId) -> Result<Vec<OpenWait>> {
        let waits = sqlx::query_as!(
            OpenWait,
            "select id, call_id, request from waits where execution_id = $1 and status = 'OPEN'
             order by kind = 'PAUSE' desc, needs_person desc, kind = 'TIMER', created_at",
            execution.0,
        );
        Ok(waits.fetch_all(&mut *self.db).await?)
    }

    /// Closes an open wait, and with it the other waits of its call, and wakes its execution.
    pub(super) async fn answer(
        &mut self,
        task: Option<&mut LockedTask>,
        execution: &LockedExecution,
        wait: &OpenWait,
        answer: Answer,
    ) -> Result<()> {
        let closed = sqlx::query!(
            "update waits
             set status = case when id = $1 then $4 else 'CANCELLED' end, closed_at = now(),
                 answer = case when id = $1 then $5::json end, answered_by = case when id = $1 then $6 end
             where execution_id = $2 and status = 'OPEN' and (id = $1 or call_id = $3 and kind <> 'RECONCILIATION')
             returning id, status",
            wait.id.0,
            execution.id.0,
            wait.call_id as _,
            (if answer == Answer::Expired { WaitStatus::Expired } else { WaitStatus::Answered }) as _,
            Some(&answer).filter(|answer| **answer != Answer::Expired) as _,
            self.actor,
        );
        for row in closed.fetch_all(&mut *self.db).await? {
            self.emit(execution.subject(), Happened::WaitClosed { wait_id: row.id, status: row.status });
        }
        if execution.status.is_finished() {
            // A delivery may be what was held up.
            self.hint(Topic::Jobs);
            return Ok(());
        }
        match (wait.call_id, answer) {
            (Some(_), answer) => {
                self.post_mail(execution.id, &Entry::WaitAnswered { wait: wait.id, answer }).await?
            }
            (None, Answer::Tasks { tasks }) => {
                self.post_mail(execution.id, &Entry::input(InputSource::Daemon, prompt::task_news(&tasks)))
                    .await?;
            }
            (None, _) => {}
        }
        if execution.status == ExecutionStatus::Waiting {
            self.wake(task, execution).await?;
        }
        Ok(())
    }

    /// A wait that no call made holds back the whole execution, whatever else is answered.
    async fn wake(&mut self, task: Option<&mut LockedTask>, execution: &LockedExecution) -> Result<()> {
        let hold = self.open_waits(execution.id).await?.into_iter().find(|wait| wait.call_id.is_none());
        self.rest(task, execution, hold.map(|hold| hold.request.reason())).await
    }

    /// Makes an execution without a lease WAITING for `reason`, or else READY.
    pub(super) async fn rest(
        &mut self,
        task: Option<&mut LockedTask>,
        execution: &LockedExecution,
        reason: Option<Reason>,
    ) -> Result<()> {
        let (status, task_status, reason) = match reason {
            Some(reason) => (ExecutionStatus::Waiting, TaskStatus::Waiting, Some(reason)),
            None => (ExecutionStatus::Ready, TaskStatus::Active, execution.reason_while_ready()),
        };
        sqlx::query!(
            "update executions set status = $2, reason = $3, worker_id = null, ready_at = clock_timestamp() where id = $1",
            execution.id.0,
            status as _,
            reason as _,
        )
        .execute(&mut *self.db)
        .await?;
        if status == ExecutionStatus::Ready {
            self.hint(Topic::Work);
        }
        match task {
            Some(task) => self.set_status(task, task_status, reason).await,
            None => Ok(()),
        }
    }

    /// What an unknown call did still matters once its execution is over, so those waits stay open.
    pub(super) async fn cancel_waits(&mut self, execution: &LockedExecution) -> Result<()> {
        let cancelled = sqlx::query_scalar!(
            "update waits set status = 'CANCELLED', closed_at = now()
             where execution_id = $1 and status = 'OPEN' and kind <> $2 returning id",
            execution.id.0,
            WaitKind::Reconciliation as _,
        );
        for wait_id in cancelled.fetch_all(&mut *self.db).await? {
            self.emit(execution.subject(), Happened::WaitClosed { wait_id, status: WaitStatus::Cancelled });
        }
        Ok(())
    }

    /// Locks an execution, and before it its task.
    pub(super) async fn lock_with_task(
        &mut self,
        id: ExecutionId,
    ) -> Result<(Option<LockedTask>, LockedExecution)> {
        let task = self.lock_task_of(id).await?;
        let execution = self.lock_execution(id).await?;
        if execution.task_id != task.as_ref().map(|task| task.id) {
            return Err(super::LedgerError::Unavailable("the execution got a task just now".to_owned()));
        }
        Ok((task, execution))
    }

    pub(super) async fn lock_task_of(&mut self, execution: ExecutionId) -> Result<Option<LockedTask>> {
        let task = sqlx::query_scalar!(
            "select task_id from executions where id = $1 and parent_id is null",
            execution.0
        );
        let task: Option<TaskId> = task.fetch_optional(&mut *self.db).await?.flatten();
        match task {
            Some(task) => self.lock_task(task).await.map(Some),
            None => Ok(None),
        }
    }
}
