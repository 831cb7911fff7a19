//! Our request as rig's.
//!
//! rig then merges neighbouring user messages, fills empty results, answers calls that have no
//! result, and writes the provider's own JSON.

use std::collections::{HashMap, HashSet};

use rig_core::{
    completion::{CompletionRequest, ToolDefinition},
    message::{
        self as rig, AssistantContent, CallId, ToolFunction, ToolName, ToolResultContent, UserContent,
    },
};

use super::{ModelError, Request};
use crate::domain::{CallResult, InvocationId, Message, Origin, Part, Reply, ToolCall};

/// Providers refuse a blank message, and leaving one out could end the request with the model's turn.
const BLANK_MESSAGE: &str = "(empty message)";
const MAX_TOOL_NAME: usize = 64;

/// The model that a request is for, by our name for it and by rig's.
pub(super) struct Target {
    pub(super) origin: Origin,
    pub(super) rig_origin: rig::Origin,
}

pub(super) fn request(request: &Request, target: &Target) -> Result<CompletionRequest, ModelError> {
    let mut history = History { request, target, calls: HashMap::new(), ids_in_use: HashSet::new() };
    let mut messages = vec![rig::Message::system(&*request.system)];
    messages.extend(request.preamble.iter().map(|text| rig::Message::user(&**text)));
    for message in request.messages.iter() {
        messages.extend(match message {
            Message::User(text) if text.trim().is_empty() => Some(rig::Message::user(BLANK_MESSAGE)),
            Message::User(text) => Some(rig::Message::user(&**text)),
            Message::Assistant(reply) => history.reply(reply)?,
            Message::Results(results) => history.results(results),
        });
    }
    messages.extend(request.postscript.iter().map(|text| rig::Message::user(&**text)));
    let mut encoded = CompletionRequest::new("");
    encoded.chat_history = messages;
    encoded.accept_unknown_finish_reasons = true;
    for tool in &request.tools {
        let definition =
            ToolDefinition::new(tool_name(&tool.name)?, &tool.description, tool.parameters.clone());
        encoded.tools.push(definition);
    }
    Ok(encoded)
}

fn tool_name(name: &str) -> Result<ToolName, ModelError> {
    ToolName::new(name).map_err(|error| ModelError::Refused(error.to_string()))
}

/// What the messages so far decide about those that follow.
struct History<'a> {
    request: &'a Request,
    target: &'a Target,
    /// The id and the name under which each call was sent.
    calls: HashMap<InvocationId, (CallId, ToolName)>,
    ids_in_use: HashSet<&'a str>,
}

impl<'a> History<'a> {
    /// `None` for a reply that says nothing, which no provider takes back.
    fn reply(&mut self, reply: &'a Reply) -> Result<Option<rig::Message>, ModelError> {
        let is_own = reply.origin == self.target.origin;
        let mut blocks = Vec::new();
        for part in &reply.parts {
            let (block, native) = match part {
                Part::Text { text, native } => (AssistantContent::text(text), native),
                Part::Call(call) => (AssistantContent::ToolCall(self.call(call, is_own)?), &call.native),
                // rig would show another model's thinking as if it had been said aloud.
                Part::Thinking { .. } | Part::Opaque { .. } if !is_own => continue,
                Part::Thinking { text, native } => {
                    (AssistantContent::Reasoning(rig::Reasoning::new(text)), native)
                }
                Part::Opaque { native } => {
                    (AssistantContent::Opaque(rig::Opaque { item: native.clone(), replay: true }), &None)
                }
            };
            blocks.push(match native {
                Some(native) if is_own => block.with_native(native.clone()),
                Some(_) | None => block,
            });
        }
        // Thinking that led to nothing, because the output limit cut it, cannot end a turn.
        while blocks.pop_if(|block| matches!(block, AssistantContent::Reasoning(_))).is_some() {}
        if rig::turn_delivered_no_answer(&blocks) {
            return Ok(None);
        }
        let origin = is_own.then(|| self.target.rig_origin.clone());
        Ok(Some(rig::Message::Assistant(rig::AssistantMessage::new(blocks).with_origin(origin))))
    }

    fn call(&mut self, call: &'a ToolCall, is_own: bool) -> Result<rig::ToolCall, ModelError> {
        let keeps_its_id =
            is_own && !call.provider_id.is_empty() && self.ids_in_use.insert(&call.provider_id);
        let id = if keeps_its_id {
            CallId::from_wire(&call.provider_id)
        } else {
            // 37 characters of an alphabet that every provider accepts.
            CallId::from_wire(format!("call_{}", call.id.0.simple()))
        };
        // A model can make up a name that providers refuse to be shown again.
        let is_verbatim = is_own && call.native.is_some();
        let name = if is_verbatim || self.request.tools.iter().any(|tool| tool.name == call.name) {
            tool_name(&call.name)?
        } else {
            let legal = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
            tool_name(&call.name.chars().map(legal).take(MAX_TOOL_NAME).collect::<String>())?
        };
        self.calls.insert(call.id, (id.clone(), name.clone()));
        Ok(rig::ToolCall::new(id, ToolFunction::new(name, call.arguments.clone())))
    }

    fn results(&mut self, results: &[CallResult]) -> Option<rig::Message> {
        let results = results.iter().filter_map(|result| {
            let (call, name) = self.calls.remove(&result.call)?;
            let content = vec![ToolResultContent::text(&*result.text)];
            Some(UserContent::ToolResult(rig::ToolResult { call, name, content, is_error: result.is_error }))
        });
        let content: Vec<_> = results.collect();
        (!content.is_empty()).then_some(rig::Message::User { content })
    }
}
