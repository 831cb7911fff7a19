//! What happens to a workspace's commands when a slice takes its folder.
//!
//! Fencing stops writes to the ledger, not to files or processes. So the commands are listed first and
//! the lease is confirmed after: whatever is on that list was started before any successor existed.

use std::path::Path;

use async_trait::async_trait;
use parking_lot::Mutex;

use crate::{
    ledger::{Lease, Ledger},
    runtime::Halt,
    sandbox::{CommandId, CommandRecord},
    worker::{Host, patience::persist},
    workspace::{Admission, Doorkeeper, WorkspaceError},
};

pub(super) struct LeaseCheck<'a> {
    ledger: &'a Ledger,
    host: &'a Host,
    lease: &'a Lease,
    /// The execution's background processes, and their work, are still wanted.
    keeps_processes: bool,
    background: Mutex<Vec<CommandId>>,
}

impl<'a> LeaseCheck<'a> {
    pub(super) fn new(ledger: &'a Ledger, host: &'a Host, lease: &'a Lease, keeps_processes: bool) -> Self {
        Self { ledger, host, lease, keeps_processes, background: Mutex::default() }
    }

    /// The execution's background processes in the folder that was taken.
    pub(super) fn into_background(self) -> Vec<CommandId> {
        self.background.into_inner()
    }

    /// For a folder whose commands all go on.
    pub(super) async fn rejoin(&self, files: &Path) -> Result<(), Halt> {
        let records = self.confirmed_records().await?;
        *self.background.lock() = records
            .iter()
            .filter(|record| self.is_own_background(record, files))
            .map(|record| record.id)
            .collect();
        Ok(())
    }

    async fn enter(&self, files: &Path) -> Result<Admission, Halt> {
        let records = self.confirmed_records().await?;
        let (kept, others): (Vec<_>, Vec<_>) =
            records.iter().partition(|record| self.keeps_processes && self.is_own_background(record, files));
        for stray in others.iter().filter(|record| record.running) {
            self.host.commands.stop(stray.id).await?;
        }
        *self.background.lock() = kept.iter().map(|record| record.id).collect();
        Ok(if kept.is_empty() { Admission::Reset } else { Admission::AsItIs })
    }

    async fn confirmed_records(&self) -> Result<Vec<CommandRecord>, Halt> {
        let folders = self.host.workspaces.folders_of(self.lease.workspace);
        let mut records = self.host.commands.list().await?;
        records.retain(|record| folders.contains(&record.workspace));
        persist(|| self.ledger.confirm(self.lease)).await?;
        Ok(records)
    }

    fn is_own_background(&self, record: &CommandRecord, files: &Path) -> bool {
        record.background && record.owner == self.lease.execution.0 && record.workspace == files
    }
}

#[async_trait]
impl Doorkeeper for LeaseCheck<'_> {
    async fn admit(&self, files: &Path) -> Result<Admission, WorkspaceError> {
        self.enter(files).await.map_err(|halt| WorkspaceError::Failed(halt.to_string()))
    }
}
