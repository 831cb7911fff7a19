//! A fake model provider over real HTTP on loopback. The request's path picks the protocol.
//!
//! Like a real provider, it answers 400 to a tool call without a result or a result without a call.
//! It is compiled into both the unit tests and the integration tests, so it uses nothing of longhaul.
#![allow(dead_code, reason = "each of the two test binaries uses a part")]

// The paths are spelled out because they must hold however this file is included.
#[path = "provider/answer.rs"]
mod answer;
#[path = "provider/render.rs"]
mod render;
#[path = "provider/seen.rs"]
mod seen;

use std::{
    net::{SocketAddr, TcpListener},
    sync::Arc,
    thread,
    time::Duration,
};

use axum::{
    Router,
    body::Bytes,
    extract::{DefaultBodyLimit, State},
    http::{HeaderMap, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use parking_lot::Mutex;
use tokio::sync::watch;
use tokio_util::sync::{CancellationToken, DropGuard};

#[allow(unused_imports, reason = "each of the two test binaries uses a part")]
pub use self::{
    answer::{Answer, Hold},
    seen::{Protocol, Seen},
};

/// How long a wait may take before the test fails in place of hanging.
const PATIENCE: Duration = Duration::from_secs(120);

/// Stops when it is dropped.
pub struct FakeProvider {
    address: SocketAddr,
    shared: Arc<Shared>,
    _stop: DropGuard,
}

struct Shared {
    answer: Box<dyn Fn(&Seen) -> Answer + Send + Sync>,
    requests: watch::Sender<Vec<Arc<Seen>>>,
    rejections: Mutex<Vec<String>>,
}

impl FakeProvider {
    /// Answers each request with what `answer` makes of it.
    pub fn start(answer: impl Fn(&Seen) -> Answer + Send + Sync + 'static) -> Self {
        let shared = Arc::new(Shared {
            answer: Box::new(answer),
            requests: watch::Sender::default(),
            rejections: Mutex::default(),
        });
        let router =
            Router::new().fallback(serve).layer(DefaultBodyLimit::disable()).with_state(shared.clone());
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let address = listener.local_addr().unwrap();
        let stop = CancellationToken::new();
        let guard = stop.clone().drop_guard();
        // On a thread of its own, it goes on answering while a test blocks on a process.
        thread::spawn(move || {
            let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
            runtime.block_on(stop.run_until_cancelled(async {
                axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), router).await.unwrap();
            }));
        });
        Self { address, shared, _stop: guard }
    }

    /// Picks from `answers` by [`Seen::turn`], so a request that is repeated gets the same answer.
    pub fn scripted(answers: Vec<Answer>) -> Self {
        Self::start(move |request| pick(&answers, request.turn))
    }

    /// Picks from `answers` by [`Seen::index`], so a request that is repeated gets the next answer.
    pub fn in_order(answers: Vec<Answer>) -> Self {
        Self::start(move |request| pick(&answers, request.index))
    }

    /// The `base_url` setting, for any provider.
    pub fn base_url(&self) -> String {
        format!("http://{}/v1", self.address)
    }

    /// Every model request so far, rejected ones too.
    pub fn requests(&self) -> Vec<Arc<Seen>> {
        self.shared.requests.borrow().clone()
    }

    /// Waits for the `nth` request to arrive, counting from 1.
    pub async fn wait_for_request(&self, nth: usize) -> Arc<Seen> {
        let mut requests = self.shared.requests.subscribe();
        let arrived = tokio::time::timeout(PATIENCE, requests.wait_for(|seen| seen.len() >= nth)).await;
        arrived.unwrap_or_else(|_| panic!("request {nth} did not arrive")).unwrap()[nth - 1].clone()
    }

    /// What was wrong with each request that got a 400 for it.
    pub fn rejections(&self) -> Vec<String> {
        self.shared.rejections.lock().clone()
    }

    #[track_caller]
    pub fn assert_none_rejected(&self) {
        assert_eq!(self.rejections(), Vec::<String>::new(), "the provider rejected requests");
    }
}

fn pick(answers: &[Answer], position: usize) -> Answer {
    let ended = || Answer::error(400, &format!("the fake provider has no answer {}", position + 1));
    answers.get(position).cloned().unwrap_or_else(ended)
}

async fn serve(State(shared): State<Arc<Shared>>, uri: Uri, headers: HeaderMap, raw: Bytes) -> Response {
    let Some(protocol) = Protocol::at(uri.path()) else { return StatusCode::NOT_FOUND.into_response() };
    let index = shared.requests.borrow().len();
    let (seen, fault) = Seen::read(protocol, index, uri, headers, raw);
    let seen = Arc::new(seen);
    shared.rejections.lock().extend(fault.clone());
    shared.requests.send_modify(|requests| requests.push(seen.clone()));
    let answer = fault.map_or_else(|| (shared.answer)(&seen), |fault| Answer::error(400, &fault));
    answer.respond(&seen).await
}
