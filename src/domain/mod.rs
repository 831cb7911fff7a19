//! Ids, states, messages, journal entries and the rules between them. No I/O.

mod actor;
mod answer;
mod budget;
mod change;
mod channel;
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
mod flaw;
mod fork;
mod front_matter;
pub(crate) mod graph;
mod id;
mod listing;
mod memory;
mod message;
mod notification;
mod outside_claim;
mod patch;
mod problem;
mod project;
pub(crate) mod prompt;
mod pull_request;
mod refusal;
mod repo;
mod report;
pub(crate) mod rules;
mod session;
mod skill;
mod state;
mod subagent;
mod submission;
mod task;
pub(crate) mod text;
mod transcript;
pub(crate) mod unseen;
mod wait;

pub(crate) use self::{
    actor::*, answer::*, budget::*, change::*, channel::*, compaction::*, contract::*, conversation::*,
    decision::*, delegation::*, effect::*, entry::*, event::*, evidence::*, execution::*, fact::*, flaw::*,
    fork::*, front_matter::*, id::*, listing::*, memory::*, message::*, notification::*, outside_claim::*,
    patch::*, problem::*, project::*, pull_request::*, refusal::*, repo::*, report::*, session::*, skill::*,
    state::*, subagent::*, submission::*, task::*, transcript::*, wait::*,
};
