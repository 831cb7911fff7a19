//! A session's journal under a lease. A result and the files that it reports are committed together.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicI32, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use async_trait::async_trait;
use parking_lot::{Mutex, MutexGuard};

use super::{
    Workshop,
    files::{Files, Snapshot},
    patience::persist,
};
use crate::{
    domain::{Conversation, Delta, Entry, InvocationId, prompt},
    ledger::{Append, AppliedMerge, Assignment, Lease, Ledger, Live},
    runtime::{Halt, Journal},
};

pub(super) struct LeasedJournal {
    ledger: Ledger,
    lease: Lease,
    files: Arc<Files>,
    /// No freeze this short can cost the lease.
    trust_for: Duration,
    conversation: Mutex<Conversation>,
    /// Held while the journal grows, so that positions are handed out in order.
    writing: tokio::sync::Mutex<()>,
    last_seq: AtomicI32,
    has_mail: AtomicBool,
    has_merges: AtomicBool,
    has_budget: bool,
    extract_after: Option<Duration>,
    /// Up to when the time worked is in the ledger.
    counted_until: Mutex<Instant>,
    /// The call, and the try at it, whose intent this slice recorded.
    own_call: Mutex<Option<(InvocationId, InvocationId)>>,
    last_sign_of_life: Mutex<Instant>,
}

impl LeasedJournal {
    pub(super) async fn load(
        Workshop { ledger, settings, .. }: &Workshop,
        work: &Assignment,
        files: Arc<Files>,
        extract_after: Option<Duration>,
    ) -> Result<Self, Halt> {
        let conversation = persist(|| ledger.conversation(&work.lease)).await?;
        let journal = Self {
            last_seq: AtomicI32::new(conversation.position()),
            ledger: ledger.clone(),
            lease: work.lease.clone(),
            files,
            trust_for: settings.liveness.timeout / 2,
            conversation: Mutex::new(conversation),
            writing: tokio::sync::Mutex::default(),

            has_mail: AtomicBool::new(work.has_mail),
            has_merges: AtomicBool::new(work.has_merges),
            has_budget: work.has_budget,
            extract_after,
            counted_until: Mutex::new(work.claimed),
            own_call: Mutex::default(),
            last_sign_of_life: Mutex::new(Instant::now()),
        };

        journal.still_held(work.claimed).await?;
        let others_work = work.workspace.as_ref().filter(|files| {
            work.shares_workspace && journal.conversation().snapshot().unwrap_or(&files.base) != &files.head
        });
        if let Some(files) = others_work {
            journal
                .write(vec![Entry::Snapshot { commit: files.head.clone(), base: files.base.clone() }], false)
                .await?;
        }
        Ok(journal)
    }

    pub(super) fn quiet_for(&self) -> Duration {
        self.last_sign_of_life.lock().elapsed()
    }

    async fn write(&self, entries: Vec<Entry>, with_files: bool) -> Result<(), Halt> {
        let _writing = self.writing.lock().await;
        let (snapshot, has_processes) = if with_files { self.files.snapshot().await? } else { (None, None) };
        self.commit(entries, snapshot, has_processes, None).await
    }

    /// Takes in the work of children, dependencies and branches, and tells the agent. Only between steps.
    async fn merge_pending(&self) -> Result<(), Halt> {
        let task = persist(|| self.ledger.own_task(&self.lease)).await?;
        self.save_files().await?;
        let mut has_changed = false;
        for pending in persist(|| self.ledger.pending_merges(task, Some(self.lease.execution))).await? {
            let _writing = self.writing.lock().await;
            let (snapshot, files, conflicts) = self.files.merge(&pending).await?;
            has_changed |= !files.is_empty();
            let news = prompt::merged(pending.source, &pending.origin, &pending.summary, &files, &conflicts);
            self.commit(vec![news], snapshot, None, Some(AppliedMerge { id: pending.id, conflicts })).await?;
        }
        if has_changed {
            self.files.set_up_again().await?;
            self.save_files().await?;
        }
        Ok(())
    }

    /// The caller holds `writing`.
    async fn commit(
        &self,
        mut entries: Vec<Entry>,
        snapshot: Option<Snapshot>,
        has_processes: Option<bool>,
        merge: Option<AppliedMerge>,
    ) -> Result<(), Halt> {
        let pack = snapshot.map(|Snapshot { pack, base }| {
            entries.insert(0, Entry::Snapshot { commit: pack.commit.clone(), base });
            pack
        });
        if entries.is_empty() {
            return Ok(());
        }
        let starts_a_call = entries.iter().any(|entry| matches!(entry, Entry::CallStarted { .. }));
        let folder = if starts_a_call {
            self.files.open().await?.to_string_lossy().into_owned()
        } else {
            String::new()
        };
        let loses_a_call = entries.iter().any(|entry| matches!(entry, Entry::CallLost { .. }));
        let has_processes = if loses_a_call { Some(false) } else { has_processes };
        let active = {
            let mut counted_until = self.counted_until.lock();
            let active =
                Duration::from_millis(counted_until.elapsed().as_millis().try_into().unwrap_or_default());
            *counted_until += active;
            active
        };
        let mut append = Append::new(
            &self.lease,
            &self.conversation.lock(),
            self.last_seq.load(Relaxed),
            &entries,
            active,
        );
        (append.pack, append.merge, append.folder, append.has_processes) =
            (pack, merge, folder, has_processes);
        append.extract_after = self.extract_after;
        let asked = Instant::now();
        self.has_mail.store(persist(|| self.ledger.append(&self.lease, &append)).await?, Relaxed);
        if loses_a_call {
            self.files.discard().await;
        }
        self.fold(&entries);
        self.forget_collected(&entries).await;
        self.still_held(asked).await
    }

    /// What follows a write is an act: a model call or a command. If the ledger's word is old, this process
    /// may have been frozen since, and a successor may have done that act already.
    async fn still_held(&self, mut asked: Instant) -> Result<(), Halt> {
        while asked.elapsed() > self.trust_for {
            asked = Instant::now();
            persist(|| self.ledger.confirm(&self.lease)).await?;
        }
        Ok(())
    }

    /// Drops the record of a command that this slice both announced and collected. No other worker has
    /// known of it, so none can start it again.
    async fn forget_collected(&self, entries: &[Entry]) {
        for entry in entries {
            match entry {
                Entry::CallStarted { call, invocation, .. } => {
                    *self.own_call.lock() = Some((*call, *invocation))
                }
                Entry::CallEnded(end) => {
                    let own = self.own_call.lock().take_if(|(call, _)| *call == end.call);
                    if let Some((_, invocation)) = own {
                        self.files.forget_foreground(invocation).await;
                    }
                }
                _ => {}
            }
        }
    }

    fn fold(&self, entries: &[Entry]) {
        let mut conversation = self.conversation.lock();
        for entry in entries {
            conversation.apply(entry);
            self.last_seq.fetch_add(1, Relaxed);
        }
        *self.last_sign_of_life.lock() = Instant::now();
    }
}

#[async_trait]
impl Journal for LeasedJournal {
    fn conversation(&self) -> MutexGuard<'_, Conversation> {
        self.conversation.lock()
    }

    async fn append(&self, entries: Vec<Entry>) -> Result<(), Halt> {
        let with_files = {
            let conversation = self.conversation.lock();
            // A snapshot taken while another call's command runs would hold half of its work.
            let is_last_running =
                |call| conversation.open_calls().all(|open| open.call.id == call || open.running().is_none());
            entries.iter().any(|entry| matches!(entry, Entry::CallEnded(end) if is_last_running(end.call)))
        };
        self.write(entries, with_files).await
    }

    async fn take_mail(&self) -> Result<(), Halt> {
        if self.has_mail.swap(false, Relaxed) {
            let _writing = self.writing.lock().await;
            let asked = Instant::now();
            let mail = persist(|| self.ledger.take_mail(&self.lease, self.last_seq.load(Relaxed))).await?;
            self.fold(&mail.entries);
            if mail.is_paused {
                return Err(Halt::Paused);
            }
            self.has_merges.store(mail.has_merges, Relaxed);
            self.still_held(asked).await?;
        }
        let is_between_steps = self.conversation.lock().open_calls().next().is_none();
        if is_between_steps && self.has_merges.swap(false, Relaxed) {
            Box::pin(self.merge_pending()).await?;
        }
        Ok(())
    }

    async fn check_budget(&self) -> Result<(), Halt> {
        if !self.has_budget {
            return Ok(());
        }
        let funds = persist(|| self.ledger.funds(self.lease.execution)).await?;
        if let Some(shortfall) = funds.shortfall {
            return Err(Halt::OutOfBudget(shortfall));
        }
        if funds.has_just_gone_blind {
            let text =
                "This model has no price in the settings, so the budget's limit in dollars cannot hold it."
                    .to_owned();
            self.write(vec![Entry::Notice { text }], false).await?;
        }
        Ok(())
    }

    async fn whole_result(&self, call: InvocationId) -> Result<Option<Arc<str>>, Halt> {
        Ok(persist(|| self.ledger.whole_result(&self.lease, call)).await?)
    }

    async fn save_files(&self) -> Result<(), Halt> {
        self.write(Vec::new(), true).await
    }

    fn show_life(&self) {
        *self.last_sign_of_life.lock() = Instant::now();
    }

    fn show_thought(&self, text: &str) {
        self.show_life();
        let thought = || Live::Thought(Delta { after: self.last_seq.load(Relaxed), text: text.to_owned() });
        self.ledger.hints().publish(self.lease.session, thought);
    }

    fn show(&self, text: &str) {
        self.show_life();
        let delta = || Live::Delta(Delta { after: self.last_seq.load(Relaxed), text: text.to_owned() });
        self.ledger.hints().publish(self.lease.session, delta);
    }
}
