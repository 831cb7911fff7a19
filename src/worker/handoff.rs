//! The slices of an agent that is a client outside the daemon: one makes the task ready to be claimed, and
//! one takes the client's commit in and submits it.

use async_trait::async_trait;

use super::{Workshop, files::Files, journal::LeasedJournal, packs::Packs, patience::persist, slice};
use crate::{
    domain::ReasonCode,
    ledger::{Assignment, HandedIn, Release, Start},
    runtime::{Halt, Journal, Outcome, Runtime, Slice},
    workspace::WorkspaceError,
};

const UNHEARD: &str = "guidance came that you had not been shown; your commit is the start of the next claim";

/// The runtime of such an agent. Only work that has no task, and so cannot be claimed, gets as far as this.
pub(crate) struct External;

#[async_trait]
impl Runtime for External {
    async fn run_slice(&self, _: &Slice<'_>) -> Result<Outcome, Halt> {
        Err(Halt::Failed(ReasonCode::AgentUnavailable.because("An external agent works only on tasks.")))
    }
}

pub(super) async fn run(
    workshop: &Workshop,
    work: &Assignment,
    journal: &LeasedJournal,
    files: &Files,
) -> Result<Release, Halt> {
    let (ledger, lease) = (&workshop.ledger, &work.lease);
    let mut handed = persist(|| ledger.handed_in(lease)).await?;
    if let Some(new) = handed.as_ref().filter(|handed| !handed.is_imported)
        && let Some(why) = import(workshop, work, journal, files, new).await?
    {
        persist(|| ledger.return_claim(lease, new.claim, &why)).await?;
        handed = None;
    }
    journal.take_mail().await?;
    if let Some(handed) = handed {
        if !persist(|| ledger.has_unheard(lease, &handed)).await? {
            let output = handed.account.summary.clone();
            let work = slice::finish(workshop, work, journal, files, handed.account.0).await?;
            return Ok(Release::Done { output, work, extract_after: None });
        }
        persist(|| ledger.return_claim(lease, handed.claim, UNHEARD)).await?;
    }
    let start = files.start().await?;
    persist(|| ledger.set_start(lease, &start, None)).await?;
    Ok(Release::Offer)
}

/// Says why, if the commit cannot be taken.
async fn import(
    Workshop { ledger, host, .. }: &Workshop,
    work: &Assignment,
    journal: &LeasedJournal,
    files: &Files,
    handed: &HandedIn,
) -> Result<Option<String>, Halt> {
    let HandedIn { start, commit, bundle, .. } = handed;
    let url = work.repo.as_ref().map(|repo| &*repo.url);
    match host.workspaces.receive(url, start, commit, bundle.as_deref(), &Packs(ledger)).await {
        Err(WorkspaceError::Refused(why)) => return Ok(Some(why)),
        received => received?,
    }
    // The start can be rebuilt already.
    let pack = if commit == start { None } else { Some(files.import(commit).await?) };
    journal.save_files().await?;
    let next = Start { commit: commit.clone(), head: files.head().await?, pack, bundle: None };
    persist(|| ledger.set_start(&work.lease, &next, Some(handed.claim))).await?;
    Ok(None)
}
