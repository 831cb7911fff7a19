//! What a person can tell a task to do.

use super::{
    Caller, Ledger, Result,
    executions::{Ending, NewRun},
    gates,
    tasks::LockedTask,
    tx::Tx,
};
use crate::domain::{
    Answer, Entry, ExecutionId, ExecutionStatus, Guidance, Happened, InputSource, Power, Reason, ReasonCode,
    Refusal, SubmissionStatus, Task, TaskId, TaskStatus, WaitRequest, prompt,
    rules::{TaskCommand, TaskMove, task_move},
};

impl Ledger {
    pub(crate) async fn guide_task(&self, caller: &Caller, id: TaskId, guidance: &Guidance) -> Result<Task> {
        guidance.validate()?;
        self.steer(caller, id, TaskCommand::Guide, &guidance.text).await
    }

    /// For the commands that carry no text.
    pub(crate) async fn command_task(
        &self,
        caller: &Caller,
        id: TaskId,
        command: TaskCommand,
    ) -> Result<Task> {
        self.steer(caller, id, command, "").await
    }

    async fn steer(&self, caller: &Caller, id: TaskId, command: TaskCommand, guidance: &str) -> Result<Task> {
        let actor = &caller.actor;
        match command {
            TaskCommand::Complete => actor.require(Power::Judge, "complete a task")?,
            _ => actor.require(Power::Steer, "steer a task")?,
        }
        let mut tx = self.begin_as(actor).await?;
        if let Some(mut task) = tx.lock_task_for(caller, id).await? {
            match task_move(task.status, command)? {
                TaskMove::Complete => tx.complete(&mut task, actor).await?,
                next => tx.carry_out(&mut task, next, guidance).await?,
            }
        }
        tx.commit().await?;
        self.task(actor, id).await
    }
}

impl Tx<'_> {
    pub(super) async fn carry_out(
        &mut self,
        task: &mut LockedTask,
        next: TaskMove,
        text: &str,
    ) -> Result<()> {
        let guidance = [Entry::input(InputSource::Guidance, text)];
        if !text.is_empty() {
            self.emit(task.subject(), Happened::GuidanceGiven);
        }
        match next {
            TaskMove::Begin => {
                sqlx::query!("update tasks set is_started = true where id = $1", task.id.0)
                    .execute(&mut *self.db)
                    .await?;
                task.is_started = true;
                self.reconsider(task).await
            }
            TaskMove::KeepGuidance => {
                self.lock_session(task.session_id).await?;
                self.write_journal(task.session_id, &guidance).await
            }
            TaskMove::MailGuidance => self.mail_guidance(task, text).await,
            TaskMove::Rework => self.rework(task, &guidance).await,
            TaskMove::Unblock => self.unblock(task).await,
            TaskMove::Pause => self.set_paused(task, true).await,
            TaskMove::Resume => self.set_paused(task, false).await,
            TaskMove::Cancel => self.cancel(task, &format!("Cancelled by {}.", self.actor_or_daemon())).await,
            TaskMove::Complete | TaskMove::Record => Ok(()),
        }
    }

    /// It answers an open question, and wakes an agent that has nothing left to do but wait for its
    /// children. Any other wait goes on, and the guidance is heard after it.
    async fn mail_guidance(&mut self, task: &mut LockedTask, text: &str) -> Result<()> {
        let Some(execution) = task.execution_id else { return Ok(()) };
        let execution = self.lock_execution(execution).await?;
        if self.answer_question(Some(task), &execution, text).await? {
            return Ok(());
        }
        self.post_mail(execution.id, &Entry::input(InputSource::Guidance, text)).await?;
        let waits = self.open_waits(execution.id).await?;
        match waits.iter().find(|wait| {
            wait.call_id.is_none()
                && matches!(wait.request, WaitRequest::Tasks { .. } | WaitRequest::Subagent { .. })
        }) {
            Some(idle) => self.answer(Some(task), &execution, idle, Answer::Released).await,
            None => Ok(()),
        }
    }

    pub(super) async fn put_to_work(&mut self, task: &mut LockedTask, inputs: &[Entry]) -> Result<()> {
        self.put_to_work_as(task, ExecutionId::generate(), inputs).await
    }

    /// Gives the task a new execution, which hears `inputs` first. It must have no unfinished one.
    async fn put_to_work_as(
        &mut self,
        task: &mut LockedTask,
        id: ExecutionId,
        inputs: &[Entry],
    ) -> Result<()> {
        let run = NewRun {
            id,
            project: task.project_id,
            session: task.session_id,
            task: Some(task.id),
            priority: task.priority,
            budget: task.budget_id,
            auto_resume: task.auto_resume,
        };
        self.add_execution(run, inputs).await?;
        sqlx::query!(
            "update tasks set execution_id = $2, repair_rounds = $3, auto_resume = $4, is_started = true where id = $1",
            task.id.0,
            id.0,
            task.repair_rounds,
            task.auto_resume,
        )
        .execute(&mut *self.db)
        .await?;
        task.execution_id = Some(id);
        self.set_status(task, TaskStatus::Active, run.reason_while_ready()).await?;
        if let (_, true) = self.heritage(task).await? {
            let execution = self.lock_execution(id).await?;
            self.follow_pause(Some(task), &execution, true).await?;
        }
        Ok(())
    }

    pub(super) async fn rework(&mut self, task: &mut LockedTask, inputs: &[Entry]) -> Result<()> {
        self.rework_as(task, ExecutionId::generate(), inputs).await
    }

    /// Sends the task back to its agent at a person's word. Repair rounds bound what happens while
    /// nobody is looking, so their count starts again.
    pub(super) async fn rework_as(
        &mut self,
        task: &mut LockedTask,
        id: ExecutionId,
        inputs: &[Entry],
    ) -> Result<()> {
        // An open dependency holds back a task's start and its end, but not the work between.
        let unmet = self.unmet_dependency(task.id).await?;
        if let Some(unmet) = unmet.filter(|unmet| unmet.is_cancelled || task.execution_id.is_none()) {
            return Err(unmet.refusal().into());
        }
        let mut heard = Vec::from_iter(self.unheard_failure(task).await?);
        heard.extend_from_slice(inputs);
        self.set_aside_submission(task, SubmissionStatus::ChangesRequested).await?;
        task.repair_rounds = 0;
        self.put_to_work_as(task, id, &heard).await
    }

    /// The output of the checks that used up the repair rounds, which the agent has not been shown.
    async fn unheard_failure(&mut self, task: &LockedTask) -> Result<Option<Entry>> {
        match (task.reason.as_ref().map(|reason| reason.code), task.submission_id) {
            (Some(ReasonCode::ChecksFailed), Some(submission)) => {
                Ok(Some(prompt::checks_failed(&gates::latest(&mut *self.db, submission).await?)))
            }
            _ => Ok(None),
        }
    }

    /// Stops whatever is under way, in such a way that `unblock` can go on from there.
    pub(super) async fn block(&mut self, task: &mut LockedTask, reason: Reason) -> Result<()> {
        self.stop_execution(task, &reason).await?;
        if let Some((submission, _)) = self.live_submission(task).await? {
            self.end_job(task).await?;
            self.abort_gates(task, submission, &reason.message).await?;
        }
        self.set_status(task, TaskStatus::Blocked, Some(reason)).await
    }

    pub(super) async fn unblock(&mut self, task: &mut LockedTask) -> Result<()> {
        if let Some(cancelled) = self.unmet_dependency(task.id).await?.filter(|unmet| unmet.is_cancelled) {
            return Err(cancelled.refusal().into());
        }
        match (self.live_submission(task).await?, task.reason.clone()) {
            (Some((submission, SubmissionStatus::Checking)), _) => {
                self.begin_checking(task, submission).await
            }
            (Some((submission, _)), _) => self.advance(task, submission).await,
            (None, reason) => {
                let interruption = reason.filter(|reason| reason.code != ReasonCode::ChecksFailed);
                self.rework(task, &Vec::from_iter(interruption.as_ref().map(prompt::retry))).await
            }
        }
    }

    async fn set_paused(&mut self, task: &mut LockedTask, is_paused: bool) -> Result<()> {
        if !is_paused && !task.is_paused {
            let (_, is_held_from_above) = self.heritage(task).await?;
            let cause = if is_held_from_above {
                "is paused with a task above it; resume that one"
            } else {
                "is not paused"
            };
            return Err(Refusal::Conflict {
                code: "not_paused",
                message: format!("The task is {} and {cause}.", task.status),
            }
            .into());
        }
        sqlx::query!("update tasks set is_paused = $2 where id = $1", task.id.0, is_paused)
            .execute(&mut *self.db)
            .await?;
        task.is_paused = is_paused;
        self.nudge(task.id, true).await?;
        self.reconsider(task).await
    }

    /// Its descendants follow, by nudges.
    pub(super) async fn cancel(&mut self, task: &mut LockedTask, why: &str) -> Result<()> {
        let reason = ReasonCode::Cancelled.because(why);
        self.stop_execution(task, &reason).await?;
        self.set_aside_submission(task, SubmissionStatus::Withdrawn).await?;
        self.set_status(task, TaskStatus::Cancelled, Some(reason)).await
    }

    pub(super) async fn stop_execution(&mut self, task: &LockedTask, reason: &Reason) -> Result<()> {
        let Some(execution) = task.execution_id else { return Ok(()) };
        self.lock_session(task.session_id).await?;
        let execution = self.lock_execution(execution).await?;
        if execution.status.is_finished() {
            return Ok(());
        }
        self.end_execution(
            &execution,
            Ending { status: ExecutionStatus::Cancelled, reason: Some(reason.clone()), output: None },
        )
        .await
    }
}
