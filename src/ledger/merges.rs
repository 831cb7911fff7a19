//! Work of other tasks and branches that a workspace has yet to take in.

use super::{Lease, Ledger, Result, tx::Tx};
use crate::domain::{Commit, ExecutionId, MergeSource, TaskId};

#[derive(Clone, Debug)]
pub(crate) struct PendingMerge {
    pub(crate) id: i64,
    pub(crate) source: MergeSource,
    /// The task's id and title, or the branch's name.
    pub(crate) origin: String,
    pub(crate) summary: String,
    pub(crate) commit: Commit,
}

/// Committed with the snapshot that holds the merge.
#[derive(Clone, Debug)]
pub(crate) struct AppliedMerge {
    pub(crate) id: i64,
    pub(crate) conflicts: Vec<String>,
}

impl Tx<'_> {
    pub(super) async fn queue_merge(
        &mut self,
        task: TaskId,
        source: MergeSource,
        origin: &str,
        commit: &Commit,
    ) -> Result<()> {
        sqlx::query!(
            "insert into merges (task_id, source, origin, commit) values ($1, $2, $3, $4) on conflict do nothing",
            task.0,
            source as _,
            origin,
            commit.0,
        )
        .execute(&mut *self.db)
        .await?;
        Ok(())
    }

    pub(super) async fn mark_merged(&mut self, merge: &AppliedMerge) -> Result<()> {
        sqlx::query!("update merges set conflicts = $2 where id = $1", merge.id, &merge.conflicts)
            .execute(&mut *self.db)
            .await?;
        Ok(())
    }
}

impl Ledger {
    /// In the order in which they became ready.
    pub(crate) async fn pending_merges(
        &self,
        task: Option<TaskId>,
        execution: Option<ExecutionId>,
    ) -> Result<Vec<PendingMerge>> {
        let merges = sqlx::query!(
            r#"select m.id, m.source, m.commit, coalesce(left(t.id::text, 8) || ' ' || to_json(t.title), m.origin) as "origin!",
                      s.summary as "summary?", s.known_gaps as "known_gaps?", s.risks as "risks?"
               from merges m
               left join tasks t on t.id = case when m.source in ('dependency', 'child') then m.origin::uuid end
               left join submissions s on s.id = t.submission_id
               where (m.task_id = $1 or m.execution_id = $2) and m.conflicts is null order by m.id"#,
            task as _,
            execution as _,
        );
        let pending = merges.fetch_all(&self.pool).await?.into_iter().map(|row| {
            // Nobody reviews a child, so only its parent can pass on what it admits.
            let gaps = row.known_gaps.into_iter().flatten().map(|gap| format!("\nKnown gap: {gap}"));
            let risks = row.risks.into_iter().flatten().map(|risk| format!("\nRisk: {risk}"));
            let summary = row.summary.into_iter().chain(gaps).chain(risks).collect();
            PendingMerge { id: row.id, source: row.source, origin: row.origin, summary, commit: row.commit }
        });
        Ok(pending.collect())
    }

    /// The files into which the daemon has ever written a conflict for the lease's task.
    pub(crate) async fn conflicted_files(&self, lease: &Lease) -> Result<Vec<String>> {
        let files = sqlx::query_scalar!(
            r#"select distinct unnest(conflicts) as "file!" from merges where task_id = $1"#,
            lease.task as _
        );
        Ok(files.fetch_all(&self.pool).await?)
    }
}
