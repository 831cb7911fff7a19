//! Takes the keys that an outside agent was given out of what it says, before that is stored or shown.

use std::collections::BTreeMap;

use secrecy::{ExposeSecret, SecretString};

/// A shorter value is a placeholder, and may well be an ordinary word.
const MIN_KEY_BYTES: usize = 16;
const KEY_WORDS: [&str; 4] = ["KEY", "TOKEN", "SECRET", "PASSWORD"];

pub(super) struct Keys(Vec<SecretString>);

impl Keys {
    pub(super) fn new<'a>(values: impl IntoIterator<Item = &'a str>) -> Self {
        let keys = values.into_iter().map(str::trim).filter(|value| value.len() >= MIN_KEY_BYTES);
        Self(keys.map(SecretString::from).collect())
    }

    /// The other variables hold paths and addresses, which an approver must see as they are.
    pub(super) fn among(variables: &BTreeMap<String, String>) -> Self {
        let names_key = |name: &str| KEY_WORDS.into_iter().any(|word| name.to_uppercase().contains(word));
        Self::new(
            variables.iter().filter(|(name, _)| names_key(name.as_str())).map(|(_, value)| value.as_str()),
        )
    }

    /// This must come before any shortening, which could leave most of a key.
    pub(super) fn hide(&self, text: &str) -> String {
        self.0.iter().fold(text.to_owned(), |text, key| text.replace(key.expose_secret(), "[key]"))
    }
}
