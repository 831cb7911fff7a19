//! Outside agents as runtimes. They think, and longhaul keeps the prompt, the policy and the record.

mod acp;
mod http;
mod oversight;

use serde::{Serialize, de::DeserializeOwned};
use serde_json::Value;

pub(crate) use self::{
    acp::{Acp, AcpSettings},
    http::{Http, HttpSettings},
    oversight::Oversight,
};
use crate::{
    domain::{Entry, Finish, InvocationId, Origin, Part, Reply, TokenUsage, ToolCall},
    runtime::Slice,
};

/// What an adapter last journalled under `name`.
fn recall<T: DeserializeOwned>(slice: &Slice<'_>, name: &str) -> Option<T> {
    serde_json::from_str(slice.journal.conversation().context(name)?).ok()
}

/// The entry that keeps `state` under `name`.
fn keep(slice: &Slice<'_>, name: &str, state: &impl Serialize) -> Entry {
    let text = serde_json::to_string(state).unwrap_or_default();
    slice.journal.conversation().inject(name, text.into(), slice.session.execution)
}

/// `given_id` is the agent's own id for it, if it has one.
fn new_call(given_id: Option<String>, name: String, arguments: Value) -> ToolCall {
    let id = InvocationId::generate();
    let provider_id = given_id.unwrap_or_else(|| id.to_string());
    ToolCall { id, provider_id, name, arguments, invalid_arguments: None, native: None }
}

fn reply(origin: &Origin, text: String, calls: Vec<ToolCall>, usage: TokenUsage) -> Entry {
    let text = (!text.is_empty()).then_some(Part::Text { text, native: None });
    let parts = text.into_iter().chain(calls.into_iter().map(Part::Call)).collect();
    Entry::Reply(Reply { parts, origin: origin.clone(), finish: Finish::Stop, usage }.into())
}
