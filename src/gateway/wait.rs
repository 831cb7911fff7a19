//! `harness_wait`.

use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use crate::{
    domain::{Answer, InvocationId, WaitRequest},
    ledger::{Lease, Ledger},
    tool::{Definition, Tool, ToolError, ToolOutcome, parse},
};

pub(super) struct Wait {
    pub(super) ledger: Ledger,
    pub(super) lease: Lease,
    pub(super) process_output: Arc<dyn Tool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    /// The id that `shell` returned for a background command.
    process: String,
}

#[async_trait]
impl Tool for Wait {
    fn definition(&self) -> &Definition {
        static DEFINITION: LazyLock<Definition> = LazyLock::new(|| {
            Definition::of::<Arguments>("harness_wait", include_str!("descriptions/wait.md"))
        });
        &DEFINITION
    }

    async fn run(&self, _: InvocationId, arguments: &Value) -> Result<ToolOutcome, ToolError> {
        let Arguments { process } = parse(arguments)?;
        let unknown =
            || ToolError::Invalid("`process` must be the whole id that `shell` returned".to_owned());
        let process = process.trim().parse().map_err(|_| unknown())?;
        let started = self.ledger.started_call(&self.lease, process).await?.ok_or_else(unknown)?;
        Ok(ToolOutcome::Wait(WaitRequest::process(process, &started.arguments)))
    }

    async fn resume(
        &self,
        id: InvocationId,
        arguments: &Value,
        _: &Answer,
    ) -> Result<ToolOutcome, ToolError> {
        self.process_output.run(id, arguments).await
    }
}
