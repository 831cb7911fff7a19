//! A private Postgres, a fake provider and a repository, with daemons that each have a link of their own.

mod cluster;
mod link;

use std::{
    collections::HashMap,
    fs::{self, Permissions},
    os::unix::fs::PermissionsExt,
    path::PathBuf,
};

use nix::sys::signal::{Signal, kill};
use parking_lot::Mutex;
use tempfile::TempDir;
use uuid::Uuid;

use self::cluster::Cluster;
pub use self::{
    cluster::Stop,
    link::{Action, Link, Stage},
};
use crate::support::{ADMIN_TOKEN, Daemon, FakeProvider, Repo, Seen, longhaul, shims_under, until};

/// Takeovers within about a second, so that faults can follow each other closely.
pub const QUICK_TAKEOVER: &str =
    "liveness = { beat = '100ms', timeout = '800ms', grace = '300ms', settle = '600ms' }";

/// Its folder, with all logs, is kept if the test fails.
pub struct Rig {
    pub postgres: Cluster,
    pub provider: FakeProvider,
    pub repo: Repo,
    /// Each daemon has a model key of its own, which tells whose a request is.
    process_by_key: Mutex<HashMap<String, i32>>,
    dir: TempDir,
}

/// A place for one daemon at a time.
pub struct Node {
    /// Names its data folder.
    pub host: &'static str,
    pub link: Link,
}

/// The same for all requests of one daemon, and for no other's.
pub fn key_of(request: &Seen) -> &str {
    request.headers["authorization"].to_str().unwrap().trim_start_matches("Bearer ")
}

impl Rig {
    /// `settings` continues the table `[worker]`, and may go on to other tables.
    pub async fn new(provider: FakeProvider, files: &[(&str, &str)], settings: &str) -> Self {
        let readable = Permissions::from_mode(0o755);
        let dir = tempfile::Builder::new().prefix("longhaul-chaos.").permissions(readable).tempdir().unwrap();
        let settings = format!(
            "[models.main]\nprovider = 'openai'\nmodel = 'fake'\nbase_url = '{}'\napi_key_env = 'MODEL_KEY'\n\
             [worker]\n{settings}\n",
            provider.base_url()
        );
        fs::write(dir.path().join("settings.toml"), settings).unwrap();
        Self {
            postgres: Cluster::create(dir.path().join("postgres")).await,
            provider,
            repo: Repo::create(dir.path().join("repo"), files),
            process_by_key: Mutex::default(),
            dir,
        }
    }

    pub fn node(&self, host: &'static str) -> Node {
        let dir = self.path(&format!("link-{:08x}", fastrand::u32(..)));
        Node { host, link: Link::open(&dir, self.postgres.socket()) }
    }

    pub async fn start(&self, node: &Node) -> Daemon {
        self.start_as(node, "all").await
    }

    pub async fn start_as(&self, node: &Node, role: &str) -> Daemon {
        let key = Uuid::new_v4().to_string();
        let mut command = longhaul(self.dir.path());
        command.args(["serve", "--listen", "127.0.0.1:0", "--config", "settings.toml"]);
        command.args(["--data-dir", node.host, "--role", role, "--database-url", &node.link.url]);
        command.env("LONGHAUL_ADMIN_TOKEN", ADMIN_TOKEN).env("MODEL_KEY", &key);
        let daemon = Daemon::start(command, self.dir.path()).await;
        self.process_by_key.lock().insert(key, daemon.pid().as_raw());
        daemon
    }

    /// The id of the process that made the request.
    pub fn sender(&self, request: &Seen) -> i32 {
        self.process_by_key.lock()[key_of(request)]
    }

    pub fn kill_shims(&self, host: &str) {
        shims_under(&self.path(host)).into_iter().for_each(|shim| _ = kill(shim, Signal::SIGKILL));
    }

    /// What every daemon so far has logged.
    pub fn logs(&self) -> String {
        let files = fs::read_dir(self.dir.path()).unwrap().map(|entry| entry.unwrap().path());
        let logs = files.filter(|file| file.extension().is_some_and(|extension| extension == "log"));
        logs.map(|log| fs::read_to_string(log).unwrap()).collect()
    }

    pub async fn count(&self, query: &'static str) -> i64 {
        sqlx::query_scalar(query).fetch_one(&mut self.postgres.connect().await).await.unwrap()
    }

    /// Waits until `workers` hold their locks, on connections older than `seconds`.
    pub async fn present(&self, workers: i64, seconds: f64) {
        let query = "select count(*) from workers w
                     join pg_locks l on l.locktype = 'advisory' and l.granted and l.objid = w.number::oid
                     join pg_stat_activity a using (pid)
                     where a.xact_start is null and a.backend_start < now() - make_interval(secs => $1)";
        let mut db = self.postgres.connect().await;
        until(&format!("{workers} workers are present"), async || {
            let present: i64 = sqlx::query_scalar(query).bind(seconds).fetch_one(&mut db).await.unwrap();
            (present == workers).then_some(())
        })
        .await;
    }

    /// The leases that were taken from their holders so far.
    pub async fn revoked_leases(&self) -> i64 {
        self.count(
            "select count(*) from (select happened from events union all select happened from unnumbered_events) e
             where happened ->> 'type' = 'lease_revoked'",
        )
        .await
    }

    fn path(&self, name: &str) -> PathBuf {
        self.dir.path().join(name)
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        ["a", "b"].iter().for_each(|host| self.kill_shims(host));
        if std::thread::panicking() {
            self.dir.disable_cleanup(true);
            eprintln!("The logs, the data folders and the database are in {}", self.dir.path().display());
        }
    }
}
