//! What each kind of field in a request may hold.

use serde_json::Value;

use super::Refusal;

pub(crate) const MAX_BODY_BYTES: usize = 4 << 20;
/// Goals, guidance, comments and commands.
pub(crate) const MAX_TEXT_BYTES: usize = 1 << 20;
const MAX_NOTE_BYTES: usize = 2000;
const MAX_LINE_CHARS: usize = 200;

/// Free text that says something.
pub(crate) fn text(field: &str, value: &str) -> Result<(), Refusal> {
    if value.trim().is_empty() {
        return Err(Refusal::invalid(field, "must not be empty"));
    }
    comment(field, Some(value))
}

/// Free text that may be left out or blank.
pub(super) fn comment(field: &str, value: Option<&str>) -> Result<(), Refusal> {
    match value {
        Some(value) if value.len() > MAX_TEXT_BYTES => {
            Err(Refusal::invalid(field, format!("must be at most {MAX_TEXT_BYTES} bytes long")))
        }
        Some(value) if value.contains('\0') => Err(Refusal::invalid(field, "must not hold a NUL character")),
        _ => Ok(()),
    }
}

/// Shell source. Linux limits one argument of a program to 128 KiB.
pub(super) fn command(field: &str, value: &str) -> Result<(), Refusal> {
    if value.len() > 64 << 10 {
        return Err(Refusal::invalid(field, "must be at most 65536 bytes long"));
    }
    text(field, value)
}

/// Text that agents are shown many of, so that it must be short.
pub(super) fn note(field: &str, value: &str) -> Result<(), Refusal> {
    if value.len() > MAX_NOTE_BYTES {
        return Err(Refusal::invalid(field, format!("must be at most {MAX_NOTE_BYTES} bytes long")));
    }
    text(field, value)
}

/// A name or a title.
pub(crate) fn line(field: &str, value: &str) -> Result<(), Refusal> {
    text(field, value)?;
    if value.contains(char::is_control) {
        return Err(Refusal::invalid(field, "must be one line, without control characters"));
    }
    if value.chars().count() > MAX_LINE_CHARS {
        return Err(Refusal::invalid(field, format!("must be at most {MAX_LINE_CHARS} characters long")));
    }
    Ok(())
}

pub(crate) fn optional_line(field: &str, value: Option<&str>) -> Result<(), Refusal> {
    value.map_or(Ok(()), |value| line(field, value))
}

/// Each is a field's name and its value.
pub(super) fn optional_lines(fields: &[(&str, &Option<String>)]) -> Result<(), Refusal> {
    fields.iter().try_for_each(|(field, value)| optional_line(field, value.as_deref()))
}

/// JSON is read to a depth of 128, and what is stored is wrapped in a few more levels than it came with.
pub(crate) const MAX_DEPTH: usize = 64;

pub(crate) fn is_too_deep(value: &Value) -> bool {
    fn depth(value: &Value) -> usize {
        let deepest = match value {
            Value::Array(items) => items.iter().map(depth).max(),
            Value::Object(fields) => fields.values().map(depth).max(),
            _ => return 0,
        };
        1 + deepest.unwrap_or_default()
    }
    depth(value) > MAX_DEPTH
}
