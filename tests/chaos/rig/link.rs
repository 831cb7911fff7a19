//! The network between one daemon and Postgres: a proxy on a unix socket that can fail.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{UnixListener, UnixStream, unix},
    sync::watch,
    task::JoinSet,
};
use tokio_util::task::AbortOnDropHandle;

use super::cluster::{SOCKET, url_at};
use crate::support::until;

/// Postgres's ReadyForQuery outside a transaction. It ends the answer to whatever has just committed.
const IDLE: &[u8] = b"Z\0\0\0\x05I";

pub struct Link {
    pub url: String,
    state: Arc<State>,
    _serving: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct State {
    is_partitioned: watch::Sender<bool>,
    cuts: watch::Sender<()>,
    heals: watch::Sender<()>,
    trap: Mutex<Option<Trap>>,
}

/// Acts on the first connection that carries its mark, in either direction.
#[derive(Clone)]
pub struct Trap {
    mark: String,
    action: Action,
    stage: Arc<Mutex<Stage>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Action {
    /// The marked message is held back until the link is healed.
    Delay,
    /// The marked transaction commits, and its connection is cut in place of the answer.
    LoseAnswer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Armed,
    Sprung,
    /// Postgres has ended the marked transaction.
    Answered,
}

impl Trap {
    pub fn stage(&self) -> Stage {
        *self.stage.lock()
    }

    pub async fn reaches(&self, stage: Stage) {
        let what = format!("the trap for {} is {stage:?}", self.mark);
        until(&what, async || (self.stage() >= stage).then_some(())).await;
    }
}

impl Link {
    pub fn open(dir: &Path, server: PathBuf) -> Self {
        std::fs::create_dir(dir).unwrap();
        let listener = UnixListener::bind(dir.join(SOCKET)).unwrap();
        let state = Arc::new(State::default());
        let shared = state.clone();
        let serving = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            loop {
                let (daemon, _) = listener.accept().await.unwrap();
                while connections.try_join_next().is_some() {}
                connections.spawn(carry(shared.clone(), daemon, server.clone()));
            }
        });
        Self { url: url_at(dir), state, _serving: AbortOnDropHandle::new(serving) }
    }

    /// Closes every connection. What was on its way is lost.
    pub fn cut(&self) {
        self.state.cuts.send_replace(());
    }

    /// Nothing passes from now on, not even the closing of a connection, and neither side is told.
    pub fn partition(&self) {
        self.state.is_partitioned.send_replace(true);
    }

    /// What was sent meanwhile arrives late, as TCP has it, unless the link was cut first.
    pub fn heal(&self) {
        self.state.is_partitioned.send_replace(false);
        self.state.heals.send_replace(());
    }

    pub fn trap(&self, mark: &str, action: Action) -> Trap {
        let trap = Trap { mark: mark.to_owned(), action, stage: Arc::new(Mutex::new(Stage::Armed)) };
        *self.state.trap.lock() = Some(trap.clone());
        trap
    }
}

impl State {
    async fn passable(&self) {
        let _ = self.is_partitioned.subscribe().wait_for(|is_partitioned| !is_partitioned).await;
    }

    /// Carries one direction of a connection. `sprung` is shared with the other.
    async fn pump(
        &self,
        mut from: unix::ReadHalf<'_>,
        mut to: unix::WriteHalf<'_>,
        sprung: &Mutex<Option<Trap>>,
    ) -> io::Result<()> {
        let mut buffer = vec![0; 64 << 10];
        loop {
            let length = from.read(&mut buffer).await.unwrap_or(0);
            let bytes = &buffer[..length];
            let is_marked = |trap: &mut Trap| memchr::memmem::find(bytes, trap.mark.as_bytes()).is_some();
            let marked = self.trap.lock().take_if(is_marked);
            if let Some(trap) = marked {
                let mut heals = self.heals.subscribe();
                *trap.stage.lock() = Stage::Sprung;
                if trap.action == Action::Delay {
                    let _ = heals.changed().await;
                }
                *sprung.lock() = Some(trap);
            }
            let answered = sprung.lock().take_if(|_| bytes.ends_with(IDLE));
            if let Some(trap) = answered {
                *trap.stage.lock() = Stage::Answered;
                if trap.action == Action::LoseAnswer {
                    return Ok(());
                }
            }
            self.passable().await;
            if bytes.is_empty() {
                return Ok(());
            }
            to.write_all(bytes).await?;
        }
    }
}

async fn carry(state: Arc<State>, mut daemon: UnixStream, server: PathBuf) -> io::Result<()> {
    let mut cuts = state.cuts.subscribe();
    let carrying = async {
        state.passable().await;
        let mut server = UnixStream::connect(server).await?;
        let ((from_daemon, to_daemon), (from_server, to_server)) = (daemon.split(), server.split());
        let sprung = Mutex::default();
        tokio::select! {
            ended = state.pump(from_daemon, to_server, &sprung) => ended,
            ended = state.pump(from_server, to_daemon, &sprung) => ended,
        }
    };
    tokio::select! {
        biased;
        _ = cuts.changed() => Ok(()),
        ended = carrying => ended,
    }
}
