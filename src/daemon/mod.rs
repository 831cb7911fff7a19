//! Picks implementations, starts the loops and orders shutdown.

mod postgres;
