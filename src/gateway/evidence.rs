//! `harness_evidence_record`.

use std::sync::LazyLock;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::arguments::{record_id, without_nul};
use crate::{
    domain::{EvidenceId, InvocationId, Observation, Refusal, text::headline},
    ledger::{Lease, Ledger, LedgerError},
    tool::{Definition, FileReader, Tool, ToolError, ToolOutcome, parse},
};

pub(super) struct RecordEvidence {
    pub(super) ledger: Ledger,
    pub(super) lease: Lease,
    /// None for a client outside the daemon.
    pub(super) files: Option<FileReader>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    /// What you observed, in one sentence.
    summary: String,
    /// The output or the excerpt that shows it, as it was printed.
    content: Option<String>,
    /// Paths of workspace files to keep with it, such as a log or a screenshot: up to 10, and 8 MiB in all.
    #[serde(default)]
    attachments: Vec<String>,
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
        let id = EvidenceId(record_id(invocation));
        let holder = self.ledger.holder(&self.lease).await?;
        // A repeat must not need the files, which a crash may have taken with it.
        let recorded = match self.ledger.evidence(&holder.actor, id).await {
            Err(LedgerError::Refused(Refusal::NotFound(_))) => {
                let observation = self.observe(parse(arguments)?).await?;
                self.ledger.record_agent_evidence(&self.lease, id, &observation).await?
            }
            found => found?,
        };
        let mut text = format!("Recorded as evidence {id}.");
        for file in recorded.attachments {
            text += &format!("\nAttached {} ({} bytes, SHA-256 {}).", file.name, file.bytes, file.sha256);
        }
        Ok(ToolOutcome::success(text))
    }
}

impl RecordEvidence {
    async fn observe(&self, arguments: Arguments) -> Result<Observation, ToolError> {
        let mut observation =
            Observation::new(&without_nul(&arguments.summary), arguments.content.as_deref())?;
        for path in &arguments.attachments {
            let unreadable = || {
                ToolError::Invalid("attachments: the daemon cannot read your files; use `content`".to_owned())
            };
            observation.attach(
                &headline(path, 200),
                self.files.as_ref().ok_or_else(unreadable)?.read(path).await?,
            )?;
        }
        Ok(observation)
    }
}
