//! From an accepted submission to a task that is DONE.

use super::{Job, Ledger, Result, tasks::LockedTask, tx::Tx};
use crate::domain::{Happened, JobKind, ReasonCode, SubmissionId, SubmissionStatus, TaskStatus, branch_name};

impl Tx<'_> {
    /// For a submission whose gates have passed and whose review, if it needs one, is approved.
    pub(super) async fn begin_delivery(
        &mut self,
        task: &mut LockedTask,
        submission: SubmissionId,
    ) -> Result<()> {
        let facts = sqlx::query!(
            r#"select s.repo is not null as "has_repo!", w.host_id,
                      (select count(branch) from submissions where task_id = $2 and id <> $3) as "earlier_deliveries!"
               from sessions s join workspaces w on w.id = s.workspace_id where s.id = $1"#,
            task.session_id.0,
            task.id.0,
            submission.0,
        );
        let facts = facts.fetch_one(&mut *self.db).await?;
        let branch = facts.has_repo.then(|| branch_name(task.id, &task.title, facts.earlier_deliveries));
        sqlx::query!("update submissions set branch = $2 where id = $1", submission.0, branch)
            .execute(&mut *self.db)
            .await?;
        self.set_submission(submission, SubmissionStatus::Delivering).await?;
        self.add_job(JobKind::Delivery, task, submission, Some(facts.host_id)).await?;
        let reason = match branch {
            _ if self.has_unknown_calls(task).await? => ReasonCode::Reconciliation
                .because("It completes once its call with an UNKNOWN result is reconciled."),
            Some(branch) => ReasonCode::Delivering.because(format!("Pushing the branch {branch}.")),
            None => ReasonCode::Delivering.because("Completing; there is no repository to deliver to."),
        };
        self.set_status(task, TaskStatus::InReview, Some(reason)).await
    }

    pub(super) async fn has_unknown_calls(&mut self, task: &LockedTask) -> Result<bool> {
        let unknown = sqlx::query_scalar!(
            r#"select exists (
                   select from executions e join invocations i on i.execution_id = e.id
                   where e.task_id = $1 and i.ended_at is null and i.status = 'UNKNOWN') as "unknown!""#,
            task.id.0,
        );
        Ok(unknown.fetch_one(&mut *self.db).await?)
    }
}

impl Ledger {
    /// The remote shows the job's commit on its branch.
    pub(crate) async fn finish_delivery(&self, job: &Job) -> Result<()> {
        let mut tx = self.begin().await?;
        let (mut task, _) = tx.lock_job(&job.lease).await?;
        let submission_id = job.lease.submission;
        tx.end_job(&task).await?;
        tx.set_submission(submission_id, SubmissionStatus::Accepted).await?;
        if let Some(branch) = job.branch.clone() {
            tx.emit(
                task.subject(),
                Happened::Delivered { submission_id, branch, commit: job.commit.clone() },
            );
        }
        tx.set_status(&mut task, TaskStatus::Done, None).await?;
        sqlx::query!("update tasks set branch = $2 where id = $1", task.id.0, job.branch)
            .execute(&mut *tx.db)
            .await?;
        tx.commit().await
    }
}
