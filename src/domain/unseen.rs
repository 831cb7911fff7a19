//! Characters that a reader cannot see, and that could make a command or a diff look like another.

/// Whether `c` is drawn as nothing, steers a terminal, or reorders the text around it.
pub(crate) fn is_unseen(c: char) -> bool {
    c.is_control() && !matches!(c, '\n' | '\t')
        || matches!(c, '\u{ad}' | '\u{61c}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}')
        || matches!(c, '\u{2060}'..='\u{2069}' | '\u{feff}' | '\u{e0000}'..='\u{e007f}')
}

/// For one line on a terminal. The two joiners pass, as some scripts and emoji are written with them.
pub(crate) fn is_steering(c: char) -> bool {
    c == '\n' || is_unseen(c) && !matches!(c, '\u{200c}' | '\u{200d}')
}

/// The same JSON with each unseen character as an escape. JSON's own rules escape only those below a space.
pub(crate) fn escape_in_json(json: &str) -> String {
    let mut shown = String::with_capacity(json.len());
    for c in json.chars() {
        if is_unseen(c) {
            shown.extend(c.encode_utf16(&mut [0; 2]).iter().map(|unit| format!("\\u{unit:04x}")));
        } else {
            shown.push(c);
        }
    }
    shown
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn escaped_json_hides_no_character_and_reads_back_the_same() {
        let value = Value::from("ls \u{202e}\u{e0041}日\n");
        let shown = escape_in_json(&value.to_string());
        assert_eq!(shown, r#""ls \u202e\udb40\udc41日\n""#);
        assert_eq!(shown.parse::<Value>().unwrap(), value);
    }
}
