//! Comments on lines of a submission's diff, and the drafts of them that a reviewer collects.

use sqlx::{PgExecutor, types::Json};
use uuid::Uuid;

use super::{Ledger, Result, codec::to_json};
use crate::domain::{
    Actor, ChangedFile, LineComment, MAX_LINE_COMMENTS, NewLineComment, Power, Refusal, SubmissionId,
    Verdict, quote_lines, rules::may_review,
};

pub(crate) struct DraftComment {
    pub(crate) id: Uuid,
    pub(crate) comment: LineComment,
}

pub(super) async fn quoted(
    db: impl PgExecutor<'_>,
    actor: &Actor,
    id: SubmissionId,
    comments: &[NewLineComment],
) -> Result<Vec<LineComment>> {
    if comments.is_empty() {
        return Ok(Vec::new());
    }
    let found = sqlx::query!(
        r#"select project_id, files as "files: Json<Vec<ChangedFile>>", diff from submissions where id = $1"#,
        id.0
    );
    let found = found.fetch_optional(db).await?.ok_or(Refusal::NotFound("submission"))?;
    actor.sees(found.project_id, "submission")?;
    Ok(quote_lines(comments, &found.files, &found.diff)?)
}

impl Ledger {
    /// Drafting an id again changes nothing.
    pub(crate) async fn draft_comment(
        &self,
        actor: &Actor,
        submission: SubmissionId,
        id: Uuid,
        new: NewLineComment,
    ) -> Result<()> {
        actor.require(Power::Judge, "review a submission")?;
        let quoted = quoted(&self.pool, actor, submission, &[new]).await?;
        let status = sqlx::query_scalar!("select status from submissions where id = $1", submission.0);
        may_review(status.fetch_one(&self.pool).await?, Verdict::ChangesRequested)?;
        if self.draft_comments(actor, submission).await?.len() >= MAX_LINE_COMMENTS {
            let message = format!("A review holds at most {MAX_LINE_COMMENTS} comments on lines.");
            return Err(Refusal::Conflict { code: "too_many_comments", message }.into());
        }
        sqlx::query!(
            "insert into draft_comments (id, submission_id, author, comment) values ($1, $2, $3, $4::text::json) on conflict do nothing",
            id,
            submission.0,
            actor.name,
            to_json(&quoted[0]),
        )
        .execute(&self.pool)
        .await?;
        Ok(())
    }

    /// The actor's own, oldest first.
    pub(crate) async fn draft_comments(
        &self,
        actor: &Actor,
        submission: SubmissionId,
    ) -> Result<Vec<DraftComment>> {
        let drafts = sqlx::query!(
            r#"select d.id, d.comment as "comment: Json<LineComment>" from draft_comments d join submissions s on s.id = d.submission_id
               where s.id = $1 and d.author = $2 and s.project_id = coalesce($3, s.project_id) and $4 order by d.created_at"#,
            submission.0,
            actor.name,
            actor.project as _,
            actor.may(Power::Judge),
        );
        let drafts = drafts.fetch_all(&self.pool).await?.into_iter();
        Ok(drafts.map(|draft| DraftComment { id: draft.id, comment: draft.comment.0 }).collect())
    }

    pub(crate) async fn drop_draft_comments(
        &self,
        actor: &Actor,
        submission: SubmissionId,
        ids: &[Uuid],
    ) -> Result<()> {
        actor.require(Power::Judge, "review a submission")?;
        let project = sqlx::query_scalar!("select project_id from submissions where id = $1", submission.0);
        actor.sees(
            project.fetch_optional(&self.pool).await?.ok_or(Refusal::NotFound("submission"))?,
            "submission",
        )?;
        sqlx::query!(
            "delete from draft_comments where submission_id = $1 and author = $2 and id = any($3)",
            submission.0,
            actor.name,
            ids
        )
        .execute(&self.pool)
        .await?;
        Ok(())
    }
}
