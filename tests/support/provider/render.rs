//! A reply as each protocol streams it.

use serde_json::{Value, json};

use super::{Protocol, Seen};

#[derive(Clone, Debug, Default)]
pub(super) struct Reply {
    /// The text and its signature.
    pub(super) thinking: Option<(String, String)>,
    pub(super) text: String,
    /// Each tool's name and its arguments as JSON text.
    pub(super) calls: Vec<(String, String)>,
    pub(super) is_cut: bool,
    /// Input and output tokens.
    pub(super) usage: Option<(u64, u64)>,
}

impl Reply {
    fn words(&self) -> impl Iterator<Item = &str> {
        self.text.split_inclusive(' ')
    }

    /// Each call's position, id, name and arguments.
    fn calls(&self, turn: usize) -> impl Iterator<Item = (usize, String, &String, &String)> {
        let calls = self.calls.iter().enumerate();
        calls.map(move |(index, (name, arguments))| (index, format!("call_{turn}_{index}"), name, arguments))
    }

    fn finish(&self, stopped: &'static str, called: &'static str, cut: &'static str) -> &'static str {
        match (self.is_cut, self.calls.is_empty()) {
            (true, _) => cut,
            (false, true) => stopped,
            (false, false) => called,
        }
    }
}

pub(super) fn stream(reply: &Reply, request: &Seen) -> String {
    let usage = reply.usage.unwrap_or((request.raw.len() as u64 / 4, 10));
    let sse = |events: Vec<Value>| -> String {
        let event = |data: &Value| match data["type"].as_str() {
            Some(kind) => format!("event: {kind}\ndata: {data}\n\n"),
            None => format!("data: {data}\n\n"),
        };
        events.iter().map(event).collect()
    };
    match request.protocol {
        Protocol::Chat => sse(chat(reply, request.turn, usage)) + "data: [DONE]\n\n",
        Protocol::Responses => sse(responses(reply, request.turn, usage)),
        Protocol::Anthropic => sse(anthropic(reply, request.turn, usage)),
        Protocol::Gemini => sse(gemini(reply, usage)),
        Protocol::Ollama => ollama(reply, usage).iter().map(|record| format!("{record}\n")).collect(),
    }
}

fn chat(reply: &Reply, turn: usize, (input, output): (u64, u64)) -> Vec<Value> {
    let mut deltas = vec![json!({ "role": "assistant" })];
    deltas.extend(reply.thinking.iter().map(|(text, _)| json!({ "reasoning_content": text })));
    deltas.extend(reply.words().map(|word| json!({ "content": word })));
    for (index, id, name, arguments) in reply.calls(turn) {
        let function = json!({ "name": name, "arguments": "" });
        deltas.push(
            json!({ "tool_calls": [{ "index": index, "id": id, "type": "function", "function": function }] }),
        );
        deltas.push(json!({ "tool_calls": [{ "index": index, "function": { "arguments": arguments } }] }));
    }
    let chunk = |choices| json!({ "id": "fake", "object": "chat.completion.chunk", "choices": choices });
    let mut chunks: Vec<_> =
        deltas.iter().map(|delta| chunk(json!([{ "index": 0, "delta": delta }]))).collect();
    let finish = reply.finish("stop", "tool_calls", "length");
    chunks.push(chunk(json!([{ "index": 0, "delta": {}, "finish_reason": finish }])));
    let mut last = chunk(json!([]));
    last["usage"] =
        json!({ "prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output });
    chunks.push(last);
    chunks
}

fn responses(reply: &Reply, turn: usize, (input, output): (u64, u64)) -> Vec<Value> {
    let status = reply.finish("completed", "completed", "incomplete");
    let mut items = Vec::new();
    if let Some((text, signature)) = &reply.thinking {
        let (id, summary) = (format!("rs_{turn}"), json!([{ "type": "summary_text", "text": text }]));
        items.push(
            json!({ "type": "reasoning", "id": id, "summary": summary, "encrypted_content": signature }),
        );
    }
    if !reply.text.is_empty() {
        let (id, content) = (format!("msg_{turn}"), json!([{ "type": "output_text", "text": reply.text }]));
        items.push(
            json!({ "type": "message", "id": id, "role": "assistant", "status": status, "content": content }),
        );
    }
    items.extend(reply.calls(turn).map(|(_, id, name, arguments)| {
        json!({
            "type": "function_call", "id": format!("fc_{id}"), "call_id": id,
            "name": name, "arguments": arguments, "status": status,
        })
    }));
    let done =
        |(index, item)| json!({ "type": "response.output_item.done", "output_index": index, "item": item });
    let mut events: Vec<_> = items.iter().enumerate().map(done).collect();
    let response = json!({
        "id": "fake", "status": status, "output": items,
        "incomplete_details": reply.is_cut.then(|| json!({ "reason": "max_output_tokens" })),
        "usage": { "input_tokens": input, "output_tokens": output },
    });
    events.push(json!({ "type": format!("response.{status}"), "response": response }));
    events
}

fn anthropic(reply: &Reply, turn: usize, (input, output): (u64, u64)) -> Vec<Value> {
    let mut blocks = Vec::new();
    if let Some((text, signature)) = &reply.thinking {
        let deltas = vec![
            json!({ "type": "thinking_delta", "thinking": text }),
            json!({ "type": "signature_delta", "signature": signature }),
        ];
        blocks.push((json!({ "type": "thinking", "thinking": "" }), deltas));
    }
    if !reply.text.is_empty() {
        let deltas = reply.words().map(|word| json!({ "type": "text_delta", "text": word }));
        blocks.push((json!({ "type": "text", "text": "" }), deltas.collect()));
    }
    blocks.extend(reply.calls(turn).map(|(_, id, name, arguments)| {
        let delta = json!({ "type": "input_json_delta", "partial_json": arguments });
        (json!({ "type": "tool_use", "id": id, "name": name, "input": {} }), vec![delta])
    }));
    let mut events =
        vec![json!({ "type": "message_start", "message": { "usage": { "input_tokens": input } } })];
    for (index, (block, deltas)) in blocks.into_iter().enumerate() {
        events.push(json!({ "type": "content_block_start", "index": index, "content_block": block }));
        events.extend(
            deltas
                .iter()
                .map(|delta| json!({ "type": "content_block_delta", "index": index, "delta": delta })),
        );
        events.push(json!({ "type": "content_block_stop", "index": index }));
    }
    let delta = json!({ "stop_reason": reply.finish("end_turn", "tool_use", "max_tokens") });
    events.push(json!({ "type": "message_delta", "delta": delta, "usage": { "output_tokens": output } }));
    events.push(json!({ "type": "message_stop" }));
    events
}

/// Gemini's calls have no ids, and the signature is on the first call, or else on the last text.
fn gemini(reply: &Reply, (input, output): (u64, u64)) -> Vec<Value> {
    let mut parts: Vec<_> = reply.words().map(|word| json!({ "text": word })).collect();
    let first_call = parts.len();
    let calls = reply.calls.iter();
    parts.extend(
        calls.map(|(name, arguments)| json!({ "functionCall": { "name": name, "args": parsed(arguments) } })),
    );
    if let Some((text, signature)) = &reply.thinking {
        parts.insert(0, json!({ "text": text, "thought": true }));
        let signed = (first_call + 1).min(parts.len() - 1);
        parts[signed]["thoughtSignature"] = json!(signature);
    }
    let chunk = |part| json!({ "candidates": [{ "content": { "role": "model", "parts": [part] } }] });
    let last = json!({
        "candidates": [{ "finishReason": reply.finish("STOP", "STOP", "MAX_TOKENS") }],
        "usageMetadata": { "promptTokenCount": input, "candidatesTokenCount": output },
    });
    parts.iter().map(chunk).chain([last]).collect()
}

fn ollama(reply: &Reply, (input, output): (u64, u64)) -> Vec<Value> {
    let thinking = reply.thinking.iter().map(|(text, _)| json!({ "thinking": text }));
    let words = reply.words().map(|word| json!({ "content": word }));
    let calls = reply.calls.iter().map(|(name, arguments)| {
        json!({ "tool_calls": [{ "function": { "name": name, "arguments": parsed(arguments) } }] })
    });
    let finish = reply.finish("stop", "stop", "length");
    let last =
        json!({ "done": true, "done_reason": finish, "prompt_eval_count": input, "eval_count": output });
    let messages = thinking.chain(words).chain(calls);
    messages.map(|message| json!({ "message": message, "done": false })).chain([last]).collect()
}

fn parsed(arguments: &str) -> Value {
    serde_json::from_str(arguments).expect("this protocol sends only whole calls")
}
