//! Scenarios against the real program. One binary, so that the crate is linked once.

mod support;
mod way_of_a_task;
