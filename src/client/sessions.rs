//! The routes of sessions.

use std::collections::HashMap;

use futures::StreamExt;
use reqwest::{Method, RequestBuilder};
use uuid::Uuid;

use super::{
    Client, Result,
    transport::{Frames, RETRY_DELAY},
};
use crate::domain::{
    Delta, NewMessage, NewSession, Page, Session, SessionId, SessionQuery, SubagentEntry, TranscriptEntry,
    Turn,
};

/// What comes of a message.
pub(crate) enum Heard {
    Delta(Delta),
    Entry(TranscriptEntry),
    Subagent(SubagentEntry),
    /// After one that has waits, more follows once they are answered.
    End(Box<Turn>),
}

/// One message, which is sent again under the same key whenever its stream has ended.
pub(crate) struct Exchange<'a> {
    client: &'a Client,
    path: String,
    message: NewMessage,
    key: String,
    last_seq: i32,
    frames: Option<Frames>,
    /// Subagents' entries come again after a reconnect.
    subagents_read: HashMap<SessionId, i32>,
}

impl Client {
    pub(crate) async fn create_session(&self, new: &NewSession) -> Result<Session> {
        self.post("/v1/sessions", new).await
    }

    pub(crate) async fn session(&self, id: SessionId) -> Result<Session> {
        self.get(&format!("/v1/sessions/{id}"), &()).await
    }

    pub(crate) async fn sessions(&self, query: &SessionQuery) -> Result<Page<Session>> {
        self.get("/v1/sessions", query).await
    }

    pub(crate) async fn close_session(&self, id: SessionId) -> Result<Session> {
        self.post(&format!("/v1/sessions/{id}/close"), &serde_json::json!({})).await
    }

    pub(crate) async fn export_session(&self, id: SessionId) -> Result<Vec<u8>> {
        self.fetch(Method::GET, &format!("/v1/sessions/{id}/export"), |request| request).await
    }

    pub(crate) fn say(&self, session: SessionId, text: String) -> Exchange<'_> {
        let (path, key) = (format!("/v1/sessions/{session}/messages"), Uuid::new_v4().to_string());
        Exchange {
            client: self,
            path,
            message: NewMessage { text, stream: true },
            key,
            last_seq: 0,
            frames: None,
            subagents_read: HashMap::new(),
        }
    }
}

impl Exchange<'_> {
    /// It outlasts a restart of the daemon.
    pub(crate) async fn next(&mut self) -> Result<Heard> {
        loop {
            let Some(frames) = &mut self.frames else {
                let fill = |request: RequestBuilder| {
                    request
                        .header("Idempotency-Key", &self.key)
                        .header("Last-Event-ID", self.last_seq)
                        .json(&self.message)
                };
                match self.client.stream(Method::POST, &self.path, fill).await {
                    Err(error) if error.may_pass() => tokio::time::sleep(RETRY_DELAY).await,
                    frames => self.frames = Some(frames?),
                }
                continue;
            };
            let Some(frame) = frames.next().await else {
                self.frames = None;
                continue;
            };
            // What this version does not know is left out.
            let heard = match &*frame.event {
                "delta" => serde_json::from_str(&frame.data).map(Heard::Delta).ok(),
                "subagent" => serde_json::from_str(&frame.data)
                    .ok()
                    .filter(|SubagentEntry { session_id, entry, .. }| {
                        let read = self.subagents_read.entry(*session_id).or_default();
                        std::mem::replace(read, entry.seq.max(*read)) < entry.seq
                    })
                    .map(Heard::Subagent),
                "end" => Some(Heard::End(serde_json::from_str(&frame.data)?)),
                _ => {
                    self.last_seq = frame.id.parse().unwrap_or(self.last_seq);
                    serde_json::from_str(&frame.data).map(Heard::Entry).ok()
                }
            };
            if let Some(heard) = heard {
                return Ok(heard);
            }
        }
    }
}
