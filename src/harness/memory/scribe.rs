//! The model calls that keep a memory.

use std::sync::Arc;

use async_trait::async_trait;

use super::MemorySettings;
use crate::{
    domain::{
        Finish, MAX_MEMO_BYTES, MemoryTimes, Message, Recalled, note_lines,
        text::{head_and_tail, retell},
    },
    model::{Model, Observer, Request, estimate::BYTES_PER_TOKEN},
    runtime::{Penned, Scribe},
};

const MOST_NOTES: usize = 10;
/// Reading more of a long run costs more than it finds.
const MOST_TRANSCRIPT_BYTES: usize = 60_000;

pub(crate) struct ModelScribe {
    pub(crate) model: Arc<dyn Model>,
    /// In tokens.
    pub(crate) window: u64,
    pub(crate) settings: MemorySettings,
}

struct Unheard;

#[async_trait]
impl Observer for Unheard {
    fn delta(&self, _: &str) {}

    async fn setback(&self, _: String) {}
}

fn bullets(text: &str) -> impl Iterator<Item = &str> {
    text.lines().filter_map(|line| line.trim().strip_prefix("- ")).map(str::trim)
}

impl ModelScribe {
    /// A quarter of the window.
    fn part_bytes(&self) -> usize {
        usize::try_from(self.window).unwrap_or(usize::MAX).saturating_mul(BYTES_PER_TOKEN) / 4
    }

    async fn ask<T>(
        &self,
        system: &str,
        material: String,
        read: impl FnOnce(String) -> Result<T, String>,
    ) -> Penned<T> {
        let request = Request {
            system: system.trim_end().into(),
            messages: Arc::new(vec![Message::User(material.into())]),
            ..Request::default()
        };
        match self.model.reply(&request, &Unheard).await {
            Ok(reply) => {
                let result = if matches!(reply.finish, Finish::Length | Finish::Filtered) {
                    Err("the reply was cut off".to_owned())
                } else {
                    read(reply.text())
                };
                Penned { result, spent: Some((reply.origin, reply.usage)) }
            }
            Err(error) => Penned { result: Err(error.to_string()), spent: None },
        }
    }
}

#[async_trait]
impl Scribe for ModelScribe {
    fn times(&self) -> MemoryTimes {
        let MemorySettings { extract, extract_after, merge_every, .. } = self.settings;
        MemoryTimes { extract_after: extract.then_some(extract_after), merge_every }
    }

    async fn extract(&self, messages: &[Message], known: &Recalled) -> Penned<Vec<String>> {
        if messages.is_empty() {
            return Penned { result: Ok(Vec::new()), spent: None };
        }
        let all = format!("{}\n{}", known.merged, note_lines(&known.notes));
        let transcript = retell(messages, MOST_TRANSCRIPT_BYTES.min(2 * self.part_bytes()));
        let material = format!(
            "<known>\n{}\n</known>\n<transcript>\n{transcript}\n</transcript>\n\nWrite the notes.",
            head_and_tail(all.trim(), self.part_bytes())
        );
        let read = |text: String| {
            let new = bullets(&text).filter(|note| note.len() <= MAX_MEMO_BYTES && !all.contains(note));
            Ok(new.take(MOST_NOTES).map(str::to_owned).collect())
        };
        self.ask(include_str!("extract.md"), material, read).await
    }

    async fn merge(&self, known: &Recalled) -> Penned<(String, usize)> {
        if known.notes.is_empty() {
            return Penned { result: Ok((known.merged.clone(), 0)), spent: None };
        }
        let mut bytes = 0;
        let fitting = known
            .notes
            .iter()
            .take_while(|note| {
                bytes += note_lines(std::slice::from_ref(note)).len();
                bytes <= self.part_bytes()
            })
            .count()
            .max(1);
        let most_bytes = (self.settings.merged_tokens * BYTES_PER_TOKEN).min(self.part_bytes());
        let material = format!(
            "<memory>\n{}\n</memory>\n<new_notes>\n{}\n</new_notes>\n\nWrite the file.",
            known.merged,
            note_lines(&known.notes[..fitting])
        );
        let read = |text: String| match text.trim() {
            text if bullets(text).next().is_none() => Err("the model wrote no memory".to_owned()),
            text if text.len() > most_bytes => Err(format!("the model wrote over {most_bytes} bytes")),
            text => Ok((text.to_owned(), fitting)),
        };
        self.ask(&format!(include_str!("merge.md"), words = most_bytes / 8), material, read).await
    }
}
