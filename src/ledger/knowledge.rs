//! Reads across facts, decisions, evidence and guidance, for an agent's context.

use std::sync::Arc;

use super::{
    Holder, Ledger, Result,
    codec::{beginning_of, decode_entry},
};
use crate::domain::{Entry, InputSource};

/// How long the lists are that an agent is shown.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Counts {
    pub(crate) valid_facts: i64,
    pub(crate) accepted_decisions: i64,
    /// Those of its task, or of its session if it has none. So too the evidence.
    pub(crate) own_decisions: i64,
    pub(crate) own_evidence: i64,
}

impl Ledger {
    pub(crate) async fn knowledge_counts(&self, holder: &Holder) -> Result<Counts> {
        let counts = sqlx::query_as!(
            Counts,
            r#"with own as (select id from executions where task_id = $2 or $2 is null and session_id = $3)
               select (select count(*) from facts where project_id = $1 and status = 'VALID') as "valid_facts!",
                      (select count(*) from decisions where project_id = $1 and status = 'ACCEPTED') as "accepted_decisions!",
                      (select count(*) from decisions where task_id = $2 or execution_id = any(array(table own))) as "own_decisions!",
                      (select count(*) from evidence where task_id = $2 or execution_id = any(array(table own))) as "own_evidence!""#,
            holder.actor.project as _,
            holder.task as _,
            holder.session.0,
        );
        Ok(counts.fetch_one(&mut *self.filtered_read().await?).await?)
    }

    /// The guidance that the agent has heard, newest first.
    pub(crate) async fn guidance(&self, holder: &Holder) -> Result<Vec<Arc<str>>> {
        let beginning = beginning_of(&Entry::input(InputSource::Guidance, ""));
        let rows = sqlx::query!(
            "select format, body from journal
             where session_id = $1 and substring(body for length($2::bytea)) = $2 order by seq desc",
            holder.session.0,
            beginning.as_slice(),
        );
        let mut texts = Vec::new();
        for row in rows.fetch_all(&self.pool).await? {
            if let Entry::Input { text, .. } = decode_entry(row.format, &row.body)? {
                texts.push(text);
            }
        }
        Ok(texts)
    }
}
