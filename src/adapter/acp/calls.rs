//! The calls of the agent's own tools, in the words that policies and the journal use.

use agent_client_protocol::v1::schema::{self, ContentBlock, ToolCallContent, ToolCallStatus, ToolKind};
use serde_json::{Map, Value, json};

use crate::{
    adapter::new_call,
    domain::{Entry, InputSource, InvocationId, Risk, ToolCall, text::head_and_tail},
    tool::{EDIT_FILE, command_risk},
};

const RESULT_BYTES: usize = 32_000;
const SHOWN_ARGUMENTS_BYTES: usize = 2000;

/// All that the agent has said of one call.
pub(super) struct Reported {
    pub(super) told: schema::ToolCall,
    pub(super) standing: Standing,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Standing {
    Unrecorded,
    /// It was permitted, and is the journal's open call.
    Open(InvocationId),
    /// The agent went on, so it was recorded with no result. One may still come.
    Overtaken,
    Ended,
}

impl Reported {
    pub(super) fn new(told: schema::ToolCall) -> Self {
        Self { told, standing: Standing::Unrecorded }
    }

    pub(super) fn is_pending(&self) -> bool {
        matches!(self.standing, Standing::Unrecorded | Standing::Open(_))
    }

    /// Whether it only tells of a call to the tool server, which records that itself.
    pub(super) fn is_echo(&self) -> bool {
        let schema::ToolCall { kind, title, .. } = &self.told;
        *kind == ToolKind::Other && title.contains("longhaul") && title.contains(super::LEDGER_TOOLS)
    }

    /// It is named after the built-in tool of its kind, so that one policy serves every runtime.
    pub(super) fn call(&self) -> (ToolCall, Risk) {
        let (title, input) = (json!(self.told.title), self.told.raw_input.as_ref().unwrap_or(&Value::Null));
        let mut arguments = input.as_object().cloned().unwrap_or_default();
        let command = match &input["command"] {
            Value::Array(words) => {
                let words: Option<Vec<_>> = words.iter().map(Value::as_str).collect();
                words.and_then(|words| shlex::try_join(words).ok())
            }
            command => command.as_str().map(str::to_owned),
        };
        let (name, risk) = match (self.told.kind, command) {
            (ToolKind::Execute, Some(command)) => {
                let risk = command_risk(&command);
                arguments.insert("command".to_owned(), command.into());
                ("shell", risk)
            }
            // Nothing shows what it runs.
            (ToolKind::Execute, None) => ("run_code", Risk::Destructive),
            (ToolKind::Edit | ToolKind::Move, _) => (EDIT_FILE, Risk::Low),
            (ToolKind::Delete, _) => (EDIT_FILE, Risk::Destructive),
            (ToolKind::Read, _) => ("read_file", Risk::Low),
            (ToolKind::Search, _) => ("grep", Risk::Low),
            _ => {
                arguments =
                    Map::from_iter([("title".into(), title.clone()), ("input".into(), input.clone())]);
                ("agent_tool", Risk::High)
            }
        };
        if arguments.is_empty() {
            // An approver must see what is asked for, and an approval must not fit another call.
            let diffs: Vec<_> =
                self.told.content.iter().filter(|item| matches!(item, ToolCallContent::Diff(_))).collect();
            arguments.insert("title".to_owned(), title.clone());
            arguments.extend((!input.is_null()).then(|| ("input".to_owned(), input.clone())));
            arguments.extend((!diffs.is_empty()).then(|| ("diffs".to_owned(), json!(diffs))));
        }
        (new_call(None, name.to_owned(), arguments.into()), risk)
    }

    /// What it gave and whether it failed, once it has ended.
    pub(super) fn result(&self) -> Option<(String, bool)> {
        let status = match self.told.status {
            ToolCallStatus::Completed => "completed",
            ToolCallStatus::Failed => "failed",
            _ => return None,
        };
        let texts = self.told.content.iter().filter_map(|item| match item {
            ToolCallContent::Content(schema::Content { content: ContentBlock::Text(block), .. }) => {
                Some(&*block.text)
            }
            _ => None,
        });
        let texts: Vec<_> = texts.collect();
        let text = match &self.told.raw_output {
            Some(Value::String(output)) => output.clone(),
            Some(output) => output.to_string(),
            None if texts.is_empty() => format!("({status})"),
            None => texts.join("\n"),
        };
        Some((head_and_tail(&text, RESULT_BYTES).into_owned(), status == "failed"))
    }
}

/// What must be the same for a request to be a repeat. A model describes a command anew each time.
pub(super) fn gist(call: &ToolCall) -> (String, Value) {
    let mut arguments = call.arguments.clone();
    if let Some(fields) = arguments.as_object_mut().filter(|_| call.name == "shell") {
        fields.remove("description");
    }
    (call.name.clone(), arguments)
}

/// Tells the agent in its next prompt what became of a call, as ACP has no other place for that.
pub(super) fn word_of(call: &ToolCall, outcome: &str) -> Entry {
    let arguments = call.arguments.to_string();
    let arguments = head_and_tail(&arguments, SHOWN_ARGUMENTS_BYTES);
    let text = format!(
        include_str!("../prompts/outcome.md"),
        tool = call.name,
        arguments = arguments,
        outcome = outcome
    );
    Entry::input(InputSource::Daemon, text.trim_end())
}
