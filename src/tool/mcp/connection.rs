//! One session with a server. A server that is a process lives as long as its session.

use std::{any::Any, collections::BTreeMap, sync::Arc, time::Duration};

use futures::FutureExt;
use parking_lot::Mutex;
use rmcp::{
    RoleClient,
    model::{ClientCapabilities, ClientConfig, Implementation, ProtocolVersion},
    service::{ClientInitializeError, ClientLifecycleMode, RunningService, serve_client_with_lifecycle},
    transport::{
        StreamableHttpClientTransport,
        streamable_http_client::{StreamableHttpClientTransportConfig, StreamableHttpError},
    },
};
use tokio::io::{AsyncRead, AsyncReadExt};
use tokio_util::task::AbortOnDropHandle;

use super::{Endpoint, Site};
use crate::{
    sandbox::{Pipes, Program},
    tool::{
        keys::{KEPT_STDERR_BYTES, Keys},
        launch::{header_map, http_client, on_host, root_cause},
    },
};

const LAST_WORDS_BYTES: usize = 600;
/// How long after its output has closed a process's last words may take to arrive.
const LAST_WORDS_TIME: Duration = Duration::from_millis(200);

pub(super) struct Connection {
    pub(super) service: RunningService<RoleClient, ClientConfig>,
    _process: Option<(Box<dyn Any + Send + Sync>, LastWords)>,
}

impl Connection {
    pub(super) async fn open(endpoint: &Endpoint, site: &Site) -> Result<Self, String> {
        // Nearly every server knows the handshake, and some older ones fall over at any other first message.
        match Self::open_by(ClientLifecycleMode::Initialize, endpoint, site).await {
            Ok(connection) => Ok(connection),
            Err(cause) => {
                let discover =
                    ClientLifecycleMode::Discover { preferred_versions: vec![ProtocolVersion::LATEST] };
                Self::open_by(discover, endpoint, site).await.or(Err(cause))
            }
        }
    }

    async fn open_by(mode: ClientLifecycleMode, endpoint: &Endpoint, site: &Site) -> Result<Self, String> {
        let client = Implementation::new("longhaul", env!("CARGO_PKG_VERSION"));
        let client = ClientConfig::new(ClientCapabilities::default(), client)
            .with_protocol_version(ProtocolVersion::LATEST_WITH_INITIALIZE);
        let program = match endpoint {
            Endpoint::Stdio(program) => program,
            Endpoint::Http { url, headers } => {
                let headers =
                    header_map(headers)?.iter().map(|(name, value)| (name.clone(), value.clone())).collect();
                let config = StreamableHttpClientTransportConfig::with_uri(&**url).custom_headers(headers);
                let transport = StreamableHttpClientTransport::with_client(http_client()?, config);
                let service = serve_client_with_lifecycle(client, transport, mode).await.map_err(describe)?;
                return Ok(Self { service, _process: None });
            }
        };
        let Pipes { stdin, stdout, stderr, life } = match site {
            Site::Host(folder) => Pipes::of(&mut on_host(program, folder)?)
                .map_err(|error| format!("cannot start {}: {error}", program.words[0]))?,
            Site::Sandbox(sandbox) => {
                sandbox.connect(set_inside(program)?).await.map_err(|error| error.to_string())?
            }
        };
        let last_words = LastWords::of(stderr);
        // Boxed, as the compiler cannot otherwise prove that it is `Send`.
        match serve_client_with_lifecycle(client, (stdout, stdin), mode).boxed().await {
            Ok(service) => Ok(Self { service, _process: Some((life, last_words)) }),
            Err(error) => Err(match last_words.hear(&Keys::among(&program.variables)).await {
                words if words.is_empty() => describe(error),
                words => format!("it said: {words}"),
            }),
        }
    }
}

/// The same program, with its variables set only once it is confined. Variables such as `LD_PRELOAD` would
/// otherwise also act on what sets the sandbox up.
fn set_inside(program: &Program) -> Result<Program, String> {
    let (mut script, mut variables) = (String::new(), BTreeMap::new());
    for (number, (name, value)) in program.variables.iter().enumerate() {
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            return Err(format!("{name:?} is not the name of a variable"));
        }
        script += &format!("export {name}=\"$MCP_ENV_{number}\"; ");
        variables.insert(format!("MCP_ENV_{number}"), value.clone());
    }
    let shell = ["sh".to_owned(), "-c".to_owned(), script + r#"exec "$@""#, "sh".to_owned()];
    Ok(Program { words: shell.into_iter().chain(program.words.iter().cloned()).collect(), variables })
}

fn describe(error: ClientInitializeError) -> String {
    match error {
        ClientInitializeError::TransportError { error, .. } => transport_cause(&*error.error),
        ClientInitializeError::ConnectionClosed(_) => "it ended without an answer".to_owned(),
        error => error.to_string(),
    }
}

pub(super) fn transport_cause(error: &(dyn std::error::Error + 'static)) -> String {
    match error.downcast_ref::<StreamableHttpError<reqwest::Error>>() {
        Some(StreamableHttpError::Client(error)) => root_cause(error),
        Some(error) => error.to_string(),
        None => root_cause(error),
    }
}

/// Drains a process's standard error, and keeps the end of it.
struct LastWords {
    tail: Arc<Mutex<Vec<u8>>>,
    reader: AbortOnDropHandle<()>,
}

impl LastWords {
    fn of(mut stderr: Box<dyn AsyncRead + Send + Unpin>) -> Self {
        let tail = Arc::new(Mutex::new(Vec::new()));
        let kept = tail.clone();
        let reader = tokio::spawn(async move {
            let mut bytes = [0; 4096];
            while let Ok(length @ 1..) = stderr.read(&mut bytes).await {
                let mut kept = kept.lock();
                kept.extend(&bytes[..length]);
                let excess = kept.len().saturating_sub(KEPT_STDERR_BYTES);
                kept.drain(..excess);
            }
        });
        Self { tail, reader: AbortOnDropHandle::new(reader) }
    }

    async fn hear(self, keys: &Keys) -> String {
        let _ = tokio::time::timeout(LAST_WORDS_TIME, self.reader).await;
        keys.last_words(&self.tail.lock(), LAST_WORDS_BYTES)
    }
}
