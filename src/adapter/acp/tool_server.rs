//! Serves the ledger's tools to one agent process: MCP over HTTP on loopback, with a token that ends with the slice.

use std::{net::Ipv4Addr, sync::Arc};

use axum::{
    Json, Router,
    body::Bytes,
    extract::State,
    http::{HeaderMap, StatusCode, header::AUTHORIZATION},
    response::{IntoResponse, Response},
    routing::post,
};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};
use tokio::{
    net::TcpListener,
    sync::{mpsc, oneshot},
};
use tokio_util::task::AbortOnDropHandle;
use uuid::Uuid;

use crate::{
    domain::field::is_too_deep,
    runtime::Halt,
    tool::{Tool, ToolOutput},
};

/// Newest first. They do not differ in what is used here.
const VERSIONS: [&str; 3] = ["2025-11-25", "2025-06-18", "2025-03-26"];

/// A call that the turn is to run, as only it may write to the journal.
pub(super) struct Asked {
    pub(super) name: String,
    pub(super) arguments: Value,
    pub(super) answer: oneshot::Sender<ToolOutput>,
}

pub(super) struct ToolServer {
    pub(super) calls: mpsc::Receiver<Asked>,
    url: String,
    authorization: String,
    _serving: AbortOnDropHandle<std::io::Result<()>>,
}

struct Desk {
    authorization: String,
    tools: Vec<Value>,
    calls: mpsc::Sender<Asked>,
}

impl ToolServer {
    pub(super) async fn start(tools: &[&dyn Tool]) -> Result<Self, Halt> {
        let fault = |error| Halt::Fault(format!("cannot serve the agent's tools: {error}"));
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).await.map_err(fault)?;
        let url = format!("http://{}/mcp", listener.local_addr().map_err(fault)?);
        let authorization = format!("Bearer {}", Uuid::new_v4().simple());
        let describe = |tool: &&dyn Tool| {
            let spec = &tool.definition().spec;
            json!({"name": spec.name, "description": spec.description, "inputSchema": spec.parameters})
        };
        let (sender, calls) = mpsc::channel(16);
        let desk = Desk {
            authorization: authorization.clone(),
            tools: tools.iter().map(describe).collect(),
            calls: sender,
        };
        let router = Router::new().route("/mcp", post(handle)).with_state(Arc::new(desk));
        let serving = tokio::spawn(axum::serve(listener, router).into_future());
        Ok(Self { calls, url, authorization, _serving: AbortOnDropHandle::new(serving) })
    }

    /// As an item of ACP's `mcpServers`.
    pub(super) fn description(&self) -> Value {
        let headers = json!([{"name": "Authorization", "value": self.authorization}]);
        json!({"type": "http", "name": "longhaul", "url": self.url, "headers": headers})
    }
}

async fn handle(State(desk): State<Arc<Desk>>, headers: HeaderMap, body: Bytes) -> Response {
    let given = headers.get(AUTHORIZATION).map(|value| Sha256::digest(value.as_bytes()));
    if given != Some(Sha256::digest(&desk.authorization)) || desk.calls.is_closed() {
        return StatusCode::UNAUTHORIZED.into_response();
    }
    let request = serde_json::from_slice::<Value>(&body).ok();
    let Some(request) = request.filter(|request| request.is_object() && !is_too_deep(request)) else {
        return (StatusCode::BAD_REQUEST, "The body must be one JSON-RPC message.").into_response();
    };
    let (Some(id), Some(method)) = (request.get("id"), request["method"].as_str()) else {
        return StatusCode::ACCEPTED.into_response();
    };
    let answer = match desk.answer(method, &request["params"]).await {
        Ok(result) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
        Err((code, message)) => {
            json!({"jsonrpc": "2.0", "id": id, "error": {"code": code, "message": message}})
        }
    };
    Json(answer).into_response()
}

impl Desk {
    async fn answer(&self, method: &str, params: &Value) -> Result<Value, (i32, &'static str)> {
        match method {
            "initialize" => Ok(json!({
                "protocolVersion": VERSIONS.into_iter().find(|it| params["protocolVersion"] == *it).unwrap_or(VERSIONS[0]),
                "capabilities": {"tools": {}},
                "serverInfo": {"name": "longhaul", "version": env!("CARGO_PKG_VERSION")},
            })),
            "ping" => Ok(json!({})),
            "tools/list" => Ok(json!({"tools": self.tools})),
            "tools/call" => {
                let name = params["name"]
                    .as_str()
                    .filter(|name| self.tools.iter().any(|tool| tool["name"] == *name));
                let name = name.ok_or((-32602, "There is no such tool."))?.to_owned();
                let arguments =
                    Some(params["arguments"].clone()).filter(|it| !it.is_null()).unwrap_or(json!({}));
                let (answer, answered) = oneshot::channel();
                let _ = self.calls.send(Asked { name, arguments, answer }).await;
                let output =
                    answered.await.map_err(|_| (-32603, "Your turn is ending, so the call was not run."))?;
                Ok(json!({"content": [{"type": "text", "text": output.text}], "isError": output.is_error}))
            }
            _ => Err((-32601, "Method not found")),
        }
    }
}
