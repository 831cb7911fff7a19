//! Tells a session's transcript to the editor, as ACP's updates.

use std::{
    collections::HashMap,
    mem::{replace, take},
    path::PathBuf,
};

use agent_client_protocol::v1::schema::{
    ContentChunk, Diff, Plan, PlanEntry, PlanEntryPriority, PlanEntryStatus, SessionNotification,
    SessionUpdate, ToolCall, ToolCallContent, ToolCallStatus, ToolCallUpdate, ToolCallUpdateFields, ToolKind,
};
use serde::Deserialize;
use serde_json::Value;

use super::{Editor, folder::fenced};
use crate::domain::{
    Answer, Call, InputSource, InvocationId, Said, SessionId, SubagentEntry, TranscriptEntry, WaitRequest,
    call_line,
};

pub(super) struct Narrator {
    pub(super) editor: Editor,
    pub(super) session: SessionId,
    root: PathBuf,
    /// The last entry that was told.
    pub(super) position: i32,
    subagent_positions: HashMap<SessionId, i32>,
    /// What the editor has sent, and so shows already.
    sent: Vec<String>,
    /// What has been streamed of the next reply.
    text: String,
    thinking: String,
    /// Editors join one message to the next.
    needs_break: bool,
    open_calls: HashMap<InvocationId, Call>,
    /// Since this was last cleared.
    pub(super) has_changed_files: bool,
}

#[derive(Deserialize)]
struct Todo {
    content: String,
    status: PlanEntryStatus,
}

impl Narrator {
    pub(super) fn new(editor: Editor, session: SessionId, root: PathBuf) -> Self {
        Self {
            editor,
            session,
            root,
            position: 0,
            subagent_positions: HashMap::new(),
            sent: Vec::new(),
            text: String::new(),
            thinking: String::new(),
            needs_break: false,
            open_calls: HashMap::new(),
            has_changed_files: false,
        }
    }

    /// An editor that has gone is noticed where its input ends.
    pub(super) fn send(&mut self, update: SessionUpdate) {
        self.needs_break &=
            !matches!(update, SessionUpdate::UserMessageChunk(_) | SessionUpdate::ToolCall(_));
        let _ = self.editor.send_notification(SessionNotification::new(self.session.to_string(), update));
    }

    pub(super) fn begin_turn(&mut self) {
        self.needs_break = false;
    }

    pub(super) fn expect_echo(&mut self, text: String) {
        self.sent.push(text);
    }

    fn write(&mut self, text: &str) {
        if !text.is_empty() {
            let gap = if take(&mut self.needs_break) { "\n\n" } else { "" };
            self.send(SessionUpdate::AgentMessageChunk(chunk(&format!("{gap}{text}"))));
        }
    }

    /// A paragraph of longhaul's own.
    pub(super) fn remark(&mut self, text: &str) {
        self.needs_break |= !take(&mut self.text).is_empty();
        self.write(text);
        self.needs_break = true;
    }

    pub(super) fn delta(&mut self, text: &str) {
        self.write(text);
        self.text += text;
    }

    pub(super) fn thought(&mut self, text: &str) {
        if !text.is_empty() {
            self.send(SessionUpdate::AgentThoughtChunk(chunk(text)));
            self.thinking += text;
        }
    }

    pub(super) fn entry(&mut self, TranscriptEntry { seq, said, .. }: TranscriptEntry) {
        self.position = seq;
        match said {
            Said::Input {
                source: InputSource::Goal | InputSource::Message | InputSource::Guidance,
                text,
            }
            | Said::WaitAnswered { answer: Answer::Value { value: Value::String(text) }, .. } => {
                match self.sent.iter().position(|sent| *sent == text) {
                    Some(at) => drop(self.sent.remove(at)),
                    None => self.send(SessionUpdate::UserMessageChunk(chunk(&text))),
                }
            }
            Said::Input { source: InputSource::Checks | InputSource::Review, text }
            | Said::WaitOpened { request: WaitRequest::Question { question: text }, .. } => {
                self.remark(&text)
            }
            Said::WaitOpened { request: request @ WaitRequest::Retry { .. }, .. } => {
                self.remark(&request.reason().message)
            }
            Said::Notice { text } => {
                self.thinking.clear();
                self.remark(&text);
            }
            Said::Reply { text, thinking, calls, .. } => {
                let shown = take(&mut self.thinking);
                self.thought(rest(&thinking, &shown));
                self.thinking.clear();
                let shown = take(&mut self.text);
                self.needs_break |= !shown.is_empty() && !text.starts_with(&shown);
                self.write(rest(&text, &shown));
                self.needs_break |= !text.is_empty();
                calls.into_iter().for_each(|call| self.announce(call, None));
            }
            Said::Snapshot { .. } => self.has_changed_files = true,
            other => self.progress(other),
        }
    }

    /// Of a subagent only the calls are shown. Its answer is the result of the call that started it.
    pub(super) fn subagent(&mut self, SubagentEntry { subagent, session_id, entry }: SubagentEntry) {
        let position = self.subagent_positions.entry(session_id).or_default();
        if replace(position, entry.seq.max(*position)) >= entry.seq {
            return;
        }
        match entry.said {
            Said::Reply { calls, .. } => {
                calls.into_iter().for_each(|call| self.announce(call, Some(&subagent)))
            }
            other => self.progress(other),
        }
    }

    fn announce(&mut self, call: Call, subagent: Option<&str>) {
        let line = call_line(&call.tool, &call.arguments);
        let title = subagent.map_or(line.clone(), |name| format!("{name}: {line}"));
        let announced = ToolCall::new(call.id.to_string(), title)
            .kind(kind(&call.tool))
            .content(Vec::from_iter(self.diff(&call)))
            .raw_input(call.arguments.clone());
        self.send(SessionUpdate::ToolCall(announced));
        if call.tool == "todo_write"
            && subagent.is_none()
            && let Ok(todos) = Vec::<Todo>::deserialize(&call.arguments["todos"])
        {
            let entry = |todo: Todo| PlanEntry::new(todo.content, PlanEntryPriority::Medium, todo.status);
            self.send(SessionUpdate::Plan(Plan::new(todos.into_iter().map(entry).collect())));
        }
        self.open_calls.insert(call.id, call);
    }

    fn progress(&mut self, said: Said) {
        let fields = ToolCallUpdateFields::new();
        let (id, fields) = match said {
            Said::CallStarted { call_id, .. } => (call_id, fields.status(ToolCallStatus::InProgress)),
            Said::CallRewritten { call_id, arguments } => {
                let Some(call) = self.open_calls.get_mut(&call_id) else { return };
                call.arguments.clone_from(&arguments);
                (call_id, fields.title(call_line(&call.tool, &arguments)).raw_input(arguments))
            }
            Said::CallEnded { call_id, text, is_error } => {
                let Some(call) = self.open_calls.remove(&call_id) else { return };
                let content =
                    self.diff(&call).filter(|_| !is_error).unwrap_or_else(|| fenced("", &text).into());
                let status = if is_error { ToolCallStatus::Failed } else { ToolCallStatus::Completed };
                (call_id, fields.status(status).content(vec![content]))
            }
            _ => return,
        };
        self.send(SessionUpdate::ToolCallUpdate(ToolCallUpdate::new(id.to_string(), fields)));
    }

    fn diff(&self, call: &Call) -> Option<ToolCallContent> {
        let text = |name: &str| call.arguments[name].as_str();
        let path = self.root.join(text("path")?.trim_start_matches("/workspace/"));
        Some(match &*call.tool {
            "write_file" => Diff::new(path, text("content")?).into(),
            "edit_file" => {
                Diff::new(path, text("new_string")?).old_text(text("old_string")?.to_owned()).into()
            }
            _ => return None,
        })
    }
}

pub(super) fn kind(tool: &str) -> ToolKind {
    match tool {
        "read_file" | "read_result" | "list_files" => ToolKind::Read,
        "write_file" | "edit_file" => ToolKind::Edit,
        "grep" => ToolKind::Search,
        "shell" | "run_code" => ToolKind::Execute,
        "todo_write" | "plan_write" => ToolKind::Think,
        _ => ToolKind::Other,
    }
}

fn chunk(text: &str) -> ContentChunk {
    ContentChunk::new(text.to_owned().into())
}

/// What is left to show of `whole`. Streamed pieces can be lost, or be those of a try that broke off.
fn rest<'a>(whole: &'a str, shown: &str) -> &'a str {
    whole.strip_prefix(shown).unwrap_or(if shown.ends_with(whole) { "" } else { whole })
}
