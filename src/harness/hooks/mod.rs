//! Where the host has a say: handlers before a tool call, and context sources before a model request.

mod context;
mod external;
mod handlers;

use std::time::Duration;

use serde::Serialize;
use serde_json::{Map, Value};

pub(super) use self::{context::Contexts, handlers::Handlers};
pub(crate) use self::{
    context::{ContextRequest, ContextSource},
    external::HookSettings,
    handlers::{CallRequest, Handler, Ruling},
};
use crate::{
    domain::{ExecutionId, ProjectId, SessionId},
    runtime::SessionInfo,
};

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

async fn within<T>(limit: Duration, answer: impl Future<Output = Result<T, String>>) -> Result<T, String> {
    let late = |_| format!("it gave no answer in {}", humantime::format_duration(limit));
    tokio::time::timeout(limit, answer).await.map_err(late)?
}
