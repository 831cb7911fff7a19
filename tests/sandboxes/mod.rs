//! Whole tasks in each kind of sandbox.

mod acp;
mod containers;
mod every_kind;
mod images;
mod stage;
mod store;
