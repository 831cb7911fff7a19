//! A durable task runtime for AI agents.
#![allow(dead_code, unused_imports)]

mod daemon;
mod domain;
mod ledger;
mod model;
mod sandbox;
mod tool;
mod workspace;

/// Runs `longhaul __shim DIR`.
#[doc(hidden)]
pub fn run_shim(dir: &std::path::Path) -> std::process::ExitCode {
    sandbox::run_shim(dir)
}
