//! Keeps a large result out of the window: the model gets its head and tail, and `read_result` for the rest.

use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{ContextSettings, Layers, Middleware, ToolStep, ToolUse};
use crate::{
    domain::{InvocationId, Message, text::head_and_tail},
    model::estimate::BYTES_PER_TOKEN,
    runtime::{Halt, Journal, Outcome},
    tool::{Definition, Tool, ToolError, ToolOutcome, parse},
};

pub(super) const READ_RESULT: &str = "read_result";
/// The results of one step may take one part in this many of the window.
const WINDOW_PARTS: usize = 6;
const LEAST_BYTES: usize = 600;
const PREVIEW_BYTES: usize = 8000;
/// Kept back from a page, for the line that says how to go on.
const FOOTER_BYTES: usize = 100;

#[derive(Clone, Copy)]
pub(super) struct Offload {
    result_bytes: usize,
    step_bytes: usize,
}

impl Offload {
    pub(super) fn new(settings: &ContextSettings, window: u64) -> Self {
        let window_bytes = usize::try_from(window).unwrap_or(usize::MAX).saturating_mul(BYTES_PER_TOKEN);
        Self { result_bytes: settings.offload_bytes, step_bytes: window_bytes / WINDOW_PARTS }
    }

    /// For one result of the step under way.
    fn limit(self, journal: &dyn Journal) -> usize {
        let calls = match journal.conversation().messages().last() {
            Some(Message::Assistant(reply)) => reply.calls().count().max(1),
            _ => 1,
        };
        self.result_bytes.min(self.step_bytes / calls).max(LEAST_BYTES)
    }
}

#[async_trait]
impl Middleware for Offload {
    async fn call(&self, inner: Layers<'_>) -> Result<Outcome, Halt> {
        inner
            .call_with([
                Arc::new(ReadResult { journal: inner.slice.journal, offload: *self }) as Arc<dyn Tool>
            ])
            .await
    }

    async fn tool(&self, tool_use: ToolUse, inner: Layers<'_>) -> Result<ToolStep, Halt> {
        let id = tool_use.call.id;
        let mut step = inner.tool(tool_use).await?;
        if let ToolStep::Ended { output, whole, .. } = &mut step
            && output.text.len() > LEAST_BYTES
            && let limit = self.limit(inner.slice.journal)
            && output.text.len() > limit
        {
            let preview = head_and_tail(&output.text, PREVIEW_BYTES.min(limit / 2));
            let shown = match inner.find_tool(READ_RESULT) {
                Some(_) => format!(
                    include_str!("prompts/offloaded.md"),
                    preview = preview,
                    bytes = output.text.len(),
                    id = id
                ),
                None => head_and_tail(&output.text, limit).into_owned(),
            };
            *whole = Some(std::mem::replace(&mut output.text, shown.trim_end().to_owned()));
        }
        Ok(step)
    }
}

struct ReadResult<'a> {
    journal: &'a dyn Journal,
    offload: Offload,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    id: String,
    /// The byte to start from. Default: 0.
    offset: Option<usize>,
    /// Show only the lines that hold this text, each with its offset.
    find: Option<String>,
}

#[async_trait]
impl Tool for ReadResult<'_> {
    fn definition(&self) -> &Definition {
        static DEFINITION: LazyLock<Definition> = LazyLock::new(|| {
            Definition::of::<Arguments>(READ_RESULT, include_str!("descriptions/read_result.md"))
        });
        &DEFINITION
    }

    fn only_reads(&self) -> bool {
        true
    }

    async fn run(&self, _: InvocationId, arguments: &Value) -> Result<ToolOutcome, ToolError> {
        let Arguments { id, offset, find } = parse(arguments)?;
        let unknown = || ToolError::Invalid(format!("no shortened result has the id {id:?}"));
        let whole = self
            .journal
            .whole_result(id.trim().parse().map_err(|_| unknown())?)
            .await?
            .ok_or_else(unknown)?;
        let (start, room) = (
            whole.floor_char_boundary(offset.unwrap_or_default()),
            self.offload.limit(self.journal) - FOOTER_BYTES,
        );
        let (page, end) = match find.filter(|find| !find.is_empty()) {
            Some(find) => matching_lines(&whole, start, &find, room),
            None => {
                let end = whole.floor_char_boundary(start + room);
                (whole[start..end].to_owned(), end)
            }
        };
        let footer =
            if end < whole.len() { format!("go on with offset {end}") } else { "the end".to_owned() };
        Ok(ToolOutcome::success(format!("{page}\n[bytes {start}-{end} of {}; {footer}]", whole.len())))
    }
}

/// As many as fit in `room`, and the offset up to which it looked.
fn matching_lines(whole: &str, start: usize, find: &str, room: usize) -> (String, usize) {
    let (mut page, mut at) = (String::new(), start);
    for line in whole[start..].split_inclusive('\n') {
        if line.contains(find) {
            let shown = format!("{at}: {}\n", head_and_tail(line.trim_end(), room / 2));
            if page.len() + shown.len() > room {
                break;
            }
            page += &shown;
        }
        at += line.len();
    }
    (page.trim_end().to_owned(), at)
}
