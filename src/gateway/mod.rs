//! The ledger verbs that an agent may call, as tools. None of them approves, reviews or completes anything.

mod arguments;
pub(crate) mod claimed;
mod context;
mod decision;
mod evidence;
mod fact;
mod submission;
mod tasks;
mod wait;

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

use crate::{
    domain::Refusal,
    ledger::{Lease, Ledger, LedgerError},
    tool::{FileReader, Tool, ToolError},
};

/// The ledger's tools for one slice. `process_output` is the tool that describes a background process.
pub(crate) fn tools(
    ledger: &Ledger,
    lease: &Lease,
    process_output: Arc<dyn Tool>,
    files: FileReader,
    end_slice: &CancellationToken,
) -> Vec<Arc<dyn Tool>> {
    let mut tools: Vec<Arc<dyn Tool>> = vec![
        Arc::new(wait::Wait { ledger: ledger.clone(), lease: lease.clone(), process_output }),
        Arc::new(context::GetContext { ledger: ledger.clone(), lease: lease.clone() }),
        Arc::new(fact::RecordFact { ledger: ledger.clone(), lease: lease.clone() }),
        Arc::new(decision::ProposeDecision { ledger: ledger.clone(), lease: lease.clone() }),
        Arc::new(evidence::RecordEvidence {
            ledger: ledger.clone(),
            lease: lease.clone(),
            files: Some(files),
        }),
    ];
    // A subagent answers to its parent, and has no task to split or to file.
    if !lease.is_subagent {
        let manage =
            tasks::ManageTasks { ledger: ledger.clone(), lease: lease.clone(), end_slice: end_slice.clone() };
        tools.insert(0, Arc::new(manage));
    }
    if lease.task.is_some() {
        tools.push(Arc::new(submission::RequestSubmission));
    }
    tools
}

impl From<LedgerError> for ToolError {
    fn from(error: LedgerError) -> Self {
        match error {
            LedgerError::Refused(refusal) => refusal.into(),
            LedgerError::LeaseLost | LedgerError::Unavailable(_) | LedgerError::Broken(_) => {
                Self::Interrupted(error.to_string())
            }
        }
    }
}

impl From<Refusal> for ToolError {
    fn from(refusal: Refusal) -> Self {
        Self::Invalid(refusal.to_string())
    }
}
