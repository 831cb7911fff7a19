//! Ids, states, messages, journal entries and the rules between them. No I/O.

mod actor;
mod budget;
mod change;
mod contract;
pub(crate) mod fairness;
pub(crate) mod graph;
mod answer;
mod delegation;
mod conversation;
mod decision;
mod effect;
mod entry;
mod event;
mod evidence;
mod execution;
mod fact;
pub(crate) mod field;
mod fork;
mod id;
mod listing;
mod message;
mod problem;
mod project;
pub(crate) mod prompt;
mod refusal;
mod repo;
pub(crate) mod rules;
mod state;
mod submission;
mod task;
pub(crate) mod text;
mod transcript;
mod wait;

pub(crate) use self::{
    actor::*, answer::*, budget::*, change::*, contract::*, delegation::*, conversation::*, decision::*, evidence::*, fact::*, effect::*, entry::*, event::*, execution::*, fork::*, id::*,
    listing::*, message::*, problem::*, project::*, refusal::*, repo::*, state::*, submission::*, task::*,
    transcript::*, wait::*,
};
