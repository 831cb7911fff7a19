//! What an operator relies on: metrics and logs, retention, backups, a pooler, and the benchmark.

mod backup;
mod bench;
mod pooler;
mod retention;
mod telemetry;
