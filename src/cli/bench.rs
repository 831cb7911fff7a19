//! What `bench` prints.

use serde_json::{Map, Value};

use super::{
    Exit, Screen,
    text::{Text, Tone},
};

pub(crate) fn report(figures: &Map<String, Value>, screen: &Screen) -> Exit {
    let (mut text, width) = (Text::new(), figures.keys().map(String::len).max().unwrap_or_default());
    for (name, value) in figures.iter().filter(|(_, value)| !value.is_null()) {
        let value = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        text.add(Tone::Plain, format_args!("{name:<width$}  ")).line(Tone::Strong, value);
    }
    let has = |name: &str, value: &str| figures.get(name).is_some_and(|figure| figure == value);
    if has("fsync", "off") || has("synchronous_commit", "off") {
        text.line(Tone::Warn, "This server does not wait for its disk, so these steps were not durable.");
    }
    if has("build", "debug") {
        text.line(Tone::Warn, "A debug build is many times slower than a release build.");
    }
    screen.show(figures, &text);
    Exit::Success
}
