//! Token counts for a call whose provider reports none.

use super::Request;
use crate::domain::{Message, Part, TokenUsage};

const BYTES_PER_TOKEN: usize = 4;

pub(super) fn usage(request: &Request, reply: &[Part]) -> TokenUsage {
    let tools = request.tools.iter();
    let tools =
        tools.map(|tool| tool.name.len() + tool.description.len() + tool.parameters.to_string().len());
    let messages = request.messages.iter().map(|message| match message {
        Message::User(text) => text.len(),
        Message::Assistant(reply) => bytes(&reply.parts),
        Message::Results(results) => results.iter().map(|result| result.text.len()).sum(),
    });
    let input = request.system.len() + tools.chain(messages).sum::<usize>();
    TokenUsage {
        input: tokens(input),
        output: tokens(bytes(reply)),
        estimated: true,
        ..TokenUsage::default()
    }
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

fn tokens(bytes: usize) -> u64 {
    bytes.div_ceil(BYTES_PER_TOKEN) as u64
}
