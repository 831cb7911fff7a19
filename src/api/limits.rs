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
    http::{HeaderMap, HeaderValue, StatusCode, header},
    middleware::{self, Next},
    response::Response,
};
use futures::StreamExt;
use governor::{DefaultDirectRateLimiter, DefaultKeyedRateLimiter, Quota, RateLimiter};
use parking_lot::Mutex;
use serde::Deserialize;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{auth::bearer, problem::ApiError};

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

/// A hash of a credential.
type Client = u64;

struct Turnstile {
    limits: Limits,
    hasher: RandomState,
    rates: DefaultKeyedRateLimiter<Client>,
    open: Mutex<HashMap<Client, Arc<Semaphore>>>,
    sweeps: DefaultDirectRateLimiter,
    large_bodies: Semaphore,
}

impl Limits {
    pub(crate) fn guard(self, router: Router) -> Router {
        router.layer(middleware::from_fn_with_state(Arc::new(Turnstile::new(self)), admit))
    }
}

impl Turnstile {
    fn new(limits: Limits) -> Self {
        Self {
            limits,
            hasher: RandomState::new(),
            rates: RateLimiter::keyed(Quota::per_minute(limits.requests_per_minute)),
            open: Mutex::default(),
            sweeps: RateLimiter::direct(Quota::per_second(NonZeroU32::MIN)),
            large_bodies: Semaphore::new(MOST_LARGE_BODIES),
        }
    }

    /// Counts a request, which is open until its seat is dropped.
    fn seat(&self, headers: &HeaderMap) -> Result<OwnedSemaphorePermit, ApiError> {
        if self.sweeps.check().is_ok() {
            self.sweep();
        }
        let Limits { requests_per_minute, open_requests } = self.limits;
        let cookies = headers.get(header::COOKIE).map(HeaderValue::as_bytes);
        let client = self.hasher.hash_one(bearer(headers).map(str::as_bytes).or(cookies));
        self.rates.check_key(&client).map_err(|_| {
            refuse("rate_limited", format!("A token may send {requests_per_minute} requests a minute."))
        })?;
        let empty = || Arc::new(Semaphore::new(open_requests.get().into()));
        let seats = Arc::clone(self.open.lock().entry(client).or_insert_with(empty));
        seats.try_acquire_owned().map_err(|_| {
            let detail = format!("A token may have {open_requests} requests and streams open at once.");
            refuse("too_many_open", detail)
        })
    }

    /// Forgets idle clients, so that made-up credentials cannot grow the tables without end.
    fn sweep(&self) {
        self.rates.retain_recent();
        self.open.lock().retain(|_, seats| Arc::strong_count(seats) > 1);
    }
}

fn refuse(code: &'static str, detail: String) -> ApiError {
    ApiError::new(StatusCode::TOO_MANY_REQUESTS, code, detail)
}

async fn admit(
    State(turnstile): State<Arc<Turnstile>>,
    request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    if matches!(request.uri().path(), "/healthz" | "/readyz") {
        return Ok(next.run(request).await);
    }
    let seat = turnstile.seat(request.headers())?;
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

#[cfg(test)]
mod tests {
    use super::*;

    fn sent(authorization: &str) -> HeaderMap {
        let mut headers = HeaderMap::new();
        headers.insert(header::AUTHORIZATION, HeaderValue::from_str(authorization).unwrap());
        headers
    }

    #[test]
    fn each_token_has_one_limit_of_its_own_however_its_header_is_written() {
        let turnstile = Turnstile::new(Limits { requests_per_minute: NonZeroU32::MIN, ..Limits::default() });
        let admitted = |scheme: &str| {
            (0..5000).filter(|token| turnstile.seat(&sent(&format!("{scheme} {token}"))).is_ok()).count()
        };

        assert_eq!(["Bearer", "Bearer", "bearer "].map(admitted), [5000, 0, 0]);
    }

    #[test]
    fn a_sweep_forgets_only_the_clients_that_have_nothing_open() {
        let turnstile = Turnstile::new(Limits { open_requests: NonZeroU16::MIN, ..Limits::default() });
        let _open = turnstile.seat(&sent("Bearer busy")).unwrap();
        drop(turnstile.seat(&sent("Bearer idle")).unwrap());

        turnstile.sweep();

        assert_eq!(turnstile.open.lock().len(), 1);
        assert!(turnstile.seat(&sent("Bearer busy")).is_err());
    }
}
