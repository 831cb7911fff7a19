//! What stands for a conversation's older steps once they are summarised.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{ExecutionId, InputSource, Origin, TokenUsage};

/// A stored format. With the entries from position `from` on, it is all that a resume has to read.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(crate) struct Compaction {
    /// What the model is shown in place of the older messages.
    pub(crate) summary: Arc<str>,
    /// How many of the latest messages stay as they are.
    pub(crate) keep: usize,
    pub(crate) from: i32,
    /// Of the call that wrote the summary.
    pub(crate) origin: Origin,
    pub(crate) usage: TokenUsage,
    pub(super) lasting: Lasting,
}

/// What a conversation remembers however long ago it was said.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Lasting {
    pub(super) goal: Option<Arc<str>>,
    /// The latest words of people and of the checks, oldest first.
    pub(super) requests: Vec<(InputSource, Arc<str>)>,
    pub(super) grants: Vec<(String, Value)>,
    pub(super) contexts: BTreeMap<String, Injected>,
    pub(super) replies: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Injected {
    pub(super) text: Arc<str>,
    pub(super) execution: ExecutionId,
}
