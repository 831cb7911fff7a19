//! The promises under single, targeted faults, against real processes.
//!
//! Effects are counted by `outside` and model calls by the fake provider, never by the ledger under test.

mod batch;
mod commands;
mod drain;
mod effects;
mod embedded;
mod every_commit;
mod frozen;
mod full_disk;
mod gates;
mod hosts;
pub mod outside;
mod poison;
pub mod scene;
mod tripwire;
