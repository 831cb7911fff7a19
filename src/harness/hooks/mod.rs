//! Where the host has a say: handlers before a tool call, and context sources before a model request.

mod context;
mod external;
mod handlers;

pub(super) use self::{context::Contexts, handlers::Handlers};
pub(crate) use self::{
    context::{ContextRequest, ContextSource},
    external::HookSettings,
};
pub(super) use crate::runtime::Handler;
use crate::runtime::{Asker, CallRequest, Ruling, within};
