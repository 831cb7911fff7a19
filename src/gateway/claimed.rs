//! The ledger's tools for a client outside the daemon that holds a claim.

use std::sync::Arc;

use serde_json::Value;

use super::{context::GetContext, decision::ProposeDecision, evidence::RecordEvidence, fact::RecordFact};
use crate::{
    domain::{ClaimId, InvocationId, Refusal, ToolAnswer, ToolSpec},
    ledger::{Caller, Lease, Ledger, LedgerError},
    tool::{Tool, ToolError, ToolOutcome},
};

fn tools(ledger: &Ledger, lease: &Lease) -> [Box<dyn Tool>; 4] {
    [
        Box::new(GetContext { ledger: ledger.clone(), lease: lease.clone() }),
        Box::new(RecordFact { ledger: ledger.clone(), lease: lease.clone() }),
        Box::new(ProposeDecision { ledger: ledger.clone(), lease: lease.clone() }),
        Box::new(RecordEvidence { ledger: ledger.clone(), lease: lease.clone(), files: None }),
    ]
}

pub(crate) fn specs(ledger: &Ledger) -> [Arc<ToolSpec>; 4] {
    tools(ledger, &Lease::default()).map(|tool| tool.definition().spec.clone())
}

pub(crate) async fn call(
    ledger: &Ledger,
    caller: &Caller,
    claim: ClaimId,
    name: &str,
    arguments: &Value,
) -> Result<ToolAnswer, LedgerError> {
    let lease = ledger.claim_lease(&caller.actor, claim).await?;
    let tool = tools(ledger, &lease).into_iter().find(|tool| tool.definition().spec.name == name);
    let tool = tool.ok_or(Refusal::NotFound("tool"))?;
    tool.definition().validate(arguments).map_err(|fault| Refusal::invalid("arguments", fault))?;
    // A tool records nothing new under an id that it has seen.
    match tool.run(InvocationId(caller.request_id()), arguments).await {
        Ok(ToolOutcome::Finished(output)) => Ok(ToolAnswer { text: output.text }),
        Ok(outcome) => Err(LedgerError::Broken(format!("{name} did not finish: {outcome:?}"))),
        Err(ToolError::Invalid(fault)) => Err(Refusal::invalid("arguments", fault).into()),
        Err(ToolError::Unavailable(cause) | ToolError::Interrupted(cause)) => {
            ledger.confirm(&lease).await.and(Err(LedgerError::Unavailable(cause)))
        }
    }
}
