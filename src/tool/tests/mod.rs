//! The tools as a model calls them, on a real sandbox.

mod approval;
mod files;
mod shell;

use std::sync::Arc;

use serde_json::{Value, json};

use super::*;
use crate::sandbox::{SandboxKind, fixture::*};

fn tool(fixture: &Fixture, name: &str, settings: &ToolSettings) -> Arc<dyn Tool> {
    let tools = workspace_tools(fixture.sandbox(), fixture.settings.shell_effect(), settings);
    tools.into_iter().find(|tool| tool.definition().spec.name == name).unwrap()
}

/// What the model is told: `Err` if it is marked as an error.
async fn call(fixture: &Fixture, name: &str, arguments: Value) -> Result<String, String> {
    let tool = tool(fixture, name, &ToolSettings::default());
    tool.definition().validate(&arguments)?;
    match tool.run(InvocationId::generate(), &arguments).await {
        Ok(ToolOutcome::Finished(ToolOutput { text, is_error: false })) => Ok(text),
        Ok(ToolOutcome::Finished(ToolOutput { text, .. })) | Err(ToolError::Invalid(text)) => Err(text),
        other => panic!("{name} {arguments}: {other:?}"),
    }
}

#[test]
fn every_tool_refuses_an_unknown_argument_by_name() {
    let tools = workspace_tools(
        Fixture::new(SandboxKind::Local).sandbox(),
        Some(Effect::Outside),
        &ToolSettings::default(),
    );
    assert_eq!(tools.len(), 8);
    for tool in tools {
        let fault = tool.definition().validate(&json!({"surplus": 1})).unwrap_err();
        assert!(fault.contains("surplus"), "{fault}");
    }
}
