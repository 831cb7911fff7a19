//! The stand-in model as a server of the Chat Completions protocol, on loopback.

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use anyhow::Result;
use axum::{
    Router, body::Bytes, extract::State, http::header::CONTENT_TYPE, response::IntoResponse, routing::post,
};
use serde_json::json;
use tokio::net::TcpSocket;
use tokio_util::task::AbortOnDropHandle;

use super::stand_ins::{LAST_WORD, SEARCH, STEP_BYTES, search_arguments, text};
use crate::model::estimate::tokens;

pub(super) struct Provider {
    pub(super) url: String,
    script: Arc<Script>,
    _server: AbortOnDropHandle<std::io::Result<()>>,
}

#[derive(Default)]
struct Script {
    turns: usize,
    delay: Duration,
    open: AtomicUsize,
    most_open: AtomicUsize,
}

impl Provider {
    pub(super) fn start(turns: usize, delay: Duration) -> Result<Self> {
        crate::daemon::allow_more_open_files();
        let socket = TcpSocket::new_v4()?;
        socket.bind(([127, 0, 0, 1], 0).into())?;
        let listener = socket.listen(4096)?;
        let url = format!("http://{}/v1", listener.local_addr()?);
        let script = Arc::new(Script { turns, delay, ..Script::default() });
        let router = Router::new().route("/v1/chat/completions", post(reply)).with_state(script.clone());
        Ok(Self {
            url,
            script,
            _server: AbortOnDropHandle::new(tokio::spawn(axum::serve(listener, router).into_future())),
        })
    }

    pub(super) fn most_requests_at_once(&self) -> usize {
        self.script.most_open.load(Relaxed)
    }
}

/// It shares the cores with what is measured, so it counts the earlier replies without parsing the request.
async fn reply(State(script): State<Arc<Script>>, request: Bytes) -> impl IntoResponse {
    script.most_open.fetch_max(script.open.fetch_add(1, Relaxed) + 1, Relaxed);
    if !script.delay.is_zero() {
        tokio::time::sleep(script.delay).await;
    }
    script.open.fetch_sub(1, Relaxed);
    let turn = memchr::memmem::find_iter(&request, br#""role":"assistant""#).count();
    let (delta, reason) = if turn < script.turns {
        let function = json!({"name": SEARCH, "arguments": search_arguments(turn).to_string()});
        let call =
            json!({"index": 0, "id": format!("call_{turn}"), "type": "function", "function": function});
        (json!({"role": "assistant", "content": text(2 * turn), "tool_calls": [call]}), "tool_calls")
    } else {
        (json!({"role": "assistant", "content": LAST_WORD}), "stop")
    };
    let (input, output) = (tokens(request.len()), tokens(STEP_BYTES));
    let chunk = json!({
        "id": "reply", "object": "chat.completion.chunk", "model": "stand-in",
        "choices": [{"index": 0, "delta": delta, "finish_reason": reason}],
        "usage": {"prompt_tokens": input, "completion_tokens": output, "total_tokens": input + output},
    });
    ([(CONTENT_TYPE, "text/event-stream")], format!("data: {chunk}\n\ndata: [DONE]\n\n"))
}
