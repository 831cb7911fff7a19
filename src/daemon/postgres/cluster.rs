//! Creates the cluster's files, and starts its server from whatever state a crash left them in.

use std::{
    fs::{self, File, Permissions, TryLockError},
    io::{self, Seek, Write},
    os::unix::fs::{OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
    process::{Command, ExitStatus, Stdio},
    sync::Arc,
    time::{Duration, Instant},
};

use nix::{
    errno::Errno,
    fcntl::{Flock, FlockArg},
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use sqlx::postgres::{PgConnectOptions, PgSslMode};
use tokio::{net::UnixStream, task::spawn_blocking, time::timeout};
use uuid::Uuid;

use super::{PostgresError, Result, account::Account, at, binaries, process::Process, socket};

pub(super) const ROLE: &str = "longhaul";
pub(super) const DATABASE: &str = "postgres";
const MAX_LOG_BYTES: u64 = 8 << 20;

const POLL: Duration = Duration::from_millis(5);
const LOG_CHECK_INTERVAL: Duration = Duration::from_secs(60);
/// A daemon that was killed a moment ago keeps its lock until the kernel has cleared it away.
const DAEMON_EXIT_TIME: Duration = Duration::from_secs(1);
const SERVER_EXIT_TIME: Duration = Duration::from_secs(60);
/// Enough to replay the largest write-ahead log on a slow disk.
const START_TIME: Duration = Duration::from_secs(10 * 60);

pub(super) struct Cluster {
    dir: PathBuf,
    data: PathBuf,
    /// The folder of the socket.
    sockets: PathBuf,
    binaries: PathBuf,
    account: Account,
    _lock: Flock<File>,
}

impl Cluster {
    pub(super) async fn open(dir: &Path) -> Result<Self> {
        let dir = dir.to_owned();
        spawn_blocking(move || {
            fs::create_dir_all(&dir).map_err(at(&dir))?;
            let dir = dir.canonicalize().map_err(at(&dir))?;
            fs::set_permissions(&dir, Permissions::from_mode(0o711)).map_err(at(&dir))?;
            let lock = lock_out_other_daemons(&dir)?;
            let data = dir.join("data");
            let major = fs::read_to_string(data.join("PG_VERSION")).ok();
            let binaries = binaries::find(major.and_then(|major| major.trim().parse().ok()))?;
            let account = Account::choose(&data, &["postgres", "nobody"])?;
            account.check_reach(&dir, "choose a data folder such as /var/lib/longhaul")?;
            account.check_reach(&binaries, "install PostgreSQL elsewhere, such as in /opt/longhaul/tools")?;
            let sockets = socket::folder(&dir)?;
            Ok(Self { dir, data, sockets, binaries, account, _lock: lock })
        })
        .await?
    }

    /// Creates the cluster and its password, where they are missing.
    pub(super) async fn prepare(self: &Arc<Self>) -> Result<PgConnectOptions> {
        if !tokio::fs::try_exists(&self.data).await.map_err(at(&self.data))? {
            self.create().await?;
        }
        self.on_disk(|cluster| cluster.account.give(&cluster.data)).await?;
        let path = self.dir.join("password");
        let password = match tokio::fs::read_to_string(&path).await {
            Err(error) if error.kind() == io::ErrorKind::NotFound => self.set_password().await?,
            read => read.map_err(at(&path))?,
        };
        Ok(PgConnectOptions::new_without_pgpass()
            .socket(&self.sockets)
            .port(socket::PORT)
            .ssl_mode(PgSslMode::Disable)
            .username(ROLE)
            .password(password.trim())
            .database(DATABASE))
    }

    /// Builds the cluster beside its place, so that `data` is either whole or absent.
    async fn create(self: &Arc<Self>) -> Result<()> {
        let draft = self.dir.join("draft").join(Uuid::new_v4().simple().to_string());
        let mut initdb = self.account.command(&self.binaries.join("initdb"));
        initdb.args(["--encoding=UTF8", "--locale=C", "--auth=reject", "--username", ROLE, "-D"]).arg(&draft);
        initdb.stdin(Stdio::null());
        let place = draft.clone();
        self.on_disk(move |cluster| {
            let drafts = cluster.dir.join("draft");
            // A process of a killed initdb may still be writing to its own draft.
            let _ = fs::remove_dir_all(&drafts);
            remove_if_present(&cluster.dir.join("password"))?;
            fs::create_dir_all(&place).map_err(at(&place))?;
            fs::set_permissions(&drafts, Permissions::from_mode(0o711)).map_err(at(&drafts))?;
            cluster.account.give(&place)
        })
        .await?;
        self.run(initdb, "initdb").await?;
        self.on_disk(move |cluster| {
            let settings = draft.join("postgresql.conf");
            write_synced(File::options().append(true), &settings, include_str!("settings.conf"))?;
            let access = draft.join("pg_hba.conf");
            write_synced(
                File::options().write(true).truncate(true),
                &access,
                "local all all scram-sha-256\n",
            )?;
            cluster.publish(&draft, &cluster.data)?;
            let _ = fs::remove_dir_all(cluster.dir.join("draft"));
            Ok(())
        })
        .await
    }

    /// Single-user mode needs no password, so this also replaces one that was lost.
    async fn set_password(self: &Arc<Self>) -> Result<String> {
        let password = Uuid::new_v4().simple().to_string();
        let statement = format!("ALTER ROLE {ROLE} PASSWORD '{password}'\n");
        let mut single = self.account.command(&self.binaries.join("postgres"));
        single.args(["--single", "-c", "exit_on_error=on", "-D"]).arg(&self.data).arg(DATABASE);
        let input = self.on_disk(move |cluster| {
            let mut input = tempfile::tempfile_in(&cluster.dir).map_err(at(&cluster.dir))?;
            input.write_all(statement.as_bytes()).and_then(|()| input.rewind()).map_err(at(&cluster.dir))?;
            Ok(input)
        });
        single.stdin(input.await?);
        self.run(single, "setting the password").await?;
        self.on_disk(move |cluster| {
            let draft = cluster.dir.join("password.new");
            write_synced(private_file().write(true).truncate(true), &draft, &password)?;
            cluster.publish(&draft, &cluster.dir.join("password"))?;
            Ok(password)
        })
        .await
    }

    /// Starts the server and waits until it takes connections.
    pub(super) async fn serve(self: &Arc<Self>) -> Result<Process> {
        let mut postgres = self.account.command(&self.binaries.join("postgres"));
        postgres.arg("-D").arg(&self.data).arg("-k").arg(format!("\"{}\"", self.sockets.display()));
        // On the command line, these win over any settings file.
        for setting in
            ["listen_addresses=", &format!("port={}", socket::PORT), "fsync=on", "synchronous_commit=on"]
        {
            postgres.args(["-c", setting]);
        }
        postgres.stdin(Stdio::null());
        let mut server = self.launch(postgres).await?;
        let id = server.id().unwrap_or_default().to_string();
        let ready = async {
            loop {
                // As `pg_ctl` does: the first line is the server's pid and the eighth its state.
                let state = tokio::fs::read_to_string(self.data.join("postmaster.pid")).await;
                let lines: Vec<_> = state.iter().flat_map(|state| state.lines()).map(str::trim).collect();
                if lines.first() == Some(&id.as_str()) && lines.get(7) == Some(&"ready") {
                    break;
                }
                tokio::time::sleep(POLL).await;
            }
        };
        let what = tokio::select! {
            _ = server.wait() => "PostgreSQL did not start",
            ready = timeout(START_TIME, ready) => match ready {
                Ok(()) => return Ok(server),
                Err(_) => "PostgreSQL did not become ready",
            },
        };
        Err(self.failure(what.to_owned()).await)
    }

    /// Waits for the server to end, and keeps its log small meanwhile.
    pub(super) async fn watch(self: &Arc<Self>, server: &mut Process) -> io::Result<ExitStatus> {
        loop {
            if let Ok(ended) = timeout(LOG_CHECK_INTERVAL, server.wait()).await {
                return ended;
            }
            if let Err(error) = self.on_disk(Self::open_log).await {
                tracing::warn!(%error, "cannot rotate the log of the embedded PostgreSQL");
            }
        }
    }

    /// Waits for the server's last process, and removes a socket folder that lies elsewhere.
    pub(super) async fn close(self: Arc<Self>) {
        if let Err(error) = self.outlast_old_server().await {
            tracing::warn!(%error, "the embedded PostgreSQL has not stopped");
        } else if !self.sockets.starts_with(&self.dir) {
            let _ = tokio::fs::remove_dir_all(&self.sockets).await;
        }
    }

    async fn run(self: &Arc<Self>, command: Command, what: &str) -> Result<()> {
        let status = self.launch(command).await?.wait().await.map_err(at(&self.binaries))?;
        if status.success() { Ok(()) } else { Err(self.failure(format!("{what} failed ({status})")).await) }
    }

    async fn launch(self: &Arc<Self>, mut command: Command) -> Result<Process> {
        let lock = self.outlast_old_server().await?;
        let command = self.on_disk(move |cluster| {
            cluster.clear_stale_locks(&mut command)?;
            // Every process of the server inherits its output, and with it the lock.
            command.stdout(lock).stderr(cluster.open_log()?);
            Ok(command)
        });
        Process::spawn(command.await?).map_err(at(&self.binaries))
    }

    /// Takes `server.lock`, which is free only when no process of an earlier server is left.
    async fn outlast_old_server(self: &Arc<Self>) -> Result<File> {
        let path = self.dir.join("server.lock");
        let opened = path.clone();
        let open =
            move |_: &Self| private_file().write(true).truncate(true).open(&opened).map_err(at(&opened));
        let lock = self.on_disk(open).await?;
        let (started, mut asked) = (Instant::now(), false);
        while started.elapsed() < SERVER_EXIT_TIME {
            match lock.try_lock() {
                Ok(()) => return Ok(lock),
                Err(TryLockError::Error(error)) => return Err(at(&path)(error)),
                Err(TryLockError::WouldBlock) => asked = asked || self.ask_orphan_to_stop().await.is_some(),
            }
            tokio::time::sleep(POLL).await;
        }
        Err(PostgresError::StillRunning(self.data.clone()))
    }

    /// For a server whose watchdog was killed along with its daemon. The kernel says who listens on the
    /// socket, whereas the pid in a file may be another process's by now.
    async fn ask_orphan_to_stop(&self) -> Option<()> {
        let listener =
            UnixStream::connect(self.sockets.join(socket::NAME)).await.ok()?.peer_cred().ok()?.pid()?;
        (listener > 1).then(|| kill(Pid::from_raw(listener), Signal::SIGINT).ok())?
    }

    fn clear_stale_locks(&self, command: &mut Command) -> Result<()> {
        // The folder is made anew if a cleaner of /tmp took it.
        if !self.sockets.is_dir() {
            fs::create_dir(&self.sockets).map_err(at(&self.sockets))?;
        }
        self.account.give(&self.sockets)?;
        remove_if_present(&self.sockets.join(format!("{}.lock", socket::NAME)))?;
        let path = self.data.join("postmaster.pid");
        let text = fs::read_to_string(&path).unwrap_or_default();
        match text.lines().next().and_then(|line| line.parse::<i32>().ok()).filter(|&pid| pid != 0) {
            // PostgreSQL takes a file with this pid for stale, even if the pid was reused. Unlike removing
            // the file, it leaves the check of shared memory that protects a server started by hand.
            Some(pid) => drop(command.env("PG_GRANDPARENT_PID", pid.unsigned_abs().to_string())),
            None => remove_if_present(&path)?,
        }
        Ok(())
    }

    /// Opens the log to append. A long one moves to `log.old` by copy, since the server keeps it open.
    fn open_log(&self) -> Result<File> {
        let path = self.dir.join("log");
        let log = private_file().append(true).open(&path).map_err(at(&path))?;
        if log.metadata().map_err(at(&path))?.len() > MAX_LOG_BYTES {
            // On a full disk, the room matters more than the copy.
            let _ = fs::copy(&path, self.dir.join("log.old"));
            log.set_len(0).map_err(at(&path))?;
        }
        Ok(log)
    }

    async fn failure(&self, what: String) -> PostgresError {
        let log = self.dir.join("log");
        let bytes = tokio::fs::read(&log).await.unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        let lines: Vec<_> = text.lines().collect();
        PostgresError::Failed { what, log, tail: lines[lines.len().saturating_sub(12)..].join("\n") }
    }

    fn publish(&self, draft: &Path, path: &Path) -> Result<()> {
        fs::rename(draft, path).and_then(|()| File::open(&self.dir)?.sync_all()).map_err(at(path))
    }

    async fn on_disk<T: Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(&Self) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let cluster = Arc::clone(self);
        spawn_blocking(move || work(&cluster)).await?
    }
}

fn lock_out_other_daemons(dir: &Path) -> Result<Flock<File>> {
    let path = dir.join("daemon.lock");
    let started = Instant::now();
    loop {
        let file = private_file().append(true).open(&path).map_err(at(&path))?;
        match Flock::lock(file, FlockArg::LockExclusiveNonblock) {
            Ok(lock) => return Ok(lock),
            Err((_, Errno::EWOULDBLOCK)) if started.elapsed() < DAEMON_EXIT_TIME => std::thread::sleep(POLL),
            Err((_, Errno::EWOULDBLOCK)) => return Err(PostgresError::InUse(dir.to_owned())),
            Err((_, errno)) => return Err(at(&path)(errno.into())),
        }
    }
}

fn private_file() -> fs::OpenOptions {
    let mut options = File::options();
    options.create(true).mode(0o600);
    options
}

fn write_synced(options: &fs::OpenOptions, path: &Path, text: &str) -> Result<()> {
    let mut file = options.open(path).map_err(at(path))?;
    file.write_all(text.as_bytes()).and_then(|()| file.sync_all()).map_err(at(path))
}

fn remove_if_present(path: &Path) -> Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(at(path)(error)),
        _ => Ok(()),
    }
}
