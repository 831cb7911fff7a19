//! What an operator relies on: metrics and logs, retention, backups, and a pooler.

mod backup;
mod pooler;
mod retention;
mod telemetry;
