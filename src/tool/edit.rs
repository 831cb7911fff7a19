//! `edit_file`: replacing text in a file while every other byte stays.

use std::iter;

use async_trait::async_trait;
use memchr::{memchr_iter, memmem};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    ToolError, ToolOutcome,
    workspace::{Request, defined_as},
};
use crate::sandbox::Sandbox;

/// `replace_all` multiplies its argument, so the result needs a limit of its own.
const MAX_RESULT_BYTES: usize = 32 * 1024 * 1024;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct EditFile {
    /// The file, relative to the workspace.
    path: String,
    /// The exact text to replace, with its indentation.
    old_string: String,
    /// The text to put in its place; empty to delete it.
    new_string: String,
    /// Replace every occurrence, where one is otherwise required. Default: false.
    replace_all: Option<bool>,
}

#[async_trait]
impl Request for EditFile {
    const ONLY_READS: bool = false;
    defined_as!("edit_file", EditFile);

    async fn run(self, sandbox: &dyn Sandbox, _: usize) -> Result<ToolOutcome, ToolError> {
        let (path, content) = (self.path.clone(), sandbox.read(&self.path).await?);
        let edited = tokio::task::spawn_blocking(move || self.apply(&content)).await;
        let edited = edited.map_err(|error| ToolError::Interrupted(error.to_string()))?;
        let (content, summary) =
            edited.map_err(|fault| ToolError::Invalid(format!("{path} is unchanged: {fault}")))?;
        sandbox.write(&path, content).await?;
        Ok(ToolOutcome::success(format!("Edited {path}: {summary}.")))
    }
}

impl EditFile {
    /// The new content and a summary, or what is wrong with the request.
    fn apply(&self, content: &[u8]) -> Result<(Vec<u8>, String), String> {
        let (old, new) = (self.old_string.as_bytes(), self.new_string.as_bytes());
        if old.is_empty() {
            return Err("old_string is empty. To create or overwrite a file, use write_file.".into());
        }
        if old == new {
            return Err("old_string and new_string are the same.".into());
        }
        // A model that spells out a carriage return means the very bytes.
        let literal = old.contains(&b'\r');
        let view = if literal { View::literal(content) } else { View::with_plain_newlines(content) };
        let starts = self.locate(&view)?;
        if starts.len().saturating_mul(new.len()) > MAX_RESULT_BYTES {
            return Err(format!("the result would be over {MAX_RESULT_BYTES} bytes."));
        }
        // What both strings begin or end with is not rewritten, so its line endings stay.
        let lead = iter::zip(old, new).take_while(|(a, b)| a == b).count();
        let ends = iter::zip(old[lead..].iter().rev(), new[lead..].iter().rev());
        // A common end could split a CRLF that new_string spells out.
        let trail = if new.contains(&b'\r') { 0 } else { ends.take_while(|(a, b)| a == b).count() };
        let (mut edited, mut copied) = (Vec::with_capacity(content.len()), 0);
        for start in &starts {
            edited.extend(&content[copied..view.original(start + lead)]);
            copied = view.original(start + old.len() - trail);
            let mut line = view.line_at(start + lead);
            let last_line = view.line_at(start + old.len() - trail);
            for &byte in &new[lead..new.len() - trail] {
                if byte == b'\n' {
                    if view.ends_in_crlf(line) && edited.last() != Some(&b'\r') {
                        edited.push(b'\r');
                    }
                    line = last_line.min(line + 1);
                }
                edited.push(byte);
            }
        }
        edited.extend(&content[copied..]);
        let summary = match starts.len() {
            1 => format!("replaced the text at line {}", view.line_at(starts[0]) + 1),
            count => format!("replaced {count} occurrences"),
        };
        Ok((edited, summary))
    }

    /// Where in the view the occurrences to replace begin; at least one.
    fn locate(&self, view: &View) -> Result<Vec<usize>, String> {
        let old = self.old_string.as_bytes();
        let starts: Vec<usize> = memmem::find_iter(&view.text, old).collect();
        let Some(&first) = starts.first() else { return Err(self.not_found(view)) };
        // The second occurrence may overlap the first.
        if self.replace_all == Some(true) || memmem::find(&view.text[first + 1..], old).is_none() {
            return Ok(starts);
        }
        let lines: Vec<String> =
            starts.iter().take(10).map(|start| (view.line_at(*start) + 1).to_string()).collect();
        Err(format!(
            "old_string occurs {} times (at line {}). Add surrounding lines to single one out, or set replace_all.",
            starts.len().max(2),
            lines.join(", ")
        ))
    }

    fn not_found(&self, view: &View) -> String {
        let first_line = self.old_string.lines().map(str::trim).find(|line| !line.is_empty());
        match first_line.and_then(|line| memmem::find(&view.text, line.as_bytes())) {
            Some(start) => format!(
                "old_string was not found. Its first line is at line {}, but the white space or a later line differs. \
                 Read the file there and copy the text exactly.",
                view.line_at(start) + 1
            ),
            None => "old_string was not found. Read the file again and copy the text exactly.".into(),
        }
    }
}

/// A file's bytes as they are matched, and the way back to the file.
struct View {
    text: Vec<u8>,
    /// The positions in `text` of all newlines, and of those whose carriage return was taken out.
    newlines: Vec<usize>,
    shortened: Vec<usize>,
}

impl View {
    fn literal(content: &[u8]) -> Self {
        Self::new(content.to_vec(), Vec::new())
    }

    fn with_plain_newlines(content: &[u8]) -> Self {
        let (mut text, mut shortened, mut copied) = (Vec::with_capacity(content.len()), Vec::new(), 0);
        for position in memmem::find_iter(content, b"\r\n") {
            text.extend(&content[copied..position]);
            shortened.push(text.len());
            copied = position + 1;
        }
        text.extend(&content[copied..]);
        Self::new(text, shortened)
    }

    fn new(text: Vec<u8>, shortened: Vec<usize>) -> Self {
        Self { newlines: memchr_iter(b'\n', &text).collect(), text, shortened }
    }

    /// The position in the file. That of a shortened newline is its carriage return's.
    fn original(&self, position: usize) -> usize {
        position + self.shortened.partition_point(|newline| *newline < position)
    }

    /// Counted from 0.
    fn line_at(&self, position: usize) -> usize {
        self.newlines.partition_point(|newline| *newline < position)
    }

    /// A last line without an ending follows the one before it.
    fn ends_in_crlf(&self, line: usize) -> bool {
        let newline = self.newlines.get(line).or(self.newlines.last());
        newline.is_some_and(|newline| self.shortened.binary_search(newline).is_ok())
    }
}
