//! Adds what the context sources say to each model request.

use std::{fmt::Debug, sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::future::join_all;
use serde::Serialize;

use super::Asker;
use crate::{
    domain::{Entry, Reply, text::head_and_tail},
    harness::{Layers, Middleware},
    model::Request,
    runtime::Halt,
};

pub(super) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(5);
const MAX_BYTES: usize = 16_000;
/// The journal's contexts: what the model is shown, and which sources are failing.
const SHOWN: &str = "context_sources";
const FAILING: &str = "context_sources_failing";

#[async_trait]
pub(crate) trait ContextSource: Debug + Send + Sync {
    fn name(&self) -> &str;

    fn timeout(&self) -> Duration {
        DEFAULT_TIMEOUT
    }

    /// An error, or an empty text, adds nothing to the request.
    async fn fetch(&self, request: &ContextRequest<'_>) -> Result<String, String>;
}

#[derive(Debug, Serialize)]
pub(crate) struct ContextRequest<'a> {
    /// The latest message, guidance or review, or else the goal.
    pub(crate) input: &'a str,
    #[serde(flatten)]
    pub(crate) asker: Asker<'a>,
}

pub(in crate::harness) struct Contexts {
    pub(in crate::harness) sources: Vec<Arc<dyn ContextSource>>,
    /// For all of them together.
    pub(in crate::harness) most_bytes: usize,
}

#[async_trait]
impl Middleware for Contexts {
    async fn model(&self, mut request: Request, inner: Layers<'_>) -> Result<Reply, Halt> {
        let (slice, journal) = (inner.slice, inner.slice.journal);
        let (input, was_failing) = {
            let conversation = journal.conversation();
            let input = conversation.requests().last().or(conversation.goal()).cloned();
            (input.unwrap_or_default(), conversation.context(FAILING).cloned().unwrap_or_default())
        };
        let asked = ContextRequest { input: &input, asker: slice.session.into() };
        let answers: Vec<_> =
            self.sources.iter().map(|source| super::within(source.timeout(), source.fetch(&asked))).collect();
        let (mut passages, mut failing) = (Vec::new(), Vec::new());
        for (source, answer) in self.sources.iter().zip(join_all(answers).await) {
            let name = source.name();
            match answer {
                Ok(text) if text.trim().is_empty() => {}
                Ok(text) => {
                    let text =
                        head_and_tail(text.trim(), MAX_BYTES.min(self.most_bytes / self.sources.len()))
                            .replace("</context>", "<\\/context>");
                    passages.push(format!("<context source=\"{name}\">\n{text}\n</context>"));
                }
                Err(cause) => {
                    if !was_failing.lines().any(|known| known == name) {
                        let text = format!(
                            "The context source {name} failed, and is left out until it works: {cause}"
                        );
                        journal.append(vec![Entry::Notice { text }]).await?;
                    }
                    failing.push(name);
                }
            }
        }
        let shown = format!(include_str!("context.md"), passages = passages.join("\n\n"));
        slice.note(FAILING, &failing.join("\n")).await?;
        slice.note(SHOWN, if passages.is_empty() { "" } else { shown.trim_end() }).await?;
        request.postscript.extend(journal.conversation().context(SHOWN).cloned());
        inner.model(request).await
    }
}
