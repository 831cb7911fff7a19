//! A session as the journal that a runtime works on.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::MutexGuard;

use super::{Event, Session, event::Listeners};
use crate::{
    domain::{Conversation, Entry, InvocationId},
    runtime::{Halt, Journal},
};

pub(super) struct LocalJournal<'a> {
    pub(super) session: &'a Session,
    pub(super) listeners: &'a Listeners,
}

#[async_trait]
impl Journal for LocalJournal<'_> {
    fn conversation(&self) -> MutexGuard<'_, Conversation> {
        self.session.conversation.lock()
    }

    async fn append(&self, entries: Vec<Entry>) -> Result<(), Halt> {
        self.session
            .append(&entries)
            .map_err(|error| Halt::Fault(format!("cannot write to {}: {error}", self.session.id())))?;
        entries.iter().for_each(|entry| self.listeners.tell_of(entry));
        // So that a stream's reader hears of it before the next thing is done.
        tokio::task::yield_now().await;
        Ok(())
    }

    /// The host speaks only between turns.
    async fn take_mail(&self) -> Result<(), Halt> {
        Ok(())
    }

    /// A host limits spending with a middleware.
    async fn check_budget(&self) -> Result<(), Halt> {
        Ok(())
    }

    async fn whole_result(&self, call: InvocationId) -> Result<Option<Arc<str>>, Halt> {
        Ok(self.session.lines.lock().iter().find_map(|line| match &line.entry {
            Entry::CallEnded(end) if end.call == call => end.whole.clone(),
            _ => None,
        }))
    }

    fn show(&self, text: &str) {
        self.listeners.tell(|| Event::Delta(text.to_owned()));
    }
}
