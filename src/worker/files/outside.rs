//! The leased files as a commit of a client outside the daemon.

use super::Files;
use crate::{
    domain::Commit,
    ledger::{Start, StoredPack},
    runtime::Halt,
    worker::{packs::Packs, patience::persist},
    workspace::{Changed, Source},
};

impl Files {
    /// Replaces the files with those of a commit that has been received, and packs that commit.
    pub(in crate::worker) async fn import(&self, commit: &Commit) -> Result<StoredPack, Halt> {
        let mut opened = self.opened().await?;
        opened.changed = Some(Changed::Anything);
        Ok(opened.folder.import(commit).await?.into())
    }

    pub(in crate::worker) async fn head(&self) -> Result<Commit, Halt> {
        Ok(self.opened().await?.folder.head().clone())
    }

    /// A commit with the saved files: the client's own if nothing has changed since, else the base, else a new one.
    pub(in crate::worker) async fn start(&self) -> Result<Start, Halt> {
        let mut opened = self.opened().await?;
        let (head, workspaces) = (opened.folder.head().clone(), &self.host.workspaces);
        let (commit, pack) = match persist(|| self.ledger.start_at(&self.lease, &head)).await? {
            Some(known) => {
                let url = self.repo.as_ref().map(|repo| &*repo.url);
                workspaces.receive(url, &known, &known, None, &Packs(&self.ledger)).await?;
                (known, None)
            }
            None if head == opened.base && head != Source::empty().base => (head.clone(), None),
            None => {
                let (pack, _) = opened.folder.submit("The task's work so far").await?;
                (pack.commit.clone(), Some(pack.into()))
            }
        };
        Ok(Start { bundle: workspaces.bundle(self.repo.as_ref(), &commit).await?, commit, head, pack })
    }
}
