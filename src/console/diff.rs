//! A diff's lines as rows, and its files in pages of a bounded size.

use std::ops::Range;

use super::text::Written;
use crate::domain::{DiffLine, DiffSide, LineKind, text::head_and_tail};

const FILES_PER_PAGE: usize = 40;
const LINES_PER_PAGE: usize = 1200;
/// A line counts once more for each time that it is this long.
const BYTES_PER_LINE: usize = 200;

pub(super) struct Row {
    pub(super) line: (LineKind, Option<u32>, Option<u32>),
    /// The text, in three parts. The middle one is what differs from the line that it replaces, or that replaces it.
    pub(super) head: String,
    pub(super) changed: String,
    pub(super) tail: String,
}

impl Row {
    pub(super) fn of_lines(lines: &[DiffLine], most_bytes: usize) -> Vec<Self> {
        let lacks_an_end = |index: usize| {
            lines
                .get(index + 1)
                .is_some_and(|next| next.kind == LineKind::Note && next.text.starts_with('\\'))
        };
        // Where every line ends in CRLF, that is not worth a mark on each.
        let is_crlf = lines.iter().enumerate().all(|(index, line)| {
            line.kind == LineKind::Note || line.text.ends_with('\r') || lacks_an_end(index)
        });
        let row = |line: &DiffLine| Self {
            line: (line.kind, line.old, line.new),
            head: head_and_tail(
                line.text.strip_suffix('\r').filter(|_| is_crlf).unwrap_or(line.text),
                most_bytes,
            )
            .exact(),
            changed: String::new(),
            tail: String::new(),
        };
        let mut rows: Vec<_> = lines.iter().map(row).collect();
        let mut runs = rows.chunk_by_mut(|one, next| one.line.0 == next.line.0).peekable();
        while let Some(run) = runs.next() {
            let replaces = |next: &&mut [Self]| {
                (run[0].line.0, next[0].line.0) == (LineKind::Removed, LineKind::Added)
                    && next.len() == run.len()
            };
            if let Some(added) = runs.next_if(replaces) {
                run.iter_mut().zip(added).for_each(|(old, new)| mark_difference(old, new));
            }
        }
        rows
    }

    pub(super) fn class(&self) -> &'static str {
        match self.line.0 {
            LineKind::Note => "note",
            LineKind::Same => "same",
            LineKind::Added => "added",
            LineKind::Removed => "removed",
        }
    }

    pub(super) fn sign(&self) -> &'static str {
        match self.line.0 {
            LineKind::Note | LineKind::Same => "",
            LineKind::Added => "+",
            LineKind::Removed => "−",
        }
    }

    pub(super) fn number(&self, side: DiffSide) -> Option<u32> {
        if side == DiffSide::Old { self.line.1 } else { self.line.2 }
    }

    /// Where a comment on it goes.
    pub(super) fn place(&self) -> Option<(DiffSide, u32)> {
        [DiffSide::New, DiffSide::Old].into_iter().find_map(|side| Some((side, self.number(side)?)))
    }
}

fn mark_difference(old: &mut Row, new: &mut Row) {
    fn shared(one: impl Iterator<Item = char>, other: impl Iterator<Item = char>) -> usize {
        one.zip(other).take_while(|(one, other)| one == other).map(|(c, _)| c.len_utf8()).sum()
    }
    let head = shared(old.head.chars(), new.head.chars());
    let tail = shared(old.head[head..].chars().rev(), new.head[head..].chars().rev());
    if old.head[..head].trim().is_empty() && tail < 2 {
        return;
    }
    for row in [old, new] {
        row.tail = row.head.split_off(row.head.len() - tail);
        row.changed = row.head.split_off(head);
    }
}

/// Some lines of one file.
#[derive(Debug, PartialEq, Eq)]
pub(super) struct Piece {
    pub(super) file: usize,
    pub(super) lines: Range<usize>,
}

/// Each of `count` files is on a page, and so is each of their lines. Only a file that no page could hold is split.
pub(super) fn paginate(files: &[Vec<DiffLine>], count: usize) -> Vec<Vec<Piece>> {
    let weight = |line: &DiffLine| 1 + line.text.len() / BYTES_PER_LINE;
    let (mut pages, mut page, mut used) = (Vec::new(), Vec::new(), 0);
    for file in 0..count {
        let lines = files.get(file).map_or(&[][..], Vec::as_slice);
        let whole: usize = lines.iter().map(weight).sum();
        if page.len() == FILES_PER_PAGE || !page.is_empty() && used + whole > LINES_PER_PAGE {
            pages.push(std::mem::take(&mut page));
            used = 0;
        }
        let mut start = 0;
        for (index, line) in lines.iter().enumerate() {
            if used >= LINES_PER_PAGE {
                page.push(Piece { file, lines: start..index });
                pages.push(std::mem::take(&mut page));
                (start, used) = (index, 0);
            }
            used += weight(line);
        }
        page.push(Piece { file, lines: start..lines.len() });
    }
    pages.push(page);
    pages
}

#[cfg(test)]
mod tests {
    use super::*;

    fn line(kind: LineKind, text: &str) -> DiffLine<'_> {
        DiffLine { kind, old: None, new: None, text }
    }

    #[test]
    fn pages_hold_every_file_and_line_once() {
        let files = [10, 2500, 1100, 1].map(|length| vec![line(LineKind::Added, "x"); length]);
        let pages = paginate(&files, 45);
        let first: Vec<_> =
            pages.iter().map(|page| (page.len(), page[0].file, page[0].lines.clone())).collect();
        assert_eq!(
            first,
            [
                (1, 0, 0..10),
                (1, 1, 0..1200),
                (1, 1, 1200..2400),
                (2, 1, 2400..2500),
                (40, 3, 0..1),
                (2, 43, 0..0)
            ]
        );
    }

    #[test]
    fn line_ends_are_marked_only_where_they_differ_and_a_huge_line_is_cut() {
        let added = |old, new| {
            let row = Row::of_lines(&[line(LineKind::Removed, old), line(LineKind::Added, new)], 4).remove(1);
            row.head + &row.changed + &row.tail
        };
        assert_eq!(
            [added("a\r", "b\r"), added("a", "a\r"), added("a", "0123456789")],
            ["b", "a‹U+000D›", "01\n[... 6 bytes omitted ...]\n89"]
        );
    }

    #[test]
    fn a_replaced_line_marks_what_differs() {
        let rows =
            Row::of_lines(&[line(LineKind::Removed, "f(日, 1);"), line(LineKind::Added, "f(旦, 1);")], 100);
        let parts: Vec<_> = rows.iter().map(|row| [&*row.head, &row.changed, &row.tail]).collect();
        assert_eq!(parts, [["f(", "日", ", 1);"], ["f(", "旦", ", 1);"]]);
    }
}
