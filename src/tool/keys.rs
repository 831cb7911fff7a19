//! Takes the keys that an outside program was given out of what it says, before that is stored or shown.

use std::collections::BTreeMap;

use secrecy::{ExposeSecret, SecretString};

/// A shorter value is a placeholder, and may well be an ordinary word.
const MIN_KEY_BYTES: usize = 16;
const KEY_WORDS: [&str; 4] = ["KEY", "TOKEN", "SECRET", "PASSWORD"];

/// How much of a program's error output to keep: more than is shown, so that a key is whole when it is looked for.
pub(crate) const KEPT_STDERR_BYTES: usize = 16 << 10;

pub(crate) struct Keys(Vec<SecretString>);

impl Keys {
    pub(crate) fn new<'a>(values: impl IntoIterator<Item = &'a str>) -> Self {
        let keys = values.into_iter().map(str::trim).filter(|value| value.len() >= MIN_KEY_BYTES);
        Self(keys.map(SecretString::from).collect())
    }

    /// The other variables hold paths and addresses, which an approver must see as they are.
    pub(crate) fn among(variables: &BTreeMap<String, String>) -> Self {
        let names_key = |name: &str| KEY_WORDS.into_iter().any(|word| name.to_uppercase().contains(word));
        Self::new(
            variables.iter().filter(|(name, _)| names_key(name.as_str())).map(|(_, value)| value.as_str()),
        )
    }

    /// This must come before any shortening, which could leave most of a key.
    pub(crate) fn hide(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, key| text.replace(key.expose_secret(), "[key]"))
    }

    /// The end of a program's error output, as text.
    pub(crate) fn last_words(&self, stderr: &[u8], max_bytes: usize) -> String {
        let words = self.hide(&String::from_utf8_lossy(stderr).replace('\0', ""));
        words[words.ceil_char_boundary(words.len().saturating_sub(max_bytes))..].trim().to_owned()
    }
}
