//! `read_file`, `write_file`, `list_files` and `grep`.

use std::num::NonZeroUsize;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;

use super::{
    ToolError, ToolOutcome,
    workspace::{Request, defined_as},
};
use crate::{
    domain::text::head_and_tail,
    sandbox::{Found, Sandbox, Search, Selection},
};

const DEFAULT_LINES: usize = 2000;
const MAX_PATHS: usize = 500;
const MAX_MATCHES: usize = 200;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ReadFile {
    /// The file, relative to the workspace.
    path: String,
    /// The first line to show, counted from 1.
    offset: Option<usize>,
    /// The most lines to show. Default: 2000.
    limit: Option<NonZeroUsize>,
}

#[async_trait]
impl Request for ReadFile {
    const ONLY_READS: bool = true;
    defined_as!("read_file", ReadFile);

    async fn run(self, sandbox: &dyn Sandbox, output_bytes: usize) -> Result<ToolOutcome, ToolError> {
        let content = sandbox.read(&self.path).await?;
        if content.contains(&0) {
            let (path, size) = (&self.path, content.len());
            return Err(ToolError::Invalid(format!(
                "{path} is binary ({size} bytes); inspect it with the shell"
            )));
        }
        let text = String::from_utf8_lossy(&content);
        self.page(text.trim_start_matches('\u{FEFF}'), output_bytes).map(ToolOutcome::success)
    }
}

impl ReadFile {
    fn page(&self, text: &str, output_bytes: usize) -> Result<String, ToolError> {
        let (first, total) = (self.offset.unwrap_or(1).max(1), text.lines().count());
        if total == 0 {
            return Ok("[the file is empty]".to_owned());
        }
        if first > total {
            return Err(ToolError::Invalid(format!(
                "offset {first} is past the end: {} has {total} lines",
                self.path
            )));
        }
        let (mut page, mut last) = (String::new(), first - 1);
        for line in text.split_inclusive('\n').skip(last).take(self.limit.map_or(DEFAULT_LINES, usize::from))
        {
            if !page.is_empty() && page.len() + line.len() > output_bytes {
                break;
            }
            page.push_str(&head_and_tail(line, output_bytes).replace("\r\n", "\n"));
            last += 1;
        }
        Ok(match (first, last) {
            _ if last < total => {
                format!("{page}[lines {first}-{last} of {total}; go on with offset {}]", last + 1)
            }
            (1, _) => page,
            _ => format!("{}\n[lines {first}-{last} of {total}]", page.strip_suffix('\n').unwrap_or(&page)),
        })
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct WriteFile {
    /// The file, relative to the workspace.
    path: String,
    /// The file's whole new content.
    content: String,
}

#[async_trait]
impl Request for WriteFile {
    const ONLY_READS: bool = false;
    defined_as!("write_file", WriteFile);

    async fn run(self, sandbox: &dyn Sandbox, _: usize) -> Result<ToolOutcome, ToolError> {
        let size = self.content.len();
        sandbox.write(&self.path, self.content.into_bytes()).await?;
        Ok(ToolOutcome::success(format!("Wrote {size} bytes to {}.", self.path)))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ListFiles {
    /// The folder to list. Default: the whole workspace.
    path: Option<String>,
    /// Only what matches, such as `*.rs` (names, at any depth) or `src/**/test_*.py` (paths).
    glob: Option<String>,
    /// How many levels to go down; 1 is the folder's own entries. Default: all.
    depth: Option<NonZeroUsize>,
}

#[async_trait]
impl Request for ListFiles {
    const ONLY_READS: bool = true;
    defined_as!("list_files", ListFiles);

    async fn run(self, sandbox: &dyn Sandbox, output_bytes: usize) -> Result<ToolOutcome, ToolError> {
        let found = sandbox.list(select(self.path, self.glob, self.depth), MAX_PATHS).await?;
        Ok(report(found, String::clone, "No files.", output_bytes))
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Grep {
    /// A regular expression in ripgrep's syntax, matched within single lines.
    pattern: String,
    /// The folder or file to search. Default: the whole workspace.
    path: Option<String>,
    /// Only files that match, such as `*.{ts,tsx}` (names, at any depth) or `src/**/*.rs` (paths).
    glob: Option<String>,
    /// Whether upper and lower case match each other. Default: false.
    ignore_case: Option<bool>,
}

#[async_trait]
impl Request for Grep {
    const ONLY_READS: bool = true;
    defined_as!("grep", Grep);

    async fn run(self, sandbox: &dyn Sandbox, output_bytes: usize) -> Result<ToolOutcome, ToolError> {
        let within = select(self.path, self.glob, None);
        let search =
            Search { within, regex: self.pattern, ignore_case: self.ignore_case.unwrap_or_default() };
        let found = sandbox.search(search, MAX_MATCHES).await?;
        Ok(report(
            found,
            |line| format!("{}:{}:{}", line.path, line.number, line.text),
            "No matches.",
            output_bytes,
        ))
    }
}

fn select(path: Option<String>, glob: Option<String>, depth: Option<NonZeroUsize>) -> Selection {
    // Models fill unused arguments with empty strings.
    let glob = glob.filter(|glob| !glob.is_empty());
    Selection { path: path.unwrap_or_default(), glob, depth: depth.map(usize::from) }
}

/// One line for each item that fits, and a note on what is missing.
fn report<T>(
    found: Found<T>,
    line: impl Fn(&T) -> String,
    nothing: &str,
    output_bytes: usize,
) -> ToolOutcome {
    let mut size = 0;
    let fits = |line: &String| {
        size += line.len() + 1;
        size <= output_bytes
    };
    let lines: Vec<String> = found.items.iter().map(line).take_while(fits).collect();
    let mut text = if found.items.is_empty() { nothing.to_owned() } else { lines.join("\n") };
    if found.truncated || lines.len() < found.items.len() {
        text += &format!("\n[stopped after {} results; narrow the request to see the rest]", lines.len());
    }
    if found.skipped > 0 {
        text += &format!("\n[{} skipped as too large or unreadable]", found.skipped);
    }
    ToolOutcome::success(text)
}
