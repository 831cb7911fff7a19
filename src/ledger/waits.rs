//! Opening, answering and closing waits.

use std::ops::RangeInclusive;

use uuid::Uuid;

use super::{
    Caller, Ledger, Result, Topic,
    executions::LockedExecution,
    tasks::LockedTask,
    tx::{Subject, Tx},
};
use crate::domain::{
    Actor, Answer, Entry, ExecutionId, ExecutionStatus, Happened, InvocationStatus, NewAnswer, Page, Power,
    Reason, Reconciled, Refusal, TaskId, TaskStatus, Wait, WaitId, WaitQuery, WaitRequest, WaitStatus,
    Window, ids_from,
};

impl Ledger {
    /// Giving the same answer again changes nothing.
    pub(crate) async fn answer_wait(&self, caller: &Caller, id: WaitId, new: &NewAnswer) -> Result<Wait> {
        let actor = &caller.actor;
        actor.require(Power::Judge, "answer an approval or reconcile a call")?;
        let mut tx = self.begin_as(actor).await?;
        let wait =
            sqlx::query!("select project_id, execution_id, task_id, request from waits where id = $1", id.0);
        let wait = wait.fetch_optional(&mut *tx.db).await?.ok_or(Refusal::NotFound("wait"))?;
        actor.sees(wait.project_id, "wait")?;
        let answer = new.to(&wait.request)?;
        if tx.seen_before(caller, wait.project_id, id.0).await?.is_none() {
            let (mut task, execution) = tx.lock_owners(wait.task_id, wait.execution_id).await?;
            let now = sqlx::query!("select status, answer from waits where id = $1", id.0)
                .fetch_one(&mut *tx.db)
                .await?;
            match (now.status, now.answer) {
                (WaitStatus::Open, _) => {
                    tx.answer(task.as_mut(), &execution, id, &wait.request, answer).await?
                }
                (_, Some(earlier)) if earlier.agrees_with(&answer) => {}
                (status, _) => {
                    return Err(Refusal::wrong_state("wait", status, "take a different answer").into());
                }
            }
        }
        tx.commit().await?;
        self.wait(actor, id).await
    }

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
            "select id, kind, status, request, answer, answered_by, execution_id, task_id, created_at, closed_at
             from waits
             where id between $1 and $2 and ($3::uuid is null or project_id = $3) and ($4::uuid is null or task_id = $4)
               and ($5::text is null or status = $5) and (created_at, id) > ($6, $7)
             order by created_at, id limit $8",
            ids.start(),
            ids.end(),
            actor.project as _,
            query.task as _,
            query.status as _,
            after_at,
            after_id,
            window.rows(),
        );
        Ok(waits.fetch_all(&mut *self.filtered_read().await?).await?)
    }
}

impl Tx<'_> {
    /// An execution's lock guards its waits and invocations too.
    pub(super) async fn lock_owners(
        &mut self,
        task: Option<TaskId>,
        execution: ExecutionId,
    ) -> Result<(Option<LockedTask>, LockedExecution)> {
        let task = match task {
            Some(task) => Some(self.lock_task(task).await?),
            None => None,
        };
        Ok((task, self.lock_execution(execution).await?))
    }

    pub(super) async fn open_wait(
        &mut self,
        owner: Subject,
        id: WaitId,
        request: &WaitRequest,
    ) -> Result<()> {
        let kind = request.kind();
        sqlx::query!(
            "insert into waits (id, project_id, execution_id, task_id, kind, status, needs_person, invocation_id, request)
             values ($1, $2, $3, $4, $5, 'OPEN', $6, $7, $8)",
            id.0,
            owner.project as _,
            owner.execution as _,
            owner.task as _,
            kind as _,
            kind.needs_person(),
            request.invocation().0,
            request as _,
        )
        .execute(&mut *self.db)
        .await?;
        if matches!(request, WaitRequest::Process { .. }) {
            self.hint(Topic::Leases);
        }
        self.emit(owner, Happened::WaitOpened { wait_id: id, kind });
        Ok(())
    }

    /// Closes an open wait and wakes its execution.
    pub(super) async fn answer(
        &mut self,
        task: Option<&mut LockedTask>,
        execution: &LockedExecution,
        wait: WaitId,
        request: &WaitRequest,
        answer: Answer,
    ) -> Result<()> {
        if let Answer::Reconciliation { outcome, .. } = answer {
            let status = match outcome {
                Reconciled::Retry if execution.status.is_finished() => {
                    return Err(
                        Refusal::wrong_state("execution", execution.status, "run the call again").into()
                    );
                }
                Reconciled::Succeeded => InvocationStatus::Succeeded,
                Reconciled::Failed | Reconciled::Retry => InvocationStatus::Failed,
            };
            self.settle_invocation(request.invocation(), status).await?;
        }
        sqlx::query!(
            "update waits set status = 'ANSWERED', answer = $2, answered_by = $3, closed_at = now() where id = $1",
            wait.0,
            answer as _,
            self.actor,
        )
        .execute(&mut *self.db)
        .await?;
        self.emit(execution.subject(), Happened::WaitClosed { wait_id: wait, status: WaitStatus::Answered });
        if execution.status.is_finished() {
            // A delivery may be what was held up.
            self.hint(Topic::Jobs);
            return Ok(());
        }
        self.post_mail(execution.id, &Entry::WaitAnswered { wait, answer }).await?;
        if execution.status == ExecutionStatus::Waiting {
            sqlx::query!(
                "update executions set status = 'READY', reason = null, ready_at = now() where id = $1",
                execution.id.0
            )
            .execute(&mut *self.db)
            .await?;
            self.hint(Topic::Work);
            if let Some(task) = task {
                self.set_status(task, TaskStatus::Active, None).await?;
            }
        }
        Ok(())
    }

    /// What an unknown call did still matters once its execution is over, so those waits stay open.
    pub(super) async fn cancel_waits(&mut self, execution: &LockedExecution) -> Result<()> {
        let cancelled = sqlx::query_scalar!(
            "update waits set status = 'CANCELLED', closed_at = now()
             where execution_id = $1 and status = 'OPEN' and kind <> 'RECONCILIATION' returning id",
            execution.id.0,
        );
        for wait_id in cancelled.fetch_all(&mut *self.db).await? {
            self.emit(execution.subject(), Happened::WaitClosed { wait_id, status: WaitStatus::Cancelled });
        }
        Ok(())
    }

    /// The open wait that says most about why an execution is parked.
    pub(super) async fn reason_to_wait(&mut self, execution: ExecutionId) -> Result<Option<Reason>> {
        let request = sqlx::query_scalar!(
            "select request from waits where execution_id = $1 and status = 'OPEN'
             order by needs_person desc, created_at limit 1",
            execution.0,
        );
        Ok(request.fetch_optional(&mut *self.db).await?.map(|request| request.reason()))
    }
}
