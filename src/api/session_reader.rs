//! Follows a session: its entries by position, its subagents' entries, and the reply that is being written.

use std::collections::HashMap;

use axum::response::sse::Event;
use chrono::{DateTime, Utc};

use super::{
    patience::POLL,
    streams::{frame, log_stall},
};
use crate::{
    domain::{SessionId, TranscriptEntry},
    ledger::{Ledger, Live, SessionListener},
};

const ENTRIES_PER_READ: i64 = 200;

pub(super) struct SessionReader {
    ledger: Ledger,
    session: SessionId,
    news: SessionListener,
    after: i32,
    is_behind: bool,
    has_failed: bool,
    subagents: HashMap<SessionId, i32>,
    since: DateTime<Utc>,
}

impl SessionReader {
    /// The caller has admitted its reader to the session. Subagents that had ended by `since` are left out.
    pub(super) fn new(ledger: &Ledger, session: SessionId, after: i64, since: DateTime<Utc>) -> Self {
        Self {
            news: ledger.hints().listen_to_session(session),
            ledger: ledger.clone(),
            session,
            after: after.try_into().unwrap_or(i32::MAX),
            is_behind: true,
            has_failed: false,
            subagents: HashMap::new(),
            since,
        }
    }

    pub(super) fn has_read_all(&self) -> bool {
        !self.is_behind && !self.has_failed
    }

    /// Safe to cancel.
    pub(super) async fn wait(&mut self) -> Live {
        if self.is_behind { Live::Appended } else { self.news.wait(POLL).await }
    }

    /// While the database is away this gives nothing, and goes on from the same place later.
    pub(super) async fn read(&mut self, live: Live) -> Vec<Event> {
        let mut frames = Vec::new();
        if !matches!(&live, Live::Delta(delta) | Live::Thought(delta) if delta.after <= self.after) {
            let lines = self.ledger.journal_lines(self.session, self.after, ENTRIES_PER_READ).await;
            let below = self.ledger.subagent_entries(self.session, &mut self.subagents, self.since).await;
            let (lines, below) = (lines.inspect_err(log_stall), below.inspect_err(log_stall));
            self.has_failed = lines.is_err() || below.is_err();
            let (lines, below) = (lines.unwrap_or_default(), below.unwrap_or_default());
            self.is_behind =
                i64::try_from(lines.len().max(below.len())).is_ok_and(|read| read >= ENTRIES_PER_READ);
            for entry in lines.into_iter().map(TranscriptEntry::from) {
                self.after = entry.seq;
                frames.push(frame((&entry.said).into(), &entry).id(entry.seq.to_string()));
            }

            frames.extend(below.iter().map(|entry| frame("subagent", entry)));
        }
        // A delta is of no use once the whole reply has been sent.
        match live {
            Live::Delta(delta) if delta.after == self.after => frames.push(frame("delta", &delta)),
            Live::Thought(delta) if delta.after == self.after => frames.push(frame("thought", &delta)),
            Live::Delta(_) | Live::Thought(_) | Live::Appended => {}
        }
        frames
    }
}
