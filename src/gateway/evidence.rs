//! `harness_evidence_record`.

use std::sync::LazyLock;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    domain::{EvidenceId, InvocationId},
    ledger::{Lease, Ledger},
    tool::{Definition, Tool, ToolError, ToolOutcome, parse},
};

pub(super) struct RecordEvidence {
    pub(super) ledger: Ledger,
    pub(super) lease: Lease,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    /// What you observed, in one sentence.
    summary: String,
    /// The output or the excerpt that shows it, as it was printed.
    content: Option<String>,
}

#[async_trait]
impl Tool for RecordEvidence {
    fn definition(&self) -> &Definition {
        static DEFINITION: LazyLock<Definition> = LazyLock::new(|| {
            Definition::of::<Arguments>(
                "harness_evidence_record",
                include_str!("descriptions/evidence_record.md"),
            )
        });
        &DEFINITION
    }

    async fn run(&self, invocation: InvocationId, arguments: &Value) -> Result<ToolOutcome, ToolError> {
        let Arguments { summary, content } = parse(arguments)?;
        // Under the call's own id, so that a repeat after a crash records nothing new.
        let id = EvidenceId(invocation.0);
        self.ledger
            .record_evidence(&self.lease, id, &summary, content.as_ref().unwrap_or(&summary).as_bytes())
            .await?;
        Ok(ToolOutcome::success(format!("Recorded as evidence {id}.")))
    }
}
