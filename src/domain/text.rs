//! Shortening text without cutting a character.

use std::borrow::Cow;

/// At most about `max_bytes` of `text`: its head and its tail around a note of what is missing.
pub(crate) fn head_and_tail(text: &str, max_bytes: usize) -> Cow<'_, str> {
    if text.len() <= max_bytes {
        return Cow::Borrowed(text);
    }
    let head = &text[..text.floor_char_boundary(max_bytes / 2)];
    let tail = &text[text.ceil_char_boundary(text.len() - max_bytes / 2)..];
    let omitted = text.len() - head.len() - tail.len();
    Cow::Owned(format!("{head}\n[... {omitted} bytes omitted ...]\n{tail}"))
}

pub(crate) fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// The first line of `text` that is not blank, in at most `max_chars` characters.
pub(crate) fn headline(text: &str, max_chars: usize) -> String {
    let line = text.lines().map(str::trim).find(|line| !line.is_empty());
    let line = line.unwrap_or_default().replace(char::is_control, " ");
    if line.chars().count() <= max_chars {
        return line;
    }
    let kept: String = line.chars().take(max_chars.saturating_sub(1)).collect();
    format!("{}…", kept.trim_end())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn m4_no_cut_lands_inside_a_character() {
        let text = "日本語🙂".repeat(4);
        assert_eq!(head_and_tail(&text, 16), "日本\n[... 39 bytes omitted ...]\n語🙂");
        assert_eq!(head_and_tail(&text, text.len()), text);
        assert_eq!(headline("\n  日本語🙂日本語\nmore", 5), "日本語🙂…");
    }
}
