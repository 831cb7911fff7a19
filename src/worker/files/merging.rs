//! Merging the work of others into the leased files.

use super::{Files, Snapshot};
use crate::{
    domain::MergeSource, ledger::PendingMerge, runtime::Halt, worker::packs::Packs, workspace::Incoming,
};

impl Files {
    /// The files must have been saved. Returns the snapshot of the merge, which the caller must store or
    /// else end the slice, the files that it changed, and those of them that conflict.
    pub(in crate::worker) async fn merge(
        &self,
        pending: &PendingMerge,
    ) -> Result<(Option<Snapshot>, Vec<String>, Vec<String>), Halt> {
        let kind = match pending.source {
            MergeSource::Child | MergeSource::Subagent => Incoming::Child,
            MergeSource::Dependency | MergeSource::Branch => Incoming::Dependency,
        };
        let mut opened = self.opened().await?;
        let Some(merged) =
            opened.folder.merge(&pending.commit, kind, &pending.origin, &Packs(&self.ledger)).await?
        else {
            return Ok(Default::default());
        };
        opened.base = merged.base.clone();
        Ok((Some(Snapshot { pack: merged.pack.into(), base: merged.base }), merged.files, merged.conflicts))
    }

    /// What was merged may need other packages.
    pub(in crate::worker) async fn set_up_again(&self) -> Result<(), Halt> {
        match &self.setup {
            Some(setup) => self.set_up(&mut *self.opened().await?, setup).await,
            None => Ok(()),
        }
    }

    /// Those of `paths` that still hold the markers of a conflict.
    pub(in crate::worker) async fn unresolved(&self, paths: &[String]) -> Result<Vec<String>, Halt> {
        if paths.is_empty() {
            return Ok(Vec::new());
        }
        Ok(self.opened().await?.folder.unresolved(paths).await?)
    }
}
