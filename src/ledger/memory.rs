//! One user's memory in a project, as its agent reads it and adds to it. All is keyed by the lease's session.

use std::time::Duration;

use chrono::NaiveDate;
use uuid::Uuid;

use super::{
    Lease, Ledger, Result, Topic,
    codec::{decode_entry, storable},
    tx::Tx,
};
use crate::domain::{Entry, ExecutionId, Note, Recalled, text::head_and_tail};

const MOST_NOTES: i64 = 500;
const MOST_FOUND: i64 = 10;
const EXCERPT_BYTES: usize = 600;

impl Tx<'_> {
    /// Adds a note for the user of an execution, and sees that it is merged. An id is added once.
    pub(super) async fn add_note(
        &mut self,
        execution: ExecutionId,
        id: Uuid,
        text: &str,
        merge_every: Duration,
    ) -> Result<()> {
        sqlx::query!(
            "with whose as (select s.project_id, s.user_name from executions e join sessions s on s.id = e.session_id where e.id = $1),
             known as (insert into memories (project_id, user_name) table whose on conflict do nothing),
             noted as (insert into memory_notes (id, project_id, user_name, text) select $2, project_id, user_name, $3 from whose on conflict do nothing)
             insert into memory_jobs (project_id, user_name, execution_id, not_before)
             select project_id, user_name, $1, coalesce(m.merged_at, now()) + make_interval(secs => $4)
             from whose left join memories m using (project_id, user_name)
             on conflict (project_id, user_name, session_id) do update set is_renewed = true",
            execution.0,
            id,
            &storable(text),
            merge_every.as_secs_f64(),
        )
        .execute(&mut *self.db)
        .await?;
        self.hint(Topic::Jobs);
        Ok(())
    }

    /// Has the lease's journal read for things to remember, `after` some time in which more may come.
    pub(super) async fn queue_extraction(&mut self, lease: &Lease, after: Duration) -> Result<()> {
        sqlx::query!(
            "insert into memory_jobs (project_id, user_name, session_id, execution_id, not_before)
             select project_id, user_name, id, $2, now() + make_interval(secs => $3) from sessions where id = $1
             on conflict (project_id, user_name, session_id) do update set is_renewed = true, execution_id = $2",
            lease.session.0,
            lease.execution.0,
            after.as_secs_f64(),
        )
        .execute(&mut *self.db)
        .await?;
        Ok(())
    }
}

impl Ledger {
    /// The memory of the user of an execution.
    pub(crate) async fn recall(&self, execution: ExecutionId) -> Result<Recalled> {
        // The notes come first: one that is merged between the two reads is then shown twice, and not missed.
        let notes = sqlx::query_as!(
            Note,
            r#"select n.id, (n.created_at at time zone 'UTC')::date as "day!", n.text
           from executions e join sessions s on s.id = e.session_id
           join memory_notes n on n.project_id = s.project_id and n.user_name = s.user_name
           where e.id = $1 and not n.is_merged order by n.created_at desc limit $2"#,
            execution.0,
            MOST_NOTES,
        );
        let mut notes = notes.fetch_all(&self.pool).await?;
        notes.reverse();
        let merged = sqlx::query_scalar!(
            "select m.text from executions e join sessions s on s.id = e.session_id
         join memories m on m.project_id = s.project_id and m.user_name = s.user_name where e.id = $1",
            execution.0,
        );
        Ok(Recalled { merged: merged.fetch_optional(&self.pool).await?.unwrap_or_default(), notes })
    }

    pub(crate) async fn save_note(
        &self,
        lease: &Lease,
        id: Uuid,
        text: &str,
        merge_every: Duration,
    ) -> Result<()> {
        let mut tx = self.begin().await?;
        tx.lock_leased(lease).await?;
        tx.add_note(lease.execution, id, text, merge_every).await?;
        tx.commit().await
    }

    /// Those of one day, oldest first.
    pub(crate) async fn notes_of(&self, lease: &Lease, day: NaiveDate) -> Result<Vec<Note>> {
        let notes = sqlx::query_as!(
            Note,
            r#"select n.id, $2::date as "day!", n.text from sessions s join memory_notes n using (project_id, user_name)
               where s.id = $1 and (n.created_at at time zone 'UTC')::date = $2 order by n.created_at limit $3"#,
            lease.session.0,
            day,
            MOST_NOTES,
        );
        Ok(notes.fetch_all(&self.pool).await?)
    }

    /// Those with any word of `query`, the best first.
    pub(crate) async fn search_notes(&self, lease: &Lease, query: &str) -> Result<Vec<Note>> {
        let notes = sqlx::query_as!(
            Note,
            r#"select n.id, (n.created_at at time zone 'UTC')::date as "day!", n.text
               from sessions s join memory_notes n using (project_id, user_name),
                    cast(replace(plainto_tsquery('english', $2)::text, ' & ', ' | ') as tsquery) words
               where s.id = $1 and to_tsvector('english', n.text) @@ words
               order by ts_rank(to_tsvector('english', n.text), words) desc, n.created_at desc limit $3"#,
            lease.session.0,
            &storable(query),
            MOST_FOUND,
        );
        Ok(notes.fetch_all(&self.pool).await?)
    }

    /// What the user and the agent said that has all words of `query`, newest first. It has no index, which
    /// would store every message twice, so it reads only the latest 20,000 entries of the user's sessions.
    pub(crate) async fn search_sessions(&self, lease: &Lease, query: &str) -> Result<Vec<String>> {
        let rows = sqlx::query!(
            r#"select j.at as "at!", j.format as "format!", j.body as "body!" from (
                   select j.* from sessions own,
                   lateral (select id from sessions where project_id = own.project_id and user_name = own.user_name and subagent is null
                            order by created_at desc limit 500) s,
                   lateral (select at, format, body from journal where session_id = s.id order by seq desc) j
                   where own.id = $1 limit 20000) j
               where case when substring(j.body for 9) in ('{"input":', '{"reply":')
                   then to_tsvector('english', regexp_replace(left(convert_from(j.body, 'UTF8'), 20000), '\\[nrt]', ' ', 'g'))
                        @@ plainto_tsquery('english', $2) end
               order by j.at desc limit 200"#,
            lease.session.0,
            &storable(query),
        );
        let mut found = Vec::new();
        for row in rows.fetch_all(&self.pool).await? {
            let (who, text) = match decode_entry(row.format, &row.body)? {
                Entry::Input { text, .. } => ("user", text.to_string()),
                // The words may be only in a call, such as the one that makes this search.
                Entry::Reply(reply) if reply.calls().next().is_none() => ("agent", reply.text()),
                _ => continue,
            };
            found.push(format!("({}, {who}) {}", row.at.date_naive(), head_and_tail(&text, EXCERPT_BYTES)));
        }
        found.truncate(MOST_FOUND as usize);
        Ok(found)
    }
}
