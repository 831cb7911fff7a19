//! The calls of the agent's own tools, in the words that policies and the journal use.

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
    pub(super) id: String,
    /// Those of ACP's `ToolCall`. An update replaces the ones that it has.
    fields: Map<String, Value>,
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
    pub(super) fn new(id: &str) -> Self {
        Self { id: id.to_owned(), fields: Map::new(), standing: Standing::Unrecorded }
    }

    pub(super) fn update(&mut self, update: &Value) {
        let given = update.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        self.fields.extend(given.map(|(name, value)| (name.clone(), value.clone())));
    }

    pub(super) fn field(&self, name: &str) -> &Value {
        self.fields.get(name).unwrap_or(&Value::Null)
    }

    pub(super) fn is_pending(&self) -> bool {
        matches!(self.standing, Standing::Unrecorded | Standing::Open(_))
    }

    /// Whether it only tells of a call to the tool server, which records that itself.
    pub(super) fn is_echo(&self) -> bool {
        let is_plain = matches!(self.field("kind").as_str(), None | Some("other"));
        let title = self.field("title").as_str().unwrap_or_default();
        is_plain && title.contains("longhaul") && title.contains(super::LEDGER_TOOLS)
    }

    /// It is named after the built-in tool of its kind, so that one policy serves every runtime.
    pub(super) fn call(&self) -> (ToolCall, Risk) {
        let (title, input) = (self.field("title"), self.field("rawInput"));
        let mut arguments = input.as_object().cloned().unwrap_or_default();
        let command = match &input["command"] {
            Value::Array(words) => {
                let words: Option<Vec<_>> = words.iter().map(Value::as_str).collect();
                words.and_then(|words| shlex::try_join(words).ok())
            }
            command => command.as_str().map(str::to_owned),
        };
        let (name, risk) = match (self.field("kind").as_str().unwrap_or_default(), command) {
            ("execute", Some(command)) => {
                let risk = command_risk(&command);
                arguments.insert("command".to_owned(), command.into());
                ("shell", risk)
            }
            // Nothing shows what it runs.
            ("execute", None) => ("run_code", Risk::Destructive),
            ("edit" | "move", _) => (EDIT_FILE, Risk::Low),
            ("delete", _) => (EDIT_FILE, Risk::Destructive),
            ("read", _) => ("read_file", Risk::Low),
            ("search", _) => ("grep", Risk::Low),
            _ => {
                arguments =
                    Map::from_iter([("title".into(), title.clone()), ("input".into(), input.clone())]);
                ("agent_tool", Risk::High)
            }
        };
        if arguments.is_empty() {
            // An approver must see what is asked for, and an approval must not fit another call.
            let content = self.field("content").as_array().into_iter().flatten();
            let diffs: Vec<_> = content.filter(|item| item["type"] == "diff").cloned().collect();
            arguments.insert("title".to_owned(), title.clone());
            arguments.extend((!input.is_null()).then(|| ("input".to_owned(), input.clone())));
            arguments.extend((!diffs.is_empty()).then(|| ("diffs".to_owned(), json!(diffs))));
        }
        (new_call(None, name.to_owned(), arguments.into()), risk)
    }

    /// What it gave and whether it failed, once it has ended.
    pub(super) fn result(&self) -> Option<(String, bool)> {
        let status =
            self.field("status").as_str().filter(|status| ["completed", "failed"].contains(status))?;
        let content = self.field("content").as_array().into_iter().flatten();
        let texts: Vec<_> = content.filter_map(|item| item["content"]["text"].as_str()).collect();
        let text = match self.field("rawOutput") {
            Value::String(output) => output.clone(),
            Value::Null if texts.is_empty() => format!("({status})"),
            Value::Null => texts.join("\n"),
            output => output.to_string(),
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
