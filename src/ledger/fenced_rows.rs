//! Writes the journal entries of any number of executions in one statement, each behind its own fence.

use std::{collections::HashMap, time::Duration};

use sqlx::PgExecutor;

use super::{
    Lease, Result,
    codec::{encode_entry, storable},
    group_commit::{Grouped, column},
    pools::Pool,
};
use crate::domain::{Entry, ExecutionId};

/// One execution's entries, ready to insert.
#[derive(Debug)]
pub(super) struct Rows {
    execution: ExecutionId,
    fence: i64,
    first_seq: i32,
    bodies: Vec<Vec<u8>>,
    steps: i64,
    input_tokens: i64,
    output_tokens: i64,
    cached_tokens: i64,
    estimated: bool,
    nano_usd: i64,
    unpriced: bool,
    active_ms: i64,
    /// `provider:name`, if there is a reply.
    model: String,
    /// A step got further, so earlier crashes were not this execution's doing.
    is_progress: bool,
}

impl Rows {
    /// `active` is the time worked since the last append.
    pub(super) fn new(lease: &Lease, first_seq: i32, entries: &[Entry], active: Duration) -> Self {
        // A summary is paid for like a reply, and is no step.
        let calls = || {
            entries.iter().filter_map(|entry| match entry {
                Entry::Reply(reply) => Some((&reply.origin, reply.usage)),
                Entry::Compacted(compaction) => Some((&compaction.origin, compaction.usage)),
                _ => None,
            })
        };
        let usages = || calls().map(|(_, usage)| usage);
        // A provider's count is not trusted to be small enough to add up.
        let tokens = |count: u64| count.min(u32::MAX.into()).cast_signed();
        Self {
            execution: lease.execution,
            fence: lease.fence,
            first_seq,
            bodies: entries.iter().map(encode_entry).collect(),
            steps: entries.iter().map(|entry| i64::from(matches!(entry, Entry::Reply(_)))).sum(),
            cached_tokens: usages().map(|usage| tokens(usage.cached)).sum(),
            input_tokens: usages().map(|usage| tokens(usage.input)).sum(),
            output_tokens: usages().map(|usage| tokens(usage.output)).sum(),
            estimated: usages().any(|usage| usage.estimated),
            nano_usd: usages()
                .map(|usage| usage.nano_usd.unwrap_or_default().min(1 << 50).cast_signed())
                .sum(),
            unpriced: usages().any(|usage| usage.nano_usd.is_none()),
            active_ms: active.as_millis().try_into().unwrap_or_default(),
            model: calls()
                .next()
                .map(|(origin, _)| storable(&format!("{}:{}", origin.provider, origin.model)).into_owned())
                .unwrap_or_default(),
            is_progress: entries.iter().any(|entry| matches!(entry, Entry::Reply(_) | Entry::CallEnded(_))),
        }
    }

    /// For rows that have committed. The time before a reply is the model's, and that before a result the tools'.
    pub(super) fn observe(&self) {
        if !self.model.is_empty() {
            super::telemetry::count_spend(&self.model, self.input_tokens, self.output_tokens, self.nano_usd);
            metrics::counter!("longhaul_steps_total", "model" => self.model.clone())
                .increment(self.steps.cast_unsigned());
        }
        let active = Duration::from_millis(self.active_ms.cast_unsigned());
        if self.steps > 0 {
            metrics::histogram!("longhaul_step_seconds", "part" => "model").record(active);
        } else if self.is_progress {
            metrics::histogram!("longhaul_step_seconds", "part" => "tools").record(active);
        }
    }

    pub(super) fn last_seq(&self) -> i32 {
        self.first_seq + i32::try_from(self.bodies.len()).unwrap_or(i32::MAX) - 1
    }
}

/// Whether the execution has mail, if the rows were written. They are not when the fence is old, or
/// when an earlier try had already written them.
pub(super) type Written = Option<bool>;

pub(super) async fn write(db: impl PgExecutor<'_>, batch: &[&Rows]) -> Result<Vec<Written>> {
    // The rows are locked in this order. With `any(array[…])` the only plan is one lookup for each.
    let (asked, mut batch) = (batch, batch.to_vec());
    batch.sort_unstable_by_key(|rows| rows.execution);
    let batch = &batch[..];
    let entries = || {
        batch.iter().flat_map(|rows| {
            (rows.first_seq..).zip(&rows.bodies).map(move |(seq, body)| (rows.fence, seq, body))
        })
    };
    let written = sqlx::query!(
        "with fenced as (
             update executions e
             set last_seq = b.last_seq, cached_tokens = e.cached_tokens + b.cached_tokens, steps = e.steps + b.steps, estimated = e.estimated or b.estimated,
                 input_tokens = e.input_tokens + b.input_tokens, output_tokens = e.output_tokens + b.output_tokens,
                 nano_usd = e.nano_usd + b.nano_usd, unpriced = e.unpriced or b.unpriced, active_ms = e.active_ms + b.active_ms,
                 crashes = case when b.is_progress then 0 else e.crashes end,
                 faults = case when b.is_progress then 0 else e.faults end,
                 was_interrupted = e.was_interrupted and not b.is_progress
             from unnest($1::uuid[], $2::bigint[], $3::int[], $4::bigint[], $5::bigint[], $6::bigint[], $7::bool[], $8::bool[],
                         $13::bigint[], $14::bool[], $15::bigint[], $16::text[], $17::bigint[])
                  as b (id, fence, last_seq, steps, input_tokens, output_tokens, estimated, is_progress,
                        nano_usd, unpriced, active_ms, model, cached_tokens)
             where e.id = any(array[b.id]) and e.fence = b.fence and e.status = 'RUNNING' and e.last_seq < b.last_seq
             returning b.fence, e.session_id, e.has_mail, e.project_id,
                       b.model, b.steps, b.input_tokens + b.output_tokens as tokens, b.nano_usd, b.unpriced, b.active_ms
         ), counted as (
             insert into daily_spend as d (project_id, day, model, shard, steps, tokens, nano_usd, unpriced, active_ms)
             select project_id, (now() at time zone 'UTC')::date, model, pg_backend_pid() % 64,
                    sum(steps), sum(tokens), sum(nano_usd), bool_or(unpriced), sum(active_ms)
             from fenced group by project_id, model order by project_id, model
             on conflict (project_id, day, model, shard) do update
             set steps = d.steps + excluded.steps, tokens = d.tokens + excluded.tokens, nano_usd = d.nano_usd + excluded.nano_usd,
                 unpriced = d.unpriced or excluded.unpriced, active_ms = d.active_ms + excluded.active_ms
         ), inserted as (
             insert into journal (session_id, seq, format, body)
             select session_id, seq, $12, body
             from unnest($9::bigint[], $10::int[], $11::bytea[]) as entry (fence, seq, body) join fenced using (fence)
         )
         select fence as \"fence!\", has_mail from fenced",
        &column(batch, |rows| rows.execution.0),
        &column(batch, |rows| rows.fence),
        &column(batch, Rows::last_seq),
        &column(batch, |rows| rows.steps),
        &column(batch, |rows| rows.input_tokens),
        &column(batch, |rows| rows.output_tokens),
        &column(batch, |rows| rows.estimated),
        &column(batch, |rows| rows.is_progress),
        &entries().map(|(fence, ..)| fence).collect::<Vec<_>>(),
        &entries().map(|(_, seq, _)| seq).collect::<Vec<_>>(),
        entries().map(|(.., body)| body.as_slice()).collect::<Vec<_>>() as _,
        Entry::FORMAT,
        &column(batch, |rows| rows.nano_usd),
        &column(batch, |rows| rows.unpriced),
        &column(batch, |rows| rows.active_ms),
        column(batch, |rows| rows.model.as_str()) as _,
        &column(batch, |rows| rows.cached_tokens),
    );
    let written: HashMap<_, _> =
        written.fetch_all(db).await?.into_iter().map(|row| (row.fence, row.has_mail)).collect();
    Ok(column(asked, |rows| written.get(&rows.fence).copied()))
}

impl Grouped for Rows {
    type Outcome = Written;

    async fn write(pool: &Pool, batch: &[&Self]) -> Result<Vec<Written>> {
        write(&pool.connections, batch).await
    }
}
