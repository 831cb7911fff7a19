//! Ids, states, messages, journal entries and the rules between them. No I/O.

mod change;
mod effect;
mod id;
mod message;
pub(crate) mod text;

pub(crate) use self::{change::*, effect::*, id::*, message::*};
