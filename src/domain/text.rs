//! Shortening text without cutting a character.

use std::borrow::Cow;

use super::Message;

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

/// `messages` as plain text for another model to read, in about `max_bytes`. The longest are cut first.
pub(crate) fn retell(messages: &[Message], max_bytes: usize) -> String {
    const LEAST_BYTES: usize = 200;
    let mut items = Vec::new();
    for message in messages {
        match message {
            Message::User(text) => items.push(format!("User: {text}")),
            Message::Assistant(reply) => {
                items.extend(
                    Some(reply.text()).filter(|text| !text.is_empty()).map(|text| format!("Agent: {text}")),
                );
                items.extend(
                    reply.calls().map(|call| format!("Agent calls {} {}", call.name, call.arguments)),
                );
            }
            Message::Results(results) => {
                items.extend(results.iter().map(|result| format!("Result: {}", result.text)))
            }
        }
    }
    let share = fair_share(items.iter().map(|item| item.len() + 1), max_bytes).max(LEAST_BYTES);
    let lines: Vec<_> = items.iter().map(|item| head_and_tail(item, share)).collect();
    head_and_tail(&lines.join("\n"), max_bytes).into_owned()
}

/// The most bytes that each of some texts can keep, for all to fit in `total`.
pub(crate) fn fair_share(lengths: impl IntoIterator<Item = usize>, total: usize) -> usize {
    let mut lengths: Vec<_> = lengths.into_iter().collect();
    lengths.sort_unstable();
    let mut left = total;
    for (index, length) in lengths.iter().enumerate() {
        let share = left / (lengths.len() - index);
        if *length > share {
            return share;
        }
        left -= length;
    }
    total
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
