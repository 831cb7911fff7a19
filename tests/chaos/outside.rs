//! The world outside the workspace: a server on loopback that counts what commands do to it.

use std::{collections::HashSet, sync::Arc};

use parking_lot::Mutex;
use tokio::{
    io::{AsyncBufReadExt, AsyncWriteExt, BufReader},
    net::{TcpListener, TcpStream},
};
use tokio_util::task::AbortOnDropHandle;

pub struct Outside {
    pub port: u16,
    state: Arc<Mutex<State>>,
    _serving: AbortOnDropHandle<()>,
}

#[derive(Default)]
struct State {
    effects: Vec<String>,
    barred: HashSet<String>,
    turned_away: usize,
}

/// Shell source that has the effect `name`, and prints `receipt N`: its place among all effects.
pub fn act(port: u16, name: &str) -> String {
    format!(
        "exec 3<>/dev/tcp/127.0.0.1/{port} && echo {name} $LONGHAUL_COMMAND >&3 && read -r n <&3 && echo receipt $n"
    )
}

impl Outside {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (port, state) = (listener.local_addr().unwrap().port(), Arc::<Mutex<State>>::default());
        let shared = state.clone();
        let serving = tokio::spawn(async move {
            loop {
                tokio::spawn(serve(listener.accept().await.unwrap().0, shared.clone()));
            }
        });
        Self { port, state, _serving: AbortOnDropHandle::new(serving) }
    }

    /// The name of each effect, in the order of their receipts.
    pub fn effects(&self) -> Vec<String> {
        self.state.lock().effects.clone()
    }

    pub fn has_had(&self, name: &str) -> bool {
        self.state.lock().effects.iter().any(|effect| effect == name)
    }

    /// What a person must do before saying that a command which may still be running had no effect.
    pub fn bar_unless_it_had(&self, name: &str, invocation: &str) {
        let mut state = self.state.lock();
        if !state.effects.iter().any(|effect| effect == name) {
            state.barred.insert(invocation.to_owned());
        }
    }

    /// The barred commands that did turn up later.
    pub fn turned_away(&self) -> usize {
        self.state.lock().turned_away
    }
}

async fn serve(stream: TcpStream, state: Arc<Mutex<State>>) -> Option<()> {
    let (mut stream, mut line) = (BufReader::new(stream), String::new());
    stream.read_line(&mut line).await.ok()?;
    let (name, invocation) = line.trim().split_once(' ')?;
    let receipt = {
        let mut state = state.lock();
        if state.barred.remove(invocation) {
            state.turned_away += 1;
            return None;
        }
        state.effects.push(name.to_owned());
        state.effects.len() - 1
    };
    stream.write_all(format!("{receipt}\n").as_bytes()).await.ok()
}
