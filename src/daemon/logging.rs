//! The daemon's log, on stderr.

use std::io::{IsTerminal, stderr};

use serde::Deserialize;
use tracing_subscriber::EnvFilter;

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
        LogFormat::Text => log.with_ansi(stderr().is_terminal()).init(),
        LogFormat::Json => log.json().flatten_event(true).with_span_list(false).init(),
    }
}
