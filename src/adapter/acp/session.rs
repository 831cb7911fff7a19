//! The handshake, up to a session that can be prompted: the agent's earlier one if it still has that.

use serde_json::{Value, json};

use super::{
    AcpSettings, Broke,
    link::{Incoming, Link, RpcError},
    tool_server::ToolServer,
};
use crate::{domain::ReasonCode, runtime::Halt};

const PROTOCOL_VERSION: u32 = 1;
const AUTH_REQUIRED: i64 = -32000;

pub(super) struct Opened {
    pub(super) id: String,
    /// The agent remembers it.
    pub(super) is_loaded: bool,
    pub(super) has_tools: bool,
    pub(super) notice: Option<String>,
}

pub(super) async fn open(
    link: &mut Link<'_>,
    settings: &AcpSettings,
    server: &ToolServer,
    earlier: Option<&str>,
) -> Result<Opened, Broke> {
    let client = json!({"name": "longhaul", "version": env!("CARGO_PKG_VERSION")});
    let hello = json!({"protocolVersion": PROTOCOL_VERSION, "clientCapabilities": {}, "clientInfo": client});
    let agent =
        ask(link, "initialize", hello).await?.0.map_err(|error| refused(link, "initialize", &error))?;
    if agent["protocolVersion"] != PROTOCOL_VERSION {
        let version = &agent["protocolVersion"];
        return Err(unusable(format!(
            "The agent speaks ACP version {version}, and longhaul speaks {PROTOCOL_VERSION}."
        )));
    }
    let sign_in_failed = |error: &RpcError| {
        let methods = agent["authMethods"].as_array().into_iter().flatten();
        let methods: Vec<_> = methods.filter_map(|method| method["id"].as_str()).collect();
        unusable(format!(
            "The agent is not signed in: {error}. Give it its key in `env`, or set `auth_method` to one of {methods:?}."
        ))
    };
    if let Some(method) = &settings.auth_method {
        ask(link, "authenticate", json!({"methodId": method}))
            .await?
            .0
            .map_err(|error| sign_in_failed(&error))?;
    }

    let can = &agent["agentCapabilities"];
    let earlier = earlier.filter(|_| can["loadSession"] == true);
    let mut opened = enter(link, earlier, settings.has_tools.then_some(server)).await?;
    // Hermes and Vibe take HTTP servers without saying so, so any agent is offered one until it objects.
    let may_object = settings.has_tools && can["mcpCapabilities"]["http"] != true;
    if may_object && opened.as_ref().is_err_and(|error| error.code != AUTH_REQUIRED) {
        opened = enter(link, earlier, None).await?;
    }
    opened.map_err(|error| match error.code {
        AUTH_REQUIRED => sign_in_failed(&error),
        _ => refused(link, "session/new", &error),
    })
}

async fn enter(
    link: &mut Link<'_>,
    earlier: Option<&str>,
    server: Option<&ToolServer>,
) -> Result<Result<Opened, RpcError>, Broke> {
    let place =
        json!({"cwd": link.folder, "mcpServers": Vec::from_iter(server.map(ToolServer::description))});
    let (has_tools, mut notice) = (server.is_some(), None);
    if let Some(id) = earlier {
        let mut params = place.clone();
        params["sessionId"] = id.into();
        let cause = match ask(link, "session/load", params).await? {
            (Ok(_), true) => return Ok(Ok(Opened { id: id.to_owned(), is_loaded: true, has_tools, notice })),
            // Some agents say yes to any id.
            (Ok(_), false) => "it remembers nothing of it".to_owned(),
            (Err(error), _) => error.to_string(),
        };
        notice = Some(format!(
            "The agent could not load its session ({cause}), so it is rebuilt from the journal."
        ));
    }
    let session = match ask(link, "session/new", place).await?.0 {
        Ok(session) => session,
        Err(error) => return Ok(Err(error)),
    };
    let id = session["sessionId"].as_str().ok_or_else(|| link.broke("gave its session no id"))?;
    Ok(Ok(Opened { id: id.to_owned(), is_loaded: false, has_tools, notice }))
}

/// Also says whether the agent replayed a conversation. The journal has that already.
async fn ask(
    link: &mut Link<'_>,
    method: &str,
    params: Value,
) -> Result<(Result<Value, RpcError>, bool), Broke> {
    let (asked, mut has_replayed) = (link.request(method, params), false);
    loop {
        match link.next().await? {
            Incoming::Answer { id, result } if id == asked => return Ok((result, has_replayed)),
            Incoming::Answer { .. } => {}
            Incoming::Request { id, method, .. } => link.decline(&id, &method),
            Incoming::Update(update) => {
                let kind = update["sessionUpdate"].as_str();
                has_replayed |=
                    matches!(kind, Some("user_message_chunk" | "agent_message_chunk" | "tool_call"));
            }
        }
    }
}

pub(super) fn refused(link: &Link<'_>, method: &str, error: &RpcError) -> Broke {
    link.broke(&format!("answered {method} with an error: {error}"))
}

fn unusable(message: String) -> Broke {
    Halt::Failed(ReasonCode::AgentUnavailable.because(message)).into()
}
