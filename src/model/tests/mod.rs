//! Models against the fake provider and against streams captured from llama.cpp.

mod failures;
#[path = "../../../tests/support/provider.rs"]
mod fake;
mod histories;
mod scripts;
mod settings;
mod streams;

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use parking_lot::Mutex;
use serde_json::{Value, json};

use self::fake::{Answer, FakeProvider, Hold};
use super::*;
use crate::domain::{CallResult, Finish, Origin, Part, TokenUsage};

const KEY: &str = "sk-fake-0123456789";
const PROVIDERS: [&str; 7] =
    ["openai", "openai-responses", "anthropic", "gemini", "deepseek", "qwen", "ollama"];

#[derive(Default)]
struct Heard {
    text: Mutex<String>,
    setbacks: Mutex<Vec<String>>,
}

#[async_trait]
impl Observer for Heard {
    fn delta(&self, text: &str) {
        self.text.lock().push_str(text);
    }

    async fn setback(&self, message: String) {
        self.text.lock().clear();
        self.setbacks.lock().push(message);
    }
}

/// Reads a model's table the way that the settings file is read.
fn parse(table: &str) -> Result<ModelSettings, config::ConfigError> {
    let source = config::File::from_str(table, config::FileFormat::Toml);
    config::Config::builder().add_source(source).build()?.try_deserialize()
}

fn settings_for(provider: &str, server: &FakeProvider) -> ModelSettings {
    let url = server.base_url();
    let rest = "model = 'm'\napi_key_env = 'KEY'\nbackoff_min = '1ms'";
    parse(&format!("provider = '{provider}'\nbase_url = '{url}'\n{rest}")).unwrap()
}

fn model_with(settings: &ModelSettings) -> Arc<dyn Model> {
    connect_in(settings, &|name| (name == "KEY").then(|| KEY.to_owned())).unwrap()
}

fn model(provider: &str, server: &FakeProvider) -> Arc<dyn Model> {
    model_with(&settings_for(provider, server))
}

fn user(text: &str) -> Message {
    Message::User(text.into())
}

fn request(messages: &[Message]) -> Request {
    let parameters = json!({ "type": "object", "properties": { "command": { "type": "string" } } });
    let shell = ToolSpec { name: "shell".into(), description: "Runs a command.".into(), parameters };
    Request {
        system: "Be brief.".into(),
        messages: Arc::new(messages.to_vec()),
        tools: vec![Arc::new(shell)],
        turn: Some(messages.iter().filter(|message| matches!(message, Message::Assistant(_))).count()),
        ..Request::default()
    }
}

async fn ask(model: &Arc<dyn Model>, messages: &[Message]) -> Result<Reply, ModelError> {
    model.reply(&request(messages), &Heard::default()).await
}

/// What `provider` makes of `answer`, and what was heard on the way.
async fn outcome_of(provider: &str, answer: Answer) -> (Result<Reply, ModelError>, Heard) {
    let server = FakeProvider::scripted(vec![answer]);
    let heard = Heard::default();
    (model(provider, &server).reply(&request(&[user("go")]), &heard).await, heard)
}

/// `reply` as it comes back from the journal, then `results` for its calls.
fn step(reply: &Reply, results: &[&str]) -> Vec<Message> {
    let stored: Reply = serde_json::from_slice(&serde_json::to_vec(reply).unwrap()).unwrap();
    let results = stored.calls().zip(results).map(|(call, &text)| CallResult {
        call: call.id,
        text: text.into(),
        is_error: call.invalid_arguments.is_some(),
    });
    let results = Message::Results(results.collect());
    vec![Message::Assistant(Arc::new(stored)), results]
}

fn calls(reply: &Reply) -> Vec<(&str, Value)> {
    reply.calls().map(|call| (call.name.as_str(), call.arguments.clone())).collect()
}

fn command(text: &str) -> Value {
    json!({ "command": text })
}

fn captured(name: &str) -> Vec<u8> {
    std::fs::read(format!("{}/tests/fixtures/streams/{name}", env!("CARGO_MANIFEST_DIR"))).unwrap()
}

fn sse(events: &[Value]) -> String {
    events.iter().map(|event| format!("data: {event}\n\n")).collect()
}

/// A chat completions stream of `deltas`, without usage.
fn chat_stream(deltas: &[Value], finish: Option<&str>) -> Answer {
    let mut chunks: Vec<_> = deltas.iter().map(|delta| json!({ "choices": [{ "delta": delta }] })).collect();
    chunks.push(json!({ "choices": [{ "delta": {}, "finish_reason": finish }] }));
    Answer::raw(sse(&chunks) + "data: [DONE]\n\n")
}
