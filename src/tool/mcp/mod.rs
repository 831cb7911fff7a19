//! The tools of MCP servers, over stdio and streamable HTTP.

mod connection;
mod listed;
mod server;
mod spec;

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;

pub(crate) use self::{
    listed::ListedTool,
    server::{Server, Site, Timeouts},
    spec::{Endpoint, ServerSpec},
};
use super::{Definition, Tool, ToolError, ToolOutcome};
use crate::domain::{Effect, InvocationId, Risk};

/// Finds a tool's server once there is a call for it, so that a slice that calls none starts none.
#[async_trait]
pub(crate) trait Directory: Send + Sync {
    async fn server(&self, name: &str) -> Result<Arc<Server>, String>;
}

pub(crate) struct McpTool {
    definition: Definition,
    listed: ListedTool,
    directory: Arc<dyn Directory>,
}

impl McpTool {
    pub(crate) fn new(listed: ListedTool, directory: Arc<dyn Directory>) -> Self {
        Self { definition: Definition::given(listed.spec.clone()), listed, directory }
    }
}

#[async_trait]
impl Tool for McpTool {
    fn definition(&self) -> &Definition {
        &self.definition
    }

    fn effect(&self) -> Effect {
        self.listed.effect
    }

    fn risk(&self, _: &Value) -> Risk {
        self.listed.risk
    }

    fn only_reads(&self) -> bool {
        self.listed.only_reads
    }

    async fn run(&self, _: InvocationId, arguments: &Value) -> Result<ToolOutcome, ToolError> {
        let called = async {
            self.directory.server(&self.listed.server).await?.call(&self.listed.name, arguments).await
        };
        called.await.map(ToolOutcome::Finished).map_err(ToolError::Invalid)
    }
}
