//! rig's response as the reply that we store.

use rig_core::{
    completion::{CompletionResponse, FinishReason, Usage},
    message::{self as rig, AssistantContent},
};
use serde_json::{Value, json};

use super::{ModelError, Provider, Request, estimate};
use crate::domain::{Finish, InvocationId, Origin, Part, Reply, TokenUsage, ToolCall, field::is_too_deep};

/// Finish reasons by which a provider says that it broke off: OpenRouter, DeepSeek, Z.AI, vLLM, Gemini.
const BROKEN_OFF: [&str; 5] =
    ["error", "insufficient_system_resource", "network_error", "abort", "MALFORMED_FUNCTION_CALL"];

/// The fields of a provider's text or call that can be rebuilt from ours, or are not needed again.
const PLAIN_FIELDS: [&str; 13] = [
    "type",
    "id",
    "call_id",
    "index",
    "status",
    "role",
    "caller",
    "text",
    "content",
    "name",
    "arguments",
    "args",
    "input",
];

pub(super) fn reply(
    response: CompletionResponse,
    request: &Request,
    provider: Provider,
    origin: Origin,
) -> Result<Reply, ModelError> {
    let finish = finish(&response)?;
    // These two tie the items of a reply together: if one goes back verbatim, all must.
    let keeps_all = matches!(provider, Provider::OpenaiResponses | Provider::Gemini)
        && response.choice.iter().any(has_more_to_say);
    let mut parts: Vec<_> = response.choice.into_iter().filter_map(|block| part(block, keeps_all)).collect();
    // A call that is cut before its first argument looks like a whole call that has none.
    if let (Finish::Length, Some(Part::Call(call))) = (&finish, parts.last_mut())
        && call.arguments == json!({})
    {
        call.invalid_arguments.get_or_insert_default();
    }
    let usage = usage(response.usage, request, &parts);
    Ok(Reply { parts, origin, finish, usage })
}

fn finish(response: &CompletionResponse) -> Result<Finish, ModelError> {
    let broken = |message| Err(ModelError::Unavailable { message, retry_after: None });
    match (response.finish_reason(), &response.error) {
        (Some(FinishReason::ContentFilter), _) => Ok(Finish::Filtered),
        (Some(FinishReason::Length), _) => Ok(Finish::Length),
        (_, Some(error)) => broken(error.clone()),
        (None, None) => broken("the reply ended without a finish reason".to_owned()),
        (Some(FinishReason::Other(reason)), None) if BROKEN_OFF.contains(&reason.as_str()) => {
            broken(format!("the provider broke off the reply: {reason}"))
        }
        (Some(FinishReason::Other(reason)), None) => Ok(Finish::Other(reason)),
        (Some(_), None) => Ok(Finish::Stop),
    }
}

fn part(block: AssistantContent, keeps_all: bool) -> Option<Part> {
    let native = block.native_item().filter(|_| keeps_all || has_more_to_say(&block)).cloned();
    match block {
        AssistantContent::Text(text) => Some(Part::Text { text: text.text, native }),
        AssistantContent::Reasoning(reasoning) => Some(Part::Thinking { text: reasoning.text, native }),
        AssistantContent::ToolCall(call) => Some(Part::Call(tool_call(call, native))),
        AssistantContent::Opaque(opaque) if opaque.replay => Some(Part::Opaque { native: opaque.item }),
        // Images, which we never ask for, and items that must not be sent back.
        _ => None,
    }
}

fn tool_call(call: rig::ToolCall, native: Option<Value>) -> ToolCall {
    let rig::ToolFunction { name, arguments, invalid_arguments } = call.function;
    let arguments = Value::Object(arguments);
    // The journal could store such arguments, and never read them again.
    let invalid_arguments =
        invalid_arguments.or_else(|| is_too_deep(&arguments).then(|| arguments.to_string()));
    let is_whole = invalid_arguments.is_none();
    ToolCall {
        id: InvocationId::generate(),
        provider_id: call.id.provider().map(|id| id.as_str().to_owned()).unwrap_or_default(),
        name: name.into(),
        // rig salvages the start of cut-off JSON, and half of a command is worse than none.
        arguments: if is_whole { arguments } else { json!({}) },
        invalid_arguments,
        native: native.filter(|_| is_whole),
    }
}

/// Whether the provider's form of `block` holds anything that ours does not, such as a signature.
fn has_more_to_say(block: &AssistantContent) -> bool {
    matches!(block, AssistantContent::Reasoning(_)) || block.native_item().is_some_and(|item| !is_plain(item))
}

fn is_plain(item: &Value) -> bool {
    let is_plain_field = |(name, value): (&String, &Value)| match name.as_str() {
        "function" | "functionCall" => is_plain(value),
        name => value.is_null() || PLAIN_FIELDS.contains(&name),
    };
    item.as_object().is_some_and(|fields| fields.iter().all(is_plain_field))
}

fn usage(reported: Usage, request: &Request, parts: &[Part]) -> TokenUsage {
    let cached = reported.cached_input_tokens.unwrap_or(0);
    // No prompt is empty: a server that does not count sends zeros.
    match (reported.input_tokens.filter(|&input| input > 0), reported.output_tokens) {
        (Some(input), Some(output)) => TokenUsage { input, output, cached, estimated: false, nano_usd: None },
        (Some(input), None) => TokenUsage { input, cached, ..estimate::usage(request, parts) },
        (None, _) => estimate::usage(request, parts),
    }
}
