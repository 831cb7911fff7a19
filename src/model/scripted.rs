//! A stand-in for a model that reads its replies from a file.
//!
//! The number of replies so far picks the next one, so a restart loses nothing.

use std::fs;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::{Map, Value};
use toml::Spanned;

use super::{Model, ModelError, ModelSettings, Observer, Provider, Request, SetupError, estimate};
use crate::domain::{Finish, InvocationId, Origin, Part, Reply, ToolCall};

/// The name of the one script that needs no file.
pub(super) const DEMO: &str = "demo";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Script {
    replies: Vec<Spanned<ScriptedReply>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ScriptedReply {
    text: Option<String>,
    #[serde(default)]
    calls: Vec<ScriptedCall>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ScriptedCall {
    name: String,
    #[serde(default)]
    arguments: Map<String, Value>,
}

pub(super) struct Scripted {
    file: String,
    origin: Origin,
    replies: Vec<ScriptedReply>,
}

impl Scripted {
    pub(super) fn load(settings: &ModelSettings) -> Result<Self, SetupError> {
        let (file, source) = match &settings.script {
            Some(path) => {
                let unreadable = |cause| SetupError::UnreadableScript { path: path.clone(), cause };
                (path.display().to_string(), fs::read_to_string(path).map_err(unreadable)?)
            }
            None => (DEMO.to_owned(), include_str!("demo.toml").to_owned()),
        };
        // A multi-line string is the same whichever line ends the file was saved with.
        let replies = parse(&file, &source.replace("\r\n", "\n"))?;
        let origin = Origin { provider: Provider::Scripted.to_string(), model: settings.model.clone() };
        Ok(Self { file, origin, replies })
    }
}

fn parse(file: &str, source: &str) -> Result<Vec<ScriptedReply>, SetupError> {
    let fault = |offset: usize, problem: &str| SetupError::Script {
        file: file.to_owned(),
        line: 1 + source.bytes().take(offset).filter(|&byte| byte == b'\n').count(),
        problem: problem.to_owned(),
    };
    let script: Script = toml::from_str(source)
        .map_err(|error| fault(error.span().map_or(0, |span| span.start), error.message()))?;
    let checked = script.replies.into_iter().map(|reply| {
        let (offset, reply) = (reply.span().start, reply.into_inner());
        if reply.text.is_none() && reply.calls.is_empty() {
            Err(fault(offset, "a reply needs `text` or `calls`"))
        } else if reply.calls.iter().any(|call| call.name.is_empty()) {
            Err(fault(offset, "a call of this reply has an empty `name`"))
        } else {
            Ok(reply)
        }
    });
    checked.collect()
}

#[async_trait]
impl Model for Scripted {
    async fn reply(&self, request: &Request, observer: &dyn Observer) -> Result<Reply, ModelError> {
        let aside =
            ScriptedReply { text: Some("(A script has nothing to say here.)".to_owned()), calls: Vec::new() };
        let turn = request.turn.unwrap_or_default();
        let Some(scripted) = request.turn.map_or(Some(&aside), |turn| self.replies.get(turn)) else {
            let (file, wanted, last) = (&self.file, turn + 1, self.replies.len());
            let message =
                format!("the script {file} has ended: reply {wanted} was asked for and it has {last}");
            return Err(ModelError::Refused(message));
        };
        let mut parts = Vec::new();
        if let Some(text) = &scripted.text {
            text.split_inclusive(' ').for_each(|word| observer.delta(word));
            parts.push(Part::Text { text: text.clone(), native: None });
        }
        parts.extend(scripted.calls.iter().map(|call| {
            Part::Call(ToolCall {
                id: InvocationId::generate(),
                provider_id: String::new(),
                name: call.name.clone(),
                arguments: Value::Object(call.arguments.clone()),
                invalid_arguments: None,
                native: None,
            })
        }));
        let usage = estimate::usage(request, &parts);
        Ok(Reply { parts, origin: self.origin.clone(), finish: Finish::Stop, usage })
    }
}
