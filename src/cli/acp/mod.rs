//! `longhaul acp`: durable sessions for an editor, as an Agent Client Protocol agent on standard input and output.
//!
//! The sessions are the daemon's, so this process may end at any moment and another go on with `session/load`.
//! An agent may sit behind this door, so the only thing that it judges is an approval of a session that it has open.

mod folder;
mod narrator;
mod prompt;
mod thread;
mod waits;

use std::{collections::HashMap, ffi::OsString, path::Path};

use agent_client_protocol::{
    Agent, Error, ErrorCode, Stdio, on_receive_notification, on_receive_request,
    schema::ProtocolVersion,
    v1::{
        ConnectionTo, Responder,
        schema::{
            AgentCapabilities, CancelNotification, ClientRequest, Implementation, InitializeResponse,
            ListSessionsRequest, ListSessionsResponse, LoadSessionRequest, LoadSessionResponse,
            NewSessionRequest, NewSessionResponse, PromptCapabilities, SessionCapabilities, SessionInfo,
            SessionListCapabilities,
        },
    },
};
use futures::{FutureExt, StreamExt, future::LocalBoxFuture, stream::FuturesUnordered};
use tokio::sync::mpsc;

use self::{
    folder::Folder,
    thread::{Order, Thread},
};
use super::{CliError, Exit, Result, Screen, local_daemon};
use crate::{
    client::{Client, ClientError},
    domain::{NewSession, Repo, Said, Session, SessionOptions, SessionQuery, text::headline},
};

type Editor = ConnectionTo<agent_client_protocol::Client>;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A model from the settings, or PROVIDER:MODEL
    #[arg(long)]
    model: Option<String>,
    /// An agent from the settings
    #[arg(long)]
    agent: Option<String>,
    /// The project, whose contract and memory apply
    #[arg(long)]
    project: Option<String>,
    /// The repository, as the daemon reaches it [default: that of the editor's folder]
    #[arg(long, value_name = "URL")]
    repo: Option<String>,
    /// Have it change nothing before you approve its plan
    #[arg(long)]
    plan: bool,
}

enum Incoming {
    Request(Box<ClientRequest>, Responder),
    Cancel(CancelNotification),
}

/// How the daemon is reached.
#[derive(Clone, Copy)]
struct Daemon<'a> {
    client: &'a Client,
    serve: &'a [OsString],
    screen: &'a Screen,
}

impl Daemon<'_> {
    /// Starts it, if it is this user's and does not answer.
    async fn ensure(&self) -> Result<()> {
        local_daemon::ensure(self.serve, self.client, self.screen).await.map(drop)
    }
}

/// A session that has been opened, and where its orders go.
struct Opened<'a> {
    id: String,
    orders: mpsc::UnboundedSender<Order>,
    life: LocalBoxFuture<'a, ()>,
}

pub(super) async fn run(
    arguments: Arguments,
    serve: &[OsString],
    client: &Client,
    screen: &Screen,
) -> Result<Exit> {
    let (requests, incoming) = mpsc::unbounded_channel();
    let cancels = requests.clone();
    // Handlers hold up all other messages, so they only pass theirs on.
    let connection = Agent
        .v1()
        .on_receive_request(
            async move |request: ClientRequest, responder, _| {
                requests
                    .send(Incoming::Request(request.into(), responder))
                    .map_err(|_| Error::internal_error())
            },
            on_receive_request!(),
        )
        .on_receive_notification(
            async move |cancel: CancelNotification, _| {
                cancels.send(Incoming::Cancel(cancel)).map_err(|_| Error::internal_error())
            },
            on_receive_notification!(),
        );
    let served = connection.connect_with(Stdio::new(), async |editor| {
        Door { arguments, daemon: Daemon { client, serve, screen }, editor }.serve(incoming).await;
        Ok(())
    });
    served.await.map_err(|error| CliError::Cannot(format!("the editor was lost: {error}")))?;
    Ok(Exit::Success)
}

struct Door<'a> {
    arguments: Arguments,
    daemon: Daemon<'a>,
    editor: Editor,
}

impl<'a> Door<'a> {
    /// Until the editor has gone. What the agents are doing goes on.
    async fn serve(&self, mut incoming: mpsc::UnboundedReceiver<Incoming>) {
        let mut orders = HashMap::<String, mpsc::UnboundedSender<Order>>::new();
        let (mut answering, mut threads) = (FuturesUnordered::new(), FuturesUnordered::new());
        loop {
            tokio::select! {
                biased;
                Some(opened) = answering.next() => if let Some(Opened { id, orders: sender, life }) = opened {
                    // A thread ends when its orders do, so loading a session again replaces it.
                    orders.insert(id, sender);
                    threads.push(life);
                },
                Some(incoming) = incoming.recv() => match incoming {
                    Incoming::Cancel(cancel) => drop(orders.get(&*cancel.session_id.0).map(|to| to.send(Order::Cancel))),
                    Incoming::Request(request, responder) => match *request {
                        ClientRequest::PromptRequest(prompt) => match orders.get(&*prompt.session_id.0) {
                            Some(to) => drop(to.send(Order::Prompt(prompt.prompt, Box::new(responder.cast())))),
                            None => drop(responder.respond_with_error(unknown_session())),
                        },
                        other => answering.push(self.answer(other, responder)),
                    },
                },
                Some(()) = threads.next() => {}
                () = self.editor.incoming_closed() => return,
            }
        }
    }

    /// An answer that cannot be sent means that the editor has gone, which [`Self::serve`] notices.
    async fn answer(&self, request: ClientRequest, responder: Responder) -> Option<Opened<'a>> {
        let thread = match request {
            ClientRequest::NewSessionRequest(new) => {
                let thread = self.create(&new).await;
                let id = thread.as_ref().map(|thread| NewSessionResponse::new(thread.id().to_string()));
                let _ = responder.cast().respond_with_result(id.map_err(refusal));
                thread.ok()?
            }
            ClientRequest::LoadSessionRequest(load) => {
                let thread = self.load(&load).await;
                let loaded = thread.as_ref().map(|_| LoadSessionResponse::new());
                let _ = responder.cast().respond_with_result(loaded.map_err(Error::clone));
                thread.ok()?
            }
            other => {
                let _ = match other {
                    ClientRequest::InitializeRequest(_) => responder.cast().respond(hello()),
                    ClientRequest::ListSessionsRequest(list) => responder
                        .cast()
                        .respond_with_result(self.list(list).await.map_err(|error| refusal(&error))),
                    _ => responder.respond_with_error(Error::method_not_found()),
                };
                return None;
            }
        };
        let (orders, received) = mpsc::unbounded_channel();
        Some(Opened { id: thread.id().to_string(), orders, life: thread.run(received).boxed_local() })
    }

    async fn create(&self, new: &NewSessionRequest) -> Result<Thread<'a>> {
        let Arguments { model, agent, project, repo, plan } = &self.arguments;
        let (client, folder) = (self.daemon.client, Folder::of(&new.cwd).await?);
        self.daemon.ensure().await?;
        let repo = match repo {
            Some(url) => Some(Repo { url: url.clone(), base: None, target: None }),
            None if client.address().is_this_machine() => folder.repo().await?,
            None => None,
        };
        let options = SessionOptions { plan: *plan, context: folder.context(), ..SessionOptions::default() };
        let (project, agent, model) = (project.clone(), agent.clone(), model.clone());
        let session =
            client.create_session(&NewSession { project, agent, model, repo, user: None, options }).await?;
        let greeting = folder.greeting(&session, !new.mcp_servers.is_empty()).await?;
        Ok(Thread::new(self.daemon, &self.editor, session.id, folder).greeting_with(greeting))
    }

    /// Only a session that an editor began in this folder. The approvals of any other are not this door's to answer.
    async fn load(&self, load: &LoadSessionRequest) -> Result<Thread<'a>, Error> {
        let id = load.session_id.0.parse().map_err(|_| unknown_session())?;
        let folder = Folder::of(&load.cwd).await.map_err(|error| refusal(&error))?;
        self.daemon.ensure().await.map_err(|error| refusal(&error))?;
        let session = match self.daemon.client.session(id).await {
            Ok(session) if folder::of_session(&session) == Some(&load.cwd) => session,
            Ok(_) => return Err(unknown_session()),
            Err(ClientError::Refused(problem)) if problem.status == 404 => return Err(unknown_session()),
            Err(error) => return Err(refusal(&error.into())),
        };
        let thread = Thread::new(self.daemon, &self.editor, id, folder);
        thread.replay(session.open_executions.last().copied()).await.map_err(|error| refusal(&error))
    }

    async fn list(&self, list: ListSessionsRequest) -> Result<ListSessionsResponse> {
        self.daemon.ensure().await?;
        let mut query = SessionQuery {
            project: self.arguments.project.clone(),
            cursor: list.cursor,
            ..SessionQuery::default()
        };
        let mut found = Vec::new();
        loop {
            let page = self.daemon.client.sessions(&query).await?;
            for session in page.items.iter().filter(|session| session.closed_at.is_none()) {
                let is_wanted = |folder: &&Path| list.cwd.as_ref().is_none_or(|wanted| wanted == folder);
                if let Some(folder) = folder::of_session(session).filter(is_wanted) {
                    let title = self.title(session).await?;
                    found.push(SessionInfo::new(session.id.to_string(), folder).title(title));
                }
            }
            query.cursor = page.next_cursor;
            if !found.is_empty() || query.cursor.is_none() {
                return Ok(ListSessionsResponse::new(found).next_cursor(query.cursor));
            }
        }
    }

    async fn title(&self, session: &Session) -> Result<Option<String>> {
        let first = self.daemon.client.opening(session.id, 1).await?.items.pop();
        Ok(first.and_then(|entry| match entry.said {
            Said::Input { text, .. } => Some(headline(&text, 72)),
            _ => None,
        }))
    }
}

/// Whatever version the editor asks for, this is the one that is spoken here.
fn hello() -> InitializeResponse {
    let capabilities = AgentCapabilities::new()
        .load_session(true)
        .prompt_capabilities(PromptCapabilities::new().embedded_context(true))
        .session_capabilities(SessionCapabilities::new().list(SessionListCapabilities::new()));
    InitializeResponse::new(ProtocolVersion::V1)
        .agent_capabilities(capabilities)
        .agent_info(Implementation::new("longhaul", env!("CARGO_PKG_VERSION")))
}

fn unknown_session() -> Error {
    Error::new(
        ErrorCode::RESOURCE_NOT_FOUND,
        "No such session is open, or was begun by an editor in this folder.",
    )
}

fn refusal(error: &CliError) -> Error {
    let is_invalid = matches!(error, CliError::Refused(_));
    Error::new(
        if is_invalid { ErrorCode::INVALID_PARAMS } else { ErrorCode::INTERNAL_ERROR },
        error.to_string(),
    )
}
