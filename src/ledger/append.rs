//! A worker's appends to the journal, and the rows that must change with them.

use std::{sync::Arc, time::Duration};

use super::{
    AppliedMerge, Lease, Ledger, LedgerError, Live, Result, StoredPack,
    fenced_rows::{self, Rows, Written},
    waits::OpenWait,
};
use crate::domain::{
    Commit, Conversation, Effect, Entry, InvocationId, InvocationStatus, ToolCall, WaitRequest,
};

/// Entries to commit together. Writing one twice stores it once.
#[derive(Debug)]
pub(crate) struct Append {
    rows: Arc<Rows>,
    changes: Vec<Change>,
    /// The objects of the snapshot among the entries.
    pub(crate) pack: Option<StoredPack>,
    /// The merge that the snapshot holds.
    pub(crate) merge: Option<AppliedMerge>,
    /// Where on this host a call that these entries start will run.
    pub(crate) folder: String,
    /// Set when the execution comes to have background processes, or to have none. They tie it to this host.
    pub(crate) has_processes: Option<bool>,
    /// If the entries compact the journal, how soon it is to be read for things to remember.
    pub(crate) extract_after: Option<Duration>,
}

#[derive(Debug)]
enum Change {
    Start { invocation: InvocationId, call: ToolCall, effect: Effect },
    Settle { invocation: InvocationId, status: InvocationStatus },
    OpenWait(OpenWait),
    ResumeFrom(i32),
    MoveHead { head: Commit, base: Commit },
}

impl Append {
    /// `conversation` is the journal up to position `after`, and `active` the time worked since then.
    pub(crate) fn new(
        lease: &Lease,
        conversation: &Conversation,
        after: i32,
        entries: &[Entry],
        active: Duration,
    ) -> Self {
        let changes = entries.iter().filter_map(|entry| change(conversation, entry)).collect();
        Self {
            rows: Rows::new(lease, after + 1, entries, active).into(),
            changes,
            pack: None,
            merge: None,
            folder: String::new(),
            has_processes: None,
            extract_after: None,
        }
    }
}

fn change(conversation: &Conversation, entry: &Entry) -> Option<Change> {
    let running = |call| conversation.open_call(call)?.running();
    match entry {
        Entry::CallStarted { call, invocation, effect } => {
            let call = conversation.open_call(*call)?.call.clone();
            Some(Change::Start { invocation: *invocation, call, effect: *effect })
        }
        Entry::CallLost { call } => running(*call).map(|attempt| {
            let is_unknown = attempt.effect == Effect::Outside;
            let status = if is_unknown { InvocationStatus::Unknown } else { InvocationStatus::Failed };
            Change::Settle { invocation: attempt.invocation, status }
        }),
        Entry::CallEnded(end) => running(end.call).map(|attempt| {
            let status = if end.is_error { InvocationStatus::Failed } else { InvocationStatus::Succeeded };
            Change::Settle { invocation: attempt.invocation, status }
        }),
        Entry::WaitOpened { call, wait, request } => {
            Some(Change::OpenWait(OpenWait { id: *wait, call_id: Some(*call), request: request.clone() }))
        }
        Entry::Snapshot { commit, base } => {
            Some(Change::MoveHead { head: commit.clone(), base: base.clone() })
        }
        Entry::Compacted(compaction) => Some(Change::ResumeFrom(compaction.from)),
        Entry::Input { .. }
        | Entry::Context { .. }
        | Entry::CallRewritten { .. }
        | Entry::Reply(_)
        | Entry::WaitAnswered { .. }
        | Entry::Forked { .. }
        | Entry::Notice { .. } => None,
    }
}

impl Ledger {
    /// Returns once the entries are durable, and says whether mail is waiting.
    pub(crate) async fn append(&self, lease: &Lease, append: &Append) -> Result<bool> {
        let started = std::time::Instant::now();
        let written = if append.changes.is_empty() && append.merge.is_none() && append.has_processes.is_none()
        {
            self.appends.write(append.rows.clone()).await?
        } else {
            Box::pin(self.append_with_changes(lease, append)).await?
        };
        let has_mail = match written {
            Some(has_mail) => has_mail,
            None => self.already_appended(lease, &append.rows).await?,
        };
        metrics::histogram!("longhaul_journal_commit_seconds").record(started.elapsed());
        append.rows.observe();
        self.hints.publish(lease.session, || Live::Appended);
        Ok(has_mail)
    }

    async fn append_with_changes(&self, lease: &Lease, append: &Append) -> Result<Written> {
        let mut tx = self.begin().await?;
        // The upload comes before the fence, so that the execution's row is not locked for its length.
        if let Some(pack) = &append.pack {
            tx.store_pack(lease.workspace, pack).await?;
        }
        let Some(mut has_mail) = fenced_rows::write(&mut *tx.db, &[&*append.rows]).await?[0] else {
            return Ok(None);
        };
        if let Some(merge) = &append.merge {
            tx.mark_merged(merge).await?;
        }
        if let Some(has_processes) = append.has_processes {
            sqlx::query!(
                "update executions set has_processes = $2 where id = $1",
                lease.execution.0,
                has_processes
            )
            .execute(&mut *tx.db)
            .await?;
        }
        for change in &append.changes {
            match change {
                Change::Start { invocation, call, effect } => {
                    tx.start_invocation(lease, *invocation, call, *effect, &append.folder).await?;
                }
                Change::Settle { invocation, status } => tx.settle_invocation(*invocation, *status).await?,
                Change::MoveHead { head, base } => tx.move_head(lease.workspace, head, base).await?,
                Change::ResumeFrom(position) => {
                    tx.note_compaction(lease.session, *position).await?;
                    if let Some(after) = append.extract_after {
                        tx.queue_extraction(lease, after).await?;
                    }
                }
                Change::OpenWait(wait) => {
                    let execution = tx.lock_execution(lease.execution).await?;
                    tx.open_wait(&execution, wait).await?;
                }
            }
        }
        let awaits_signal = |change: &Change| {
            matches!(change, Change::OpenWait(OpenWait { request: WaitRequest::Signal { .. }, .. }))
        };
        if append.changes.iter().any(awaits_signal) {
            let execution = tx.lock_execution(lease.execution).await?;
            has_mail |= tx.take_signal(None, &execution).await?;
        }
        tx.commit().await?;
        Ok(Some(has_mail))
    }

    /// Tells a lost lease from an earlier try that committed although its answer never came.
    async fn already_appended(&self, lease: &Lease, rows: &Rows) -> Result<bool> {
        let has_mail = sqlx::query_scalar!(
            "select has_mail from executions where id = $1 and fence = $2 and status = 'RUNNING' and last_seq = $3",
            lease.execution.0,
            lease.fence,
            rows.last_seq(),
        );
        has_mail.fetch_optional(&self.pool).await?.ok_or(LedgerError::LeaseLost)
    }
}
