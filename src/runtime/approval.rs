//! Whether a call may run now, or a person must see it first.

use serde_json::Value;

use super::{Halt, Slice, ToolStep};
use crate::{
    domain::{Answer, CallQuestion, Entry, Risk, ToolCall, WaitId, WaitRequest},
    tool::{ApprovalPolicy, Tool},
};

/// What is known of a call besides its name and arguments.
pub(crate) struct Stakes<'a> {
    pub(crate) risk: Risk,
    pub(crate) always_asks: Option<&'a str>,
    /// The JSON Schema that an approver's edit must fit.
    pub(crate) parameters: &'a Value,
}

pub(crate) enum Clearance {
    /// With what the model should know of the approval.
    Go {
        note: String,
    },
    Stop(ToolStep),
}

impl<'a> Stakes<'a> {
    pub(crate) fn of(tool: &'a dyn Tool, call: &ToolCall) -> Self {
        let parameters = &tool.definition().spec.parameters;
        Self { risk: tool.risk(&call.arguments), always_asks: tool.always_asks(), parameters }
    }
}

/// The contract, the settings and the session's host can each ask, and none can excuse a call.
pub(crate) fn reason_to_ask(
    policy: &ApprovalPolicy,
    slice: &Slice<'_>,
    call: &ToolCall,
    risk: Risk,
) -> Option<String> {
    let asks = |policy: &ApprovalPolicy| policy.asks(&call.name, &call.arguments, risk);
    let by_host = || match ApprovalPolicy::try_from(slice.session.options.approval.as_ref()?) {
        Ok(policy) => asks(&policy),
        Err(fault) => Some(format!("The session's approval rules cannot be read: {fault}")),
    };
    slice.contract.asks_about(call).or_else(|| asks(policy)).or_else(by_host)
}

/// Opens the call's approval if it needs one. What the journal says comes before the policy, which may have
/// changed since the question was asked.
pub(crate) async fn clear(
    policy: &ApprovalPolicy,
    slice: &Slice<'_>,
    call: &ToolCall,
    stakes: &Stakes<'_>,
) -> Result<Clearance, Halt> {
    let free = Ok(Clearance::Go { note: String::new() });
    let question = {
        let conversation = slice.journal.conversation();
        let Some(open) = conversation.open_call(call.id) else { return free };
        if let Some(wait) = &open.approval {
            return Ok(wait.answer.as_ref().map_or(Clearance::Stop(ToolStep::Waiting), Clearance::from));
        }
        if open.attempt.is_some() || open.wait.is_some() || conversation.is_granted(call) {
            return free;
        }
        let reason = stakes.always_asks.map(str::to_owned);
        let Some(reason) = reason.or_else(|| reason_to_ask(policy, slice, call, stakes.risk)) else {
            return free;
        };
        CallQuestion {
            parameters: Some(stakes.parameters.clone()),
            timeout_seconds: slice.contract.approval_timeout_seconds,
            ..open.question(call.id, &reason)
        }
    };
    let request = WaitRequest::Approval(question);
    slice
        .journal
        .append(vec![Entry::WaitOpened { call: call.id, wait: WaitId::generate(), request }])
        .await?;
    Ok(Clearance::Stop(ToolStep::Waiting))
}

impl From<&Answer> for Clearance {
    fn from(answer: &Answer) -> Self {
        let refused = |text: &str| Clearance::Stop(ToolStep::ended(text.trim_end(), true));
        match answer {
            Answer::Approval { approved: true, arguments, comment, .. } => {
                let edit = arguments.iter().map(|edited| {
                    format!("\n\nThe person who approved this call changed its arguments to: {edited}")
                });
                let comment = comment
                    .iter()
                    .map(|comment| format!("\n\nThe person who approved this call said: {comment}"));
                Clearance::Go { note: edit.chain(comment).collect() }
            }
            Answer::Approval { comment, .. } => refused(&format!(
                include_str!("prompts/denied.md"),
                comment = comment.as_deref().unwrap_or("(none)")
            )),
            _ => refused(include_str!("prompts/approval_expired.md")),
        }
    }
}
