//! Token counts from the length of a text, where no provider has given one.

use super::Request;
use crate::domain::{Message, Part, TokenUsage};

pub(crate) const BYTES_PER_TOKEN: usize = 4;

pub(super) fn usage(request: &Request, reply: &[Part]) -> TokenUsage {
    let input = frame(request) + request.messages.iter().map(message).sum::<u64>();
    TokenUsage { input, output: tokens(bytes(reply)), estimated: true, ..TokenUsage::default() }
}

/// All of a request but its history.
pub(crate) fn frame(request: &Request) -> u64 {
    let tools = request
        .tools
        .iter()
        .map(|tool| tool.name.len() + tool.description.len() + tool.parameters.to_string().len());
    let texts = request.preamble.iter().chain(&request.postscript).map(|text| text.len());
    tokens(request.system.len() + tools.chain(texts).sum::<usize>())
}

pub(crate) fn message(message: &Message) -> u64 {
    tokens(match message {
        Message::User(text) => text.len(),
        Message::Assistant(reply) => bytes(&reply.parts),
        Message::Results(results) => results.iter().map(|result| result.text.len()).sum(),
    })
}

fn bytes(parts: &[Part]) -> usize {
    let sizes = parts.iter().map(|part| match part {
        Part::Text { text, .. } | Part::Thinking { text, .. } => text.len(),
        Part::Call(call) => {
            let cut_off = call.invalid_arguments.as_ref().map_or(0, String::len);
            call.name.len() + call.arguments.to_string().len() + cut_off
        }
        Part::Opaque { native } => native.to_string().len(),
    });
    sizes.sum()
}

pub(crate) fn tokens(bytes: usize) -> u64 {
    bytes.div_ceil(BYTES_PER_TOKEN) as u64
}
