//! Stops an agent that makes the same calls and gets the same results, step after step.

use async_trait::async_trait;
use serde::Deserialize;

use super::{Layers, Middleware, Step};
use crate::{
    domain::{Entry, InputSource, Message, ReasonCode},
    runtime::Halt,
};

/// Counts of identical steps in a row. 0 turns either off.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct LoopGuard {
    warn: u32,
    stop: u32,
}

impl Default for LoopGuard {
    fn default() -> Self {
        Self { warn: 5, stop: 10 }
    }
}

#[async_trait]
impl Middleware for LoopGuard {
    async fn step(&self, inner: Layers<'_>) -> Result<Step, Halt> {
        let journal = inner.slice.journal;
        let repeats = {
            let conversation = journal.conversation();
            // Once anything has been said after the last step, that step has been dealt with.
            if matches!(conversation.messages().last(), Some(Message::Results(_))) {
                conversation.repeats()
            } else {
                0
            }
        };
        if repeats > 0 && self.stop > 0 && repeats >= self.stop {
            let message =
                format!("The agent made the same calls and got the same results {repeats} times in a row.");
            return Err(Halt::Failed(ReasonCode::Looping.because(message)));
        }
        if repeats > 0 && repeats == self.warn {
            let warning = format!(include_str!("prompts/looping.md"), repeats = repeats);
            journal.append(vec![Entry::input(InputSource::Warning, warning.trim_end())]).await?;
        }
        inner.step().await
    }
}
