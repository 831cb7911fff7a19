//! What a submission needs next, decided from all that is known of it, and the verbs by which people add to that.

use super::{Caller, Ledger, Result, gates, tasks::LockedTask, tx::Tx};
use crate::domain::{
    Actor, Duty, Gate, GateStatus, Happened, JobKind, NewReview, Power, ReasonCode, Refusal, ReviewId,
    Submission, SubmissionId, SubmissionStatus, TaskStatus, Verdict, prompt,
    rules::{Judgement, Standing, judge, may_review},
};

fn names(gates: &[Gate], status: GateStatus) -> String {
    gates.iter().filter(|gate| gate.status == status).map(|gate| &*gate.name).collect::<Vec<_>>().join(", ")
}

impl Tx<'_> {
    /// Moves an undecided submission on, as far as it can go. The task must have no job.
    pub(super) async fn advance(&mut self, task: &mut LockedTask, submission: SubmissionId) -> Result<()> {
        let gates = gates::latest(&mut *self.db, submission).await?;
        let said = sqlx::query!(
            r#"select exists (select from reviews where submission_id = $1 and verdict = 'APPROVED') as "is_approved!", completed_by
               from submissions where id = $1"#,
            submission.0,
        );
        let said = said.fetch_one(&mut *self.db).await?;
        let unmet = self.unmet_dependency(task.id).await?;
        let standing = Standing {
            gates: &gates.iter().map(|gate| (gate.kind, gate.status)).collect::<Vec<_>>(),
            is_approved: said.is_approved,
            is_completed: said.completed_by.is_some(),
            has_unmet_dependencies: unmet.is_some(),
            repair_rounds_used: task.repair_rounds,
        };
        let (status, reason) = match judge(&task.contract, standing) {
            Judgement::RunChecks => {
                self.add_job(JobKind::Gates, task, submission).await?;
                (SubmissionStatus::Checking, ReasonCode::Checking.because("The checks are running."))
            }
            failed @ (Judgement::Repair | Judgement::OutOfRounds) => {
                self.abort_gates(task, submission, "Not run, because another gate failed.").await?;
                self.set_submission(submission, SubmissionStatus::ChecksFailed).await?;
                if failed == Judgement::OutOfRounds {
                    let message = format!(
                        "No repair rounds are left, and these checks fail: {}.",
                        names(&gates, GateStatus::Failed)
                    );
                    return self
                        .set_status(
                            task,
                            TaskStatus::Blocked,
                            Some(ReasonCode::ChecksFailed.because(message)),
                        )
                        .await;
                }
                task.repair_rounds += 1;
                return self.put_to_work(task, &[prompt::checks_failed(&gates)]).await;
            }
            Judgement::GateError => {
                let cause =
                    gates.iter().find(|gate| gate.status == GateStatus::Error).map(|gate| &*gate.output);
                return self.block(task, ReasonCode::GateError.because(cause.unwrap_or_default())).await;
            }
            Judgement::AwaitGate => {
                let message = format!("Waiting for the result of: {}.", names(&gates, GateStatus::Pending));
                (SubmissionStatus::Checking, ReasonCode::AwaitingGate.because(message))
            }
            Judgement::Review => {
                let checks = if gates.is_empty() { "There are no checks" } else { "The checks passed" };
                (
                    SubmissionStatus::AwaitingReview,
                    ReasonCode::AwaitingReview.because(format!("{checks}. The change needs a review.")),
                )
            }
            Judgement::Complete => (
                SubmissionStatus::AwaitingCompletion,
                ReasonCode::AwaitingCompletion.because("It is ready, and waits to be completed."),
            ),
            Judgement::AwaitDependencies => {
                let message = unmet.as_ref().map(|unmet| unmet.describe()).unwrap_or_default();
                (SubmissionStatus::Delivering, ReasonCode::Dependencies.because(message))
            }
            Judgement::Deliver => {
                (SubmissionStatus::Delivering, self.begin_delivery(task, submission).await?)
            }
        };
        self.set_submission(submission, status).await?;
        match unmet.filter(|unmet| unmet.is_cancelled) {
            Some(lost) => self.block(task, ReasonCode::DependencyCancelled.because(lost.describe())).await,
            None => self.set_status(task, TaskStatus::InReview, Some(reason)).await,
        }
    }

    pub(super) async fn complete(&mut self, task: &mut LockedTask, actor: &Actor) -> Result<()> {
        task.contract.entitle(actor, Duty::Complete)?;
        let submission = match self.live_submission(task).await? {
            Some((submission, SubmissionStatus::AwaitingCompletion)) => submission,
            _ if !task.contract.manual_completion => {
                let message = "The task is IN_REVIEW, and its contract has it complete by itself.".to_owned();
                return Err(Refusal::Conflict { code: "completes_by_itself", message }.into());
            }
            other => {
                let status = other.map_or(SubmissionStatus::Withdrawn, |(_, status)| status);
                return Err(Refusal::wrong_state("task's submission", status, "be completed").into());
            }
        };
        self.refuse_unknown_calls(task).await?;
        if let Some(unmet) = self.unmet_dependency(task.id).await? {
            return Err(unmet.refusal().into());
        }
        sqlx::query!("update submissions set completed_by = $2 where id = $1", submission.0, actor.name)
            .execute(&mut *self.db)
            .await?;
        self.emit(task.subject(), Happened::Completed { submission_id: submission });
        self.advance(task, submission).await
    }

    async fn refuse_unknown_calls(&mut self, task: &LockedTask) -> Result<()> {
        if self.has_unknown_calls(task).await? {
            let message = "A call of this task has an UNKNOWN result. Reconcile it first.".to_owned();
            return Err(Refusal::Conflict { code: "unreconciled", message }.into());
        }
        Ok(())
    }

    /// Locks a submission's task on behalf of a caller. None if the request is a repeat.
    pub(super) async fn lock_submission_for(
        &mut self,
        caller: &Caller,
        id: SubmissionId,
    ) -> Result<Option<(LockedTask, SubmissionStatus)>> {
        let found = sqlx::query!("select project_id, task_id from submissions where id = $1", id.0);
        let found = found.fetch_optional(&mut *self.db).await?.ok_or(Refusal::NotFound("submission"))?;
        caller.actor.sees(found.project_id, "submission")?;
        let Some(task) = self.lock_task_for(caller, found.task_id).await? else { return Ok(None) };
        let status = sqlx::query_scalar!("select status from submissions where id = $1", id.0)
            .fetch_one(&mut *self.db)
            .await?;
        Ok(Some((task, status)))
    }
}

impl Ledger {
    pub(crate) async fn review(
        &self,
        caller: &Caller,
        id: SubmissionId,
        new: &NewReview,
    ) -> Result<Submission> {
        let actor = &caller.actor;
        actor.require(Power::Judge, "review a submission")?;
        new.validate()?;
        let mut tx = self.begin_as(actor).await?;
        if let Some((mut task, status)) = tx.lock_submission_for(caller, id).await? {
            task.contract.entitle(actor, Duty::Review)?;
            may_review(status, new.verdict)?;
            let on_lines = super::line_comments::quoted(&mut *tx.db, actor, id, &new.comments).await?;
            let comment = new.comment.as_deref().filter(|comment| !comment.trim().is_empty());
            sqlx::query!(
                "insert into reviews (id, submission_id, verdict, comment, reviewer, comments) values ($1, $2, $3, $4, $5, $6::text::json)",
                ReviewId::generate().0,
                id.0,
                new.verdict as _,
                comment,
                actor.name,
                super::codec::to_json(&on_lines),
            )
            .execute(&mut *tx.db)
            .await?;
            tx.emit(task.subject(), Happened::Reviewed { submission_id: id, verdict: new.verdict });
            match new.verdict {
                Verdict::Approved => {
                    tx.refuse_unknown_calls(&task).await?;
                    tx.advance(&mut task, id).await?;
                }
                Verdict::ChangesRequested => {
                    tx.rework(&mut task, &[prompt::changes_requested(comment, &on_lines)]).await?
                }
            }
        }
        tx.commit().await?;
        self.submission(actor, id).await
    }
}
