//! A durable task runtime for AI agents.
#![allow(dead_code, unused_imports)]

mod api;
mod daemon;
mod domain;
mod gateway;
mod harness;
mod ledger;
mod model;
mod runtime;
mod sandbox;
mod tool;
mod workspace;

/// Runs `longhaul __shim DIR`.
#[doc(hidden)]
pub fn run_shim(dir: &std::path::Path) -> std::process::ExitCode {
    sandbox::run_shim(dir)
}
