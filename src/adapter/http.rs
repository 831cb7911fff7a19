//! An agent service as a runtime: a slice is one `POST /v1/chat`, and the calls that its answer asks for.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use reqwest::StatusCode;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};
use url::Url;

use super::{Oversight, keep, new_call, oversight::ending, recall, reply};
use crate::{
    domain::{
        Entry, InputSource, Message, Next, Origin, ReasonCode, TokenUsage, field::is_too_deep, text::headline,
    },
    runtime::{Halt, Outcome, Runtime, Slice},
    tool::{
        Tool,
        keys::Keys,
        launch::{expand, http_client, root_cause},
    },
};

const STATE: &str = "service_state";
const MAX_ANSWER_BYTES: usize = 4 << 20;
const PULSE: Duration = Duration::from_millis(500);

#[derive(Clone, Debug)]
pub(crate) struct HttpSettings {
    /// What comes before `/v1/chat`.
    pub(crate) url: Url,
    pub(crate) secret: SecretString,
    /// For one answer.
    pub(crate) timeout: Duration,
}

pub(crate) struct Http {
    settings: HttpSettings,
    oversight: Oversight,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "snake_case")]
enum Input<'a> {
    Message { text: &'a str },
    ToolResult { call_id: &'a str, text: &'a str, is_error: bool },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Answer {
    outcome: Ending,
    #[serde(default)]
    messages: Vec<String>,
    #[serde(default)]
    tool_calls: Vec<Call>,
    #[serde(default)]
    state: Value,
    #[serde(default)]
    usage: Usage,
}

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Ending {
    Done,
    Continue,
    Failed,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Call {
    id: Option<String>,
    name: String,
    #[serde(default)]
    arguments: Map<String, Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Usage {
    input_tokens: u32,
    output_tokens: u32,
}

impl Http {
    pub(crate) fn new(mut settings: HttpSettings, oversight: Oversight) -> Result<Self, String> {
        settings.secret = expand(settings.secret.expose_secret(), |_| true)?.trim().into();
        Ok(Self { settings, oversight })
    }

    fn question(&self, slice: &Slice<'_>, tools: &[&dyn Tool]) -> Value {
        let messages = slice.journal.conversation().messages().clone();
        let last_reply = messages.iter().enumerate().rev().find_map(|(at, message)| match message {
            Message::Assistant(reply) => Some((at + 1, reply)),
            Message::User(_) | Message::Results(_) => None,
        });
        let mut input = Vec::new();
        for message in &messages[last_reply.map_or(0, |(after, _)| after)..] {
            match message {
                Message::User(text) => input.push(Input::Message { text }),
                Message::Results(results) => {
                    let calls = last_reply.iter().flat_map(|(_, reply)| reply.calls());
                    input.extend(calls.zip(results).map(|(call, result)| Input::ToolResult {
                        call_id: &call.provider_id,
                        text: &result.text,
                        is_error: result.is_error,
                    }));
                }
                Message::Assistant(_) => {}
            }
        }
        let tools: Vec<Arc<_>> = tools.iter().map(|tool| tool.definition().spec.clone()).collect();
        let step = slice.journal.conversation().replies() + 1;
        json!({
            "session_id": slice.session.id,
            "execution_id": slice.session.execution,
            "step": step,
            "user": slice.session.user,
            "system_prompt": self.oversight.system_prompt(slice),
            "tools": tools,
            "context": slice.session.options.context,
            "input": input,
            "state": recall::<Value>(slice, STATE),
        })
    }

    /// The key is the question's hash, so a slice that is run again after a crash has the same key.
    async fn ask(&self, question: &Value) -> Result<Answer, Halt> {
        let HttpSettings { url, secret, timeout } = &self.settings;
        let say = |what: &str| format!("The service of the agent {} {what}", self.oversight.agent);
        let lost = |error: reqwest::Error| match error.is_timeout() && !error.is_connect() {
            true => Halt::Fault(say(&format!("gave no answer in {}.", humantime::format_duration(*timeout)))),
            false => Halt::Outage {
                cause: say(&format!("cannot be reached: {}", root_cause(&error))),
                retry_after: None,
            },
        };
        let url = format!("{}/v1/chat", url.as_str().trim_end_matches('/'));
        let request = http_client()
            .map_err(Halt::Fault)?
            .post(url)
            .bearer_auth(secret.expose_secret())
            .timeout(*timeout);
        let key = hex::encode(Sha256::digest(question.to_string()));
        let mut response =
            request.header("idempotency-key", key).json(question).send().await.map_err(lost)?;
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(lost)? {
            body.extend(chunk);
            if body.len() > MAX_ANSWER_BYTES {
                return Err(Halt::Fault(say(&format!("gave an answer of over {MAX_ANSWER_BYTES} bytes."))));
            }
        }
        let status = response.status();
        let body = Keys::new([secret.expose_secret()]).hide(&String::from_utf8_lossy(&body));
        let cause = say(&format!("answered {status}: {}", headline(&body, 300)));
        match status {
            _ if status.is_success() => {}
            StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE => {
                return Err(Halt::Outage { cause, retry_after: None });
            }
            _ if status.is_server_error() => return Err(Halt::Fault(cause)),
            _ => return Err(Halt::Failed(ReasonCode::AgentUnavailable.because(cause))),
        }
        // The same key would bring the same answer, so trying again is of no use.
        let misfit = |fault: &str| {
            Halt::Failed(
                ReasonCode::AgentUnavailable
                    .because(say(&format!("gave an answer that does not fit: {fault}"))),
            )
        };
        let answer: Value = serde_json::from_str(body.trim_start_matches('\u{feff}'))
            .map_err(|_| misfit(&format!("it is not JSON: {:?}", headline(&body, 200))))?;
        if is_too_deep(&answer) {
            return Err(misfit("it is nested too deeply"));
        }
        let answer: Answer =
            serde_path_to_error::deserialize(answer).map_err(|error| misfit(&error.to_string()))?;
        match answer.outcome {
            Ending::Done if !answer.tool_calls.is_empty() => {
                Err(misfit("with `tool_calls` the outcome must be \"continue\""))
            }
            Ending::Failed => {
                let message = say(&format!("gave up: {}", headline(&answer.messages.join(" "), 600)));
                Err(Halt::Failed(ReasonCode::ModelRefused.because(message)))
            }
            Ending::Done | Ending::Continue => Ok(answer),
        }
    }

    async fn step(&self, slice: &Slice<'_>, tools: &[&dyn Tool]) -> Result<(), Halt> {
        slice.journal.check_budget().await?;
        let question = self.question(slice, tools);
        let mut asking = std::pin::pin!(self.ask(&question));
        let Answer { outcome, messages, tool_calls, state, usage } = loop {
            // The request has a limit of its own, which may be longer than the worker's watchdog's.
            slice.journal.show_life();
            if let Ok(answer) = tokio::time::timeout(PULSE, &mut asking).await {
                break answer?;
            }
        };
        let go_on = (outcome == Ending::Continue && tool_calls.is_empty())
            .then(|| Entry::input(InputSource::Daemon, "Go on."));
        let calls = tool_calls.into_iter().map(|call| new_call(call.id, call.name, call.arguments.into()));
        let origin = Origin { provider: "http".to_owned(), model: self.oversight.agent.clone() };
        let usage = TokenUsage {
            input: usage.input_tokens.into(),
            output: usage.output_tokens.into(),
            ..TokenUsage::default()
        };
        let entries =
            [reply(&origin, messages.join("\n\n"), calls.collect(), usage), keep(slice, STATE, &state)];
        slice.journal.append(entries.into_iter().chain(go_on).collect()).await
    }
}

#[async_trait]
impl Runtime for Http {
    async fn run_slice(&self, slice: &Slice<'_>) -> Result<Outcome, Halt> {
        let (tools, mut has_asked) = (self.oversight.tools(slice), false);
        loop {
            slice.journal.take_mail().await?;
            let (next, open) = {
                let conversation = slice.journal.conversation();
                (conversation.next(), conversation.open_calls().next().map(|open| open.call.clone()))
            };
            match (next, open) {
                (Next::Finish(claim), _) => return Ok(Outcome::Done(claim)),
                (_, Some(call)) => match ending(call.id, &self.oversight.run(slice, &tools, call).await?) {
                    Some(end) => slice.journal.append(vec![end]).await?,
                    None => return Ok(Outcome::Waiting),
                },
                _ if has_asked || slice.should_yield.is_cancelled() => {
                    return Ok(Outcome::ContinuationRequired);
                }
                _ => {
                    self.step(slice, &tools).await?;
                    has_asked = true;
                }
            }
        }
    }
}
