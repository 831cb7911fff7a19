//! Asks the model for a summary, a bounded number of times.

use std::sync::Arc;

use super::{is_overflow, overflow};
use crate::{
    domain::{
        Message, Origin, TokenUsage,
        text::{head_and_tail, retell},
    },
    harness::Layers,
    model::Request,
    runtime::Halt,
};

const MAX_TRIES: usize = 3;
const BYTES_PER_WORD: usize = 8;
const MOST_WORDS: usize = 1500;
/// So that a summary of almost nothing is not refused for being no shorter.
const LEAST_BYTES: usize = 400;

pub(super) struct Written {
    pub(super) text: String,
    pub(super) origin: Origin,
    /// Of all tries.
    pub(super) usage: TokenUsage,
}

/// The model reads at most `input_bytes`, and is asked for at most `output_bytes`.
pub(super) async fn write(
    earlier: Option<&Arc<str>>,
    messages: &[Message],
    mut input_bytes: usize,
    output_bytes: usize,
    inner: Layers<'_>,
) -> Result<Written, Halt> {
    let earlier = earlier.map_or("", |summary| summary);
    let replaced = earlier.len() + retell(messages, usize::MAX).len();
    let mut words = (output_bytes.min(replaced / 2).max(LEAST_BYTES) / BYTES_PER_WORD).min(MOST_WORDS);
    let (mut spent, mut fault) = (None, String::new());
    for _ in 0..MAX_TRIES {
        let notes = head_and_tail(earlier, input_bytes / 2);
        let transcript = retell(messages, input_bytes.saturating_sub(notes.len()));
        let material = format!(
            "<earlier_notes>\n{notes}\n</earlier_notes>\n<transcript>\n{transcript}\n</transcript>\n\nWrite the notes."
        );
        let request = Request {
            system: format!(include_str!("summarise.md"), words = words).trim_end().into(),
            messages: Arc::new(vec![Message::User(material.into())]),
            ..Request::default()
        };
        let reply = match inner.model(request).await {
            Err(halt) if is_overflow(&halt) => {
                fault = format!("the request for it did not fit either ({halt})");
                input_bytes = (notes.len() + transcript.len()) / 2;
                continue;
            }
            answered => answered?,
        };
        let usage = spent.map_or(reply.usage, |spent| spent + reply.usage);
        spent = Some(usage);
        let text = reply.text();
        if text.trim().is_empty() {
            "the model wrote none".clone_into(&mut fault);
        } else if text.len() >= replaced.max(LEAST_BYTES) {
            "it was no shorter than what it would replace".clone_into(&mut fault);
            words = words.div_ceil(2);
        } else {
            let text = head_and_tail(text.trim(), (2 * output_bytes).max(LEAST_BYTES)).into_owned();
            return Ok(Written { text, origin: reply.origin, usage });
        }
    }
    Err(overflow(format!(
        "The conversation needs a summary to fit the model's window, and after {MAX_TRIES} tries {fault}."
    )))
}
