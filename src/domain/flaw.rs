//! Files that people write by hand: their text, and what is wrong with one.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {message}")]
pub(crate) struct Flaw {
    /// From 1.
    pub(crate) line: usize,
    pub(crate) message: String,
}

impl Flaw {
    pub(crate) fn at(line: usize, message: impl Into<String>) -> Self {
        Self { line, message: message.into() }
    }
}

/// The line on which what follows `before` stands.
pub(crate) fn line_after(before: &str) -> usize {
    1 + before.matches('\n').count()
}

/// A text file as an editor may have saved it, without its byte order mark and with `\n` for line ends.
pub(crate) fn file_text(bytes: &[u8]) -> Result<String, Flaw> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    match text.find(|c| c == '\0' || (is_malformed && c == char::REPLACEMENT_CHARACTER)) {
        Some(at) => Err(Flaw::at(line_after(&text[..at]), "this is not UTF-8 text; save the file as UTF-8")),
        None => Ok(text),
    }
}
