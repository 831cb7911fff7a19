//! Lets handlers rewrite or block a tool call, before anything else looks at it.

use std::{fmt::Debug, sync::Arc, time::Duration};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::Asker;
use crate::{
    domain::{Entry, InvocationId, field::is_too_deep},
    harness::{Layers, Middleware, ToolStep, ToolUse},
    runtime::Halt,
};

#[async_trait]
pub(crate) trait Handler: Debug + Send + Sync {
    fn name(&self) -> &str;

    fn applies_to(&self, _tool: &str) -> bool {
        true
    }

    fn timeout(&self) -> Duration {
        DEFAULT_TIMEOUT
    }

    /// An error blocks the call. After a crash it may be asked again about a call that it had not changed.
    async fn screen(&self, request: &CallRequest<'_>) -> Result<Ruling, String>;
}

pub(super) const DEFAULT_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Debug, Serialize)]
pub(crate) struct CallRequest<'a> {
    pub(crate) call_id: InvocationId,
    pub(crate) tool: &'a str,
    /// As the handlers before this one left them. They have not been checked against the tool's schema.
    pub(crate) arguments: &'a Value,
    #[serde(flatten)]
    pub(crate) asker: Asker<'a>,
}

#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(tag = "decision", rename_all = "snake_case", deny_unknown_fields)]
pub(crate) enum Ruling {
    // With braces, so that an answer that also has `arguments` is refused and not taken for a plain yes.
    Allow {},
    Rewrite {
        arguments: Map<String, Value>,
    },
    /// The model is told the reason.
    Block {
        reason: Option<String>,
    },
}

pub(in crate::harness) struct Handlers(pub(in crate::harness) Vec<Arc<dyn Handler>>);

#[async_trait]
impl Middleware for Handlers {
    async fn tool(&self, mut tool_use: ToolUse, inner: Layers<'_>) -> Result<ToolStep, Halt> {
        let (journal, call) = (inner.slice.journal, &mut tool_use.call);
        // Once a call has been shown to a person or started, its arguments are final.
        let is_new = journal.conversation().open_call(call.id).is_some_and(|open| {
            !open.is_screened && open.approval.is_none() && open.attempt.is_none() && open.wait.is_none()
        });
        if !is_new || call.invalid_arguments.is_some() || inner.find_tool(&call.name).is_none() {
            return inner.tool(tool_use).await;
        }
        let mut arguments = call.arguments.clone();
        for handler in self.0.iter().filter(|handler| handler.applies_to(&call.name)) {
            let request = CallRequest {
                call_id: call.id,
                tool: &call.name,
                arguments: &arguments,
                asker: inner.slice.session.into(),
            };
            let cause = match super::within(handler.timeout(), handler.screen(&request)).await {
                Ok(Ruling::Allow {}) => continue,
                Ok(Ruling::Rewrite { arguments: new }) => {
                    arguments = new.into();
                    if !is_too_deep(&arguments) {
                        continue;
                    }
                    "its arguments are nested too deeply".to_owned()
                }
                Ok(Ruling::Block { reason }) => {
                    let text =
                        format!(include_str!("blocked.md"), reason = reason.as_deref().unwrap_or("(none)"));
                    return Ok(ToolStep::ended(text.trim_end(), true));
                }
                Err(cause) => cause,
            };
            // The cause is the operator's to read: it may quote what the handler printed.
            let text = format!(
                "The handler {} failed, which blocks a call of {}: {cause}",
                handler.name(),
                call.name
            );
            journal.append(vec![Entry::Notice { text }]).await?;
            return Ok(ToolStep::error(include_str!("handler_failed.md").trim_end()));
        }
        if arguments != call.arguments {
            journal
                .append(vec![Entry::CallRewritten { call: call.id, arguments: arguments.clone() }])
                .await?;
            call.arguments = arguments;
        }
        inner.tool(tool_use).await
    }
}
