//! Lets handlers rewrite or block a tool call, before anything else looks at it.

use std::{fmt::Debug, sync::Arc, time::Duration};

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Halt, SessionInfo, Slice, ToolStep};
use crate::domain::{Entry, ExecutionId, InvocationId, ProjectId, SessionId, ToolCall, field::is_too_deep};

#[async_trait]
pub(crate) trait Handler: Debug + Send + Sync {
    fn name(&self) -> &str;

    fn applies_to(&self, _tool: &str) -> bool {
        true
    }

    fn timeout(&self) -> Duration {
        HANDLER_TIMEOUT
    }

    /// An error blocks the call. After a crash it may be asked again about a call that it had not changed.
    async fn screen(&self, request: &CallRequest<'_>) -> Result<Ruling, String>;
}

pub(crate) const HANDLER_TIMEOUT: Duration = Duration::from_secs(10);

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

/// Shows an open call to the handlers, which may change its arguments. Gives its end if they block it.
pub(crate) async fn screen(
    handlers: &[Arc<dyn Handler>],
    slice: &Slice<'_>,
    call: &mut ToolCall,
) -> Result<Option<ToolStep>, Halt> {
    let journal = slice.journal;
    // Once a call has been shown to a person or started, its arguments are final.
    let is_new = journal.conversation().open_call(call.id).is_some_and(|open| {
        !open.is_screened && open.approval.is_none() && open.attempt.is_none() && open.wait.is_none()
    });
    if !is_new {
        return Ok(None);
    }
    let mut arguments = call.arguments.clone();
    for handler in handlers.iter().filter(|handler| handler.applies_to(&call.name)) {
        let request = CallRequest {
            call_id: call.id,
            tool: &call.name,
            arguments: &arguments,
            asker: slice.session.into(),
        };
        let cause = match within(handler.timeout(), handler.screen(&request)).await {
            Ok(Ruling::Allow {}) => continue,
            Ok(Ruling::Rewrite { arguments: new }) => {
                arguments = new.into();
                if !is_too_deep(&arguments) {
                    continue;
                }
                "its arguments are nested too deeply".to_owned()
            }
            Ok(Ruling::Block { reason }) => {
                let text = format!(
                    include_str!("prompts/blocked.md"),
                    reason = reason.as_deref().unwrap_or("(none)")
                );
                return Ok(Some(ToolStep::ended(text.trim_end(), true)));
            }
            Err(cause) => cause,
        };
        // The cause is the operator's to read: it may quote what the handler printed.
        let text =
            format!("The handler {} failed, which blocks a call of {}: {cause}", handler.name(), call.name);
        journal.append(vec![Entry::Notice { text }]).await?;
        return Ok(Some(ToolStep::error(include_str!("prompts/handler_failed.md").trim_end())));
    }
    if arguments != call.arguments {
        journal.append(vec![Entry::CallRewritten { call: call.id, arguments: arguments.clone() }]).await?;
        call.arguments = arguments;
    }
    Ok(None)
}

/// Whose work a hook is asked about.
#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Asker<'a> {
    pub(crate) session_id: SessionId,
    pub(crate) execution_id: ExecutionId,
    pub(crate) project_id: ProjectId,
    pub(crate) user: &'a str,
    /// What the session's host supplied.
    pub(crate) context: &'a Map<String, Value>,
}

impl<'a> From<&'a SessionInfo> for Asker<'a> {
    fn from(session: &'a SessionInfo) -> Self {
        Self {
            session_id: session.id,
            execution_id: session.execution,
            project_id: session.project,
            user: &session.user,
            context: &session.options.context,
        }
    }
}

pub(crate) async fn within<T>(
    limit: Duration,
    answer: impl Future<Output = Result<T, String>>,
) -> Result<T, String> {
    let late = |_| format!("it gave no answer in {}", humantime::format_duration(limit));
    tokio::time::timeout(limit, answer).await.map_err(late)?
}
