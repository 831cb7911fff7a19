//! Acts on deadlines, and on the nudges by which one task's change reaches its relatives.

use std::time::Duration;

use super::patience::once;
use crate::ledger::{Ledger, Result, Topic};

/// So that a flood of nudges cannot keep a deadline waiting.
const NUDGES_PER_ROUND: usize = 200;

/// Never returns.
pub(super) async fn keep_scheduling(ledger: &Ledger, poll: Duration) {
    let mut news = ledger.hints().listen(Topic::Schedule);
    loop {
        let next =
            catch_up(ledger).await.inspect_err(|error| tracing::debug!(%error, "nothing was scheduled"));
        news.wait(next.ok().flatten().map_or(poll, |next| next.min(poll))).await;
    }
}

/// Does some of what is due, and says how soon more will be.
pub(super) async fn catch_up(ledger: &Ledger) -> Result<Option<Duration>> {
    once(ledger.expire_gates()).await?;
    once(ledger.expire_claims()).await?;
    let next_deadline = once(ledger.pass_deadlines()).await?;
    for _ in 0..NUDGES_PER_ROUND {
        if !once(ledger.follow_nudge()).await? {
            // After the nudges, which may have paused or cancelled their parents.
            return Ok(if once(ledger.tend_subagents()).await? {
                Some(Duration::ZERO)
            } else {
                next_deadline
            });
        }
    }
    Ok(Some(Duration::ZERO))
}
