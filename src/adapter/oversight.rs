//! The prompt that an outside agent is given, and the rules that its calls pass.

use std::sync::Arc;

use crate::{
    domain::{Entry, InvocationId, ToolCall},
    runtime::{Clearance, Halt, Handler, Slice, Stakes, ToolStep, clear, invoke, screen},
    tool::{ApprovalPolicy, Tool},
};

pub(crate) struct Oversight {
    /// Its name in the settings.
    pub(crate) agent: String,
    pub(crate) system_prompt: Option<String>,
    pub(crate) may_replace_prompt: bool,
    pub(crate) approval: ApprovalPolicy,
    pub(crate) handlers: Vec<Arc<dyn Handler>>,
    /// Whether the settings permit the tool of this name.
    pub(crate) permits: Box<dyn Fn(&str) -> bool + Send + Sync>,
}

impl Oversight {
    pub(super) fn system_prompt(&self, slice: &Slice<'_>) -> String {
        let of_session = slice.session.options.system_prompt.as_ref().filter(|_| self.may_replace_prompt);
        let own = of_session.or(self.system_prompt.as_ref());
        own.map_or(include_str!("prompts/system.md"), String::as_str).trim().to_owned() + &slice.briefing()
    }

    pub(super) fn allows(&self, slice: &Slice<'_>, tool: &str) -> bool {
        (self.permits)(tool) && slice.session.options.allows(tool)
    }

    pub(super) fn tools<'a>(&self, slice: &Slice<'a>) -> Vec<&'a dyn Tool> {
        let tools = slice.tools.iter().map(|tool| &**tool as &dyn Tool);
        tools.filter(|tool| self.allows(slice, &tool.definition().spec.name)).collect()
    }

    /// Takes an open call of one of `tools` as far as it can go. The caller records its end.
    pub(super) async fn run(
        &self,
        slice: &Slice<'_>,
        tools: &[&dyn Tool],
        mut call: ToolCall,
    ) -> Result<ToolStep, Halt> {
        let Some(tool) = tools.iter().find(|tool| tool.definition().spec.name == call.name) else {
            return Ok(ToolStep::error(&format!("there is no tool named {:?}.", call.name)));
        };
        if let Some(blocked) = screen(&self.handlers, slice, &mut call).await? {
            return Ok(blocked);
        }
        if let Err(faults) = tool.definition().validate(&call.arguments) {
            let name = &call.name;
            return Ok(ToolStep::error(&format!(
                "the call was not run, as its arguments do not fit {name}: {faults}"
            )));
        }
        match clear(&self.approval, slice, &call, &Stakes::of(*tool, &call)).await? {
            Clearance::Go { note } => Ok(invoke(slice, *tool, &call).await?.noting(&note)),
            Clearance::Stop(step) => Ok(step),
        }
    }
}

/// The entry that ends `call`. None if the call waits.
pub(super) fn ending(call: InvocationId, step: &ToolStep) -> Option<Entry> {
    let ToolStep::Ended { output, claim, .. } = step else { return None };
    Some(Entry::call_ended(call, output.text.clone(), output.is_error, claim.clone()))
}
