//! A unified diff line by line, and a reviewer's comments on those lines.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{ChangedFile, DiffSide, Refusal, field, text::head_and_tail};

pub(crate) const MAX_LINE_COMMENTS: usize = 100;
const MAX_COMMENT_BYTES: usize = 8000;
const QUOTE_BYTES: usize = 400;
const FILE_HEADER: &str = "diff --git ";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LineKind {
    /// The start of a hunk, or a remark of git's such as a change of mode.
    Note,
    Same,
    Added,
    Removed,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct DiffLine<'a> {
    pub(crate) kind: LineKind,
    pub(crate) old: Option<u32>,
    pub(crate) new: Option<u32>,
    pub(crate) text: &'a str,
}

impl DiffLine<'_> {
    pub(crate) fn number(&self, side: DiffSide) -> Option<u32> {
        match side {
            DiffSide::New => self.new,
            DiffSide::Old => self.old,
        }
    }
}

/// The lines of each file, in the order of the submission's files. A truncated patch has fewer.
pub(crate) fn read_patch(patch: &str) -> Vec<Vec<DiffLine<'_>>> {
    let mut files: Vec<Vec<DiffLine>> = Vec::new();
    let (mut header, mut next) = ("", None::<(u32, u32)>);
    for line in patch.split_terminator('\n') {
        if line.starts_with(FILE_HEADER) {
            // A file that becomes a link is printed twice: as removed, and as added.
            if std::mem::replace(&mut header, line) != line {
                files.push(Vec::new());
            }
            next = None;
            continue;
        }
        let Some(lines) = files.last_mut() else { continue };
        let note = DiffLine { kind: LineKind::Note, old: None, new: None, text: line };
        let kind = match line.as_bytes().first() {
            Some(b' ') => LineKind::Same,
            Some(b'+') => LineKind::Added,
            Some(b'-') => LineKind::Removed,
            _ => LineKind::Note,
        };
        match &mut next {
            Some((old, new)) if kind != LineKind::Note => {
                let take = |number: &mut u32| std::mem::replace(number, number.saturating_add(1));
                let old = (kind != LineKind::Added).then(|| take(old));
                let new = (kind != LineKind::Removed).then(|| take(new));
                lines.push(DiffLine { kind, old, new, text: &line[1..] });
            }
            _ if line.starts_with("@@ ") => {
                next = hunk_start(line);
                lines.push(note);
            }
            Some(_) => lines.push(note),
            None if is_worth_a_note(line) => lines.push(note),
            None => {}
        }
    }
    files
}

fn hunk_start(line: &str) -> Option<(u32, u32)> {
    let mut starts = line.split(' ').skip(1).map(|range| range.get(1..)?.split(',').next()?.parse().ok());
    starts.next()?.zip(starts.next()?)
}

fn is_worth_a_note(header: &str) -> bool {
    ["new file mode ", "deleted file mode ", "old mode ", "new mode "]
        .iter()
        .any(|start| header.starts_with(start))
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewLineComment {
    /// As in the submission's `files`.
    pub(crate) path: String,
    /// The number of a line that the diff shows.
    pub(crate) line: u32,
    /// `new` by default; `old` counts the lines of the file as it was.
    pub(crate) side: Option<DiffSide>,
    pub(crate) text: String,
}

/// A stored format.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
pub(crate) struct LineComment {
    pub(crate) path: String,
    pub(crate) line: u32,
    pub(crate) side: DiffSide,
    /// The line, as the diff has it.
    pub(crate) quote: String,
    pub(crate) text: String,
}

impl LineComment {
    pub(crate) fn place(&self) -> String {
        let side = if self.side == DiffSide::Old { " of the old version" } else { "" };
        format!("{}, line {}{side}", self.path, self.line)
    }
}

impl From<LineComment> for NewLineComment {
    fn from(LineComment { path, line, side, text, .. }: LineComment) -> Self {
        Self { path, line, side: Some(side), text }
    }
}

/// Gives each comment the line that it is about.
pub(crate) fn quote_lines(
    comments: &[NewLineComment],
    files: &[ChangedFile],
    patch: &[u8],
) -> Result<Vec<LineComment>, Refusal> {
    if comments.len() > MAX_LINE_COMMENTS {
        return Err(Refusal::invalid("comments", format!("must hold at most {MAX_LINE_COMMENTS}")));
    }
    let patch = String::from_utf8_lossy(patch);
    let lines = read_patch(&patch);
    let quote = |(index, NewLineComment { path, line, side, text }): (usize, &NewLineComment)| {
        let at = |part| format!("comments[{index}].{part}");
        field::text(&at("text"), text)?;
        if text.len() > MAX_COMMENT_BYTES {
            return Err(Refusal::invalid(
                at("text"),
                format!("must be at most {MAX_COMMENT_BYTES} bytes long"),
            ));
        }
        let file = files.iter().position(|file| file.path == *path);
        let file =
            file.ok_or_else(|| Refusal::invalid(at("path"), "is not a file that the submission changes"))?;
        let side = side.unwrap_or(DiffSide::New);
        let found = lines.get(file).into_iter().flatten().find(|shown| shown.number(side) == Some(*line));
        let found = found.ok_or_else(|| Refusal::invalid(at("line"), "is not a line that the diff shows"))?;
        let quote = head_and_tail(found.text.trim_end(), QUOTE_BYTES).replace('\n', " ");
        Ok(LineComment { path: path.clone(), line: *line, side, quote, text: text.clone() })
    };
    comments.iter().enumerate().map(quote).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lines_are_numbered_on_both_sides_whatever_they_look_like() {
        let patch = "diff --git a/a b/a\nindex 1..2 100644\n--- a/a\n+++ b/a\n@@ -7,2 +9,2 @@ fn f()\n same\r\n--- a/b\n\
                     +diff --git a/c b/c\n\\ No newline at end of file\n\
                     diff --git a/link b/link\ndeleted file mode 100644\n--- a/link\n+++ /dev/null\n@@ -1 +0,0 @@\n-text\n\
                     diff --git a/link b/link\nnew file mode 120000\n--- /dev/null\n+++ b/link\n@@ -0,0 +1 @@\n+target\n\
                     diff --git a/png b/png\nBinary files a/png and b/png differ\n";
        let files = read_patch(patch);
        let numbered = |file: usize| -> Vec<_> {
            files[file]
                .iter()
                .filter(|line| line.kind != LineKind::Note)
                .map(|line| (line.old, line.new, line.text))
                .collect()
        };
        assert_eq!(
            numbered(0),
            [(Some(7), Some(9), "same\r"), (Some(8), None, "-- a/b"), (None, Some(10), "diff --git a/c b/c")]
        );
        assert_eq!(numbered(1), [(Some(1), None, "text"), (None, Some(1), "target")]);
        assert_eq!((files.len(), files[2].len()), (3, 0));
    }
}
