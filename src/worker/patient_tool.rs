//! Lets a ledger tool outlast a database that is away, as the slice's other calls of the ledger do.

use std::sync::Arc;

use async_trait::async_trait;
use serde_json::Value;

use super::patience::persist;
use crate::{
    domain::{Answer, InvocationId},
    ledger::{Lease, Ledger},
    tool::{Definition, Tool, ToolError, ToolOutcome},
};

pub(super) struct PatientTool {
    /// One of the gateway's, all of which are repeatable and ask nobody.
    pub(super) tool: Arc<dyn Tool>,
    pub(super) ledger: Ledger,
    pub(super) lease: Lease,
}

#[async_trait]
impl Tool for PatientTool {
    fn definition(&self) -> &Definition {
        self.tool.definition()
    }

    fn only_reads(&self) -> bool {
        self.tool.only_reads()
    }

    /// A call that breaks off again, with the database there, is a fault of the slice.
    async fn run(&self, id: InvocationId, arguments: &Value) -> Result<ToolOutcome, ToolError> {
        let outcome = self.tool.run(id, arguments).await;
        if !matches!(outcome, Err(ToolError::Interrupted(_))) {
            return outcome;
        }
        persist(|| self.ledger.confirm(&self.lease)).await?;
        self.tool.run(id, arguments).await
    }

    async fn resume(
        &self,
        id: InvocationId,
        arguments: &Value,
        answer: &Answer,
    ) -> Result<ToolOutcome, ToolError> {
        self.tool.resume(id, arguments, answer).await
    }
}
