//! The agent's process: its lines become the connection's messages, and all that can go wrong with them is named.

use std::{any::Any, pin::pin, sync::Arc, time::Duration};

use agent_client_protocol::{Channel, RawJsonRpcMessage, TransportFrame};
use futures::StreamExt;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    sync::{mpsc, oneshot},
    time::{Instant, timeout},
};
use tokio_util::{
    codec::{AnyDelimiterCodec, AnyDelimiterCodecError, FramedRead},
    task::AbortOnDropHandle,
};

use super::Broke;
use crate::{
    domain::{field::is_too_deep, text::headline},
    runtime::Journal,
    sandbox::{Pipes, Program},
    tool::keys::{KEPT_STDERR_BYTES, Keys},
};

const MAX_LINE_BYTES: usize = 16 << 20;
/// Some agents print a banner.
const MAX_STRAY_LINES: u32 = 20;
const SHOWN_STDERR_BYTES: usize = 1500;
/// How long a process that has ended may take to close its streams.
const LAST_WORDS: Duration = Duration::from_secs(2);
const PULSE: Duration = Duration::from_millis(500);

/// The agent must be told its folder, and only the sandbox knows where it shows that.
pub(super) fn saying_its_folder(program: &Program) -> Program {
    let words = ["sh", "-c", r#"pwd && exec "$@""#, "longhaul"].map(str::to_owned);
    Program { words: [&words[..], &program.words].concat(), variables: program.variables.clone() }
}

/// What has been seen of the process.
struct Signs {
    keys: Keys,
    last_word: Instant,
    /// How many lines in a row were not JSON-RPC, and the last of them.
    strays: (u32, String),
    stderr: Vec<u8>,
    /// Why its output is no longer read, unless that has ended.
    fault: Option<String>,
}

pub(super) struct Process<'a> {
    signs: Arc<Mutex<Signs>>,
    reader: AbortOnDropHandle<()>,
    _writer: AbortOnDropHandle<()>,
    stderr_reader: AbortOnDropHandle<()>,
    life: Box<dyn Any + Send + Sync>,
    journal: &'a dyn Journal,
    patience: Duration,
}

impl<'a> Process<'a> {
    /// Joins `pipes` to `wire`, and gives the first line apart. While `inbox` is full nothing is read, as the
    /// connection's own queues have no limit.
    pub(super) fn attach<T: Send + 'static>(
        Pipes { stdin, stdout, stderr, life }: Pipes,
        keys: Keys,
        wire: Channel,
        inbox: mpsc::Sender<T>,
        patience: Duration,
        journal: &'a dyn Journal,
    ) -> (Self, oneshot::Receiver<String>) {
        let signs = Signs {
            keys,
            last_word: Instant::now(),
            strays: (0, String::new()),
            stderr: Vec::new(),
            fault: None,
        };
        let (signs, (outgoing, incoming)) = (Arc::new(Mutex::new(signs)), wire.into_parts());
        let (seen, (first_line, folder)) = (signs.clone(), oneshot::channel());
        let read = async move {
            let codec = AnyDelimiterCodec::new_with_max_length(b"\n".to_vec(), Vec::new(), MAX_LINE_BYTES);
            let (mut lines, mut first_line) = (FramedRead::new(stdout, codec), Some(first_line));
            while inbox.reserve().await.is_ok() {
                let heard = match lines.next().await {
                    Some(Ok(line)) => match (String::from_utf8_lossy(&line), first_line.take()) {
                        (line, Some(first_line)) => Ok(first_line.send(line.into_owned()).ok().and(None)),
                        (line, None) => seen.lock().hear(&line),
                    },
                    Some(Err(AnyDelimiterCodecError::MaxChunkLengthExceeded)) => {
                        Err(format!("wrote a line of over {MAX_LINE_BYTES} bytes"))
                    }
                    None | Some(Err(_)) => break,
                };
                match heard {
                    Ok(Some(message)) => drop(incoming.unbounded_send(TransportFrame::Single(message))),
                    Ok(None) => {}
                    Err(fault) => {
                        seen.lock().fault = Some(fault);
                        break;
                    }
                }
            }
            drop((incoming, inbox, first_line));
            let _ = tokio::io::copy(&mut lines.into_inner(), &mut tokio::io::sink()).await;
        };
        let process = Self {
            reader: AbortOnDropHandle::new(tokio::spawn(read)),
            _writer: AbortOnDropHandle::new(tokio::spawn(write(outgoing, stdin))),
            stderr_reader: AbortOnDropHandle::new(tokio::spawn(keep_tail(stderr, signs.clone()))),
            signs,
            life,
            journal,
            patience,
        };
        (process, folder)
    }

    /// Waits for something of the agent's for as long as it is not silent. None is the end of its output.
    pub(super) async fn expect<T>(&mut self, coming: impl Future<Output = Option<T>>) -> Result<T, Broke> {
        let (mut coming, since) = (pin!(coming), Instant::now());
        loop {
            // The worker's watchdog would take a long command of the agent's for a hung slice.
            self.journal.show_life();
            match timeout(PULSE, &mut coming).await {
                Ok(Some(come)) => return Ok(come),
                Ok(None) => return Err(self.ended().await),
                Err(_) if self.signs.lock().last_word.max(since).elapsed() < self.patience => {}
                Err(_) => {
                    return Err(
                        self.broke(&format!("was silent for {}", humantime::format_duration(self.patience)))
                    );
                }
            }
        }
    }

    async fn ended(&mut self) -> Broke {
        let fault = self.signs.lock().fault.clone();
        if fault.is_none() && !self.stderr_reader.is_finished() {
            let _ = timeout(LAST_WORDS, &mut self.stderr_reader).await;
        }
        self.broke(fault.as_deref().unwrap_or("exited before it had answered"))
    }

    pub(super) fn broke(&self, what: &str) -> Broke {
        let (mut text, signs) = (format!("{what}."), self.signs.lock());
        if signs.strays.0 > 0 {
            text += &format!(" Its last line was not JSON-RPC: {:?}.", signs.strays.1);
        }
        let stderr = signs.keys.last_words(&signs.stderr, SHOWN_STDERR_BYTES);
        if !stderr.is_empty() {
            text += &format!(" Its error output ends:\n{stderr}");
        }
        Broke::Agent(text)
    }

    /// After `grace` kills it with all that it started. Returns once they are gone.
    pub(super) async fn end(mut self, grace: Duration) {
        let has_exited = timeout(grace, &mut self.reader).await.is_ok();
        drop(self.life);
        if !has_exited {
            let _ = timeout(LAST_WORDS, self.reader).await;
        }
    }
}

impl Signs {
    /// None for a stray line that is put up with.
    fn hear(&mut self, line: &str) -> Result<Option<RawJsonRpcMessage>, String> {
        let line = self.keys.hide(line);
        let text = line.trim_start_matches('\u{feff}').trim();
        let value = serde_json::from_str::<Value>(text).ok().filter(|value| !is_too_deep(value));
        let message = value.and_then(|value| serde_json::from_value(value).ok());
        match message {
            Some(_) => (self.last_word, self.strays.0) = (Instant::now(), 0),
            None => self.strays = (self.strays.0 + 1, headline(text, 200)),
        }
        if self.strays.0 > MAX_STRAY_LINES {
            Err("wrote something other than ACP".to_owned())
        } else {
            Ok(message)
        }
    }
}

/// Ends the agent's input when the connection ends. An agent that is gone shows when its output ends.
async fn write(
    mut frames: impl StreamExt<Item = TransportFrame> + Unpin,
    mut stdin: impl AsyncWrite + Unpin,
) {
    while let Some(frame) = frames.next().await {
        let Ok(line) = frame.to_json() else { continue };
        let _ = stdin.write_all((line + "\n").as_bytes()).await;
        let _ = stdin.flush().await;
    }
    let _ = stdin.shutdown().await;
}

async fn keep_tail(mut stderr: impl AsyncRead + Unpin, signs: Arc<Mutex<Signs>>) {
    let mut chunk = [0; 4096];
    while let Ok(count @ 1..) = stderr.read(&mut chunk).await {
        let tail = &mut signs.lock().stderr;
        tail.extend(&chunk[..count]);
        tail.drain(..tail.len().saturating_sub(KEPT_STDERR_BYTES));
    }
}
