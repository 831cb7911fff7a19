//! `harness_fact_record`.

use std::sync::LazyLock;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::arguments::{parse_text, record_id, whole_id};
use crate::{
    domain::{FactId, Invalidation, InvocationId, NewFact},
    ledger::{Lease, Ledger},
    tool::{Definition, Tool, ToolError, ToolOutcome},
};

pub(super) struct RecordFact {
    pub(super) ledger: Ledger,
    pub(super) lease: Lease,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    /// One fact, clear to a reader who knows nothing of your task. At most 2000 bytes.
    statement: Option<String>,
    /// Ids from harness_evidence_record that show it.
    #[serde(default)]
    evidence: Vec<String>,
    /// The id of an earlier fact that is wrong or out of date.
    invalidates: Option<String>,
    /// Why that fact no longer holds. Required with `invalidates`.
    reason: Option<String>,
}

#[async_trait]
impl Tool for RecordFact {
    fn definition(&self) -> &Definition {
        static DEFINITION: LazyLock<Definition> = LazyLock::new(|| {
            Definition::of::<Arguments>("harness_fact_record", include_str!("descriptions/fact_record.md"))
        });
        &DEFINITION
    }

    async fn run(&self, invocation: InvocationId, arguments: &Value) -> Result<ToolOutcome, ToolError> {
        let Arguments { statement, evidence, invalidates, reason } = parse_text(arguments)?;
        // Some models fill every optional argument, with an empty string if they have nothing to say.
        let [statement, invalidates, reason] =
            [statement, invalidates, reason].map(|text| text.filter(|text| !text.trim().is_empty()));
        let earlier: Option<FactId> = invalidates.map(|id| whole_id("invalidates", &id)).transpose()?;
        let text = match (statement, earlier) {
            (Some(statement), supersedes) => {
                let id = FactId(record_id(invocation));
                let evidence =
                    evidence.iter().map(|id| whole_id("evidence", id)).collect::<Result<_, _>>()?;
                let new = NewFact { statement, evidence, supersedes, reason, ..NewFact::default() };
                self.ledger.record_agent_fact(&self.lease, id, &new).await?;
                let replaced = supersedes.map(|earlier| format!(" It supersedes fact {earlier}."));
                format!("Recorded as fact {id}.{}", replaced.unwrap_or_default())
            }
            (None, Some(earlier)) if evidence.is_empty() => {
                let invalidation = Invalidation { reason: reason.unwrap_or_default() };
                self.ledger.invalidate_fact_as_agent(&self.lease, earlier, &invalidation).await?;
                format!("Fact {earlier} is invalidated.")
            }
            (None, _) => {
                let message = "statement: is required, unless you give only `invalidates` and `reason`";
                return Err(ToolError::Invalid(message.to_owned()));
            }
        };
        Ok(ToolOutcome::success(text))
    }
}
