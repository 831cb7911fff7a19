//! A task's pull request, and what each look at it leads to.
//!
//! Between looks the delivery's job has no worker, and is ready again at the next poll or at the forge's news.

use std::time::Duration;

use super::{Job, Ledger, Result, Topic, tasks::LockedTask, tx::Tx};
use crate::domain::{
    Ci, Claim, Happened, MergeSource, PullRequest, ReasonCode, Remark, SubmissionStatus, TaskStatus, prompt,
    short,
    text::{counted, headline},
};

/// What a look starts from.
#[derive(Clone, Debug)]
pub(crate) struct PullBrief {
    pub(crate) title: String,
    pub(crate) claim: Claim,
    pub(crate) ci_checks: Vec<String>,
    pub(crate) number: Option<i64>,
    /// The task was BLOCKED for its closing, so a person has told it to go on since.
    pub(crate) was_closed: bool,
    /// The keys of the remarks that the agent has been given.
    pub(crate) heard: Vec<String>,
}

#[derive(Clone, Debug)]
pub(crate) enum Finding {
    Open {
        url: String,
        ci: Ci,
        unheard: Vec<Remark>,
    },
    Closed {
        url: String,
    },
    /// The forge would not say, for this reason.
    Nothing(String),
}

impl Tx<'_> {
    /// Gives the job back for `delay`. Returns whether it has now lacked CI for longer than the contract allows.
    /// With no word on `lacks_ci`, that clock is left as it is.
    async fn rest_job(&mut self, task: &LockedTask, delay: Duration, lacks_ci: Option<bool>) -> Result<bool> {
        let is_overdue = sqlx::query_scalar!(
            r#"with clock as (
                   select case when $3::bool is null then ci_deadline
                               when $3 then coalesce(ci_deadline, now() + make_interval(secs => $4)) end as deadline
                   from jobs where task_id = $1)
               update jobs
               set worker_id = null, faults = 0, crashes = 0, ci_deadline = deadline,
                   ready_at = case when has_news then now()
                                   else least(now() + make_interval(secs => $2), case when $3 then deadline end) end
               from clock where task_id = $1
               returning coalesce(deadline <= now(), false) as "is_overdue!""#,
            task.id.0,
            delay.as_secs_f64(),
            lacks_ci,
            f64::from(task.contract.ci_timeout_seconds),
        );
        Ok(is_overdue.fetch_one(&mut *self.db).await?)
    }

    /// Sends failed checks and remarks to the agent, if a repair round is left.
    async fn return_from_forge(
        &mut self,
        task: &mut LockedTask,
        job: &Job,
        url: &str,
        ci: &Ci,
        remarks: &[Remark],
    ) -> Result<()> {
        let failed = if let Ci::Failed(failed) = ci { &failed[..] } else { &[] };
        let names = failed.iter().map(|check| &*check.name).collect::<Vec<_>>().join(", ");
        let causes = [
            (!failed.is_empty()).then(|| format!("failed CI checks ({})", headline(&names, 500))),
            (!remarks.is_empty()).then(|| counted(remarks.len(), "new review comment")),
        ];
        let cause = causes.into_iter().flatten().collect::<Vec<_>>().join(" and ");
        self.end_job(task).await?;
        if task.repair_rounds >= task.contract.repair_rounds.into() {
            // Only a person can make it go on, and that starts the count again.
            sqlx::query!("update tasks set repair_rounds = 0 where id = $1", task.id.0)
                .execute(&mut *self.db)
                .await?;
            let message = format!("No repair rounds are left, and {url} has {cause}.");
            return self
                .set_status(task, TaskStatus::Blocked, Some(ReasonCode::OutOfRounds.because(message)))
                .await;
        }
        let keys: Vec<_> = remarks.iter().map(|remark| remark.key.clone()).collect();
        sqlx::query!("update pull_requests set heard = heard || $2 where task_id = $1", task.id.0, &keys)
            .execute(&mut *self.db)
            .await?;
        let submission_id = job.lease.submission;
        let status = if failed.is_empty() {
            SubmissionStatus::ChangesRequested
        } else {
            SubmissionStatus::ChecksFailed
        };
        self.set_submission(submission_id, status).await?;
        self.emit(task.subject(), Happened::PullRequestReturned { submission_id, cause });
        task.repair_rounds += 1;
        self.put_to_work(task, &[prompt::pull_request_returned(failed, remarks)]).await
    }
}

impl Ledger {
    /// Begins a look. News that comes from now on calls for another.
    pub(crate) async fn begin_look(&self, job: &Job) -> Result<PullBrief> {
        let mut tx = self.begin().await?;
        let (task, _) = tx.lock_job(&job.lease).await?;
        let row = sqlx::query!(
            r#"with seen as (update jobs set has_news = false where id = $2)
               select s.summary, s.known_gaps, s.risks, p.number as "number?", p.was_closed as "was_closed?", p.heard as "heard?"
               from submissions s left join pull_requests p using (task_id) where s.id = $1"#,
            job.lease.submission.0,
            job.lease.id.0,
        );
        let row = row.fetch_one(&mut *tx.db).await?;
        tx.commit().await?;
        Ok(PullBrief {
            title: task.title,
            claim: Claim {
                summary: row.summary,
                known_gaps: row.known_gaps,
                risks: row.risks,
                evidence: Vec::new(),
            },
            ci_checks: task.contract.ci_checks,
            number: row.number,
            was_closed: row.was_closed.unwrap_or_default(),
            heard: row.heard.unwrap_or_default(),
        })
    }

    /// Comes before a push. Should the task go back to its agent, its next commit then follows this one.
    pub(crate) async fn expect_push(&self, job: &Job, branch: &str) -> Result<()> {
        let mut tx = self.begin().await?;
        let (task, _) = tx.lock_job(&job.lease).await?;
        tx.queue_merge(task.id, MergeSource::Branch, branch, &job.commit).await?;
        tx.commit().await
    }

    pub(crate) async fn record_pull_request(
        &self,
        job: &Job,
        repository: &str,
        pull: &PullRequest,
    ) -> Result<()> {
        let mut tx = self.begin().await?;
        let (task, _) = tx.lock_job(&job.lease).await?;
        let changed = sqlx::query!(
            "insert into pull_requests as p (task_id, repository, number, url) values ($1, lower($2), $3, $4)
             on conflict (task_id) do update set number = $3, url = $4, was_closed = false where p.number <> $3 or p.was_closed",
            task.id.0,
            repository,
            pull.number,
            pull.url,
        );
        if changed.execute(&mut *tx.db).await?.rows_affected() > 0 {
            tx.emit(task.subject(), Happened::PullRequestOpened { url: pull.url.clone() });
        }
        tx.commit().await
    }

    /// If there is still something to wait for, the next look is `again_in`.
    pub(crate) async fn end_look(&self, job: &Job, finding: &Finding, again_in: Duration) -> Result<()> {
        let mut tx = self.begin().await?;
        let (mut task, _) = tx.lock_job(&job.lease).await?;
        let commit = short(&job.commit);
        let (status, reason) = match finding {
            Finding::Nothing(why) => {
                tx.rest_job(&task, again_in, None).await?;
                (TaskStatus::InReview, ReasonCode::Retrying.because(why))
            }
            Finding::Closed { url } => {
                sqlx::query!("update pull_requests set was_closed = true where task_id = $1", task.id.0)
                    .execute(&mut *tx.db)
                    .await?;
                let message = format!("{url} was closed without a merge. A retry opens it again.");
                (TaskStatus::Blocked, ReasonCode::PullRequestClosed.because(message))
            }
            Finding::Open { url, ci: Ci::Green, unheard } if unheard.is_empty() => {
                tx.rest_job(&task, again_in, Some(false)).await?;
                let message = format!("CI passed on {commit}. Waiting for {url} to be merged.");
                (TaskStatus::InReview, ReasonCode::AwaitingMerge.because(message))
            }
            Finding::Open { url, ci: Ci::Lacking(lacking), unheard } if unheard.is_empty() => {
                let lacking = headline(lacking, 1000);
                if tx.rest_job(&task, again_in, Some(true)).await? {
                    let message =
                        format!("CI on {commit} of {url} is past its deadline, and still lacks: {lacking}.");
                    (TaskStatus::Blocked, ReasonCode::CiOverdue.because(message))
                } else {
                    let message = format!("Waiting for CI on {commit} of {url}, which lacks: {lacking}.");
                    (TaskStatus::InReview, ReasonCode::AwaitingCi.because(message))
                }
            }
            Finding::Open { url, ci, unheard } => {
                tx.return_from_forge(&mut task, job, url, ci, unheard).await?;
                return tx.commit().await;
            }
        };
        if status == TaskStatus::Blocked {
            tx.end_job(&task).await?;
        }
        tx.set_status(&mut task, status, Some(reason)).await?;
        tx.commit().await
    }

    /// The forge has news of this pull request or this commit, so the next look comes now.
    pub(crate) async fn hasten_look(
        &self,
        repository: &str,
        number: Option<i64>,
        commit: Option<&str>,
    ) -> Result<()> {
        let hastened = sqlx::query!(
            "update jobs set has_news = true, ready_at = least(ready_at, now())
             where id = any(array(
                 select j.id from jobs j join submissions s on s.id = j.submission_id left join pull_requests p on p.task_id = j.task_id
                 where j.kind = 'delivery' and (s.candidate = $3 or p.repository = lower($1) and p.number = $2)
                 order by j.id for update of j))",
            repository,
            number,
            commit,
        );
        if hastened.execute(&self.pool).await?.rows_affected() > 0 {
            self.hints.announce(Topic::Jobs);
        }
        Ok(())
    }
}
