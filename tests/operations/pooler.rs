//! Daemons behind a real PgBouncer in transaction mode.

use std::{
    fs,
    os::unix::{fs::chown, process::CommandExt},
    path::PathBuf,
    process::{Child, Command},
};

use nix::unistd::geteuid;
use sqlx::postgres::PgConnectOptions;

use crate::{
    faults::{
        outside::mark_and_block,
        scene::{Scene, count_events},
    },
    support::*,
};

const NOBODY: u32 = 65534;
/// The first that carries prepared statements from one server connection to another.
const OLDEST: [u32; 2] = [1, 21];

struct Pooler(Child);

impl Drop for Pooler {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

fn program() -> Option<PathBuf> {
    let program = which::which("pgbouncer").or_else(|_| which::which("/usr/sbin/pgbouncer")).ok()?;
    let printed = String::from_utf8(Command::new(&program).arg("--version").output().ok()?.stdout).ok()?;
    let version: Vec<u32> = printed.split([' ', '.']).filter_map(|part| part.parse().ok()).take(2).collect();
    (version[..] >= OLDEST[..]).then_some(program)
}

#[tokio::test]
async fn behind_pgbouncer_tasks_finish_and_a_dead_workers_are_taken_over() {
    let Some(program) = program() else {
        return eprintln!("skipped: there is no PgBouncer 1.21 or newer on the PATH");
    };
    let scene =
        Scene::scripted(vec![write("kept", "kept\n"), shell(&mark_and_block("run")), submit("Done.")]).await;
    let direct: PgConnectOptions = scene.world.database.url.parse().unwrap();
    let host =
        direct.get_socket().map_or(direct.get_host().to_owned(), |socket| socket.display().to_string());
    let (port, user, name) = (direct.get_port(), direct.get_username(), direct.get_database().unwrap());
    let url: url::Url = scene.world.database.url.parse().unwrap();
    let password = url.password().map(|password| format!("password={password}")).unwrap_or_default();
    let dir = scene.world.path("pooler");
    fs::create_dir(&dir).unwrap();
    // Far fewer server connections than the daemons open, so that each serves many of theirs.
    let settings = format!(
        "[databases]\nledger = host={host} port={port} user={user} dbname={name} {password}\n\
         [pgbouncer]\nunix_socket_dir = {}\nlisten_port = 6432\nauth_type = any\n\
         pool_mode = transaction\ndefault_pool_size = 3\nmax_prepared_statements = 200\n",
        dir.display(),
    );
    fs::write(dir.join("pgbouncer.ini"), settings).unwrap();
    let mut pooler = Command::new(program);
    pooler.args(["--quiet", "pgbouncer.ini"]).current_dir(&dir);
    if geteuid().is_root() {
        // It refuses to run as root, and the tests' server may have a socket that only its owner can reach.
        let owner = fs::metadata(&host).map(|socket| std::os::unix::fs::MetadataExt::uid(&socket));
        let uid = owner.ok().filter(|uid| *uid != 0).unwrap_or(NOBODY);
        chown(&dir, Some(uid), None).unwrap();
        pooler.uid(uid).gid(NOBODY);
    }
    let _pooler = Pooler(pooler.spawn().unwrap());
    until("PgBouncer listens", async || dir.join(".s.PGSQL.6432").exists().then_some(())).await;
    let start = |role: &str| {
        let mut serve = scene.serve("a");
        serve.args(["--role", role]).env("LONGHAUL__DATABASE__DIRECT_URL", &scene.world.database.url);
        serve.env(
            "LONGHAUL_DATABASE_URL",
            format!("postgres://{user}@localhost:6432/ledger?host={}", dir.display()),
        );
        Daemon::start(serve, scene.world.dir())
    };

    let (door, mut first) = (start("api").await, start("worker").await);
    let mut tasks = Vec::new();
    for _ in 0..4 {
        tasks.push(door.api.file(scene.checked_task("test -f kept")).await);
    }
    scene.outside.has_marks(4).await;
    first.kill();
    let second = start("worker").await;
    scene.outside.release();

    for task in &tasks {
        assert_eq!(count_events(&door.api, task, "lease_revoked").await, 1);
        assert_eq!(scene.repo.delivered(&door.api.task(task).await, "kept"), "kept\n");
    }
    assert_eq!((scene.outside.marks().len(), scene.turns().len()), (4, 12));
    assert_eq!(second.api.get("/readyz").await.status, 200);
    for log in [door.log(), first.log(), second.log()] {
        assert!(!log.contains("prepared statement") && !log.contains("ERROR"), "{log}");
    }
}
