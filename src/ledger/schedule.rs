//! How a change to one task reaches its relatives.
//!
//! A verb locks one task, and leaves a nudge. Each nudge is later taken in a transaction of its own, which
//! compares one task with the facts around it and does what they call for. So no two tasks are locked in
//! opposite orders, a nudge too many is harmless, and the work follows the size of a change and not of the graph.

use super::{Ledger, Result, Topic, executions::LockedExecution, tasks::LockedTask, tx::Tx, waits::OpenWait};
use crate::domain::{
    Answer, ExecutionStatus, ReasonCode, SubmissionStatus, TaskBrief, TaskId, TaskStatus, WaitId, WaitRequest,
};

impl Ledger {
    /// Acts on one nudge. False if there was none.
    pub(crate) async fn follow_nudge(&self) -> Result<bool> {
        let mut tx = self.begin().await?;
        let nudge = sqlx::query!(
            "delete from nudges
             where id = (select id from nudges where not_before <= now() order by id limit 1 for update skip locked)
             returning id, task_id, spread"
        );
        let Some(nudge) = nudge.fetch_optional(&mut *tx.db).await? else { return Ok(false) };
        let followed = async {
            if nudge.spread {
                tx.spread(nudge.task_id).await?;
            } else {
                let mut task = tx.lock_task(nudge.task_id).await?;
                tx.reconsider(&mut task).await?;
            }
            tx.commit().await
        };
        if !super::unless_broken(followed.await, nudge.task_id, "schedule a task")? {
            sqlx::query!(
                "update nudges set not_before = now() + interval '1 minute' where id = $1",
                nudge.id
            )
            .execute(&self.pool)
            .await?;
        }
        Ok(true)
    }
}

impl Tx<'_> {
    pub(super) async fn nudge(&mut self, task: TaskId, spread: bool) -> Result<()> {
        sqlx::query!("insert into nudges (task_id, spread) values ($1, $2)", task.0, spread)
            .execute(&mut *self.db)
            .await?;
        self.hint(Topic::Schedule);
        Ok(())
    }

    async fn spread(&mut self, changed: TaskId) -> Result<()> {
        self.settle_edges(&[changed], None).await?;
        sqlx::query!(
            "with recursive below (id) as (
                 select id from tasks where parent_id = $1 and status not in ('DONE', 'CANCELLED')
                 union all
                 select t.id from below b join tasks t on t.parent_id = b.id where t.status not in ('DONE', 'CANCELLED')
             )
             insert into nudges (task_id, spread)
             select id, false from below union all select parent_id, false from tasks where id = $1 and parent_id is not null",
            changed.0,
        )
        .execute(&mut *self.db)
        .await?;
        self.hint(Topic::Schedule);
        Ok(())
    }

    /// Whether a task above this one is cancelled, and whether it or one above it is paused.
    pub(super) async fn heritage(&mut self, task: &LockedTask) -> Result<(bool, bool)> {
        if task.parent_id.is_none() {
            return Ok((false, task.is_paused));
        }
        let above = sqlx::query!(
            r#"with recursive above as (
                   select parent_id, status, is_paused from tasks where id = $1
                   union all select t.parent_id, t.status, t.is_paused from above a join tasks t on t.id = a.parent_id
               )
               select bool_or(status = 'CANCELLED') as "is_cancelled!", bool_or(is_paused) as "is_paused!" from above"#,
            task.parent_id as _,
        );
        let above = above.fetch_one(&mut *self.db).await?;
        Ok((above.is_cancelled, above.is_paused || task.is_paused))
    }

    /// Brings a task in line with its ancestors, its dependencies and its children.
    pub(super) async fn reconsider(&mut self, task: &mut LockedTask) -> Result<()> {
        if task.status.is_finished() {
            return Ok(());
        }
        let (is_orphaned, is_paused) = self.heritage(task).await?;
        if is_orphaned {
            return self.cancel(task, "Its parent was cancelled.").await;
        }
        let unmet = self.unmet_dependency(task.id).await?;
        if let Some(cancelled) = unmet.as_ref().filter(|unmet| unmet.is_cancelled) {
            return self.block(task, ReasonCode::DependencyCancelled.because(cancelled.describe())).await;
        }
        let was_blocked_by_one =
            task.reason.as_ref().is_some_and(|reason| reason.code == ReasonCode::DependencyCancelled);
        match (task.status, task.execution_id) {
            (_, None) => match unmet {
                _ if !task.is_started => {
                    self.set_status(
                        task,
                        TaskStatus::Planned,
                        Some(ReasonCode::NotStarted.because("It has not been started.")),
                    )
                    .await
                }
                Some(open) => {
                    self.set_status(
                        task,
                        TaskStatus::Planned,
                        Some(ReasonCode::Dependencies.because(open.describe())),
                    )
                    .await
                }
                None => self.put_to_work(task, &[]).await,
            },
            (TaskStatus::Blocked, _) if was_blocked_by_one => self.unblock(task).await,
            (TaskStatus::InReview, _) => match self.live_submission(task).await? {
                Some((submission, SubmissionStatus::Delivering)) if !self.has_job(task).await? => {
                    self.advance(task, submission).await
                }
                _ => Ok(()),
            },
            (TaskStatus::Active | TaskStatus::Waiting, Some(execution)) => {
                let locked = self.lock_execution(execution).await?;
                self.follow_pause(Some(task), &locked, is_paused).await?;
                let locked = self.lock_execution(execution).await?;
                self.report_awaited_tasks(task, &locked).await?;
                sqlx::query!(
                    "update executions set has_mail = true
                     where id = $1 and exists (select from merges where task_id = $2 and conflicts is null)",
                    execution.0,
                    task.id.0,
                )
                .execute(&mut *self.db)
                .await?;
                Ok(())
            }
            (TaskStatus::Planned | TaskStatus::Blocked | TaskStatus::Done | TaskStatus::Cancelled, _) => {
                Ok(())
            }
        }
    }

    /// Opens or ends the execution's PAUSE wait. A slice under way learns of it as it does of mail.
    pub(super) async fn follow_pause(
        &mut self,
        task: Option<&mut LockedTask>,
        execution: &LockedExecution,
        is_paused: bool,
    ) -> Result<()> {
        let pause =
            self.open_waits(execution.id).await?.into_iter().find(|wait| wait.request == WaitRequest::Pause);
        match pause {
            Some(pause) if !is_paused => self.answer(task, execution, &pause, Answer::Released).await,
            None if is_paused => {
                self.open_wait(
                    execution,
                    &OpenWait { id: WaitId::generate(), call_id: None, request: WaitRequest::Pause },
                )
                .await?;
                sqlx::query!("update executions set has_mail = true where id = $1", execution.id.0)
                    .execute(&mut *self.db)
                    .await?;
                if execution.status == ExecutionStatus::Running || execution.ready_at.is_none() {
                    return Ok(());
                }
                self.rest(task, execution, Some(WaitRequest::Pause.reason())).await
            }
            Some(_) | None => Ok(()),
        }
    }

    /// Ends a wait for tasks once they have all ended, or one is stuck that the agent has not heard of.
    /// A dependency that has been removed is no longer waited for, since no nudge would tell of its end.
    async fn report_awaited_tasks(
        &mut self,
        task: &mut LockedTask,
        execution: &LockedExecution,
    ) -> Result<()> {
        for wait in self.open_waits(execution.id).await? {
            let WaitRequest::Tasks { tasks } = &wait.request else { continue };
            // A dependency counts once its edge is settled, which is when its work has been handed on.
            let rows = sqlx::query!(
                r#"select t.id, t.title, t.status, t.reason, t.updated_at,
                          coalesce(t.parent_id = $2 and t.reported_at is distinct from t.updated_at, false) as "is_news!",
                          coalesce(t.parent_id = $2 and t.status not in ('DONE', 'CANCELLED'), false)
                              or exists (select from dependencies where task_id = $2 and depends_on = t.id and status = 'OPEN')
                              as "is_pending!"
                   from tasks t where t.id = any($1) order by t.created_at"#,
                tasks as _,
                task.id.0,
            );
            let rows = rows.fetch_all(&mut *self.db).await?;
            let is_stuck = |status| matches!(status, TaskStatus::Blocked | TaskStatus::Cancelled);
            let are_over = rows.iter().all(|row| !row.is_pending);
            if are_over || rows.iter().any(|row| row.is_news && is_stuck(row.status)) {
                let (ids, times): (Vec<_>, Vec<_>) = rows
                    .iter()
                    .filter(|row| row.is_news && is_stuck(row.status))
                    .map(|row| (row.id.0, row.updated_at))
                    .unzip();
                sqlx::query!(
                    "update tasks t set reported_at = r.at from unnest($1::uuid[], $2::timestamptz[]) as r (id, at) where t.id = r.id",
                    &ids,
                    &times,
                )
                .execute(&mut *self.db)
                .await?;
                let briefs = rows.into_iter().map(|row| TaskBrief {
                    id: row.id,
                    title: row.title,
                    status: row.status,
                    reason: row.reason,
                });
                return self
                    .answer(Some(task), execution, &wait, Answer::Tasks { tasks: briefs.collect() })
                    .await;
            }
        }
        Ok(())
    }
}
