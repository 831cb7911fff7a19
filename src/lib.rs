//! A durable task runtime for AI agents.
//!
//! The `longhaul` program is the daemon and its commands. This library is its built-in agent, for a program
//! that wants one in its own process and with no database: start from [`Agent::builder`]. It runs on tokio.
//!
//! A later release may add fields, variants, and trait methods that have a default.

mod adapter;
mod api;
mod bench;
mod cli;
mod client;
mod config;
mod console;
mod daemon;
mod domain;
mod embed;
mod gateway;
mod harness;
mod ledger;
mod mcp;
mod model;
mod program;
mod runtime;
mod sandbox;
mod tool;
mod worker;
mod workspace;

pub use async_trait::async_trait;
pub use embed::{
    Agent, AgentBuilder, Approval, BoxError, ContextSource, Error, ErrorKind, Event, Handler, Message,
    Middleware, Model, ModelReply, ModelRequest, Next, Pause, Progress, Ruling, Runtime, Session, Tool,
    ToolCall, ToolResult, Turn,
};
pub use program::main;
