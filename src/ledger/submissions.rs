//! Filing and reading submissions. Gates and reviews belong to one submission, and count for no other.

use std::ops::RangeInclusive;

use sqlx::types::Json;
use uuid::Uuid;

use super::{
    Ledger, Result, StoredPack,
    codec::{storable, to_json},
    gates,
    tasks::LockedTask,
    tx::{Subject, Tx},
};
use crate::domain::{
    Actor, ChangedFile, Claim, Commit, Diff, Evidence, ExecutionId, Happened, LineComment, Page, Refusal,
    Review, Submission, SubmissionId, SubmissionQuery, SubmissionStatus, Window, flag, ids_from,
};

/// What an execution hands in: the workspace as one commit, and the agent's word on it.
#[derive(Debug)]
pub(crate) struct Work {
    pub(crate) claim: Claim,
    pub(crate) base: Commit,
    pub(crate) pack: StoredPack,
    pub(crate) diff: Diff,
    /// Files that still hold the markers of a conflict that the daemon wrote.
    pub(crate) unresolved: Vec<String>,
}

impl Tx<'_> {
    /// The work's pack must be stored already.
    pub(super) async fn submit(
        &mut self,
        task: &mut LockedTask,
        execution: ExecutionId,
        work: &Work,
    ) -> Result<()> {
        let id = SubmissionId::generate();
        let mut cited = Vec::new();
        for item in &work.claim.evidence {
            cited.push(self.cite(task.id, execution, item).await?.0);
        }
        let lines =
            |lines: &[String]| lines.iter().map(|line| storable(line).into_owned()).collect::<Vec<_>>();
        sqlx::query!(
            "with noted as (update tasks set submission_id = $1 where id = $3)
             insert into submissions (id, project_id, task_id, execution_id, status, commit, base, summary, known_gaps, risks,
                                      cited, files, diff, diff_truncated, candidate, unresolved)
             values ($1, $2, $3, $4, 'CHECKING', $5, $6, $7, $8, $9, $10, $11::text::json, $12, $13, $5, $14)",
            id.0,
            task.project_id.0,
            task.id.0,
            execution.0,
            work.pack.commit.0,
            work.base.0,
            &storable(&work.claim.summary),
            &lines(&work.claim.known_gaps),
            &lines(&work.claim.risks),
            &cited,
            to_json(&work.diff.files),
            work.diff.patch,
            work.diff.truncated,
            &work.unresolved,
        )
        .execute(&mut *self.db)
        .await?;
        task.submission_id = Some(id);
        let submitted = Happened::Submitted { submission_id: id, commit: work.pack.commit.clone() };
        self.emit(Subject { execution: Some(execution), ..task.subject() }, submitted);
        self.begin_checking(task, id).await
    }

    pub(super) async fn set_submission(&mut self, id: SubmissionId, status: SubmissionStatus) -> Result<()> {
        sqlx::query!(
            "update submissions set status = $2, updated_at = clock_timestamp() where id = $1 and status <> $2",
            id.0,
            status as _
        )
        .execute(&mut *self.db)
        .await?;
        Ok(())
    }

    /// The task's submission, unless it has been decided.
    pub(super) async fn live_submission(
        &mut self,
        task: &LockedTask,
    ) -> Result<Option<(SubmissionId, SubmissionStatus)>> {
        let live = sqlx::query!(
            "select id, status from submissions where id = $1 and status in ('CHECKING', 'AWAITING_REVIEW', 'AWAITING_COMPLETION', 'DELIVERING')",
            task.submission_id as _,
        );
        Ok(live.fetch_optional(&mut *self.db).await?.map(|live| (live.id, live.status)))
    }

    /// Gives up on the task's undecided submission, and stops what the daemon was doing for it.
    pub(super) async fn set_aside_submission(
        &mut self,
        task: &LockedTask,
        status: SubmissionStatus,
    ) -> Result<()> {
        let Some((id, _)) = self.live_submission(task).await? else { return Ok(()) };
        self.end_job(task).await?;
        self.abort_gates(task, id, "Stopped, because the submission was set aside.").await?;
        self.set_submission(id, status).await
    }
}

impl Ledger {
    pub(crate) async fn submission(&self, actor: &Actor, id: SubmissionId) -> Result<Submission> {
        let found = self
            .find_submissions(actor, id.0..=id.0, &SubmissionQuery::default(), Window::new(None, None)?)
            .await?;
        Ok(found.into_iter().next().ok_or(Refusal::NotFound("submission"))?)
    }

    /// Oldest first.
    pub(crate) async fn submissions(
        &self,
        actor: &Actor,
        query: &SubmissionQuery,
    ) -> Result<Page<Submission>> {
        let window = Window::new(query.limit, query.cursor.as_deref())?;
        let found = self.find_submissions(actor, ids_from(query.prefix.as_deref())?, query, window).await?;
        Ok(window.page(found, |submission| (submission.created_at, submission.id.0)))
    }

    pub(crate) async fn diff(&self, actor: &Actor, id: SubmissionId) -> Result<Vec<u8>> {
        let found = sqlx::query!("select project_id, diff from submissions where id = $1", id.0);
        let found = found.fetch_optional(&self.pool).await?.ok_or(Refusal::NotFound("submission"))?;
        actor.sees(found.project_id, "submission")?;
        Ok(found.diff)
    }

    async fn find_submissions(
        &self,
        actor: &Actor,
        ids: RangeInclusive<Uuid>,
        query: &SubmissionQuery,
        window: Window,
    ) -> Result<Vec<Submission>> {
        let (after_at, after_id) = window.after();
        let rows = sqlx::query!(
            r#"select id, task_id, execution_id, status, commit, base, summary, known_gaps, risks, cited,
                      files as "files: Json<Vec<ChangedFile>>", diff_truncated, candidate, completed_by, created_at
               from submissions
               where id between $1 and $2 and ($3::uuid is null or project_id = $3) and ($4::uuid is null or task_id = $4)
                 and (created_at, id) > ($5, $6)
               order by created_at, id limit $7"#,
            ids.start(),
            ids.end(),
            actor.project as _,
            query.task as _,
            after_at,
            after_id,
            window.rows(),
        );
        let mut db = self.filtered_read().await?;
        let mut submissions = Vec::new();
        for row in rows.fetch_all(&mut *db).await? {
            let evidence = sqlx::query_as!(
                Evidence,
                "select id, producer, summary, sha256, created_at from evidence
                 where id = any($1::uuid[] || array(select evidence_id from gates where submission_id = $2))
                 order by created_at",
                &row.cited,
                row.id.0,
            );
            let reviews = sqlx::query!(
                r#"select id, verdict, comment, comments as "comments: Json<Vec<LineComment>>", reviewer, created_at
                   from reviews where submission_id = $1 order by created_at"#,
                row.id.0,
            );
            let reviews = reviews.map(|row| Review {
                id: row.id,
                verdict: row.verdict,
                comment: row.comment,
                comments: row.comments.0,
                reviewer: row.reviewer,
                created_at: row.created_at,
            });
            submissions.push(Submission {
                gates: gates::latest(&mut *db, row.id).await?,
                evidence: evidence.fetch_all(&mut *db).await?,
                reviews: reviews.fetch_all(&mut *db).await?,
                id: row.id,
                task_id: row.task_id,
                execution_id: row.execution_id,
                status: row.status,
                commit: row.commit,
                base: row.base,
                summary: row.summary,
                known_gaps: row.known_gaps,
                risks: row.risks,
                flagged: flag(&row.files.0),
                files: row.files.0,
                candidate: row.candidate,
                completed_by: row.completed_by,
                diff_truncated: row.diff_truncated,
                created_at: row.created_at,
            });
        }
        Ok(submissions)
    }
}
