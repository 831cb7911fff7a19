//! Sends requests, and sends them again while the daemon is away.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use eventsource_stream::{Event as Frame, Eventsource};
use futures::{StreamExt, future::ready, stream::BoxStream};
use reqwest::{Method, RequestBuilder, Response, StatusCode, redirect::Policy};
use secrecy::ExposeSecret;
use serde::{Serialize, de::DeserializeOwned};
use uuid::Uuid;

use super::{Address, ClientError, Result, error::root_cause};

/// How long a daemon that has answered before may stay away.
const RESTART_TIME: Duration = Duration::from_secs(60);
/// One that never has is most likely not running, and the user should hear that soon.
const FIRST_CONTACT_TIME: Duration = Duration::from_secs(1);
pub(super) const RETRY_DELAY: Duration = Duration::from_millis(200);
/// Longer than the daemon takes to refuse a request, and than two of a stream's keep-alives.
const SILENCE: Duration = Duration::from_secs(35);

/// One connection's server-sent events. It ends when the connection does, for whatever reason.
pub(super) type Frames = BoxStream<'static, Frame>;

#[derive(Clone)]
pub(crate) struct Client {
    http: reqwest::Client,
    address: Arc<Address>,
    has_answered: Arc<AtomicBool>,
    /// Called when a request starts a long wait. Without it, requests are sent only once.
    on_delay: Option<fn(&ClientError)>,
}

impl Client {
    pub(crate) fn new(address: Address, on_delay: fn(&ClientError)) -> Result<Self> {
        let mut builder = reqwest::Client::builder()
            .user_agent(concat!("longhaul/", env!("CARGO_PKG_VERSION")))
            .redirect(Policy::none())
            .connect_timeout(Duration::from_secs(10))
            .read_timeout(SILENCE);
        if address.is_this_machine() {
            builder = builder.no_proxy();
        }
        if !address.needs_tls() {
            // Loading the system's certificates takes longer than most commands do.
            builder = builder.tls_certs_only([]);
        }
        let http = builder.build().map_err(|error| ClientError::Setup(root_cause(&error)))?;
        Ok(Self { http, address: address.into(), has_answered: Arc::default(), on_delay: Some(on_delay) })
    }

    pub(crate) fn address(&self) -> &Address {
        &self.address
    }

    pub(crate) fn without_retries(&self) -> Self {
        Self { on_delay: None, ..self.clone() }
    }

    /// The daemon's URL, if it answers and accepts the token.
    pub(crate) async fn probe(&self) -> Result<String> {
        Ok(self.send_once(Method::GET, "/v1/projects?limit=1", |request| request).await?.0)
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, path: &str, query: &impl Serialize) -> Result<T> {
        self.send(Method::GET, path, |request| request.query(query)).await
    }

    /// Every try carries the same key, so the change is made once.
    pub(super) async fn post<T: DeserializeOwned>(&self, path: &str, body: &impl Serialize) -> Result<T> {
        let key = Uuid::new_v4().to_string();
        self.send(Method::POST, path, |request| request.header("Idempotency-Key", &key).json(body)).await
    }

    pub(super) async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &str,
        fill: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<T> {
        Ok(serde_json::from_slice(&self.fetch(method, path, fill).await?)?)
    }

    /// The whole body of the answer.
    pub(super) async fn fetch(
        &self,
        method: Method,
        path: &str,
        fill: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Vec<u8>> {
        let (started, mut has_told) = (Instant::now(), false);
        loop {
            let error = match self.send_once(method.clone(), path, &fill).await {
                Ok((url, response)) => match response.bytes().await {
                    Ok(body) => return Ok(body.into()),
                    Err(error) => ClientError::Unreachable { url, cause: root_cause(&error) },
                },
                Err(error) => error,
            };
            let patience = if self.has_answered.load(Relaxed) { RESTART_TIME } else { FIRST_CONTACT_TIME };
            let Some(on_delay) = self.on_delay.filter(|_| error.may_pass() && started.elapsed() < patience)
            else {
                return Err(error);
            };
            if started.elapsed() > FIRST_CONTACT_TIME && !std::mem::replace(&mut has_told, true) {
                on_delay(&error);
            }
            tokio::time::sleep(RETRY_DELAY).await;
        }
    }

    pub(super) async fn listen(&self, path: &str, last_event_id: i64) -> Result<Frames> {
        self.stream(Method::GET, path, |request| request.header("Last-Event-ID", last_event_id)).await
    }

    pub(super) async fn stream(
        &self,
        method: Method,
        path: &str,
        fill: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Frames> {
        let frames = self.send_once(method, path, fill).await?.1.bytes_stream().eventsource();
        Ok(frames.scan((), |(), frame| ready(frame.ok())).fuse().boxed())
    }

    async fn send_once(
        &self,
        method: Method,
        path: &str,
        fill: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<(String, Response)> {
        let route = self.address.route().await?;
        let (url, token) = (route.url, route.token.expose_secret());
        if !token.chars().all(|c| c.is_ascii_graphic()) {
            return Err(ClientError::BadToken(route.token_origin));
        }
        let request = fill(self.http.request(method, format!("{url}{path}")).bearer_auth(token));
        let response = match request.send().await {
            Ok(response) => response,
            Err(error) => return Err(ClientError::Unreachable { url, cause: root_cause(&error) }),
        };
        self.has_answered.store(true, Relaxed);
        match response.status() {
            status if status.is_success() => Ok((url, response)),
            StatusCode::UNAUTHORIZED => Err(ClientError::Unauthorized { url, origin: route.token_origin }),
            // MCP's own errors come with these, and its client must see them.
            StatusCode::BAD_REQUEST | StatusCode::NOT_FOUND if path == "/mcp" => Ok((url, response)),
            status => {
                let foreign = ClientError::Foreign { url, status: status.as_u16() };
                Err(response.json().await.map_or(foreign, ClientError::Refused))
            }
        }
    }
}
