//! Answers a permission request by the rules that the built-in agent's calls pass.

use std::sync::Arc;

use agent_client_protocol::v1::{
    Responder,
    schema::{
        PermissionOption, PermissionOptionId, PermissionOptionKind, RequestPermissionOutcome,
        RequestPermissionResponse, SelectedPermissionOutcome,
    },
};
use serde_json::json;

use super::state::State;
use crate::{
    adapter::Oversight,
    domain::{Risk, ToolCall},
    runtime::{Clearance, Halt, Handler, Slice, Stakes, ToolStep, clear, reason_to_ask, screen},
    tool::EDIT_FILE,
};

/// Decides about an open call. None if the agent may make it.
pub(super) async fn judge(
    oversight: &Oversight,
    slice: &Slice<'_>,
    state: &mut State,
    call: &ToolCall,
    risk: Risk,
) -> Result<Option<ToolStep>, Halt> {
    // ACP does not tell writing a file from editing one, so the rules for both apply.
    let as_write =
        (call.name == EDIT_FILE).then(|| ToolCall { name: "write_file".to_owned(), ..call.clone() });
    for named in [call].into_iter().chain(&as_write) {
        if !oversight.allows(slice, &named.name) {
            return Ok(Some(ToolStep::error(&format!("the tool {} is not permitted here.", named.name))));
        }
        let sees_it_first =
            |handler: &&Arc<dyn Handler>| named.name == call.name || !handler.applies_to(&call.name);
        let handlers: Vec<_> = oversight.handlers.iter().filter(sees_it_first).cloned().collect();
        let mut screened = named.clone();
        if let Some(blocked) = screen(&handlers, slice, &mut screened).await? {
            return Ok(Some(blocked));
        }
        if screened.arguments != call.arguments {
            let text = format!(include_str!("../prompts/not_rewritable.md"), arguments = screened.arguments);
            return Ok(Some(ToolStep::ended(text.trim_end(), true)));
        }
    }
    if state.take_pass(call) {
        // Used up before the agent hears of it.
        return slice.journal.append(vec![state.entry(slice)]).await.map(|()| None);
    }
    let for_writes = as_write.and_then(|write| reason_to_ask(&oversight.approval, slice, &write, risk));
    // The agent runs the call itself, so an approver's edit could not be applied.
    let parameters = json!({"const": call.arguments});
    let stakes = Stakes { risk, always_asks: for_writes.as_deref(), parameters: &parameters };
    Ok(match clear(&oversight.approval, slice, call, &stakes).await? {
        Clearance::Go { .. } => None,
        Clearance::Stop(step) => Some(step),
    })
}

/// Never ask for an "always", after which the agent would stop asking.
pub(super) fn choose(options: &[PermissionOption], kind: PermissionOptionKind) -> Option<PermissionOptionId> {
    options.iter().find(|option| option.kind == kind).map(|option| option.option_id.clone())
}

/// With no option, the request counts as cancelled. An agent that is gone shows when its output ends.
pub(super) fn answer(responder: Responder<RequestPermissionResponse>, option: Option<PermissionOptionId>) {
    let selected = option.map(|id| RequestPermissionOutcome::Selected(SelectedPermissionOutcome::new(id)));
    let _ = responder
        .respond(RequestPermissionResponse::new(selected.unwrap_or(RequestPermissionOutcome::Cancelled)));
}
