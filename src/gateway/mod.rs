//! The ledger verbs that an agent may call, as tools. None of them approves, reviews or completes anything.

mod evidence;
mod submission;
mod tasks;
mod wait;

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::{
    ledger::{Lease, Ledger, LedgerError},
    tool::{Tool, ToolError},
};

/// The ledger's tools for one slice. `process_output` is the tool that describes a background process.
pub(crate) fn tools(ledger: &Ledger, lease: &Lease, process_output: Arc<dyn Tool>, end_slice: &CancellationToken) -> Vec<Arc<dyn Tool>> {
    let mut tools: Vec<Arc<dyn Tool>> = vec![
        Arc::new(tasks::ManageTasks { ledger: ledger.clone(), lease: lease.clone(), end_slice: end_slice.clone() }),
        Arc::new(wait::Wait { ledger: ledger.clone(), lease: lease.clone(), process_output }),
        Arc::new(evidence::RecordEvidence { ledger: ledger.clone(), lease: lease.clone() }),
    ];
    if lease.task.is_some() {
        tools.push(Arc::new(submission::RequestSubmission));
    }
    tools
}

impl From<LedgerError> for ToolError {
    fn from(error: LedgerError) -> Self {
        match error {
            LedgerError::Refused(refusal) => Self::Invalid(refusal.to_string()),
            LedgerError::LeaseLost | LedgerError::Unavailable(_) | LedgerError::Broken(_) => {
                Self::Interrupted(error.to_string())
            }
        }
    }
}
