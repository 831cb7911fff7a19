//! Keeps each request inside the model's window, by putting a summary in place of the older steps.

mod summary;

use std::sync::Arc;

use async_trait::async_trait;
use serde::Deserialize;
use serde_json::json;

use super::{Layers, Middleware};
use crate::{
    domain::{
        Conversation, InvocationId, Message, PLAN, ReasonCode, Reply, TODOS,
        text::{fair_share, head_and_tail},
    },
    model::{Request, estimate},
    runtime::Halt,
    tool::ToolOutcome,
};

/// A request that is still too large after this many compactions will stay so.
const MAX_ROUNDS: usize = 2;

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ContextSettings {
    compact: bool,
    /// The share of the window at which older steps are summarised. The rest is for the reply.
    at_percent: Percent,
    /// The share of the room for history that stays word for word.
    keep_percent: Percent,
    /// Summarise past this many messages too.
    max_messages: Option<usize>,
    pub(crate) offload: bool,
    pub(super) offload_bytes: usize,
}

impl Default for ContextSettings {
    fn default() -> Self {
        Self {
            compact: true,
            at_percent: Percent(80),
            keep_percent: Percent(25),
            max_messages: None,
            offload: true,
            offload_bytes: 80_000,
        }
    }
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "u64")]
struct Percent(u64);

impl TryFrom<u64> for Percent {
    type Error = &'static str;

    fn try_from(percent: u64) -> Result<Self, Self::Error> {
        if (1..100).contains(&percent) { Ok(Self(percent)) } else { Err("must be from 1 to 99") }
    }
}

impl Percent {
    fn of(self, whole: u64) -> u64 {
        whole.saturating_mul(self.0) / 100
    }
}

pub(super) struct Compactor {
    pub(super) settings: ContextSettings,
    pub(super) window: u64,
}

fn overflow(message: impl Into<String>) -> Halt {
    Halt::Failed(ReasonCode::ContextOverflow.because(message))
}

fn is_overflow(halt: &Halt) -> bool {
    matches!(halt, Halt::Failed(reason) if reason.code == ReasonCode::ContextOverflow)
}

/// `frame` with the history as it is now.
fn with_history(frame: &Request, conversation: &Conversation) -> Request {
    let mut request = Request { messages: conversation.messages().clone(), ..frame.clone() };
    request.preamble.extend(conversation.summary().cloned());
    request
}

/// By the provider's last count where there is one.
fn size(request: &Request, conversation: &Conversation) -> u64 {
    let (known, unknown) =
        conversation.measured().unwrap_or_else(|| (estimate::frame(request), &request.messages));
    known.saturating_add(unknown.iter().map(estimate::message).sum())
}

#[async_trait]
impl Middleware for Compactor {
    async fn model(&self, request: Request, inner: Layers<'_>) -> Result<Reply, Halt> {
        let journal = inner.slice.journal;
        // Holding on to the history would make the next append copy it.
        let frame = Request { messages: Arc::default(), ..request };
        let current = || {
            let conversation = journal.conversation();
            let request = with_history(&frame, &conversation);
            let size = size(&request, &conversation);
            (request, size)
        };
        let (mut request, mut size) = current();
        if !self.settings.compact {
            return inner.model(request).await;
        }
        for _ in 0..MAX_ROUNDS {
            let is_long = self.settings.max_messages.is_some_and(|most| request.messages.len() > most);
            let is_due = is_long || size >= self.settings.at_percent.of(self.window);
            // With no step to summarise, only the provider can say whether it fits.
            if !is_due || !request.messages.iter().any(|message| matches!(message, Message::Assistant(_))) {
                break;
            }
            Box::pin(self.compact(&frame, self.window, size, inner)).await?;
            (request, size) = current();
        }
        let has_history = !request.messages.is_empty();
        match inner.model(request).await {
            Err(halt) if is_overflow(&halt) && has_history => {
                // The window is smaller than the settings say, or the text is denser than it looked.
                Box::pin(self.compact(&frame, size.min(self.window), size, inner)).await?;
                inner.model(current().0).await
            }
            answered => answered,
        }
    }
}

impl Compactor {
    /// `size` is that of the request that is too large.
    async fn compact(&self, frame: &Request, window: u64, size: u64, inner: Layers<'_>) -> Result<(), Halt> {
        let journal = inner.slice.journal;
        let conversation = journal.conversation().clone();
        let (messages, earlier) = (conversation.messages(), conversation.summary());
        let fixed = estimate::frame(frame);
        // The provider may count more tokens than the estimate does, and then all shares are that much smaller.
        let estimated = estimate::frame(&with_history(frame, &conversation))
            + messages.iter().map(estimate::message).sum::<u64>();
        let window = window.saturating_mul(estimated.min(size)) / size.max(1);
        let room = self.settings.at_percent.of(window).saturating_sub(fixed).max(window / 8);

        let most_kept = self.settings.max_messages.map_or(usize::MAX, |most| most / 2);
        let cut = cut(messages, self.settings.keep_percent.of(room), most_kept);
        let bytes = |tokens: u64| {
            usize::try_from(tokens).unwrap_or(usize::MAX).saturating_mul(estimate::BYTES_PER_TOKEN)
        };
        let written =
            summary::write(earlier, &messages[..cut], bytes(window * 2 / 3), bytes(room / 5), inner).await?;

        let text = restate(&conversation, &messages[cut..], &written.text, bytes(room / 3), inner).await;
        let entry =
            journal.conversation().compact(messages.len() - cut, text.into(), written.origin, written.usage);
        journal.append(vec![entry]).await?;
        journal.take_mail().await
    }
}

/// Where the kept tail begins: never between a call and its result, and never at the very start.
fn cut(messages: &[Message], tokens: u64, most: usize) -> usize {
    let mut size = 0;
    let fitting = (1..messages.len()).rev().take(most).take_while(|index| {
        size += estimate::message(&messages[*index]);
        size <= tokens
    });
    fitting.filter(|index| !matches!(messages[*index], Message::Results(_))).last().unwrap_or(messages.len())
}

/// The summary, after all that must not depend on a model's memory, in about `bytes` besides itself.
async fn restate(
    conversation: &Conversation,
    kept: &[Message],
    summary: &str,
    bytes: usize,
    inner: Layers<'_>,
) -> String {
    let is_gone =
        |text: &&Arc<str>| !kept.iter().any(|message| matches!(message, Message::User(own) if own == *text));
    let requests: Vec<&str> = conversation.requests().filter(is_gone).map(|text| &**text).collect();
    let sections = [
        ("Your goal", conversation.goal().map(ToString::to_string)),
        (
            "What you were last told, oldest first",
            Some(requests.join("\n\n")).filter(|text| !text.is_empty()),
        ),
        ("The approved plan", conversation.context(PLAN).map(ToString::to_string)),
        ("Your to-do list", conversation.context(TODOS).map(ToString::to_string)),
        ("On record", facts(inner).await),
    ];
    let sections: Vec<_> =
        sections.into_iter().filter_map(|(heading, text)| Some((heading, text?))).collect();

    let share = fair_share(sections.iter().map(|(_, text)| text.len()), bytes);
    let record: String = sections
        .iter()
        .map(|(heading, text)| format!("# {heading}\n{}\n\n", head_and_tail(text, share)))
        .collect();
    format!(include_str!("restated.md"), record = record, summary = summary).trim_end().to_owned()
}

/// The project's facts, where the agent has a ledger to ask.
async fn facts(inner: Layers<'_>) -> Option<String> {
    let asked = inner
        .find_tool("harness_context_get")?
        .run(InvocationId::generate(), &json!({"section": "facts"}))
        .await;
    match asked {
        Ok(ToolOutcome::Finished(output)) if !output.text.ends_with("\nNone.") => {
            Some(output.text.trim_start_matches("# ").to_owned())
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::domain::{CallResult, Finish, Origin, TokenUsage};

    #[test]
    fn c1_the_cut_never_parts_a_call_from_its_results() {
        let origin = Origin { provider: String::new(), model: String::new() };
        let reply = Message::Assistant(Arc::new(Reply {
            parts: Vec::new(),
            origin,
            finish: Finish::Stop,
            usage: TokenUsage::default(),
        }));
        let results = Message::Results(vec![CallResult {
            call: InvocationId::generate(),
            text: "x".repeat(40).into(),
            is_error: false,
        }]);
        let messages = [Message::User("goal".into()), reply.clone(), results.clone(), reply, results];

        let by_tokens = [0, 9, 10, 19, 20, 1000].map(|tokens| cut(&messages, tokens, usize::MAX));
        let by_count = [0, 1, 2, 3, 4].map(|most| cut(&messages, 1000, most));

        assert_eq!((by_tokens, by_count), ([5, 5, 3, 3, 1, 1], [5, 5, 3, 3, 1]));
    }
}
