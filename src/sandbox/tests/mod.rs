//! Scenarios against real bubblewrap, shims and files.

mod commands;
mod confinement;
mod files;
