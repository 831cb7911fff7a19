//! The ACP connection to the agent. All that it says comes through one queue, in the order in which it was said.

use std::time::Duration;

use agent_client_protocol::{
    Agent, Channel, Client, Error, JsonRpcMessage, UntypedMessage, is_connection_terminated,
    is_incoming_transport_closed, on_receive_notification, on_receive_request,
    v1::{
        ConnectionTo, Responder,
        schema::{
            CancelNotification, ClientRequest, RequestPermissionRequest, RequestPermissionResponse,
            SessionId, SessionNotification, SessionUpdate,
        },
    },
};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use tokio_util::task::AbortOnDropHandle;

use super::{Broke, process::Process};
use crate::{domain::text::headline, runtime::Journal, sandbox::Pipes, tool::keys::Keys};

const INBOX: usize = 16;

pub(super) enum Incoming {
    /// To the last request. There is one at a time.
    Answer(Result<Value, Error>),
    Permission(Box<RequestPermissionRequest>, Responder<RequestPermissionResponse>),
    Update(Box<SessionUpdate>),
}

pub(super) struct Link<'a> {
    /// The workspace, as the agent sees it.
    pub(super) folder: String,
    process: Process<'a>,
    agent: ConnectionTo<Agent>,
    inbox: mpsc::Receiver<Incoming>,
    answers: mpsc::WeakSender<Incoming>,
    connection: AbortOnDropHandle<Result<(), Error>>,
}

impl<'a> Link<'a> {
    /// The first line from `pipes` must be the folder.
    pub(super) async fn start(
        pipes: Pipes,
        keys: Keys,
        patience: Duration,
        journal: &'a dyn Journal,
    ) -> Result<Self, Broke> {
        let ((ours, wire), (sender, inbox)) = (Channel::duplex(), mpsc::channel(INBOX));
        let (mut process, folder) = Process::attach(pipes, keys, wire, sender.clone(), patience, journal);
        let (answers, (connected, agent)) = (sender.downgrade(), oneshot::channel());
        let connection = AbortOnDropHandle::new(tokio::spawn(connect(ours, sender, connected)));
        let (folder, agent) = process.expect(async { folder.await.ok().zip(agent.await.ok()) }).await?;
        Ok(Self { folder, process, agent, inbox, answers, connection })
    }

    /// One that cannot be sent shows in [`Self::next`], as the connection has ended.
    pub(super) fn request(&self, request: ClientRequest) {
        let Some(answers) = self.answers.upgrade() else { return };
        let pass_on = async move |answer| post(&answers, Incoming::Answer(answer)).await;
        let _ = self.agent.prepare_request(request).on_receiving_result(pass_on);
    }

    pub(super) fn cancel(&self, session: &SessionId) {
        let _ = self.agent.send_notification(CancelNotification::new(session.clone()));
    }

    /// Nothing is lost if this is dropped midway.
    pub(super) async fn next(&mut self) -> Result<Incoming, Broke> {
        let is_end = |error: &Error| is_incoming_transport_closed(error) || is_connection_terminated(error);
        let incoming = async {
            self.inbox.recv().await.filter(|it| !matches!(it, Incoming::Answer(Err(error)) if is_end(error)))
        };
        self.process.expect(incoming).await
    }

    pub(super) fn read<T: DeserializeOwned>(&self, method: &str, answer: Value) -> Result<T, Broke> {
        serde_path_to_error::deserialize(answer).map_err(|fault| {
            self.broke(&format!(
                "gave an answer to {method} that does not fit: {}",
                headline(&fault.to_string(), 300)
            ))
        })
    }

    pub(super) fn refused(&self, method: &str, error: &Error) -> Broke {
        self.broke(&format!("answered {method} with an error: {}", in_words(error)))
    }

    pub(super) fn broke(&self, what: &str) -> Broke {
        self.process.broke(what)
    }

    /// Ends the agent's input, and gives it `grace` to exit.
    pub(super) async fn close(self, grace: Duration) {
        drop((self.connection, self.agent, self.inbox));
        self.process.end(grace).await;
    }
}

pub(super) fn in_words(error: &Error) -> String {
    let data = error.data.as_ref().map(Value::to_string).unwrap_or_default();
    headline(&format!("{} {data}", error.message.replace('\n', " ")), 600)
}

/// The last two handlers take everything, as the crate would keep what has no handler yet.
async fn connect(
    transport: Channel,
    inbox: mpsc::Sender<Incoming>,
    connected: oneshot::Sender<ConnectionTo<Agent>>,
) -> Result<(), Error> {
    let updates = inbox.clone();
    Client
        .v1()
        .on_receive_request(
            async move |request: RequestPermissionRequest, responder, _| {
                post(&inbox, Incoming::Permission(request.into(), responder)).await
            },
            on_receive_request!(),
        )
        .on_receive_request(
            async |_: UntypedMessage, responder: Responder, _| {
                responder.respond_with_error(Error::method_not_found())
            },
            on_receive_request!(),
        )
        .on_receive_notification(
            async move |message: UntypedMessage, _| {
                // It may be of a kind that is newer than this program.
                match SessionNotification::parse_message(message.method(), message.params()) {
                    Ok(told) => post(&updates, Incoming::Update(told.update.into())).await,
                    Err(_) => Ok(()),
                }
            },
            on_receive_notification!(),
        )
        .connect_with(transport, async |agent| {
            let _ = connected.send(agent.clone());
            agent.incoming_closed().await;
            Ok(())
        })
        .await
}

async fn post(inbox: &mpsc::Sender<Incoming>, incoming: Incoming) -> Result<(), Error> {
    inbox.send(incoming).await.map_err(|_| Error::internal_error())
}
