//! A durable task runtime for AI agents.
#![allow(dead_code, unused_imports)]

mod daemon;
mod domain;
mod ledger;
mod model;
mod sandbox;
mod tool;
mod workspace;
