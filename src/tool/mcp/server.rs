//! A server that is started when first needed, and again after it has died or hung.

use std::{
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use rmcp::{
    ServiceError,
    model::{CallToolRequestParams, CallToolResult, ContentBlock, ResourceContents},
};
use serde_json::Value;
use tokio::{sync::Mutex, time::timeout};

use super::{
    Endpoint, ListedTool,
    connection::{Connection, transport_cause},
};
use crate::{sandbox::Sandbox, tool::ToolOutput};

/// For this long, new executions go on without such a server, rather than each wait for it.
const REST_AFTER_HUNG_START: Duration = Duration::from_mins(5);

/// Where a server's command runs.
pub(crate) enum Site {
    /// In this folder of the daemon's host.
    Host(PathBuf),
    Sandbox(Arc<dyn Sandbox>),
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Timeouts {
    /// For starting, and again for listing the tools.
    pub(crate) start: Duration,
    pub(crate) call: Duration,
}

pub(crate) struct Server {
    name: String,
    endpoint: Endpoint,
    site: Site,
    timeouts: Timeouts,
    state: Mutex<State>,
}

enum State {
    Down,
    Up(Arc<Connection>),
    FailedToStart { at: Instant, cause: String, has_hung: bool },
}

enum Failure {
    /// The server answered, with an error.
    Refused(String),
    /// No answer came, and the session was given up.
    Silent(String),
}

impl Server {
    pub(crate) fn new(name: &str, endpoint: Endpoint, site: Site, timeouts: Timeouts) -> Self {
        Self { name: name.to_owned(), endpoint, site, timeouts, state: Mutex::new(State::Down) }
    }

    /// Its tools, by name, each with why it cannot be offered if it cannot.
    pub(crate) async fn tools(&self, trusts_hints: bool) -> Result<Vec<Result<ListedTool, String>>, String> {
        if let State::FailedToStart { at, cause, has_hung: true } = &*self.state.lock().await
            && at.elapsed() < REST_AFTER_HUNG_START
        {
            return Err(cause.clone());
        }
        let list = async |connection: Arc<Connection>| {
            self.ask(&connection, self.timeouts.start, connection.service.list_all_tools()).await
        };
        let listed = match list(self.connection().await?).await {
            // An endpoint that was restarted shows it only now.
            Err(Failure::Silent(_)) => list(self.connection().await?).await,
            listed => listed,
        };
        let mut tools = listed.map_err(|(Failure::Refused(cause) | Failure::Silent(cause))| cause)?;
        tools.sort_by(|one, other| one.name.cmp(&other.name));
        tools.dedup_by(|one, other| one.name == other.name);
        Ok(tools.into_iter().map(|tool| ListedTool::new(&self.name, tool, trusts_hints)).collect())
    }

    /// An error is for the model to read. A call is never sent twice.
    pub(super) async fn call(&self, tool: &str, arguments: &Value) -> Result<ToolOutput, String> {
        let server = &self.name;
        let connection = self.connection().await.map_err(|cause| {
            format!("the call was not made, as the MCP server {server} cannot be reached: {cause}")
        })?;
        let arguments = arguments.as_object().cloned().unwrap_or_default();
        let request = CallToolRequestParams::new(tool.to_owned()).with_arguments(arguments);
        let answer = self.ask(&connection, self.timeouts.call, connection.service.call_tool(request)).await;
        match answer {
            Ok(result) => Ok(output(result)),
            Err(Failure::Refused(cause)) => Err(format!("the MCP server {server} answered: {cause}")),
            Err(Failure::Silent(cause)) => {
                Err(format!(include_str!("no_answer.md"), server = server, cause = cause)
                    .trim_end()
                    .to_owned())
            }
        }
    }

    async fn connection(&self) -> Result<Arc<Connection>, String> {
        let asked = Instant::now();
        let mut state = self.state.lock().await;
        match &*state {
            State::Up(connection) if !connection.service.is_transport_closed() => {
                return Ok(connection.clone());
            }
            // Those who queued behind a start share its failure, rather than each wait for another.
            State::FailedToStart { at, cause, .. } if *at > asked => return Err(cause.clone()),
            State::Down | State::Up(_) | State::FailedToStart { .. } => *state = State::Down,
        }
        let opened = timeout(self.timeouts.start, Connection::open(&self.endpoint, &self.site)).await;
        let has_hung = opened.is_err();
        let opened = opened.unwrap_or_else(|_| Err(no_answer_in(self.timeouts.start))).map(Arc::new);
        *state = match opened.clone() {
            Ok(connection) => State::Up(connection),
            Err(cause) => State::FailedToStart { at: Instant::now(), cause, has_hung },
        };
        opened
    }

    async fn ask<T>(
        &self,
        connection: &Arc<Connection>,
        limit: Duration,
        request: impl Future<Output = Result<T, ServiceError>>,
    ) -> Result<T, Failure> {
        let cause = match timeout(limit, request).await {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(ServiceError::McpError(error))) => {
                return Err(Failure::Refused(error.message.into_owned()));
            }
            Ok(Err(ServiceError::TransportSend(error))) => transport_cause(&*error.error),
            Ok(Err(ServiceError::TransportClosed)) => "it ended without an answer".to_owned(),
            Ok(Err(error)) => error.to_string(),
            Err(_) => no_answer_in(limit),
        };
        // Other executions' calls keep the old session, and with it the process, until they end.
        let mut state = self.state.lock().await;
        if matches!(&*state, State::Up(current) if Arc::ptr_eq(current, connection)) {
            *state = State::Down;
        }
        Err(Failure::Silent(cause))
    }
}

fn no_answer_in(limit: Duration) -> String {
    format!("it gave no answer in {}", humantime::format_duration(limit))
}

fn output(result: CallToolResult) -> ToolOutput {
    let unseen = |what: &str| format!("[{what}, which cannot be shown]");
    let blocks = result.content.into_iter().map(|block| match block {
        ContentBlock::Text(block) => block.text,
        ContentBlock::Image(image) => unseen(&format!("an image ({})", image.mime_type)),
        ContentBlock::Audio(audio) => unseen(&format!("a recording ({})", audio.mime_type)),
        ContentBlock::ResourceLink(link) => format!("[a link to {}: {}]", link.name, link.uri),
        ContentBlock::Resource(embedded) => match embedded.resource {
            ResourceContents::TextResourceContents { uri, text, .. } => format!("[{uri}]\n{text}"),
            _ => unseen("a binary file"),
        },
        _ => unseen("content of a new kind"),
    });
    let text = match (blocks.collect::<Vec<_>>().join("\n"), result.structured_content) {
        (text, _) if !text.is_empty() => text,
        (_, Some(structured)) => structured.to_string(),
        (_, None) => "[no output]".to_owned(),
    };
    let is_error = result.is_error == Some(true);
    ToolOutput { text: if is_error { format!("Error: {text}") } else { text }, is_error }
}
