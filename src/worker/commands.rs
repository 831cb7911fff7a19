//! Looks after this host's commands while no slice does: wakes what waits for one that has ended, stops
//! those that nobody wants any more, and reports how they ended.
//!
//! A worker that loses its lease never stops a command, since its successor may be attached to it. Only
//! this loop does, on the ledger's word.

use std::{
    collections::{HashMap, HashSet},
    time::Duration,
};

use chrono::{TimeDelta, Utc};
use futures::{StreamExt, stream};
use tokio::task::JoinSet;

use super::{Host, patience::once};
use crate::{
    domain::{COMMAND_LOST, InvocationId},
    ledger::{CommandFate, LateResult, Ledger, Topic},
    runtime::Halt,
    sandbox::{CommandId, CommandRecord, CommandState},
    tool::command_result,
};

const POLL: Duration = Duration::from_secs(1);
const LATE_OUTPUT_BYTES: usize = 16_000;
/// A record is what keeps a frozen worker from starting its command again when it wakes.
const KEEP_RECORDS: TimeDelta = TimeDelta::hours(48);

/// Never returns.
pub(super) async fn keep_tending(ledger: &Ledger, host: &Host, host_grace: Duration) {
    let mut news = ledger.hints().listen(Topic::Leases);
    let mut watches = JoinSet::new();
    let mut watched = HashSet::new();
    loop {
        match tend(ledger, host, host_grace).await {
            Ok(awaited) => {
                for id in awaited.into_iter().filter(|id| watched.insert(*id)) {
                    let commands = host.commands.clone();
                    watches.spawn(async move { commands.wait(id, Duration::MAX).await.map_or(id, |_| id) });
                }
            }
            Err(cause) => tracing::debug!(%cause, "commands were not looked after"),
        }
        tokio::time::sleep(POLL / 20).await;
        tokio::select! {
            () = news.wait(POLL) => {}
            Some(Ok(ended)) = watches.join_next() => drop(watched.remove(&ended)),
        }
    }
}

/// Returns the running commands that an execution waits for.
async fn tend(ledger: &Ledger, host: &Host, host_grace: Duration) -> Result<Vec<CommandId>, Halt> {
    once(ledger.give_up_on_absent_hosts(host_grace)).await?;
    // The ledger may wait for a command that has no record here, because it never started.
    let mut owners: HashMap<_, _> = once(ledger.outstanding_commands(host.id)).await?.into_iter().collect();
    let records: HashMap<_, _> =
        host.commands.list().await?.into_iter().map(|record| (record.id.0, record)).collect();
    for (id, record) in &records {
        owners.entry(*id).or_insert(record.owner);
    }
    if owners.is_empty() {
        return Ok(Vec::new());
    }
    let commands: Vec<_> = owners.into_iter().collect();
    let fates = once(ledger.command_fates(host.id, &commands)).await?;
    let records = &records;
    let tended = stream::iter(commands.into_iter().zip(fates)).map(|((id, _), fate)| async move {
        let still_awaited = tend_one(ledger, host, CommandId(id), records.get(&id), fate).await;
        let still_awaited = still_awaited
            .inspect_err(|cause| tracing::warn!(command = %id, %cause, "cannot look after a command"));
        still_awaited.is_ok_and(|is_awaited| is_awaited).then_some(CommandId(id))
    });
    Ok(tended.buffer_unordered(16).collect::<Vec<_>>().await.into_iter().flatten().collect())
}

/// Says whether the command runs and is waited for.
async fn tend_one(
    ledger: &Ledger,
    host: &Host,
    id: CommandId,
    record: Option<&CommandRecord>,
    fate: CommandFate,
) -> Result<bool, Halt> {
    let is_running = record.is_some_and(|record| record.running);
    if fate.is_wanted && is_running {
        return Ok(fate.is_awaited);
    }
    if !fate.is_wanted && (is_running || fate.is_unreported) {
        // This also bars a command that has not started from ever starting.
        host.commands.stop(id).await?;
    }
    if fate.is_unreported {
        let result = match host.commands.state(id).await? {
            CommandState::Ended { end, output } => {
                let result = command_result(end, &output, LATE_OUTPUT_BYTES);
                LateResult::Ended { succeeded: !result.is_error, text: result.text }
            }
            _ => LateResult::Lost(COMMAND_LOST.to_owned()),
        };
        once(ledger.record_late_result(InvocationId(id.0), &result)).await?;
    }
    if fate.is_awaited {
        once(ledger.command_ended(InvocationId(id.0))).await?;
    }
    if !fate.is_wanted
        && record.is_some_and(|record| !fate.is_invocation || Utc::now() - record.started_at > KEEP_RECORDS)
    {
        host.commands.forget(id).await?;
    }
    Ok(false)
}
