//! A way from one program in a sandbox to the daemon that needs no network.
//!
//! The daemon listens on a Unix socket among its records. The program starts `longhaul __dial`, which gives
//! the token and then joins its standard streams to that socket. Bubblewrap mounts the socket. A container's
//! mounts are fixed, so there the relay passes connections on.

use std::{
    env,
    fs::{self, File, Permissions},
    io::{self, Read, Write},
    net::Shutdown,
    os::{
        fd::AsRawFd,
        unix::{fs::PermissionsExt, net},
    },
    path::{Path, PathBuf},
    process::ExitCode,
    thread,
};

use sha2::{Digest, Sha256};
use tempfile::TempDir;
use tokio::{
    io::AsyncReadExt,
    net::{UnixListener, UnixStream},
};
use uuid::Uuid;

use super::{Program, kit::Kit, record};

/// Where a confined program sees the socket.
pub(super) const SOCKET: &str = "/.longhaul/socket";
const NAME: &str = "socket";
const TOKEN_VARIABLE: &str = "LONGHAUL_DIAL_TOKEN";

/// It ends, with its token, when it is dropped.
pub(crate) struct Backchannel {
    /// What the program runs to get a connection on that process's standard streams.
    pub(crate) dial: Program,
    listener: UnixListener,
    token: String,
    folder: TempDir,
    /// Keeps the folder from being taken for what a crash left.
    _lock: File,
}

impl Backchannel {
    pub(super) fn listen(records: &Path) -> io::Result<Self> {
        let folder = record::scratch(records)?;
        let lock = File::open(folder.path())?;
        lock.lock()?;
        let (listener, token) = (UnixListener::bind(short_path(&lock))?, Uuid::new_v4().simple().to_string());
        let dial =
            Program { words: Vec::new(), variables: [(TOKEN_VARIABLE.to_owned(), token.clone())].into() };
        Ok(Self { dial, listener, token, folder, _lock: lock })
    }

    pub(super) fn socket(&self) -> PathBuf {
        self.folder.path().join(NAME)
    }

    /// The paths are those that the program sees.
    pub(super) fn dial_with(&mut self, kit: &Kit, kit_path: &str, socket: &str) {
        self.dial.words = kit.command(kit_path, ["__dial", socket]);
    }

    /// The next caller. It is admitted apart from this, so that one who says nothing holds up no other.
    pub(crate) async fn accept(&self) -> io::Result<impl Future<Output = Option<UnixStream>> + use<>> {
        let (mut stream, _) = self.listener.accept().await?;
        let (wanted, mut given) = (Sha256::digest(&self.token), vec![0; self.token.len()]);
        Ok(async move {
            stream.read_exact(&mut given).await.ok()?;
            (Sha256::digest(given) == wanted).then_some(stream)
        })
    }
}

/// A socket's address holds only 107 bytes, and the data folder's path may be longer.
fn short_path(folder: &File) -> String {
    format!("/proc/self/fd/{}/{NAME}", folder.as_raw_fd())
}

/// `longhaul __dial SOCKET`.
pub(crate) fn run_dial(socket: &Path) -> ExitCode {
    let dialled = dial(socket);
    if let Err(error) = &dialled {
        let _ = writeln!(io::stderr(), "longhaul: the daemon cannot be reached: {error}");
    }
    dialled.map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}

fn dial(socket: &Path) -> io::Result<()> {
    let folder = File::open(socket.parent().unwrap_or(socket))?;
    let mut daemon = net::UnixStream::connect(short_path(&folder))?;
    daemon.write_all(env::var(TOKEN_VARIABLE).unwrap_or_default().as_bytes())?;
    pour_into(daemon.try_clone()?, io::stdin());
    pour(&mut daemon, &mut io::stdout())
}

/// In a container, as root. The socket of an earlier program may still be there.
pub(super) fn listen_inside() -> io::Result<net::UnixListener> {
    record::if_present(fs::remove_file(SOCKET))?;
    let listener = net::UnixListener::bind(SOCKET)?;
    fs::set_permissions(SOCKET, Permissions::from_mode(0o666)).map(|()| listener)
}

/// Returns when the daemon has gone.
pub(super) fn forward(listener: &net::UnixListener, socket: &Path) -> io::Result<()> {
    loop {
        let (caller, daemon) = (listener.accept()?.0, net::UnixStream::connect(socket)?);
        pour_into(daemon.try_clone()?, caller.try_clone()?);
        pour_into(caller, daemon);
    }
}

fn pour_into(mut to: net::UnixStream, mut from: impl Read + Send + 'static) {
    thread::spawn(move || {
        let _ = pour(&mut from, &mut to);
        to.shutdown(Shutdown::Write)
    });
}

/// Given the concrete types, `copy` would use `splice`, which keeps a pipe locked while it waits for a socket.
fn pour(from: &mut dyn Read, to: &mut dyn Write) -> io::Result<()> {
    io::copy(from, to).map(drop)
}
