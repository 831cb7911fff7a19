//! The work on memories that is done in the background: reading journals, and merging notes.

use std::time::Duration;

use uuid::Uuid;

use super::{
    Ledger, LedgerError, Result, Worker,
    codec::{decode_entry, storable},
    tx::Tx,
};
use crate::domain::{Conversation, Entry, ExecutionId, Message, Origin, TokenUsage};

/// How much of a journal one model call reads.
const ENTRIES_AT_ONCE: i64 = 400;

#[derive(Clone, Debug)]
pub(crate) struct MemoryJob {
    id: i64,
    fence: i64,
    /// The journal to read. Without one, the notes are to be merged.
    pub(crate) session: Option<Uuid>,
    pub(crate) execution: ExecutionId,
    pub(crate) agent: String,
    pub(crate) model: Option<String>,
    /// This one included.
    pub(crate) attempts: i32,
}

/// The part of a journal that has not been read.
pub(crate) struct Unread {
    pub(crate) messages: Vec<Message>,
    pub(crate) through: i32,
    pub(crate) has_more: bool,
}

#[derive(Clone, Debug)]
pub(crate) enum MemoryWork {
    Extracted {
        notes: Vec<String>,
        through: i32,
        has_more: bool,
    },
    Merged {
        text: String,
        notes: Vec<Uuid>,
    },
    /// It was not tried.
    PutOff(Duration),
    /// Without a delay it is given up. What it did not get to is left for the next job.
    Failed {
        again_in: Option<Duration>,
    },
}

impl Ledger {
    pub(crate) async fn claim_memory_job(&self, worker: &Worker) -> Result<Option<MemoryJob>> {
        let job = sqlx::query_as!(
            MemoryJob,
            r#"update memory_jobs j set worker_id = $1, fence = nextval('fences'), attempts = attempts + 1, is_renewed = false
               from executions e join sessions s on s.id = e.session_id
               where e.id = j.execution_id and j.id = (
                   select id from memory_jobs due
                   where not_before <= now() and not exists (select from workers where id = due.worker_id and id <> $1)
                   order by not_before limit 1 for update skip locked)
               returning j.id, j.fence, j.session_id as session, e.id as execution, s.agent, s.model, j.attempts"#,
            worker.id.0,
        );
        Ok(job.fetch_optional(&self.pool).await?)
    }

    pub(crate) async fn unread(&self, session: Uuid) -> Result<Unread> {
        let rows = sqlx::query!(
            "select seq, format, body from journal
             where session_id = $1 and seq > coalesce((select read_through from memory_marks where session_id = $1), 0) order by seq limit $2",
            session, ENTRIES_AT_ONCE,
        );
        let rows = rows.fetch_all(&self.pool).await?;
        let entries =
            rows.iter().map(|row| decode_entry(row.format, &row.body)).collect::<Result<Vec<_>>>()?;
        let conversation: Conversation =
            entries.iter().filter(|entry| !matches!(entry, Entry::Compacted(_))).collect();
        Ok(Unread {
            messages: conversation.messages().to_vec(),
            through: rows.last().map_or(0, |row| row.seq),
            has_more: i64::try_from(rows.len()) == Ok(ENTRIES_AT_ONCE),
        })
    }

    /// `spent` is what the model call cost, if there was one.
    pub(crate) async fn finish_memory_job(
        &self,
        job: &MemoryJob,
        work: &MemoryWork,
        spent: Option<&(Origin, TokenUsage)>,
        merge_every: Duration,
    ) -> Result<()> {
        let mut tx = self.begin().await?;
        // An execution's row comes before a job's.
        if let Some((origin, usage)) = spent {
            tx.charge(job.execution, origin, *usage).await?;
        }
        let held = sqlx::query!(
            "select project_id, user_name, is_renewed from memory_jobs where id = $1 and fence = $2 and worker_id is not null for update",
            job.id,
            job.fence
        );
        let held = held.fetch_optional(&mut *tx.db).await?.ok_or(LedgerError::LeaseLost)?;
        let again_in = match work {
            MemoryWork::Extracted { notes, through, has_more } => {
                for note in notes {
                    tx.add_note(job.execution, Uuid::now_v7(), note, merge_every).await?;
                }
                sqlx::query!(
                    "insert into memory_marks as m values ($1, $2) on conflict (session_id) do update set read_through = greatest(m.read_through, $2)",
                    job.session, through,
                ).execute(&mut *tx.db).await?;
                (*has_more || held.is_renewed).then_some(Duration::ZERO)
            }
            MemoryWork::Merged { text, notes } => {
                let text: &str = &storable(text);
                let has_more = sqlx::query_scalar!(
                    r#"with merged as (update memory_notes set is_merged = true where id = any($4))
                       update memories set text = $3, merged_at = now() where project_id = $1 and user_name = $2
                       returning exists (select from memory_notes where project_id = $1 and user_name = $2 and not is_merged and id <> all($4)) as "has_more!""#,
                    held.project_id,
                    held.user_name,
                    text,
                    notes,
                );
                has_more.fetch_one(&mut *tx.db).await?.then_some(merge_every)
            }
            MemoryWork::PutOff(delay) => Some(*delay),
            MemoryWork::Failed { again_in } => *again_in,
        };
        match again_in {
            Some(delay) => sqlx::query!(
                "update memory_jobs set worker_id = null, not_before = now() + make_interval(secs => $2), attempts = attempts * $3::bool::int where id = $1",
                job.id, delay.as_secs_f64(), matches!(work, MemoryWork::Failed { .. }),
            ),
            None => sqlx::query!("delete from memory_jobs where id = $1", job.id),
        }.execute(&mut *tx.db).await?;
        tx.commit().await
    }
}

impl Tx<'_> {
    /// Counts a model call that no journal holds.
    async fn charge(&mut self, execution: ExecutionId, origin: &Origin, usage: TokenUsage) -> Result<()> {
        let model = storable(&format!("{}:{}", origin.provider, origin.model)).into_owned();
        let count = |count: u64| count.min(1 << 50).cast_signed();
        let (input, output) = (count(usage.input), count(usage.output));
        let nano_usd = count(usage.nano_usd.unwrap_or_default());
        let charged = sqlx::query!(
            "with charged as (
                 update executions
                 set input_tokens = input_tokens + $2, output_tokens = output_tokens + $3, nano_usd = nano_usd + $4,
                     unpriced = unpriced or $5, cached_tokens = cached_tokens + $7, estimated = estimated or $8
                 where id = $1 returning project_id)
             insert into daily_spend as d (project_id, day, model, shard, steps, tokens, nano_usd, unpriced, active_ms)
             select project_id, (now() at time zone 'UTC')::date, $6, pg_backend_pid() % 64, 0, $2 + $3, $4, $5, 0 from charged
             on conflict (project_id, day, model, shard) do update set tokens = d.tokens + $2 + $3, nano_usd = d.nano_usd + $4, unpriced = d.unpriced or $5",
            execution.0,
            input,
            output,
            nano_usd,
            usage.nano_usd.is_none(),
            model,
            count(usage.cached),
            usage.estimated,
        );
        charged.execute(&mut *self.db).await?;
        super::telemetry::count_spend(&model, input, output, nano_usd);
        Ok(())
    }
}
