//! The agent's process, and JSON-RPC on its standard streams.

use std::{any::Any, sync::Arc, time::Duration};

use futures::StreamExt;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    sync::mpsc,
    time::{Instant, timeout},
};
use tokio_util::{
    codec::{AnyDelimiterCodec, AnyDelimiterCodecError, FramedRead},
    task::AbortOnDropHandle,
};

use super::Broke;
use crate::{
    domain::{field::is_too_deep, text::headline},
    runtime::{Halt, Journal},
    sandbox::{Pipes, Program, Sandbox},
};

const MAX_LINE_BYTES: usize = 16 << 20;
/// Some agents print a banner.
const MAX_STRAY_LINES: u32 = 20;
const STDERR_BYTES: usize = 1500;
/// How long a process that has ended may take to close its streams.
const LAST_WORDS: Duration = Duration::from_secs(2);
const PULSE: Duration = Duration::from_millis(500);
/// The agent must be told its folder, and only the sandbox knows where it shows that.
const SAY_FOLDER: [&str; 4] = ["sh", "-c", r#"pwd && exec "$@""#, "longhaul"];

pub(super) enum Incoming {
    Answer {
        id: Value,
        result: Result<Value, RpcError>,
    },
    Request {
        id: Value,
        method: String,
        params: Value,
    },
    /// The `update` of a `session/update`.
    Update(Value),
}

#[derive(Debug, Deserialize)]
pub(super) struct RpcError {
    pub(super) code: i64,
    message: String,
    #[serde(default)]
    data: Value,
}

impl std::fmt::Display for RpcError {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let data = if self.data.is_null() { String::new() } else { self.data.to_string() };
        f.write_str(&headline(&format!("{} {data}", self.message.replace('\n', " ")), 600))
    }
}

#[derive(Deserialize)]
struct Frame {
    #[serde(rename = "jsonrpc")]
    _version: String,
    id: Option<Value>,
    method: Option<String>,
    #[serde(default)]
    params: Value,
    #[serde(default)]
    result: Value,
    error: Option<RpcError>,
}

pub(super) struct Link<'a> {
    /// The workspace, as the agent sees it.
    pub(super) folder: String,
    lines: FramedRead<Box<dyn AsyncRead + Send + Unpin>, AnyDelimiterCodec>,
    /// Through a task, so that an agent that does not read blocks nothing.
    outbox: mpsc::UnboundedSender<String>,
    _writer: AbortOnDropHandle<()>,
    stderr: Arc<Mutex<Vec<u8>>>,
    stderr_reader: AbortOnDropHandle<()>,
    life: Box<dyn Any + Send + Sync>,
    journal: &'a dyn Journal,
    patience: Duration,
    last_word: Instant,
    /// How many lines in a row were not JSON-RPC, and the last of them.
    strays: (u32, String),
    last_id: u64,
}

impl<'a> Link<'a> {
    pub(super) async fn start(
        sandbox: &dyn Sandbox,
        program: &Program,
        patience: Duration,
        journal: &'a dyn Journal,
    ) -> Result<Self, Broke> {
        let words = SAY_FOLDER.map(str::to_owned).into_iter().chain(program.words.clone()).collect();
        let program = Program { words, variables: program.variables.clone() };
        let Pipes { mut stdin, stdout, stderr: mut complaints, life } =
            sandbox.connect(program).await.map_err(Halt::from)?;
        let (outbox, mut queue) = mpsc::unbounded_channel::<String>();
        let write = async move {
            while let Some(line) = queue.recv().await
                && stdin.write_all(line.as_bytes()).await.is_ok()
                && stdin.flush().await.is_ok()
            {}
            let _ = stdin.shutdown().await;
        };
        let stderr = Arc::<Mutex<Vec<u8>>>::default();
        let tail = stderr.clone();
        let read = async move {
            let mut chunk = [0; 4096];
            while let Ok(count @ 1..) = complaints.read(&mut chunk).await {
                let mut tail = tail.lock();
                tail.extend(&chunk[..count]);
                let excess = tail.len().saturating_sub(STDERR_BYTES);
                tail.drain(..excess);
            }
        };
        let codec = AnyDelimiterCodec::new_with_max_length(b"\n".to_vec(), Vec::new(), MAX_LINE_BYTES);
        let mut link = Self {
            folder: String::new(),
            lines: FramedRead::new(stdout, codec),
            outbox,
            _writer: AbortOnDropHandle::new(tokio::spawn(write)),
            stderr,
            stderr_reader: AbortOnDropHandle::new(tokio::spawn(read)),
            life,
            journal,
            patience,
            last_word: Instant::now(),
            strays: (0, String::new()),
            last_id: 0,
        };
        link.folder = link.line().await?;
        Ok(link)
    }

    /// Gives the id that the answer will have.
    pub(super) fn request(&mut self, method: &str, params: Value) -> u64 {
        self.last_id += 1;
        self.send(json!({"jsonrpc": "2.0", "id": self.last_id, "method": method, "params": params}));
        self.last_id
    }

    pub(super) fn notify(&mut self, method: &str, params: Value) {
        self.send(json!({"jsonrpc": "2.0", "method": method, "params": params}));
    }

    pub(super) fn answer(&mut self, id: &Value, result: Value) {
        self.send(json!({"jsonrpc": "2.0", "id": id, "result": result}));
    }

    /// For a request that comes outside a turn, or asks for what was not offered.
    pub(super) fn decline(&mut self, id: &Value, method: &str) {
        if method == super::permission::METHOD {
            return self.answer(id, json!({"outcome": {"outcome": "cancelled"}}));
        }
        self.send(
            json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32601, "message": "Method not found"}}),
        );
    }

    /// An agent that is gone shows when its output ends.
    fn send(&mut self, frame: Value) {
        self.last_word = Instant::now();
        let _ = self.outbox.send(format!("{frame}\n"));
    }

    /// Nothing is lost if this is dropped midway.
    pub(super) async fn next(&mut self) -> Result<Incoming, Broke> {
        loop {
            let line = self.line().await?;
            let text = line.trim_start_matches('\u{feff}').trim();
            let frame = serde_json::from_str::<Frame>(text).ok().filter(|frame| !is_too_deep(&frame.params));
            let Some(Frame { id, method, mut params, result, error, .. }) = frame else {
                self.strays = (self.strays.0 + 1, headline(text, 200));
                if self.strays.0 > MAX_STRAY_LINES {
                    return Err(self.broke("wrote something other than ACP"));
                }
                continue;
            };
            (self.last_word, self.strays.0) = (Instant::now(), 0);
            match (id, method) {
                (Some(id), Some(method)) => return Ok(Incoming::Request { id, method, params }),
                (Some(id), None) => {
                    return Ok(Incoming::Answer { id, result: error.map_or(Ok(result), Err) });
                }
                (None, Some(method)) if method == "session/update" => {
                    return Ok(Incoming::Update(
                        params.get_mut("update").map(Value::take).unwrap_or_default(),
                    ));
                }
                (None, _) => {}
            }
        }
    }

    async fn line(&mut self) -> Result<String, Broke> {
        loop {
            // The worker's watchdog would take a long command of the agent's for a hung slice.
            self.journal.show_life();
            match timeout(PULSE, self.lines.next()).await {
                Ok(Some(Ok(line))) => return Ok(String::from_utf8_lossy(&line).into_owned()),
                Ok(Some(Err(AnyDelimiterCodecError::MaxChunkLengthExceeded))) => {
                    return Err(self.broke(&format!("wrote a line of over {MAX_LINE_BYTES} bytes")));
                }
                Ok(None | Some(Err(_))) => {
                    if !self.stderr_reader.is_finished() {
                        let _ = timeout(LAST_WORDS, &mut self.stderr_reader).await;
                    }
                    return Err(self.broke("exited before it had answered"));
                }
                Err(_) if self.last_word.elapsed() >= self.patience => {
                    return Err(
                        self.broke(&format!("was silent for {}", humantime::format_duration(self.patience)))
                    );
                }
                Err(_) => {}
            }
        }
    }

    pub(super) fn broke(&self, what: &str) -> Broke {
        let mut text = format!("{what}.");
        if self.strays.0 > 0 {
            text += &format!(" Its last line was not JSON-RPC: {:?}.", self.strays.1);
        }
        let stderr = String::from_utf8_lossy(&self.stderr.lock()).replace('\0', "");
        if !stderr.trim().is_empty() {
            text += &format!(" Its error output ends:\n{}", stderr.trim());
        }
        Broke::Agent(text)
    }

    /// Ends its input, and after `grace` kills it with all that it started. Returns once they are gone.
    pub(super) async fn close(self, grace: Duration) {
        let Self { lines, outbox, life, _writer, stderr_reader: _reader, .. } = self;
        let mut stdout = lines.into_inner();
        drop(outbox);
        let _ = timeout(grace, tokio::io::copy(&mut stdout, &mut tokio::io::sink())).await;
        drop(life);
        let _ = timeout(LAST_WORDS, tokio::io::copy(&mut stdout, &mut tokio::io::sink())).await;
    }
}
