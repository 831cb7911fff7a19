//! What a person can tell a task to do: start, take guidance, retry, cancel.

use super::{Caller, Ledger, Result, executions::Ending, tasks::LockedTask, tx::Tx};
use crate::domain::{
    Entry, ExecutionId, ExecutionStatus, Guidance, Happened, InputSource, Power, ReasonCode,
    SubmissionStatus, Task, TaskId, TaskStatus, prompt,
    rules::{TaskCommand, TaskMove, task_move},
};

impl Ledger {
    pub(crate) async fn start_task(&self, caller: &Caller, id: TaskId) -> Result<Task> {
        self.steer(caller, id, TaskCommand::Start, &[]).await
    }

    pub(crate) async fn guide_task(&self, caller: &Caller, id: TaskId, guidance: &Guidance) -> Result<Task> {
        guidance.validate()?;
        self.steer(
            caller,
            id,
            TaskCommand::Guide,
            &[Entry::input(InputSource::Guidance, guidance.text.as_str())],
        )
        .await
    }

    pub(crate) async fn retry_task(&self, caller: &Caller, id: TaskId) -> Result<Task> {
        self.steer(caller, id, TaskCommand::Retry, &[]).await
    }

    pub(crate) async fn cancel_task(&self, caller: &Caller, id: TaskId) -> Result<Task> {
        self.steer(caller, id, TaskCommand::Cancel, &[]).await
    }

    async fn steer(
        &self,
        caller: &Caller,
        id: TaskId,
        command: TaskCommand,
        guidance: &[Entry],
    ) -> Result<Task> {
        caller.actor.require(Power::Steer, "steer a task")?;
        let mut tx = self.begin_as(&caller.actor).await?;
        if let Some(mut task) = tx.lock_task_for(caller, id).await? {
            let next = task_move(task.status, command)?;
            if command == TaskCommand::Guide {
                tx.emit(task.subject(), Happened::GuidanceGiven);
            }
            tx.carry_out(&mut task, next, guidance).await?;
        }
        tx.commit().await?;
        self.task(&caller.actor, id).await
    }
}

impl Tx<'_> {
    async fn carry_out(&mut self, task: &mut LockedTask, next: TaskMove, guidance: &[Entry]) -> Result<()> {
        match next {
            TaskMove::Begin => self.put_to_work(task, ExecutionId::generate(), guidance).await,
            TaskMove::KeepGuidance => {
                self.lock_session(task.session_id).await?;
                self.write_journal(task.session_id, guidance).await
            }
            TaskMove::MailGuidance => {
                for (execution, entry) in task.execution_id.iter().zip(guidance) {
                    self.post_mail(*execution, entry).await?;
                }
                Ok(())
            }
            TaskMove::Rework => self.rework(task, ExecutionId::generate(), guidance).await,
            TaskMove::Unblock => self.unblock(task).await,
            TaskMove::Cancel => self.cancel(task).await,
        }
    }

    /// Gives the task a new execution, which hears `inputs` first. It must have no unfinished one.
    pub(super) async fn put_to_work(
        &mut self,
        task: &mut LockedTask,
        id: ExecutionId,
        inputs: &[Entry],
    ) -> Result<()> {
        self.add_execution(id, task.subject(), task.session_id, task.priority, inputs).await?;
        sqlx::query!(
            "update tasks set execution_id = $2, repair_rounds = $3 where id = $1",
            task.id.0,
            id.0,
            task.repair_rounds
        )
        .execute(&mut *self.db)
        .await?;
        task.execution_id = Some(id);
        self.set_status(task, TaskStatus::Active, None).await
    }

    /// Sends the task back to its agent at a person's word. Repair rounds bound what happens while
    /// nobody is looking, so their count starts again.
    pub(super) async fn rework(
        &mut self,
        task: &mut LockedTask,
        id: ExecutionId,
        inputs: &[Entry],
    ) -> Result<()> {
        let mut heard = Vec::from_iter(self.unheard_failure(task).await?);
        heard.extend_from_slice(inputs);
        self.set_aside_submission(task, SubmissionStatus::ChangesRequested).await?;
        task.repair_rounds = 0;
        self.put_to_work(task, id, &heard).await
    }

    /// The output of the checks that used up the repair rounds, which the agent has not been shown.
    async fn unheard_failure(&mut self, task: &LockedTask) -> Result<Option<Entry>> {
        match (task.reason.as_ref().map(|reason| reason.code), task.submission_id) {
            (Some(ReasonCode::ChecksFailed), Some(submission)) => {
                Ok(Some(prompt::checks_failed(&super::gates::latest(&mut *self.db, submission).await?)))
            }
            _ => Ok(None),
        }
    }

    async fn unblock(&mut self, task: &mut LockedTask) -> Result<()> {
        match (self.live_submission(task).await?, task.reason.clone()) {
            (Some((submission, SubmissionStatus::Checking)), _) => {
                self.begin_checking(task, submission, None).await
            }
            (Some((submission, _)), _) => self.begin_delivery(task, submission).await,
            (None, reason) => {
                let interruption = reason.filter(|reason| reason.code != ReasonCode::ChecksFailed);
                let inputs = Vec::from_iter(interruption.as_ref().map(prompt::retry));
                self.rework(task, ExecutionId::generate(), &inputs).await
            }
        }
    }

    async fn cancel(&mut self, task: &mut LockedTask) -> Result<()> {
        let reason = ReasonCode::Cancelled.because(format!("Cancelled by {}.", self.actor_or_daemon()));
        if let Some(execution) = task.execution_id {
            self.lock_session(task.session_id).await?;
            let execution = self.lock_execution(execution).await?;
            if !execution.status.is_finished() {
                let ending =
                    Ending { status: ExecutionStatus::Cancelled, reason: Some(reason.clone()), output: None };
                self.end_execution(&execution, ending).await?;
            }
        }
        self.set_aside_submission(task, SubmissionStatus::Withdrawn).await?;
        self.set_status(task, TaskStatus::Cancelled, Some(reason)).await
    }
}
