//! Ids, states, messages, journal entries and the rules between them. No I/O.

mod actor;
mod answer;
mod budget;
mod change;
mod compaction;
mod contract;
mod conversation;
mod decision;
mod delegation;
mod effect;
mod entry;
mod event;
mod evidence;
mod execution;
mod fact;
pub(crate) mod fairness;
pub(crate) mod field;
mod fork;
pub(crate) mod graph;
mod id;
mod listing;
mod message;
mod problem;
mod project;
pub(crate) mod prompt;
mod refusal;
mod repo;
mod report;
pub(crate) mod rules;
mod session;
mod state;
mod subagent;
mod submission;
mod task;
pub(crate) mod text;
mod transcript;
mod wait;

pub(crate) use self::{
    actor::*, answer::*, budget::*, change::*, compaction::*, contract::*, conversation::*, decision::*,
    delegation::*, effect::*, entry::*, event::*, evidence::*, execution::*, fact::*, fork::*, id::*,
    listing::*, message::*, problem::*, project::*, refusal::*, repo::*, report::*, session::*, state::*,
    subagent::*, submission::*, task::*, transcript::*, wait::*,
};
