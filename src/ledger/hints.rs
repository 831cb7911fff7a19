//! Wake-ups that save waiting for the next poll. Any of them may be lost, so every reader also polls.

use std::{
    collections::HashMap,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use tokio::sync::{Notify, broadcast, watch};

use crate::domain::{Delta, SessionId};

/// How long another daemon's interest in a session lasts unless it is renewed.
pub(super) const INTEREST: Duration = Duration::from_secs(15);
const MAX_OUTGOING: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Topic {
    /// An execution can be claimed.
    Work,
    /// A job can be claimed.
    Jobs,
    /// A lease has ended without its holder, or what is wanted of a command has changed.
    Leases,
    /// There is a nudge, or a new deadline.
    Schedule,
    /// There is a letter to send.
    Outbox,
    /// The feed has new events.
    Events,
    /// This process has written events that need a number.
    Unnumbered,
}

/// News of one session.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Live {
    Appended,
    Delta(Delta),
    Thought(Delta),
}

/// A hint on its way between daemons.
#[derive(Debug, Serialize, Deserialize)]
pub(super) enum Note {
    Topic(Topic),
    Interest(SessionId),
    Session(SessionId, Live),
}

#[derive(Default)]
pub(crate) struct Hints {
    topics: [watch::Sender<()>; 7],
    readers: Mutex<HashMap<SessionId, broadcast::Sender<Live>>>,
    /// Sessions that another daemon has readers for. News of no others is sent on.
    remote_interest: Mutex<HashMap<SessionId, Instant>>,
    outgoing: Mutex<Vec<Note>>,
    has_outgoing: Notify,
}

/// Hears a topic from the moment it is made, so make it before the query whose answer it guards.
pub(crate) struct Listener(watch::Receiver<()>);

impl Listener {
    /// Returns at a hint that came since the last return, or after `poll`.
    pub(crate) async fn wait(&mut self, poll: Duration) {
        let _ = tokio::time::timeout(poll, self.0.changed()).await;
    }
}

pub(crate) struct SessionListener(broadcast::Receiver<Live>);

impl SessionListener {
    /// A timeout, and falling behind, both count as news of an append.
    pub(crate) async fn wait(&mut self, poll: Duration) -> Live {
        let heard = tokio::time::timeout(poll, self.0.recv()).await;
        heard.ok().and_then(Result::ok).unwrap_or(Live::Appended)
    }
}

impl Hints {
    pub(crate) fn listen(&self, topic: Topic) -> Listener {
        Listener(self.topics[topic as usize].subscribe())
    }

    pub(crate) fn listen_to_session(&self, session: SessionId) -> SessionListener {
        let receiver =
            self.readers.lock().entry(session).or_insert_with(|| broadcast::Sender::new(256)).subscribe();
        self.send_on(Note::Interest(session));
        SessionListener(receiver)
    }

    pub(super) fn announce(&self, topic: Topic) {
        self.receive(Note::Topic(topic));
        if topic != Topic::Unnumbered {
            self.send_on(Note::Topic(topic));
        }
    }

    /// `live` is built only if somebody is reading.
    pub(crate) fn publish(&self, session: SessionId, live: impl Fn() -> Live) {
        if let Some(readers) = self.readers.lock().get(&session) {
            let _ = readers.send(live());
        }
        if self.remote_interest.lock().contains_key(&session) {
            self.send_on(Note::Session(session, live()));
        }
    }

    pub(super) fn receive(&self, note: Note) {
        match note {
            Note::Topic(topic) => self.topics[topic as usize].send_replace(()),
            Note::Interest(session) => drop(self.remote_interest.lock().insert(session, Instant::now())),
            Note::Session(session, live) => {
                drop(self.readers.lock().get(&session).map(|readers| readers.send(live)))
            }
        }
    }

    /// Forgets the sessions that nobody reads any more, and tells other daemons of the rest.
    pub(super) fn renew_interest(&self) {
        self.readers.lock().retain(|_, readers| readers.receiver_count() > 0);
        self.remote_interest.lock().retain(|_, since| since.elapsed() < INTEREST);
        let sessions: Vec<_> = self.readers.lock().keys().copied().collect();
        sessions.into_iter().for_each(|session| self.send_on(Note::Interest(session)));
    }

    pub(super) async fn take_outgoing(&self) -> Vec<Note> {
        self.has_outgoing.notified().await;
        std::mem::take(&mut self.outgoing.lock())
    }

    fn send_on(&self, note: Note) {
        let mut outgoing = self.outgoing.lock();
        let is_full = outgoing.len() >= MAX_OUTGOING;
        match (note, outgoing.as_mut_slice()) {
            (Note::Topic(new), queued)
                if queued.iter().any(|old| matches!(old, Note::Topic(old) if *old == new)) => {}
            (Note::Session(session, Live::Delta(new)), [.., Note::Session(last, Live::Delta(old))])
            | (Note::Session(session, Live::Thought(new)), [.., Note::Session(last, Live::Thought(old))])
                if session == *last && old.after == new.after && old.text.len() < 1000 =>
            {
                old.text += &new.text;
            }
            (note, _) if !is_full => outgoing.push(note),
            _ => {}
        }
        self.has_outgoing.notify_one();
    }
}
