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
    Delta, DiffQuery, ExecutionId, NewMessage, NewSession, Page, PageQuery, Session, SessionId, SessionQuery,
    SubagentEntry, TranscriptEntry, Turn,
};

/// What comes of a message.
pub(crate) enum Heard {
    Delta(Delta),
    Thought(Delta),
    Entry(TranscriptEntry),
    Subagent(SubagentEntry),
    /// After one that has waits, more follows once they are answered.
    End(Box<Turn>),
}

/// One execution as it goes on. Its request is sent again whenever its stream has ended.
pub(crate) struct Exchange<'a> {
    client: &'a Client,
    path: String,
    /// What starts the execution, with its idempotency key. None for one that exists.
    message: Option<(NewMessage, String)>,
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

    pub(crate) async fn session_diff(&self, id: SessionId, since: Option<String>) -> Result<Vec<u8>> {
        let query = DiffQuery { since };
        self.fetch(Method::GET, &format!("/v1/sessions/{id}/diff"), |request| request.query(&query)).await
    }

    /// The first `count` entries.
    pub(crate) async fn opening(&self, id: SessionId, count: u16) -> Result<Page<TranscriptEntry>> {
        self.get(&format!("/v1/sessions/{id}/transcript"), &PageQuery { limit: Some(count), cursor: None })
            .await
    }

    pub(crate) fn say(&self, session: SessionId, text: String) -> Exchange<'_> {
        let message = (NewMessage { text, stream: true }, Uuid::new_v4().to_string());
        self.exchange(format!("/v1/sessions/{session}/messages"), Some(message), 0)
    }

    /// From the session's entry after `last_seq`, or with 0 from the execution's input.
    pub(crate) fn follow_execution(&self, id: ExecutionId, last_seq: i32) -> Exchange<'_> {
        self.exchange(format!("/v1/executions/{id}/events"), None, last_seq)
    }

    fn exchange(&self, path: String, message: Option<(NewMessage, String)>, last_seq: i32) -> Exchange<'_> {
        Exchange { client: self, path, message, last_seq, frames: None, subagents_read: HashMap::new() }
    }
}

impl Exchange<'_> {
    /// It outlasts a restart of the daemon.
    pub(crate) async fn next(&mut self) -> Result<Heard> {
        loop {
            match self.try_next().await {
                Err(error) if error.may_pass() => tokio::time::sleep(RETRY_DELAY).await,
                heard => return heard,
            }
        }
    }

    /// After an error that may pass, it can be asked again.
    pub(crate) async fn try_next(&mut self) -> Result<Heard> {
        loop {
            let Some(frames) = &mut self.frames else {
                let fill = |request: RequestBuilder| {
                    let request = request.header("Last-Event-ID", self.last_seq);
                    match &self.message {
                        Some((message, key)) => request.header("Idempotency-Key", key).json(message),
                        None => request,
                    }
                };
                let method = if self.message.is_some() { Method::POST } else { Method::GET };
                self.frames = Some(self.client.stream(method, &self.path, fill).await?);
                continue;
            };
            let Some(frame) = frames.next().await else {
                self.frames = None;
                // A daemon that is stopping ends each new stream at once.
                tokio::time::sleep(RETRY_DELAY).await;
                continue;
            };
            // What this version does not know is left out.
            let heard = match &*frame.event {
                "delta" => serde_json::from_str(&frame.data).map(Heard::Delta).ok(),
                "thought" => serde_json::from_str(&frame.data).map(Heard::Thought).ok(),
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
