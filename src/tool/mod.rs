//! What an agent can do besides writing text.

mod approval;
mod code;
mod edit;
mod files;
mod hazard;
pub(crate) mod keys;
pub(crate) mod launch;
pub(crate) mod mcp;
mod reader;
mod script;
mod shell;
#[cfg(test)]
mod tests;
mod workspace;

use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use schemars::{JsonSchema, generate::SchemaSettings};
use serde_json::Value;

pub(crate) use self::{
    approval::ApprovalPolicy,
    code::RunCode,
    reader::FileReader,
    shell::{command_result, command_risk},
    workspace::{ToolSettings, process_output, workspace_tools},
};
use crate::{
    domain::{Answer, Claim, Effect, InvocationId, Risk, ToolSpec, WaitRequest},
    sandbox::SandboxError,
};

pub(crate) const EDIT_FILE: &str = "edit_file";

#[async_trait]
pub(crate) trait Tool: Send + Sync {
    fn definition(&self) -> &Definition;

    fn effect(&self) -> Effect {
        Effect::Repeatable
    }

    fn risk(&self, _arguments: &Value) -> Risk {
        Risk::Low
    }

    /// It changes nothing, so its calls may run side by side.
    fn only_reads(&self) -> bool {
        false
    }

    /// Its calls do not depend on each other, so neighbours in a step run, and wait, side by side.
    fn runs_alongside(&self) -> bool {
        self.only_reads()
    }

    /// Why a person must approve each of its calls, whatever the policy says.
    fn always_asks(&self) -> Option<&'static str> {
        None
    }

    /// Runs a call whose arguments fit the schema.
    async fn run(&self, id: InvocationId, arguments: &Value) -> Result<ToolOutcome, ToolError>;

    /// Finds out what became of a call that was started on this host and has no recorded result.
    /// A call that never got as far as acting is run now.
    async fn reattach(&self, _: InvocationId, _: &Value) -> Result<ToolOutcome, ToolError> {
        Ok(ToolOutcome::Lost)
    }

    /// Goes on with a call that asked for a wait, now that the wait is answered.
    async fn resume(
        &self,
        id: InvocationId,
        arguments: &Value,
        _: &Answer,
    ) -> Result<ToolOutcome, ToolError> {
        self.run(id, arguments).await
    }
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum ToolOutcome {
    Finished(ToolOutput),
    /// The agent hands in its work.
    Submitted(Claim),
    /// The call has no result until the first of these is answered. There must be at least one.
    Wait(Vec<WaitRequest>),
    /// Its command goes on under the call's id; `reattach` collects the result once it has ended.
    StillRunning,
    /// It began to act, and nothing tells how far it got.
    Lost,
}

/// What the model is told.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct ToolOutput {
    pub(crate) text: String,
    pub(crate) is_error: bool,
}

impl ToolOutcome {
    pub(crate) fn success(text: impl Into<String>) -> Self {
        Self::Finished(ToolOutput { text: text.into(), is_error: false })
    }
}

/// Why a tool has no result. Only `Invalid` is the model's to hear; the others end the slice.
#[derive(Debug, thiserror::Error)]
pub(crate) enum ToolError {
    #[error("{0}")]
    Invalid(String),
    /// It cannot work until a person changes something.
    #[error("{0}")]
    Unavailable(String),
    /// It may work later.
    #[error("{0}")]
    Interrupted(String),
}

impl From<SandboxError> for ToolError {
    fn from(error: SandboxError) -> Self {
        match error {
            SandboxError::Invalid(message) => Self::Invalid(message),
            SandboxError::Unavailable(message) => Self::Unavailable(message),
            SandboxError::Io { .. } => Self::Interrupted(error.to_string()),
        }
    }
}

/// A tool's description for the model, with the validator of its arguments. Tools are built for
/// every slice, so each keeps its definition in a static.
pub(crate) struct Definition {
    pub(crate) spec: Arc<ToolSpec>,
    validator: OnceLock<Result<jsonschema::Validator, String>>,
}

impl Definition {
    /// Describes a tool whose arguments are an `A`.
    pub(crate) fn of<A: JsonSchema>(name: &str, description: &str) -> Self {
        let settings = SchemaSettings::draft07().with(|settings| {
            settings.meta_schema = None;
            settings.inline_subschemas = true;
        });
        let mut schema = settings.into_generator().into_root_schema_for::<A>();
        schema.remove("title");
        Self::given(ToolSpec {
            name: name.to_owned(),
            description: description.trim().to_owned(),
            parameters: schema.to_value(),
        })
    }

    /// For a tool that brings its own schema.
    pub(crate) fn given(spec: impl Into<Arc<ToolSpec>>) -> Self {
        Self { spec: spec.into(), validator: OnceLock::new() }
    }

    /// Says all that is wrong with `arguments`, in words that a model can act on.
    pub(crate) fn validate(&self, arguments: &Value) -> Result<(), String> {
        let compile = || jsonschema::validator_for(&self.spec.parameters).map_err(|e| e.to_string());
        let validator = self.validator.get_or_init(compile).as_ref()?;
        let faults: Vec<String> = validator
            .iter_errors(arguments)
            .map(|error| match error.instance_path().as_str() {
                "" => error.masked().to_string(),
                path => format!("{}: {}", path.trim_start_matches('/'), error.masked()),
            })
            .collect();
        if faults.is_empty() { Ok(()) } else { Err(faults.join("; ")) }
    }
}

/// Reads validated arguments into their type.
pub(crate) fn parse<'a, A: serde::Deserialize<'a>>(arguments: &'a Value) -> Result<A, ToolError> {
    A::deserialize(arguments).map_err(|error| ToolError::Invalid(error.to_string()))
}
