//! The handshake, up to a session that can be prompted: the agent's earlier one if it still has that.

use agent_client_protocol::{
    Error, ErrorCode,
    schema::ProtocolVersion,
    v1::schema::{
        AuthenticateRequest, ClientRequest, Implementation, InitializeRequest, InitializeResponse,
        LoadSessionRequest, McpServer, NewSessionRequest, NewSessionResponse, SessionUpdate,
    },
};
use serde_json::Value;

use super::{
    Broke,
    link::{Incoming, Link, in_words},
    permission,
};
use crate::{domain::ReasonCode, runtime::Halt};

pub(super) struct Opened {
    pub(super) id: String,
    /// The agent remembers it.
    pub(super) is_loaded: bool,
    pub(super) has_tools: bool,
    pub(super) notice: Option<String>,
}

pub(super) async fn open(
    link: &mut Link<'_>,
    auth_method: Option<&str>,
    tools: Option<McpServer>,
    earlier: Option<&str>,
) -> Result<Opened, Broke> {
    let agent = greet(link).await?;
    let sign_in_failed = |error: Error| {
        let methods: Vec<_> = agent.auth_methods.iter().map(|method| &*method.id().0).collect();
        unusable(format!(
            "The agent is not signed in: {}. Give it its key in `env`, or set `auth_method` to one of {methods:?}.",
            in_words(&error)
        ))
    };
    if let Some(method) = auth_method {
        let sign_in = ClientRequest::AuthenticateRequest(AuthenticateRequest::new(method.to_owned()));
        ask(link, sign_in).await?.0.map_err(sign_in_failed)?;
    }

    let (has_tools, servers, mut notice) = (tools.is_some(), Vec::from_iter(tools), None);
    if let Some(id) = earlier.filter(|_| agent.agent_capabilities.load_session) {
        let load = LoadSessionRequest::new(id.to_owned(), &link.folder).mcp_servers(servers.clone());
        let cause = match ask(link, ClientRequest::LoadSessionRequest(load)).await? {
            (Ok(_), true) => return Ok(Opened { id: id.to_owned(), is_loaded: true, has_tools, notice }),
            // Some agents say yes to any id.
            (Ok(_), false) => "it remembers nothing of it".to_owned(),
            (Err(error), _) => in_words(&error),
        };
        notice = Some(format!(
            "The agent could not load its session ({cause}), so it is rebuilt from the journal."
        ));
    }
    let new = NewSessionRequest::new(&link.folder).mcp_servers(servers);
    let session: NewSessionResponse = match ask(link, ClientRequest::NewSessionRequest(new)).await?.0 {
        Ok(answer) => link.read("session/new", answer)?,
        Err(error) if error.code == ErrorCode::AUTH_REQUIRED => return Err(sign_in_failed(error)),
        Err(error) => return Err(link.refused("session/new", &error)),
    };
    Ok(Opened { id: session.session_id.to_string(), is_loaded: false, has_tools, notice })
}

async fn greet(link: &mut Link<'_>) -> Result<InitializeResponse, Broke> {
    let hello = InitializeRequest::new(ProtocolVersion::V1)
        .client_info(Implementation::new("longhaul", env!("CARGO_PKG_VERSION")));
    let (answer, _) = ask(link, ClientRequest::InitializeRequest(hello)).await?;
    // An answer with another version of the protocol arrives as an error too.
    let refused = |error| unusable(format!("The agent's handshake failed: {}.", in_words(&error)));
    link.read("initialize", answer.map_err(refused)?)
}

/// Also says whether the agent replayed a conversation. The journal has that already.
async fn ask(link: &mut Link<'_>, request: ClientRequest) -> Result<(Result<Value, Error>, bool), Broke> {
    link.request(request);
    let mut has_replayed = false;
    loop {
        match link.next().await? {
            Incoming::Answer(answer) => return Ok((answer, has_replayed)),
            Incoming::Permission(_, responder) => permission::answer(responder, None),
            Incoming::Update(update) => {
                has_replayed |= matches!(
                    *update,
                    SessionUpdate::UserMessageChunk(_)
                        | SessionUpdate::AgentMessageChunk(_)
                        | SessionUpdate::ToolCall(_)
                );
            }
        }
    }
}

fn unusable(message: String) -> Broke {
    Halt::Failed(ReasonCode::AgentUnavailable.because(message)).into()
}
