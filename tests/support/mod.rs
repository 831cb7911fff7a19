//! What the tests stand on: real Postgres, git and daemons, and a fake model provider.
#![allow(dead_code, reason = "parts of this are also compiled into the library's unit tests")]

mod api;
pub mod confinement;
mod daemon;
pub mod docker;
pub mod invariants;
pub mod postgres;
pub mod provider;
mod repo;
mod script;
mod world;

pub use serde_json::{Value, json};

pub use self::{
    api::{Api, Frame, Reply, Visitor, id, text},
    daemon::{ADMIN_TOKEN, Daemon, longhaul},
    provider::{Answer, FakeProvider, Hold, Seen},
    repo::Repo,
    script::{shell, submit, write},
    world::{World, shims_under, until},
};
