//! `harness_submission_request`.

use std::sync::LazyLock;

use async_trait::async_trait;
use serde_json::Value;

use crate::{
    domain::{Claim, InvocationId},
    tool::{Definition, Tool, ToolError, ToolOutcome, parse},
};

/// The claim goes into the journal with the call's result. The worker commits the files and files
/// the submission when the step is over.
pub(super) struct RequestSubmission;

#[async_trait]
impl Tool for RequestSubmission {
    fn definition(&self) -> &Definition {
        static DEFINITION: LazyLock<Definition> = LazyLock::new(|| {
            Definition::of::<Claim>(
                "harness_submission_request",
                include_str!("descriptions/submission_request.md"),
            )
        });
        &DEFINITION
    }

    async fn run(&self, _: InvocationId, arguments: &Value) -> Result<ToolOutcome, ToolError> {
        let claim: Claim = parse(arguments)?;
        if claim.summary.trim().is_empty() {
            return Err(ToolError::Invalid("`summary` must say what you did".to_owned()));
        }
        claim.validate_lists()?;
        Ok(ToolOutcome::Submitted(claim))
    }
}
