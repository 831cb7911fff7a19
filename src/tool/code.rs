//! `run_code`.

use std::{
    num::NonZeroU64,
    sync::{Arc, LazyLock},
};

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Definition, Tool, ToolError, ToolOutcome, parse};
use crate::domain::{Effect, InvocationId, Risk};

pub(super) const RUN_CODE: &str = "run_code";

/// Runs a program through the shell tool that it holds.
pub(crate) struct RunCode<'a>(pub(crate) Arc<dyn Tool + 'a>);

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    language: Language,
    code: String,
    /// The program is killed after this many seconds.
    timeout_seconds: Option<NonZeroU64>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Language {
    Python,
    Shell,
}

fn for_the_shell(arguments: &Value) -> Result<Value, ToolError> {
    let Arguments { language, code, timeout_seconds } = parse(arguments)?;
    let command = match language {
        Language::Shell => code,
        Language::Python => {
            let quoted =
                shlex::try_quote(&code).map_err(|error| ToolError::Invalid(format!("code: {error}")))?;
            format!("python3 -u -c {quoted}")
        }
    };
    Ok(json!({"command": command, "timeout_seconds": timeout_seconds}))
}

#[async_trait]
impl Tool for RunCode<'_> {
    fn definition(&self) -> &Definition {
        static DEFINITION: LazyLock<Definition> =
            LazyLock::new(|| Definition::of::<Arguments>(RUN_CODE, include_str!("descriptions/run_code.md")));
        &DEFINITION
    }

    fn effect(&self) -> Effect {
        self.0.effect()
    }

    /// What a program does cannot be read from it.
    fn risk(&self, _: &Value) -> Risk {
        Risk::Destructive
    }

    async fn run(&self, id: InvocationId, arguments: &Value) -> Result<ToolOutcome, ToolError> {
        self.0.run(id, &for_the_shell(arguments)?).await
    }

    async fn reattach(&self, id: InvocationId, arguments: &Value) -> Result<ToolOutcome, ToolError> {
        self.0.reattach(id, &for_the_shell(arguments)?).await
    }
}
