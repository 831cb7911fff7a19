//! What an agent can have of the daemon besides its journal and its tools, and what it does for it between slices.

use async_trait::async_trait;
use chrono::NaiveDate;

use super::Halt;
use crate::{
    domain::{InvocationId, MemoryTimes, Message, NewSubagent, Note, Origin, Recalled, TokenUsage},
    tool::ToolError,
};

/// The memory of a session's user.
#[async_trait]
pub(crate) trait Memory: Send + Sync {
    /// False if it is empty, and once an execution has begun without it: a request's start must not change.
    fn is_worth_showing(&self) -> bool;

    async fn recall(&self) -> Result<Recalled, Halt>;

    /// A call saves its note once.
    async fn save(&self, call: InvocationId, text: &str) -> Result<(), ToolError>;

    async fn notes_of(&self, day: NaiveDate) -> Result<Vec<Note>, ToolError>;

    async fn search(&self, query: &str) -> Result<Vec<Note>, ToolError>;

    async fn search_sessions(&self, query: &str) -> Result<Vec<String>, ToolError>;
}

#[async_trait]
pub(crate) trait Spawner: Send + Sync {
    /// Returns once the subagent is durable. An id is started once.
    async fn spawn(&self, subagent: NewSubagent) -> Result<(), ToolError>;
}

/// What a model call gave, or why that is of no use, and what it cost.
pub(crate) struct Penned<T> {
    pub(crate) result: Result<T, String>,
    pub(crate) spent: Option<(Origin, TokenUsage)>,
}

/// Keeps memories, with a model.
#[async_trait]
pub(crate) trait Scribe: Send + Sync {
    fn times(&self) -> MemoryTimes;

    /// New notes from a conversation.
    async fn extract(&self, messages: &[Message], known: &Recalled) -> Penned<Vec<String>>;

    /// The memory with the oldest of its notes worked in, and how many those are.
    async fn merge(&self, known: &Recalled) -> Penned<(String, usize)>;
}
