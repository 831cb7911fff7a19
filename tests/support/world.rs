//! One test's surroundings: a database, a folder, a fake provider, and daemons on them.

use std::{
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Command,
    time::{Duration, Instant},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use tempfile::TempDir;

use super::{
    ADMIN_TOKEN, Answer, Daemon, FakeProvider, Repo, invariants, longhaul,
    postgres::{Database, blocking},
};

/// Only a failing test waits this long.
pub(super) const PATIENCE: Duration = Duration::from_secs(120);

/// Asks until there is an answer.
pub async fn until<T>(what: &str, mut ask: impl AsyncFnMut() -> Option<T>) -> T {
    let started = Instant::now();
    loop {
        if let Some(answer) = ask().await {
            return answer;
        }
        assert!(started.elapsed() < PATIENCE, "gave up waiting until {what}");
        tokio::time::sleep(
            (started.elapsed() / 10).clamp(Duration::from_millis(10), Duration::from_millis(100)),
        )
        .await;
    }
}

/// The shims that are running a command for a data folder in `dir`.
pub fn shims_under(dir: &Path) -> Vec<Pid> {
    let mark = format!("longhaul\0__shim\0{}/", dir.display());
    let processes = fs::read_dir("/proc").unwrap().flatten();
    let ours = processes.filter(|process| {
        fs::read(process.path().join("cmdline")).is_ok_and(|line| line.starts_with(mark.as_bytes()))
    });
    ours.filter_map(|process| process.file_name().to_str()?.parse().ok()).map(Pid::from_raw).collect()
}

/// When dropped, it checks the ledger's invariants and that the provider rejected no request.
pub struct World {
    pub provider: FakeProvider,
    pub database: Database,
    dir: TempDir,
}

impl World {
    /// A model that gives these answers in turn, in every session.
    pub async fn scripted(answers: Vec<Answer>) -> Self {
        Self::new(FakeProvider::scripted(answers)).await
    }

    pub async fn new(provider: FakeProvider) -> Self {
        let dir = tempfile::Builder::new()
            .prefix("longhaul-test.")
            .permissions(Permissions::from_mode(0o755))
            .tempdir();
        let world = Self { provider, database: Database::create().await, dir: dir.unwrap() };
        world.configure("");
        world
    }

    /// Sets the settings of daemons started from now on. `more` continues the table `[agents.default]`,
    /// and may go on to other tables.
    pub fn configure(&self, more: &str) -> &Self {
        let base_url = self.provider.base_url();
        // In a slow run, the extraction's request would come in among those that a test counts.
        let memory = if more.contains("extract") { "" } else { "memory.extract = false\n" };
        let settings = format!(
            "[models.main]\nprovider = 'openai'\nmodel = 'fake'\nbase_url = '{base_url}'\n\
             backoff_min = '5ms'\nbackoff_max = '20ms'\n\n[agents.default]\nmodel = 'main'\n{memory}{more}\n"
        );
        fs::write(self.path("settings.toml"), settings).unwrap();
        self
    }

    /// As `configure`, with a line for the table `[models.main]`.
    pub fn configure_model(&self, line: &str, more: &str) -> &Self {
        let path = self.configure(more).path("settings.toml");
        let settings = fs::read_to_string(&path).unwrap();
        fs::write(path, settings.replacen("backoff_min", &format!("{line}\nbackoff_min"), 1)).unwrap();
        self
    }

    pub fn with_window(&self, tokens: usize, more: &str) -> &Self {
        self.configure_model(&format!("context_window = {tokens}"), more)
    }

    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir().join(name)
    }

    pub fn repo(&self, files: &[(&str, &str)]) -> Repo {
        Repo::create(self.path("repo"), files)
    }

    /// The command for a daemon on this database whose data folder is named `host`.
    pub fn serve(&self, host: &str) -> Command {
        self.serve_at(host, "127.0.0.1:0")
    }

    fn serve_at(&self, host: &str, address: &str) -> Command {
        let mut command = longhaul(self.dir());
        command.args(["serve", "--listen", address, "--config", "settings.toml", "--data-dir", host]);
        command.env("LONGHAUL_DATABASE_URL", &self.database.url).env("LONGHAUL_ADMIN_TOKEN", ADMIN_TOKEN);
        command
    }

    pub async fn daemon(&self) -> Daemon {
        self.daemon_on("host-a").await
    }

    pub async fn daemon_on(&self, host: &str) -> Daemon {
        Daemon::start(self.serve(host), self.dir()).await
    }

    /// One that takes the place of the daemon that had this URL.
    pub async fn daemon_at(&self, url: &str) -> Daemon {
        Daemon::start(self.serve_at("host-a", url.trim_start_matches("http://")), self.dir()).await
    }

    /// The shims of this world's hosts that are running a command.
    pub fn shims(&self) -> Vec<Pid> {
        shims_under(self.dir())
    }

    /// Ends every command of this world without a result, as a reboot does.
    pub fn kill_shims(&self) {
        for shim in self.shims() {
            let _ = kill(shim, Signal::SIGKILL);
        }
    }
}

impl Drop for World {
    fn drop(&mut self) {
        self.kill_shims();
        if !std::thread::panicking() {
            self.provider.assert_none_rejected();
            let broken = blocking(async {
                let mut db = self.database.connect().await;
                let has_ledger = sqlx::query_scalar("select to_regclass('tasks') is not null")
                    .fetch_one(&mut db)
                    .await
                    .unwrap();
                if has_ledger { invariants::violations(&mut db).await } else { Vec::new() }
            });
            assert_eq!(broken, [""; 0], "the ledger's invariants are broken");
        }
    }
}
