//! A durable task runtime for AI agents.

mod api;
mod cli;
mod client;
mod config;
mod daemon;
mod domain;
mod gateway;
mod harness;
mod ledger;
mod model;
mod program;
mod runtime;
mod sandbox;
mod tool;
mod worker;
mod workspace;

pub use program::main;
