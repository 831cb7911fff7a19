//! The daemon's log, on stderr.

use std::{
    fmt,
    io::{IsTerminal, stderr},
};

use serde::Deserialize;
use tracing_subscriber::{
    EnvFilter,
    field::RecordFields,
    fmt::format::{DefaultFields, FormatFields, Writer},
};

use crate::domain::unseen::is_steering;

#[derive(Clone, Copy, Debug, Default, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum LogFormat {
    #[default]
    Text,
    Json,
}

pub(crate) fn start(format: LogFormat) {
    let filter =
        EnvFilter::try_from_env("LONGHAUL_LOG").unwrap_or_else(|_| "warn,longhaul=info,sqlx=error".into());
    // A full disk under the log must not end the daemon, so the logger's own errors are dropped.
    let log = tracing_subscriber::fmt().log_internal_errors(false).with_target(false);
    let log = log.with_env_filter(filter).with_writer(stderr);
    match format {
        LogFormat::Text => log.fmt_fields(Escaped).with_ansi(stderr().is_terminal()).init(),
        LogFormat::Json => log.json().flatten_event(true).with_span_list(false).init(),
    }
}

/// Errors quote git, providers and agents, whose text must not steer a terminal or pass for a line of the log.
struct Escaped;

impl<'writer> FormatFields<'writer> for Escaped {
    fn format_fields<R: RecordFields>(&self, mut writer: Writer<'writer>, fields: R) -> fmt::Result {
        let mut plain = String::new();
        DefaultFields::new().format_fields(Writer::new(&mut plain), fields)?;
        plain.chars().try_for_each(|c| {
            if is_steering(c) { write!(writer, "{}", c.escape_default()) } else { writer.write_char(c) }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_event_is_one_line_that_cannot_steer_a_terminal() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let log = tracing_subscriber::fmt()
            .fmt_fields(Escaped)
            .with_ansi(false)
            .with_writer(file.reopen().unwrap());
        let error = "é\n INFO forged\x1b[2J";

        tracing::subscriber::with_default(log.finish(), || tracing::warn!(%error, "one\ntwo"));

        let written = std::fs::read_to_string(file.path()).unwrap();
        assert!(written.ends_with("one\\ntwo error=é\\n INFO forged\\u{1b}[2J\n"), "{written:?}");
    }
}
