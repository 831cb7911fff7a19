//! How much one client may ask of a daemon. It is judged before the token is, so a refusal costs no query.

use std::{
    collections::HashMap,
    hash::{BuildHasher, RandomState},
    num::{NonZeroU16, NonZeroU32},
    sync::Arc,
};

use axum::{
    Router,
    body::{Body, HttpBody},
    extract::{Request, State},
    http::{StatusCode, header},
    middleware::{self, Next},
    response::Response,
};
use futures::StreamExt;
use governor::{DefaultKeyedRateLimiter, Quota, RateLimiter};
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::Semaphore;

use super::problem::ApiError;

const SMALL_BODY_BYTES: u64 = 64 << 10;
/// Of all clients together. With the limit on a body's size, this bounds the memory that bodies take.
const MOST_LARGE_BODIES: usize = 32;

/// Each holds for one token or one sign-in, on one daemon.
#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Limits {
    requests_per_minute: NonZeroU32,
    /// Streams count for as long as they are open.
    open_requests: NonZeroU16,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            requests_per_minute: const { NonZeroU32::new(60_000).unwrap() },
            open_requests: const { NonZeroU16::new(1000).unwrap() },
        }
    }
}

/// A hash of a credential. It is short so that made-up ones cannot grow the tables without end.
type Client = u16;

struct Turnstile {
    limits: Limits,
    hasher: RandomState,
    rates: DefaultKeyedRateLimiter<Client>,
    open: Mutex<HashMap<Client, Arc<Semaphore>>>,
    large_bodies: Semaphore,
}

impl Limits {
    pub(crate) fn guard(self, router: Router) -> Router {
        let turnstile = Turnstile {
            limits: self,
            hasher: RandomState::new(),
            rates: RateLimiter::keyed(Quota::per_minute(self.requests_per_minute)),
            open: Mutex::default(),
            large_bodies: Semaphore::new(MOST_LARGE_BODIES),
        };
        router.layer(middleware::from_fn_with_state(Arc::new(turnstile), admit))
    }
}

async fn admit(
    State(turnstile): State<Arc<Turnstile>>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    if matches!(request.uri().path(), "/healthz" | "/readyz") {
        return Ok(next.run(request).await);
    }
    let refuse = |code, detail: String| ApiError::new(StatusCode::TOO_MANY_REQUESTS, code, detail);
    let Limits { requests_per_minute, open_requests } = turnstile.limits;
    let credential = request.headers().get(header::AUTHORIZATION).or(request.headers().get(header::COOKIE));
    let client = turnstile.hasher.hash_one(credential) as Client;
    turnstile.rates.check_key(&client).map_err(|_| {
        refuse("rate_limited", format!("A token may send {requests_per_minute} requests a minute."))
    })?;
    let seats = || Arc::new(Semaphore::new(open_requests.get().into()));
    let seat =
        turnstile.open.lock().entry(client).or_insert_with(seats).clone().try_acquire_owned().map_err(
            |_| {
                refuse(
                    "too_many_open",
                    format!("A token may have {open_requests} requests and streams open at once."),
                )
            },
        )?;
    let is_large = request.body().size_hint().upper().is_none_or(|bytes| bytes > SMALL_BODY_BYTES);
    let _room = is_large.then(|| turnstile.large_bodies.try_acquire()).transpose().map_err(|_| {
        refuse("too_many_open", format!("The daemon takes {MOST_LARGE_BODIES} large requests at once."))
    })?;
    Ok(next.run(request).await.map(|body| match body.size_hint().exact() {
        Some(_) => body,
        None => Body::from_stream(body.into_data_stream().inspect(move |_| {
            let _held = &seat;
        })),
    }))
}
