//! Scenarios against the real program. One binary, so that the crate is linked once.

mod agent;
mod api;
mod approvals;
mod chaos;
mod cli;
mod console;
mod control;
mod doors;
mod faults;
mod forge;
mod forks;
mod harness;
mod kit;
mod knowledge;
mod layout;
mod operations;
mod runtimes;
mod sandboxes;
mod serve;
mod steering;
mod streams;
mod support;
mod way_of_a_task;
