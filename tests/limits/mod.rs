//! The limits that the manual states, and what size costs below them.

mod clients;
mod growth;
mod sizes;
