//! Scenarios against real bubblewrap, Docker, shims and files.

mod commands;
mod confinement;
mod docker;
mod files;
mod programs;
