//! A request as the fake provider read it, in the same terms for every protocol.

use std::collections::HashSet;

use axum::{
    body::Bytes,
    http::{HeaderMap, Uri},
};
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    Chat,
    Responses,
    Anthropic,
    Gemini,
    Ollama,
}

impl Protocol {
    pub(super) fn at(path: &str) -> Option<Self> {
        match path {
            "/v1/chat/completions" => Some(Self::Chat),
            "/v1/responses" => Some(Self::Responses),
            "/v1/messages" => Some(Self::Anthropic),
            "/api/chat" => Some(Self::Ollama),
            _ if path.starts_with("/v1beta/models/") && path.ends_with(":streamGenerateContent") => {
                Some(Self::Gemini)
            }
            _ => None,
        }
    }
}

#[derive(Debug)]
pub struct Seen {
    pub protocol: Protocol,
    /// How many requests came before this one.
    pub index: usize,
    /// How many assistant messages it holds: 0 in a conversation's first request.
    pub turn: usize,
    pub uri: Uri,
    pub headers: HeaderMap,
    pub raw: Bytes,
    pub body: Value,
    pub system: String,
    pub user_texts: Vec<String>,
    /// The text of every tool result, in order.
    pub results: Vec<String>,
    /// The names of the tools on offer, in order.
    pub tools: Vec<String>,
}

enum Entry {
    System(String),
    User(String),
    Assistant { calls: Vec<String> },
    Result { call: String, text: String },
}

impl Seen {
    /// Whether `text` is anywhere in the body. JSON escapes quotes and line ends, so avoid those.
    pub fn contains(&self, text: &str) -> bool {
        String::from_utf8_lossy(&self.raw).contains(text)
    }

    /// The request, and why a provider would reject it.
    pub(super) fn read(
        protocol: Protocol,
        index: usize,
        uri: Uri,
        headers: HeaderMap,
        raw: Bytes,
    ) -> (Self, Option<String>) {
        let body: Value = serde_json::from_slice(&raw).unwrap_or_default();
        let entries = match protocol {
            Protocol::Chat | Protocol::Ollama => chat(&body),
            Protocol::Responses => responses(&body),
            Protocol::Anthropic => anthropic(&body),
            Protocol::Gemini => gemini(&body),
        };
        let fault = check(&entries).err();
        let (mut turn, mut system, mut user_texts, mut results) = (0, String::new(), Vec::new(), Vec::new());
        for entry in entries {
            match entry {
                Entry::System(text) => system.push_str(&text),
                Entry::User(text) => user_texts.push(text),
                Entry::Assistant { .. } => turn += 1,
                Entry::Result { text, .. } => results.push(text),
            }
        }
        let tools = body.pointer("/tools/0/functionDeclarations").unwrap_or(&body["tools"]);
        let tools = each(tools).map(|tool| string(&tool.get("function").unwrap_or(tool)["name"])).collect();
        (Self { protocol, index, turn, uri, headers, raw, body, system, user_texts, results, tools }, fault)
    }
}

/// Every call has an id of its own, and its result comes before anything else does.
fn check(entries: &[Entry]) -> Result<(), String> {
    if !entries.iter().any(|entry| matches!(entry, Entry::User(_))) {
        return Err("the request has no user message".to_owned());
    }
    let mut ids = HashSet::new();
    let mut waiting: Vec<&String> = Vec::new();
    for entry in entries {
        match entry {
            Entry::Result { call, .. } => {
                let position = waiting.iter().position(|id| *id == call);
                waiting.remove(position.ok_or(format!("the tool result `{call}` has no call"))?);
            }
            _ if !waiting.is_empty() => break,
            Entry::Assistant { calls } => {
                if let Some(id) = calls.iter().find(|id| id.is_empty() || !ids.insert(*id)) {
                    return Err(format!("the tool call id `{id}` is empty or repeated"));
                }
                waiting.extend(calls);
            }
            Entry::System(_) | Entry::User(_) => {}
        }
    }
    waiting.first().map_or(Ok(()), |id| Err(format!("the tool call `{id}` has no result")))
}

fn chat(body: &Value) -> Vec<Entry> {
    let mut entries = Vec::new();
    for message in each(&body["messages"]) {
        let content = texts(&message["content"]);
        match message["role"].as_str() {
            Some("system" | "developer") => entries.push(Entry::System(content.concat())),
            Some("assistant") => {
                let calls = each(&message["tool_calls"]).map(|call| string(&call["id"])).collect();
                entries.push(Entry::Assistant { calls });
            }
            Some("tool") => entries.push(result(&message["tool_call_id"], &message["content"])),
            _ => entries.extend(content.into_iter().map(Entry::User)),
        }
    }
    entries
}

fn responses(body: &Value) -> Vec<Entry> {
    let mut entries = vec![Entry::System(string(&body["instructions"]))];
    for item in each(&body["input"]) {
        if item["type"] == "function_call_output" {
            entries.push(result(&item["call_id"], &item["output"]));
        } else if item["role"] == "user" {
            entries.extend(texts(&item["content"]).into_iter().map(Entry::User));
        } else {
            // One turn is a run of items: reasoning, messages and calls.
            let call = (item["type"] == "function_call").then(|| string(&item["call_id"]));
            match entries.last_mut() {
                Some(Entry::Assistant { calls }) => calls.extend(call),
                _ => entries.push(Entry::Assistant { calls: call.into_iter().collect() }),
            }
        }
    }
    entries
}

fn anthropic(body: &Value) -> Vec<Entry> {
    let mut entries = vec![Entry::System(texts(&body["system"]).concat())];
    for message in each(&body["messages"]) {
        let blocks = each(&message["content"]);
        if message["role"] == "assistant" {
            let calls = blocks.filter(|block| block["type"] == "tool_use");
            entries.push(Entry::Assistant { calls: calls.map(|call| string(&call["id"])).collect() });
        } else {
            entries.extend(blocks.map(|block| match block.get("tool_use_id") {
                Some(call) => result(call, &block["content"]),
                None => Entry::User(string(&block["text"])),
            }));
        }
    }
    entries
}

fn gemini(body: &Value) -> Vec<Entry> {
    // Before Gemini 3 a call has no id, and the nth result answers the nth call.
    let id = |item: &Value, count: &mut usize| {
        *count += 1;
        item["id"].as_str().map_or_else(|| format!("{}#{count}", string(&item["name"])), str::to_owned)
    };
    let (mut call_count, mut result_count) = (0, 0);
    let mut entries = vec![Entry::System(texts(&body["systemInstruction"]["parts"]).concat())];
    for content in each(&body["contents"]) {
        let parts = each(&content["parts"]);
        if content["role"] == "model" {
            let calls = parts.filter_map(|part| Some(id(part.get("functionCall")?, &mut call_count)));
            entries.push(Entry::Assistant { calls: calls.collect() });
        } else {
            entries.extend(parts.map(|part| match part.get("functionResponse") {
                Some(answer) => {
                    let text =
                        string(answer["response"].get("error").unwrap_or(&answer["response"]["result"]));
                    Entry::Result { call: id(answer, &mut result_count), text }
                }
                None => Entry::User(string(&part["text"])),
            }));
        }
    }
    entries
}

fn result(call: &Value, content: &Value) -> Entry {
    Entry::Result { call: string(call), text: texts(content).concat() }
}

/// Content is a string or a list of parts.
fn texts(content: &Value) -> Vec<String> {
    match content {
        Value::String(text) => vec![text.clone()],
        parts => each(parts).map(|part| string(&part["text"])).collect(),
    }
}

fn each(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn string(value: &Value) -> String {
    value.as_str().unwrap_or_default().to_owned()
}
