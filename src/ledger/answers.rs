//! Answers from outside: a person's to a wait, and a signal to a task.

use serde_json::Value;

use super::{Caller, Ledger, Result, codec::to_json, executions::LockedExecution, tasks::LockedTask, tx::Tx};
use crate::domain::{
    Actor, Answer, Duty, Happened, InvocationStatus, NewAnswer, Power, Reconciled, Refusal, Task, TaskId,
    Wait, WaitId, WaitRequest, field,
    rules::{TaskCommand, task_move},
};

/// Signals that nothing takes must not pile up without end.
const MAX_KEPT_SIGNALS: i64 = 1000;

impl Ledger {
    /// Giving the same answer again changes nothing.
    pub(crate) async fn answer_wait(&self, caller: &Caller, id: WaitId, new: &NewAnswer) -> Result<Wait> {
        let actor = &caller.actor;
        actor.require(Power::Steer, "answer a wait")?;
        self.wait(actor, id).await?;
        let mut tx = self.begin_as(actor).await?;
        let found = sqlx::query!("select project_id, execution_id, request from waits where id = $1", id.0);
        let found = found.fetch_optional(&mut *tx.db).await?.ok_or(Refusal::NotFound("wait"))?;
        actor.sees(found.project_id, "wait")?;
        actor
            .require(found.request.power(), &format!("answer this wait of kind {}", found.request.kind()))?;
        let answer = new.to(&found.request)?;
        if tx.seen_before(caller, found.project_id, id.0).await?.is_none() {
            let (mut task, execution) = tx.lock_with_task(found.execution_id).await?;
            match tx.open_waits(execution.id).await?.into_iter().find(|wait| wait.id == id) {
                Some(wait) => {
                    tx.act_on(actor, &execution, &wait.request, &answer).await?;
                    tx.answer(task.as_mut(), &execution, &wait, answer).await?;
                }
                None => {
                    let now = sqlx::query!("select status, answer from waits where id = $1", id.0)
                        .fetch_one(&mut *tx.db)
                        .await?;
                    if !now.answer.is_some_and(|earlier| earlier.agrees_with(&answer)) {
                        return Err(
                            Refusal::wrong_state("wait", now.status, "take a different answer").into()
                        );
                    }
                }
            }
        }
        tx.commit().await?;
        if matches!(found.request, WaitRequest::Budget(_)) {
            self.release_funded(found.project_id).await?;
        }
        self.wait(actor, id).await
    }

    /// Answers the task's wait for this signal, or keeps it for the next one.
    pub(crate) async fn signal(
        &self,
        caller: &Caller,
        id: TaskId,
        name: &str,
        value: &Value,
    ) -> Result<Task> {
        let actor = &caller.actor;
        actor.require(Power::Steer, "signal a task")?;
        field::line("name", name)?;
        let mut tx = self.begin_as(actor).await?;
        if let Some(mut task) = tx.lock_task_for(caller, id).await? {
            task_move(task.status, TaskCommand::Signal)?;
            let kept = sqlx::query_scalar!(
                r#"insert into signals (task_id, name, value, sent_by) values ($1, $2, $3::text::json, $4)
                   returning (select count(*) from signals where task_id = $1) as "kept!""#,
                id.0,
                name,
                to_json(value),
                actor.name,
            );
            let kept = kept.fetch_one(&mut *tx.db).await?;
            tx.emit(task.subject(), Happened::SignalSent { name: name.to_owned() });
            let is_taken = match task.execution_id {
                Some(execution) => {
                    let execution = tx.lock_execution(execution).await?;
                    tx.take_signal(Some(&mut task), &execution).await?
                }
                None => false,
            };
            if !is_taken && kept >= MAX_KEPT_SIGNALS {
                let message = format!("The task has {MAX_KEPT_SIGNALS} signals that no wait has taken.");
                return Err(Refusal::Conflict { code: "too_many_signals", message }.into());
            }
        }
        tx.commit().await?;
        self.task(actor, id).await
    }
}

impl Tx<'_> {
    /// What an answer changes besides its wait.
    async fn act_on(
        &mut self,
        actor: &Actor,
        execution: &LockedExecution,
        request: &WaitRequest,
        answer: &Answer,
    ) -> Result<()> {
        match (request, answer) {
            (WaitRequest::Reconciliation(call), Answer::Reconciliation { outcome, .. }) => {
                let contract = match execution.serves {
                    Some(task) => {
                        sqlx::query_scalar!("select contract from tasks where id = $1", task.0)
                            .fetch_one(&mut *self.db)
                            .await?
                    }
                    None => self.project_contract(execution.project_id).await?.unwrap_or_default(),
                };
                contract.entitle(actor, Duty::Reconcile)?;
                let status = match outcome {
                    Reconciled::Retry if execution.status.is_finished() => {
                        return Err(Refusal::wrong_state(
                            "execution",
                            execution.status,
                            "run the call again",
                        )
                        .into());
                    }
                    Reconciled::Succeeded => InvocationStatus::Succeeded,
                    Reconciled::Failed | Reconciled::Retry => InvocationStatus::Failed,
                };
                self.settle_invocation(call.invocation_id, status).await
            }
            (WaitRequest::Budget(shortfall), Answer::TopUp { added }) => {
                self.top_up(execution, shortfall.daily, *added).await
            }
            _ => Ok(()),
        }
    }

    /// Answers the execution's wait for a signal with the oldest that is kept for it, if there are both.
    /// Sending a signal and opening such a wait both end with this, under the execution's lock.
    pub(super) async fn take_signal(
        &mut self,
        task: Option<&mut LockedTask>,
        execution: &LockedExecution,
    ) -> Result<bool> {
        for wait in self.open_waits(execution.id).await? {
            let WaitRequest::Signal { name } = &wait.request else { continue };
            let kept = sqlx::query!(
                "delete from signals where id = (select min(id) from signals where task_id = $1 and name = $2) returning value, sent_by",
                execution.task_id as _,
                name,
            );
            if let Some(kept) = kept.fetch_optional(&mut *self.db).await? {
                self.answer(task, execution, &wait, Answer::Signal { name: name.clone(), value: kept.value })
                    .await?;
                sqlx::query!("update waits set answered_by = $2 where id = $1", wait.id.0, kept.sent_by)
                    .execute(&mut *self.db)
                    .await?;
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Text from a person answers the question that the agent has open. False if it has none.
    pub(super) async fn answer_question(
        &mut self,
        task: Option<&mut LockedTask>,
        execution: &LockedExecution,
        text: &str,
    ) -> Result<bool> {
        let waits = self.open_waits(execution.id).await?;
        let Some(question) = waits.iter().find(|wait| matches!(wait.request, WaitRequest::Question { .. }))
        else {
            return Ok(false);
        };
        self.answer(task, execution, question, Answer::Value { value: text.into() }).await?;
        Ok(true)
    }
}
