//! `harness_decision_propose`.

use std::sync::LazyLock;

use async_trait::async_trait;
use serde_json::Value;

use super::arguments::{parse_text, record_id};
use crate::{
    domain::{DecisionId, InvocationId, Proposal},
    ledger::{Lease, Ledger},
    tool::{Definition, Tool, ToolError, ToolOutcome},
};

pub(super) struct ProposeDecision {
    pub(super) ledger: Ledger,
    pub(super) lease: Lease,
}

#[async_trait]
impl Tool for ProposeDecision {
    fn definition(&self) -> &Definition {
        static DEFINITION: LazyLock<Definition> = LazyLock::new(|| {
            Definition::of::<Proposal>(
                "harness_decision_propose",
                include_str!("descriptions/decision_propose.md"),
            )
        });
        &DEFINITION
    }

    async fn run(&self, invocation: InvocationId, arguments: &Value) -> Result<ToolOutcome, ToolError> {
        let id = DecisionId(record_id(invocation));
        self.ledger.propose_decision(&self.lease, id, &parse_text(arguments)?).await?;
        Ok(ToolOutcome::success(format!(
            "Proposed as decision {id}. Go on with your choice; do not wait for a verdict."
        )))
    }
}
