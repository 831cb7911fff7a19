//! Holds back the calls that the policy or the contract wants a person to see first.

use async_trait::async_trait;

use super::{Layers, Middleware, ToolStep, ToolUse};
use crate::{
    runtime::{Clearance, Halt, Stakes, clear},
    tool::ApprovalPolicy,
};

pub(super) struct Approval(pub(super) ApprovalPolicy);

#[async_trait]
impl Middleware for Approval {
    async fn tool(&self, tool_use: ToolUse, inner: Layers<'_>) -> Result<ToolStep, Halt> {
        let call = &tool_use.call;
        let Some(tool) = inner.find_tool(&call.name) else { return inner.tool(tool_use).await };
        match clear(&self.0, inner.slice, call, &Stakes::of(tool, call)).await? {
            Clearance::Go { note } => Ok(inner.tool(tool_use).await?.noting(&note)),
            Clearance::Stop(step) => Ok(step),
        }
    }
}
