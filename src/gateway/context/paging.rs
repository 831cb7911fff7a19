//! Fitting a long text or a long list into a number of bytes, with a cursor for the rest.

use super::records::Record;
use crate::{
    domain::{Page, Window, text::head_and_tail},
    tool::ToolError,
};

/// Room for the note that `head_and_tail` adds, and a line's end.
const NOTE_BYTES: usize = 64;

/// What a section may fill, and where it starts.
#[derive(Clone, Copy)]
pub(super) struct Room<'a> {
    pub(super) bytes: usize,
    pub(super) cursor: Option<&'a str>,
    /// A record gets one line.
    pub(super) is_brief: bool,
}

pub(super) struct Part {
    pub(super) text: String,
    /// How many records the whole list has.
    pub(super) count: Option<i64>,
    pub(super) more: Option<More>,
}

pub(super) struct More {
    /// None if the section is to be read from its start.
    pub(super) cursor: Option<String>,
}

impl Room<'_> {
    /// The cursor of a text is an offset in bytes.
    pub(super) fn text(self, whole: &str) -> Result<Part, ToolError> {
        let foreign = |_| ToolError::Invalid("cursor: is not from this section".to_owned());
        // The text may have changed since the cursor was given.
        let start = whole.floor_char_boundary(self.cursor.map_or(Ok(0), str::parse).map_err(foreign)?);
        let end = whole.floor_char_boundary(start + self.bytes);
        let more = (end < whole.len()).then(|| More { cursor: Some(end.to_string()) });
        Ok(Part { text: whole[start..end].to_owned(), count: None, more })
    }

    /// As many whole records of `page` as fit.
    pub(super) fn list<R: Record>(self, page: Page<R>, count: i64) -> Result<Part, ToolError> {
        let (mut lines, mut bytes) = (Vec::new(), 0);
        let mut is_shortened = false;
        for record in &page.items {
            let full = record.in_full();
            let shown = if self.is_brief { record.in_brief() } else { full.clone() };
            // So that the first always fits, and paging always gets further.
            let shown = head_and_tail(&shown, self.bytes - NOTE_BYTES).into_owned();
            bytes += shown.len() + 1;
            if bytes > self.bytes {
                break;
            }
            is_shortened |= self.is_brief && shown != full;
            lines.push(shown);
        }
        let cursor = if lines.len() < page.items.len() {
            Window::new(lines.len().try_into().ok(), None)?.page(page.items, R::place).next_cursor
        } else {
            page.next_cursor
        };
        let more = if is_shortened { Some(None) } else { cursor.map(Some) };
        Ok(Part { text: lines.join("\n"), count: Some(count), more: more.map(|cursor| More { cursor }) })
    }
}
