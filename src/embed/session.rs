//! One conversation of an embedded agent, and where its journal is kept.

use std::{
    fs::File,
    io::{Read, Write},
    path::Path,
};

use chrono::Utc;
use parking_lot::Mutex;
use serde_json::Value;

use super::{Approval, Error, Pause};
use crate::{
    domain::{Conversation, Entry, JournalLine, SessionId, WaitId, WaitRequest},
    runtime::SessionInfo,
};

/// A conversation. Its settings narrow the agent's, and are not stored in its journal.
#[non_exhaustive]
pub struct Session {
    pub(super) info: SessionInfo,
    name: String,
    pub(super) conversation: Mutex<Conversation>,
    /// The open ones.
    pub(super) waits: Mutex<Vec<(WaitId, WaitRequest)>>,
    pub(super) lines: Mutex<Vec<JournalLine>>,
    /// With the length of its whole lines.
    file: Option<Mutex<(File, u64)>>,
}

impl Session {
    pub fn in_memory() -> Self {
        let id = SessionId::generate();
        Self {
            info: SessionInfo { id, ..SessionInfo::default() },
            name: id.to_string(),
            conversation: Mutex::default(),
            waits: Mutex::default(),
            lines: Mutex::default(),
            file: None,
        }
    }

    /// Opens a JSONL journal, or starts one. Each entry is synced to it before the agent goes on, and it is
    /// locked while the session is open. A session that the daemon exported opens too.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        let name = path.as_ref().display().to_string();
        let fault = |cause: &dyn std::fmt::Display| Error::usage(format!("{name}: {cause}"));
        let mut file = File::options()
            .read(true)
            .append(true)
            .create(true)
            .open(&path)
            .map_err(|error| fault(&error))?;
        file.try_lock().map_err(|error| fault(&format!("another session may have it open ({error})")))?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes).map_err(|error| fault(&error))?;

        let (session, mut length) = (Self::in_memory(), 0);
        for (number, line) in (1..).zip(bytes.split_inclusive(|byte| *byte == b'\n')) {
            let at_line = |cause: &dyn std::fmt::Display| fault(&format!("line {number}: {cause}"));
            match serde_json::from_slice::<JournalLine>(line) {
                // A crash cut it, so the agent never acted on it.
                Err(error) if error.is_eof() && !line.ends_with(b"\n") => break,
                Err(_) if line.trim_ascii().is_empty() => {}
                Err(error) => return Err(at_line(&error)),
                Ok(line) if line.format != Entry::FORMAT => {
                    return Err(at_line(&"a newer longhaul wrote it"));
                }
                Ok(line) => session.apply(line),
            }
            length += line.len();
        }
        if bytes[..length].last().is_some_and(|last| *last != b'\n') {
            file.write_all(b"\n").map_err(|error| fault(&error))?;
            length += 1;
        }
        Ok(Self { name, file: Some(Mutex::new((file, length as u64))), ..session })
    }

    /// The path of its file, or else a random id.
    pub fn id(&self) -> String {
        self.name.clone()
    }

    #[must_use]
    pub fn with_system_prompt(mut self, prompt: impl Into<String>) -> Self {
        self.info.options.system_prompt = Some(prompt.into());
        self
    }

    /// Offers only these of the agent's tools.
    #[must_use]
    pub fn with_tools(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.info.options.tools = Some(names.into_iter().map(Into::into).collect());
        self
    }

    /// Pauses at these calls, besides those that the agent pauses at.
    #[must_use]
    pub fn with_approval(mut self, approval: Approval) -> Self {
        self.info.options.approval = Some(approval.0);
        self
    }

    /// Tells the model, handlers and context sources something, such as the organisation or the user.
    #[must_use]
    pub fn with_context(mut self, key: impl Into<String>, value: impl Into<Value>) -> Self {
        self.info.options.context.insert(key.into(), value.into());
        self
    }

    /// Runs only tools that read until a plan is approved.
    #[must_use]
    pub fn with_plan_mode(mut self) -> Self {
        self.info.options.plan = true;
        self
    }

    /// The calls that wait for an answer.
    pub fn pauses(&self) -> Vec<Pause> {
        self.waits.lock().iter().filter_map(|(id, request)| Pause::of(*id, request)).collect()
    }

    /// Its whole journal as JSONL, which [`Session::open`] reads.
    pub fn export(&self) -> String {
        self.lines.lock().iter().map(JournalLine::to_line).collect()
    }

    /// It does not yield, so a call that is dropped leaves the file and the conversation in agreement.
    pub(super) fn append(&self, entries: &[Entry]) -> std::io::Result<()> {
        let first = self.conversation.lock().position() + 1;
        let line = |(seq, entry): (i32, &Entry)| JournalLine {
            seq,
            at: Utc::now(),
            format: Entry::FORMAT,
            entry: entry.clone(),
        };
        let lines: Vec<_> = (first..).zip(entries).map(line).collect();
        if let Some(stored) = self.file.as_ref().filter(|_| !lines.is_empty()) {
            let ((file, length), text) =
                (&mut *stored.lock(), lines.iter().map(JournalLine::to_line).collect::<String>());
            // What a crash or a failed write left of a line goes first.
            file.set_len(*length)?;
            file.write_all(text.as_bytes())?;
            file.sync_data()?;
            *length += text.len() as u64;
        }
        lines.into_iter().for_each(|line| self.apply(line));
        Ok(())
    }

    fn apply(&self, line: JournalLine) {
        let mut waits = self.waits.lock();
        match &line.entry {
            Entry::WaitOpened { wait, request, .. } => waits.push((*wait, request.clone())),
            Entry::WaitAnswered { wait, .. } => waits.retain(|(id, _)| id != wait),
            _ => {}
        }
        let mut conversation = self.conversation.lock();
        conversation.apply(&line.entry);
        if conversation.open_calls().next().is_none() {
            waits.clear();
        }
        self.lines.lock().push(line);
    }
}
