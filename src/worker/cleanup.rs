//! Frees this host's disk of workspaces and checkouts that no work needs. Snapshots stay in the ledger.

use std::{path::PathBuf, time::Duration};

use super::{Host, patience::once};
use crate::{ledger::Ledger, runtime::Halt};

const INTERVAL: Duration = Duration::from_secs(10);

/// Never returns.
pub(super) async fn keep_cleaning(ledger: &Ledger, host: &Host, keep_idle: Duration) {
    loop {
        if let Err(cause) = clean(ledger, host, keep_idle).await {
            tracing::debug!(%cause, "folders were not cleaned up");
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

async fn clean(ledger: &Ledger, host: &Host, keep_idle: Duration) -> Result<(), Halt> {
    let (workspaces, checkouts) = host.workspaces.list().await?;
    if workspaces.is_empty() && checkouts.is_empty() {
        return Ok(());
    }
    let commands = host.commands.list().await?;
    let is_in_use =
        |folder: &PathBuf| commands.iter().any(|command| command.running && command.workspace == *folder);
    let report = |removed: Result<(), _>| {
        removed.unwrap_or_else(|error| tracing::warn!(%error, "cannot remove a folder"))
    };
    for id in once(ledger.spare_workspaces(host.id, &workspaces, keep_idle)).await? {
        // Asked again, as removing the others took time and the work may have come back.
        if !host.workspaces.folders_of(id).iter().any(is_in_use)
            && !once(ledger.spare_workspaces(host.id, &[id], keep_idle)).await?.is_empty()
        {
            report(host.workspaces.remove(id).await);
        }
    }
    for run in once(ledger.finished_gate_runs(&checkouts)).await? {
        if !host.workspaces.existing_checkout(run).as_ref().is_some_and(is_in_use) {
            report(host.workspaces.remove_checkout(run).await);
        }
    }
    Ok(())
}
