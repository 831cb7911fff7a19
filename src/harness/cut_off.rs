//! Keeps a reply that the provider cut short from passing as a final answer.

use async_trait::async_trait;

use super::{Layers, Middleware};
use crate::{
    domain::{Entry, Finish, InputSource, Message, ReasonCode},
    runtime::{Halt, Outcome},
};

const MAX_IN_A_ROW: usize = 3;

pub(super) struct CutOff;

#[async_trait]
impl Middleware for CutOff {
    async fn call(&self, inner: Layers<'_>) -> Result<Outcome, Halt> {
        let (outcome, journal) = (inner.call().await?, inner.slice.journal);
        let messages = journal.conversation().messages().clone();
        let (Outcome::Done(_), Some(Message::Assistant(reply))) = (&outcome, messages.last()) else {
            return Ok(outcome);
        };
        let is_cut = |message: &&Message| matches!(message, Message::Assistant(reply) if reply.finish == Finish::Length);
        let in_a_row = messages
            .iter()
            .rev()
            .filter(|message| !matches!(message, Message::User(_)))
            .take_while(is_cut)
            .count();
        let refused = |message| Err(Halt::Failed(ReasonCode::ModelRefused.because(message)));
        match reply.finish {
            Finish::Stop | Finish::Other(_) => Ok(outcome),
            Finish::Filtered => refused("The provider's content filter withheld the reply."),
            Finish::Length if in_a_row >= MAX_IN_A_ROW => {
                refused("The model's replies keep reaching its output limit. Raise its max_output_tokens.")
            }
            Finish::Length => {
                journal
                    .append(vec![Entry::input(
                        InputSource::Daemon,
                        include_str!("prompts/cut_off.md").trim_end(),
                    )])
                    .await?;
                Ok(Outcome::ContinuationRequired)
            }
        }
    }
}
