//! From a submission that has all it needs to a task that is DONE.

use super::{Job, Ledger, Result, StoredPack, tasks::LockedTask, tx::Tx};
use crate::domain::{
    Commit, Delivery, Happened, JobKind, MergeSource, Reason, ReasonCode, SubmissionId, SubmissionStatus,
    TaskStatus, branch_name, prompt,
};

/// Where a job pushes its commit.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Destination {
    /// A child's work goes to its parent, and a task without a repository has no remote.
    Nowhere,
    Branch(String),
    DefaultBranch,
    /// From this branch.
    PullRequest(String),
}

/// A branch that has commits which the candidate lacks.
#[derive(Clone, Debug)]
pub(crate) struct MovedBranch {
    pub(crate) name: String,
    pub(crate) tip: Commit,
}

impl Tx<'_> {
    /// Queues the delivery, and says what the task is doing meanwhile.
    pub(super) async fn begin_delivery(
        &mut self,
        task: &LockedTask,
        submission: SubmissionId,
    ) -> Result<Reason> {
        let facts = sqlx::query!(
            r#"select repo, (select branch from submissions where id = $3),
                      (select min(branch) from submissions where task_id = $2) as first_branch,
                      (select count(branch) from submissions where task_id = $2 and id <> $3) as "earlier_deliveries!"
               from sessions where id = $1"#,
            task.session_id.0,
            task.id.0,
            submission.0,
        );
        let facts = facts.fetch_one(&mut *self.db).await?;
        let (branch, doing) = match (facts.repo.filter(|_| task.parent_id.is_none()), task.contract.delivery)
        {
            (None, _) => (None, "Completing.".to_owned()),
            (Some(repo), Delivery::Merge) => {
                let doing =
                    format!("Merging into {}.", repo.target.as_deref().unwrap_or("the default branch"));
                (repo.target, doing)
            }
            (Some(_), Delivery::PullRequest) => {
                let branch = facts.first_branch.unwrap_or_else(|| branch_name(task.id, &task.title, 0));
                let doing = format!("Pushing the branch {branch} for its pull request.");
                (Some(branch), doing)
            }
            (Some(_), Delivery::Branch) => {
                let branch = facts
                    .branch
                    .unwrap_or_else(|| branch_name(task.id, &task.title, facts.earlier_deliveries));
                let doing = format!("Pushing the branch {branch}.");
                (Some(branch), doing)
            }
        };
        sqlx::query!("update submissions set branch = $2 where id = $1", submission.0, branch)
            .execute(&mut *self.db)
            .await?;
        self.add_job(JobKind::Delivery, task, submission).await?;
        if self.has_unknown_calls(task).await? {
            return Ok(ReasonCode::Reconciliation
                .because("It completes once its call with an UNKNOWN result is reconciled."));
        }
        Ok(ReasonCode::Delivering.because(doing))
    }

    /// Those of its descendants count too: their work is a part of the task's.
    pub(super) async fn has_unknown_calls(&mut self, task: &LockedTask) -> Result<bool> {
        let unknown = sqlx::query_scalar!(
            r#"select exists (
                   select from invocations i join executions e on e.id = i.execution_id join tasks t on t.id = e.task_id
                   where i.ended_at is null and i.status = 'UNKNOWN' and $1 in (t.id, t.root_id)) as "unknown!""#,
            task.id.0,
        );
        Ok(unknown.fetch_one(&mut *self.db).await?)
    }
}

impl Ledger {
    /// The remote shows the job's commit on `branch`, if it had anywhere to go.
    pub(crate) async fn finish_delivery(&self, job: &Job, branch: Option<&str>) -> Result<()> {
        let mut tx = self.begin().await?;
        let (mut task, _) = tx.lock_job(&job.lease).await?;
        let submission_id = job.lease.submission;
        tx.end_job(&task).await?;
        tx.set_submission(submission_id, SubmissionStatus::Accepted).await?;
        if let Some(branch) = branch {
            tx.emit(
                task.subject(),
                Happened::Delivered { submission_id, branch: branch.to_owned(), commit: job.commit.clone() },
            );
        }
        if let Some(parent) = task.parent_id {
            tx.queue_merge(parent, MergeSource::Child, &task.id.to_string(), &job.commit).await?;
        }
        tx.set_status(&mut task, TaskStatus::Done, None).await?;
        sqlx::query!("update tasks set branch = $2 where id = $1", task.id.0, branch)
            .execute(&mut *tx.db)
            .await?;
        tx.commit().await
    }

    /// Other work merged cleanly with the candidate, giving the last of `packs`. That is what would land
    /// now, so the gates run on it. The approval stands.
    pub(crate) async fn recheck(
        &self,
        job: &Job,
        packs: &[StoredPack],
        moved: Option<&MovedBranch>,
    ) -> Result<()> {
        let mut tx = self.begin().await?;
        for pack in packs {
            tx.store_pack(job.workspace, pack).await?;
        }
        let mut task = tx.interrupt_delivery(job, moved).await?;
        let candidate = packs.last().map_or(&job.commit, |pack| &pack.commit);
        sqlx::query!(
            "update submissions set candidate = $2 where id = $1",
            job.lease.submission.0,
            candidate.0
        )
        .execute(&mut *tx.db)
        .await?;
        tx.begin_checking(&mut task, job.lease.submission).await?;
        tx.commit().await
    }

    /// The work of `with` conflicts with the candidate. The agent gets the conflict, and its result needs a new review.
    pub(crate) async fn return_conflict(
        &self,
        job: &Job,
        with: &str,
        moved: Option<&MovedBranch>,
    ) -> Result<()> {
        let mut tx = self.begin().await?;
        let mut task = tx.interrupt_delivery(job, moved).await?;
        tx.set_submission(job.lease.submission, SubmissionStatus::Conflicted).await?;
        tx.put_to_work(&mut task, &[prompt::conflicted(with)]).await?;
        tx.commit().await
    }
}

impl Tx<'_> {
    /// If the task goes back to its agent, now or later, its workspace needs the branch's new commits too.
    async fn interrupt_delivery(&mut self, job: &Job, moved: Option<&MovedBranch>) -> Result<LockedTask> {
        let (task, _) = self.lock_job(&job.lease).await?;
        self.end_job(&task).await?;
        if let Some(moved) = moved {
            self.queue_merge(task.id, MergeSource::Branch, &moved.name, &moved.tip).await?;
        }
        Ok(task)
    }
}
