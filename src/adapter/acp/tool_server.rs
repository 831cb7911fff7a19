//! Serves the ledger's tools to one agent process: MCP over the sandbox's backchannel, which ends with the slice.

use std::{future::ready, sync::Arc};

use agent_client_protocol::v1::schema::{EnvVariable, McpServer, McpServerStdio};
use futures::{StreamExt, stream};
use rmcp::{
    ErrorData, RoleServer, ServerHandler, ServiceExt,
    model::{
        CacheScope, CallToolRequestParams, CallToolResponse, CallToolResult, ClientJsonRpcMessage,
        ContentBlock, Implementation, ListToolsResult, PaginatedRequestParams, ServerCapabilities,
        ServerConfig, ServerJsonRpcMessage,
    },
    service::RequestContext,
    transport::async_rw::JsonRpcMessageCodec,
};
use serde_json::Value;
use tokio::{
    net::UnixStream,
    sync::{mpsc, oneshot},
};
use tokio_util::{
    codec::{FramedRead, FramedWrite},
    task::AbortOnDropHandle,
};

use crate::{
    domain::field::is_too_deep,
    sandbox::{Backchannel, Program},
    tool::{Tool, ToolOutput},
};

const MAX_MESSAGE_BYTES: usize = 4 << 20;
const MAX_CONNECTIONS: usize = 64;

/// A call that the turn is to run, as only it may write to the journal.
pub(super) struct Asked {
    pub(super) name: String,
    pub(super) arguments: Value,
    pub(super) answer: oneshot::Sender<ToolOutput>,
}

pub(super) struct ToolServer {
    pub(super) calls: mpsc::Receiver<Asked>,
    /// What the agent is told of it.
    pub(super) description: Option<McpServer>,
    _serving: Option<AbortOnDropHandle<()>>,
}

#[derive(Clone)]
struct Desk {
    tools: Arc<[rmcp::model::Tool]>,
    calls: mpsc::Sender<Asked>,
}

impl ToolServer {
    /// Without a backchannel it serves nobody.
    pub(super) fn start(tools: &[&dyn Tool], backchannel: Option<Backchannel>) -> Self {
        let describe = |tool: &&dyn Tool| {
            let spec = &tool.definition().spec;
            let schema = spec.parameters.as_object().cloned().unwrap_or_default();
            rmcp::model::Tool::new(spec.name.clone(), spec.description.clone(), schema)
        };
        let (sender, calls) = mpsc::channel(16);
        let desk = Desk { tools: tools.iter().map(describe).collect(), calls: sender };
        Self {
            calls,
            description: backchannel.as_ref().map(|backchannel| on_stdio(backchannel.dial.clone())),
            _serving: backchannel
                .map(|backchannel| AbortOnDropHandle::new(tokio::spawn(desk.attend(backchannel)))),
        }
    }
}

/// It is the one transport that ACP asks of every agent.
fn on_stdio(Program { mut words, variables }: Program) -> McpServer {
    let env = variables.into_iter().map(|(name, value)| EnvVariable::new(name, value)).collect();
    McpServer::Stdio(McpServerStdio::new("longhaul", words.remove(0)).args(words).env(env))
}

impl Desk {
    async fn attend(self, backchannel: Backchannel) {
        let callers = stream::unfold(backchannel, async |it| Some((it.accept().await.ok()?, it)));
        let talks = callers.for_each_concurrent(MAX_CONNECTIONS, |admitted| {
            let desk = self.clone();
            async move {
                if let Some(caller) = admitted.await {
                    desk.talk(caller).await
                }
            }
        });
        talks.await;
    }

    /// A line that is too long, or is not MCP, ends its connection.
    async fn talk(self, caller: UnixStream) {
        let (read, write) = caller.into_split();
        let codec = JsonRpcMessageCodec::<ClientJsonRpcMessage>::new_with_max_length(MAX_MESSAGE_BYTES);
        let heard = FramedRead::new(read, codec).scan((), |(), message| ready(message.ok()));
        let said = FramedWrite::new(write, JsonRpcMessageCodec::<ServerJsonRpcMessage>::new());
        if let Ok(talk) = self.serve((said, heard)).await {
            let _ = talk.waiting().await;
        }
    }
}

impl ServerHandler for Desk {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("longhaul", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        Ok(ListToolsResult::with_all_items(self.tools.to_vec())
            .with_ttl_ms(0)
            .with_cache_scope(CacheScope::Private))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let (name, arguments) =
            (request.name.into_owned(), Value::from(request.arguments.unwrap_or_default()));
        if !self.tools.iter().any(|tool| tool.name == name) {
            return Err(ErrorData::invalid_params(format!("There is no tool {name}."), None));
        }
        if is_too_deep(&arguments) {
            return Err(ErrorData::invalid_params("The arguments are nested too deeply.", None));
        }
        let (answer, answered) = oneshot::channel();
        let _ = self.calls.send(Asked { name, arguments, answer }).await;
        let too_late = |_| ErrorData::internal_error("Your turn is ending, so the call was not run.", None);
        let ToolOutput { text, is_error } = answered.await.map_err(too_late)?;
        let content = vec![ContentBlock::text(text)];
        Ok(if is_error { CallToolResult::error(content) } else { CallToolResult::success(content) }.into())
    }
}
