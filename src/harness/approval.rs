//! Holds back the calls that the policy or the contract wants a person to see first.

use async_trait::async_trait;

use super::{Layers, Middleware, ToolStep, ToolUse};
use crate::{
    domain::{Answer, CallQuestion, Entry, ToolCall, WaitId, WaitRequest},
    runtime::{Halt, Slice},
    tool::{ApprovalPolicy, Tool},
};

pub(super) struct Approval(pub(super) ApprovalPolicy);

enum Standing {
    Free,
    Unasked(WaitRequest),
    Asked,
    /// With what the model should know of the approval.
    Approved(String),
    Denied(Option<String>),
    Expired,
}

#[async_trait]
impl Middleware for Approval {
    async fn tool(&self, tool_use: ToolUse, inner: Layers<'_>) -> Result<ToolStep, Halt> {
        match self.standing(&tool_use, inner) {
            Standing::Free => inner.tool(tool_use).await,
            Standing::Approved(note) => {
                let mut step = inner.tool(tool_use).await?;
                if let ToolStep::Ended { output, .. } = &mut step {
                    output.text += &note;
                }
                Ok(step)
            }
            Standing::Unasked(request) => {
                let opened = Entry::WaitOpened { call: tool_use.call.id, wait: WaitId::generate(), request };
                inner.slice.journal.append(vec![opened]).await?;
                Ok(ToolStep::Waiting)
            }
            Standing::Asked => Ok(ToolStep::Waiting),
            Standing::Expired => {
                Ok(ToolStep::ended(include_str!("prompts/approval_expired.md").trim_end(), true))
            }
            Standing::Denied(comment) => {
                let text = format!(
                    include_str!("prompts/denied.md"),
                    comment = comment.as_deref().unwrap_or("(none)")
                );
                Ok(ToolStep::ended(text.trim_end(), true))
            }
        }
    }
}

impl Approval {
    /// The tool, the contract, the settings and the session's host can each ask, and none can excuse a call.
    fn reason(&self, call: &ToolCall, tool: &dyn Tool, slice: &Slice<'_>) -> Option<String> {
        let asks =
            |policy: &ApprovalPolicy| policy.asks(&call.name, &call.arguments, tool.risk(&call.arguments));
        let by_host = || match ApprovalPolicy::try_from(slice.session.options.approval.as_ref()?) {
            Ok(policy) => asks(&policy),
            Err(fault) => Some(format!("The session's approval rules cannot be read: {fault}")),
        };
        tool.always_asks()
            .map(str::to_owned)
            .or_else(|| slice.contract.asks_about(call))
            .or_else(|| asks(&self.0))
            .or_else(by_host)
    }

    /// What the journal says comes before the policy, which may have changed since the question was asked.
    fn standing(&self, ToolUse { call, .. }: &ToolUse, inner: Layers<'_>) -> Standing {
        let (conversation, contract) = (inner.slice.journal.conversation(), inner.slice.contract);
        let (Some(open), Some(tool)) = (conversation.open_call(call.id), inner.find_tool(&call.name)) else {
            return Standing::Free;
        };
        match open.approval.as_ref().map(|wait| &wait.answer) {
            Some(None) => Standing::Asked,
            Some(Some(Answer::Approval { approved: true, arguments, comment, .. })) => {
                let edit = arguments.iter().map(|edited| {
                    format!("\n\nThe person who approved this call changed its arguments to: {edited}")
                });
                let comment = comment
                    .iter()
                    .map(|comment| format!("\n\nThe person who approved this call said: {comment}"));
                Standing::Approved(edit.chain(comment).collect())
            }
            Some(Some(Answer::Approval { comment, .. })) => Standing::Denied(comment.clone()),
            Some(Some(_)) => Standing::Expired,
            None if open.attempt.is_some() || open.wait.is_some() || conversation.is_granted(call) => {
                Standing::Free
            }
            None => match self.reason(call, tool, inner.slice) {
                Some(reason) => Standing::Unasked(WaitRequest::Approval(CallQuestion {
                    parameters: Some(tool.definition().spec.parameters.clone()),
                    timeout_seconds: contract.approval_timeout_seconds,
                    ..open.question(call.id, &reason)
                })),
                None => Standing::Free,
            },
        }
    }
}
