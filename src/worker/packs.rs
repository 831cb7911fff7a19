//! Joins workspaces, which know nothing of the database, to the packs that the ledger keeps.

use async_trait::async_trait;

use super::patience::persist;
use crate::{
    domain::{Commit, ReasonCode},
    ledger::{Ledger, StoredPack},
    runtime::Halt,
    workspace::{Pack, PackSource, WorkspaceError},
};

pub(crate) struct Packs<'a>(pub(crate) &'a Ledger);

#[async_trait]
impl PackSource for Packs<'_> {
    async fn pack(&self, commit: &Commit) -> Result<Option<Pack>, WorkspaceError> {
        let stored = persist(|| self.0.pack(commit))
            .await
            .map_err(|error| WorkspaceError::Failed(error.to_string()))?;
        Ok(stored.map(|StoredPack { commit, parent, bytes }| Pack { commit, parent, bytes }))
    }
}

impl From<Pack> for StoredPack {
    fn from(Pack { commit, parent, bytes }: Pack) -> Self {
        Self { commit, parent, bytes }
    }
}

impl From<WorkspaceError> for Halt {
    fn from(error: WorkspaceError) -> Self {
        match error {
            WorkspaceError::Refused(message) => {
                Self::Failed(ReasonCode::WorkspaceUnavailable.because(message))
            }
            WorkspaceError::Failed(message) => Self::Fault(message),
        }
    }
}
