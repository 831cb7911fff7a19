//! Reading journals, and the two ways to add to one without a lease: directly, and by mail.

use std::sync::Arc;

use sqlx::PgExecutor;

use super::{
    Lease, Ledger, Result,
    codec::{beginning_of, decode_entry, encode_entry},
    tx::Tx,
};
use crate::domain::{Conversation, Entry, ExecutionId, InvocationId, JournalLine, SessionId};

#[derive(Debug)]
pub(crate) struct Mail {
    pub(crate) entries: Vec<Entry>,
    pub(crate) is_paused: bool,
    pub(crate) has_merges: bool,
}

pub(super) async fn entries_after(
    db: impl PgExecutor<'_>,
    session: SessionId,
    after: i32,
) -> Result<Vec<Entry>> {
    let rows = sqlx::query!(
        "select format, body from journal where session_id = $1 and seq > $2 order by seq",
        session.0,
        after
    );
    rows.fetch_all(db).await?.iter().map(|row| decode_entry(row.format, &row.body)).collect()
}

/// Folds a journal from where its last compaction allows.
pub(super) async fn conversation(db: impl PgExecutor<'_>, session: SessionId) -> Result<Conversation> {
    let rows = sqlx::query!(
        "select seq, format, body from journal
         where session_id = $1 and seq >= coalesce((select max(resume_from) from compactions where session_id = $1), 1) order by seq",
        session.0,
    );
    let rows = rows.fetch_all(db).await?;
    let mut conversation = Conversation::resumed_at(rows.first().map_or(1, |row| row.seq));
    for row in rows {
        conversation.apply(&decode_entry(row.format, &row.body)?);
    }
    Ok(conversation)
}

impl Tx<'_> {
    /// For a verb that holds the session's lock while no lease is out.
    pub(super) async fn write_journal(&mut self, session: SessionId, entries: &[Entry]) -> Result<()> {
        let bodies: Vec<_> = entries.iter().map(encode_entry).collect();
        sqlx::query!(
            "insert into journal (session_id, seq, format, body)
             select $1, (select coalesce(max(seq), 0) from journal where session_id = $1) + n, $2, body
             from unnest($3::bytea[]) with ordinality as e (body, n)",
            session.0,
            Entry::FORMAT,
            &bodies,
        )
        .execute(&mut *self.db)
        .await?;
        self.hint_journal(session);
        Ok(())
    }

    pub(super) async fn note_compaction(&mut self, session: SessionId, resume_from: i32) -> Result<()> {
        sqlx::query!(
            "insert into compactions (session_id, resume_from) values ($1, $2) on conflict do nothing",
            session.0,
            resume_from
        )
        .execute(&mut *self.db)
        .await?;
        Ok(())
    }

    /// Leaves an entry for the execution's worker, which learns of it from its next append.
    pub(super) async fn post_mail(&mut self, execution: ExecutionId, entry: &Entry) -> Result<()> {
        sqlx::query!(
            "with flagged as (update executions set has_mail = true where id = $1 returning id)
             insert into mail (execution_id, format, body) select id, $2, $3 from flagged",
            execution.0,
            Entry::FORMAT,
            encode_entry(entry),
        )
        .execute(&mut *self.db)
        .await?;
        Ok(())
    }

    /// Moves a locked execution's mail into the journal. A pause keeps its flag raised.
    pub(super) async fn deliver_mail(&mut self, execution: ExecutionId, session: SessionId) -> Result<()> {
        sqlx::query!(
            "with taken as (delete from mail where execution_id = $1 returning *),
                  cleared as (
                      update executions
                      set has_mail = exists (select from waits where execution_id = $1 and status = 'OPEN' and kind = 'PAUSE')
                      where id = $1)
             insert into journal (session_id, seq, format, body)
             select $2, (select coalesce(max(seq), 0) from journal where session_id = $2) + row_number() over (order by id),
                    format, body
             from taken",
            execution.0,
            session.0,
        )
        .execute(&mut *self.db)
        .await?;
        self.hint_journal(session);
        Ok(())
    }
}

impl Ledger {
    pub(crate) async fn conversation(&self, lease: &Lease) -> Result<Conversation> {
        conversation(&self.pool, lease.session).await
    }

    /// The whole of a result that was shown only in part.
    pub(crate) async fn whole_result(&self, lease: &Lease, call: InvocationId) -> Result<Option<Arc<str>>> {
        let beginning = beginning_of(&Entry::call_ended(call, String::new(), false, None));
        let row = sqlx::query!(
            "select format, body from journal where session_id = $1 and substring(body for length($2::bytea)) = $2 order by seq desc limit 1",
            lease.session.0,
            beginning.as_slice(),
        );
        let entry = row
            .fetch_optional(&self.pool)
            .await?
            .map(|row| decode_entry(row.format, &row.body))
            .transpose()?;
        Ok(if let Some(Entry::CallEnded(end)) = entry { end.whole } else { None })
    }

    /// Moves the mail into the journal and returns all after position `after`, so it is safe to repeat.
    pub(crate) async fn take_mail(&self, lease: &Lease, after: i32) -> Result<Mail> {
        let mut tx = self.begin().await?;
        tx.lock_leased(lease).await?;
        tx.deliver_mail(lease.execution, lease.session).await?;
        let entries = entries_after(&mut *tx.db, lease.session, after).await?;
        let news = sqlx::query!(
            r#"select has_mail, exists (
                   select from merges where (task_id = e.task_id and e.parent_id is null or execution_id = e.id) and conflicts is null) as "has_merges!"
               from executions e where id = $1"#,
            lease.execution.0,
        );
        let news = news.fetch_one(&mut *tx.db).await?;
        tx.commit().await?;
        Ok(Mail { entries, is_paused: news.has_mail, has_merges: news.has_merges })
    }

    /// Where its session's journal stood just before the execution was last given a message.
    pub(crate) async fn position_before(&self, execution: ExecutionId) -> Result<i32> {
        Ok(sqlx::query_scalar!("select asked_at_seq from executions where id = $1", execution.0)
            .fetch_one(&self.pool)
            .await?)
    }

    /// Up to `limit` entries after position `after`, of a session that the caller has admitted its reader to.
    pub(crate) async fn journal_lines(
        &self,
        session: SessionId,
        after: i32,
        limit: i64,
    ) -> Result<Vec<JournalLine>> {
        let rows = sqlx::query!(
            "select seq, at, format, body from journal where session_id = $1 and seq > $2 order by seq limit $3",
            session.0,
            after,
            limit,
        );
        let rows = rows.fetch_all(&self.pool).await?.into_iter();
        rows.map(|row| {
            Ok(JournalLine {
                seq: row.seq,
                at: row.at,
                format: Entry::FORMAT,
                entry: decode_entry(row.format, &row.body)?,
            })
        })
        .collect()
    }
}
