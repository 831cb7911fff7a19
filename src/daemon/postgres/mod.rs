//! The private PostgreSQL cluster that the daemon runs when it is given no database.
//!
//! ```text
//! data/         the cluster                                         cluster.rs
//! socket/       its unix socket, or a link to a shorter path        socket.rs
//! password      of the role `longhaul`
//! log           what the server says
//! daemon.lock   held by the daemon
//! server.lock   held by every process of the server                 process.rs
//! ```

mod account;
mod archive;
mod binaries;
mod cluster;
mod process;
mod socket;
#[cfg(test)]
mod tests;

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use sqlx::{Connection, PgConnection, postgres::PgConnectOptions};
use tokio::{sync::watch, task::JoinHandle};
use tokio_util::sync::{CancellationToken, DropGuard};

pub(crate) use self::{
    archive::{dump, load},
    binaries::find as find_binaries,
};
use self::{cluster::Cluster, process::Process};
use crate::domain::text::headline;

const FIRST_RESTART_DELAY: Duration = Duration::from_millis(100);
const LONGEST_RESTART_DELAY: Duration = Duration::from_secs(10);

type Result<T, E = PostgresError> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub(crate) enum PostgresError {
    #[error("{wanted} is not installed. Set LONGHAUL_DATABASE_URL, or install it with:\n  {install}")]
    NotInstalled { wanted: String, install: String },
    #[error("LONGHAUL_PG_BIN is {}, which does not hold `postgres` and `initdb` of {wanted}", .folder.display())]
    WrongBinaries { folder: PathBuf, wanted: String },
    #[error("another longhaul daemon is using {}; stop it, or choose another --data-dir", .0.display())]
    InUse(PathBuf),
    #[error("PostgreSQL does not run as root, and this system has no user `postgres` or `nobody`; add one")]
    NoAccount,
    #[error(
        "PostgreSQL does not run as root, and the user `{user}` cannot enter {} to reach {}; {remedy}",
        .closed.display(), .wanted.display()
    )]
    Unreachable { user: String, closed: PathBuf, wanted: PathBuf, remedy: &'static str },
    #[error("processes of an earlier PostgreSQL server still use {}; end them and try again", .0.display())]
    StillRunning(PathBuf),
    #[error("{what}. The end of {}:\n{tail}", .log.display())]
    Failed { what: String, log: PathBuf, tail: String },
    #[error("cannot connect to the embedded PostgreSQL: {0}")]
    Connect(#[from] sqlx::Error),
    #[error("{}: {error}", .path.display())]
    Io { path: PathBuf, error: io::Error },
    #[error(transparent)]
    Interrupted(#[from] tokio::task::JoinError),
}

impl PostgresError {
    /// One line, for a client that was refused.
    fn cause(&self) -> String {
        let whole = self.to_string();
        // After a PANIC, each client that tries to connect adds a FATAL that says less.
        let fatal = ["PANIC:", "FATAL:"]
            .iter()
            .find_map(|level| whole.lines().rev().find_map(|line| line.split_once(level)));
        headline(fatal.map_or(&whole, |(_, message)| message), 300)
    }
}

/// For `map_err`: names the path in an I/O error.
fn at(path: &Path) -> impl FnOnce(io::Error) -> PostgresError {
    move |error| PostgresError::Io { path: path.to_owned(), error }
}

/// A running cluster. Dropping it stops the server without waiting.
pub(crate) struct Embedded {
    options: PgConnectOptions,
    supervisor: JoinHandle<()>,
    trouble: watch::Receiver<Option<String>>,
    stop: DropGuard,
}

impl Embedded {
    /// Starts the cluster in `dir`, and creates it first if there is none.
    pub(crate) async fn start(dir: &Path) -> Result<Self> {
        let cluster = Arc::new(Cluster::open(dir).await?);
        let options = cluster.prepare().await?;
        let server = cluster.serve().await?;
        PgConnection::connect_with(&options).await?.close().await?;
        let stop = CancellationToken::new();
        let (report, trouble) = watch::channel(None);
        let supervisor = tokio::spawn(supervise(cluster, server, report, stop.clone()));
        Ok(Self { options, supervisor, trouble, stop: stop.drop_guard() })
    }

    /// They stay valid when the server is restarted.
    pub(crate) fn options(&self) -> PgConnectOptions {
        self.options.clone()
    }

    /// Why the server cannot be started again, for as long as it cannot.
    pub(crate) fn trouble(&self) -> watch::Receiver<Option<String>> {
        self.trouble.clone()
    }

    /// Shuts the server down, ending any open connections, and waits until the folder is free.
    pub(crate) async fn stop(self) {
        drop(self.stop);
        if let Err(error) = self.supervisor.await {
            tracing::error!(%error, "the supervisor of the embedded PostgreSQL failed");
        }
    }
}

async fn supervise(
    cluster: Arc<Cluster>,
    mut server: Process,
    trouble: watch::Sender<Option<String>>,
    stop: CancellationToken,
) {
    while let Some(status) = stop.run_until_cancelled(cluster.watch(&mut server)).await {
        tracing::error!(?status, "the embedded PostgreSQL stopped; starting it again");
        match stop.run_until_cancelled(restart(&cluster, &trouble)).await {
            Some(restarted) => server = restarted,
            None => break,
        }
    }
    server.stop().await;
    cluster.close().await;
}

async fn restart(cluster: &Arc<Cluster>, trouble: &watch::Sender<Option<String>>) -> Process {
    let mut delay = FIRST_RESTART_DELAY;
    loop {
        tokio::time::sleep(delay).await;
        let served = cluster.serve().await;
        trouble.send_replace(served.as_ref().err().map(PostgresError::cause));
        match served {
            Ok(server) => return server,
            Err(error) => tracing::error!(%error, "cannot restart the embedded PostgreSQL"),
        }
        delay = LONGEST_RESTART_DELAY.min(delay * 2);
    }
}
