//! What a test tells the fake provider to answer, and how the bytes are to arrive.

use std::{convert::Infallible, time::Duration};

use axum::{
    body::{Body, Bytes},
    response::Response,
};
use futures::{StreamExt, stream};
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use super::{
    Protocol, Seen,
    render::{self, Reply},
};

const REPEAT_EVERY: Duration = Duration::from_millis(10);

/// Keeps answers back until the test releases it. Clones are the same hold.
#[derive(Clone, Debug, Default)]
pub struct Hold(CancellationToken);

impl Hold {
    pub fn new() -> Self {
        Self::default()
    }

    /// Lets the held answers go, and all later ones.
    pub fn release(&self) {
        self.0.cancel();
    }
}

#[derive(Clone, Debug, Default)]
pub struct Answer {
    reply: Reply,
    /// A status and a body to send in place of the reply.
    raw: Option<(u16, Bytes)>,
    headers: Vec<(String, String)>,
    chunk_bytes: Option<usize>,
    repeated: Option<Bytes>,
    hold: Option<Hold>,
}

impl Answer {
    pub fn text(text: impl Into<String>) -> Self {
        Self { reply: Reply { text: text.into(), ..Reply::default() }, ..Self::default() }
    }

    pub fn call(name: &str, arguments: Value) -> Self {
        Self::default().and_call(name, arguments)
    }

    /// A call that the output limit cut after `arguments`. Gemini and Ollama have no such thing.
    pub fn cut_off_call(name: &str, arguments: &str) -> Self {
        let calls = vec![(name.to_owned(), arguments.to_owned())];
        Self { reply: Reply { calls, ..Reply::default() }, ..Self::default() }.at_output_limit()
    }

    /// An HTTP error with `message` in the usual JSON.
    pub fn error(status: u16, message: &str) -> Self {
        Self::http(status, json!({ "error": { "message": message } }).to_string())
    }

    /// OpenAI's answer to a request that does not fit the context window.
    pub fn overflow() -> Self {
        let error = json!({ "message": "the request is too long", "code": "context_length_exceeded" });
        Self::http(400, json!({ "error": error }).to_string())
    }

    /// These very bytes as the stream.
    pub fn raw(stream: impl Into<Bytes>) -> Self {
        Self::http(200, stream)
    }

    pub fn http(status: u16, body: impl Into<Bytes>) -> Self {
        Self { raw: Some((status, body.into())), ..Self::default() }
    }

    /// Adds a call after the text and the calls so far.
    pub fn and_call(mut self, name: &str, arguments: Value) -> Self {
        self.reply.calls.push((name.to_owned(), arguments.to_string()));
        self
    }

    /// Thinks first. Protocols that sign thinking send `signature`, which Gemini wants in base64.
    pub fn thinking(mut self, text: &str, signature: &str) -> Self {
        self.reply.thinking = Some((text.to_owned(), signature.to_owned()));
        self
    }

    /// Ends with the finish reason of a reply that reached the output limit.
    pub fn at_output_limit(mut self) -> Self {
        self.reply.is_cut = true;
        self
    }

    /// Reports these token counts, in place of a quarter of the request's bytes and 10.
    pub fn usage(mut self, input: u64, output: u64) -> Self {
        self.reply.usage = Some((input, output));
        self
    }

    pub fn header(mut self, name: &str, value: &str) -> Self {
        self.headers.push((name.to_owned(), value.to_owned()));
        self
    }

    /// Sends the body in HTTP chunks of this many bytes.
    pub fn in_chunks_of(self, bytes: usize) -> Self {
        Self { chunk_bytes: Some(bytes), ..self }
    }

    /// Never ends the body: `bytes` follow it again and again.
    pub fn then_forever(self, bytes: impl Into<Bytes>) -> Self {
        Self { repeated: Some(bytes.into()), ..self }
    }

    /// Sends nothing until `hold` is released. The request counts as arrived before that.
    pub fn held(self, hold: &Hold) -> Self {
        Self { hold: Some(hold.clone()), ..self }
    }

    pub(super) async fn respond(self, request: &Seen) -> Response {
        if let Some(Hold(released)) = &self.hold {
            released.cancelled().await;
        }
        let (status, body) = self.raw.unwrap_or_else(|| (200, render::stream(&self.reply, request).into()));
        let content_type = match (status, request.protocol) {
            (200, Protocol::Ollama) => "application/x-ndjson",
            (200, _) => "text/event-stream",
            _ => "application/json",
        };
        let mut response = Response::builder().status(status);
        for (name, value) in self.headers {
            response = response.header(name, value);
        }
        let chunks: Vec<_> =
            body.chunks(self.chunk_bytes.unwrap_or(usize::MAX)).map(Bytes::copy_from_slice).collect();
        let forever = stream::iter(self.repeated).cycle().then(|bytes| async {
            tokio::time::sleep(REPEAT_EVERY).await;
            bytes
        });
        let body = Body::from_stream(stream::iter(chunks).chain(forever).map(Ok::<_, Infallible>));
        let mut response = response.body(body).unwrap();
        response.headers_mut().entry("content-type").or_insert(content_type.parse().unwrap());
        response
    }
}
