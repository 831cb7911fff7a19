//! Scenarios with real servers, and with daemons that are copies of this test program.

use std::{
    fs::{self, Permissions},
    os::unix::fs::{MetadataExt, PermissionsExt, symlink},
    process::Stdio,
};

use nix::{
    sys::signal::{Signal, kill, killpg},
    unistd::{Pid, geteuid},
};
use tempfile::TempDir;
use tokio::{
    io::{AsyncBufReadExt, BufReader},
    process::{Child, Command},
};

use super::{account::Account, *};

const DIR_VARIABLE: &str = "LONGHAUL_TEST_CLUSTER";

fn place() -> (TempDir, PathBuf) {
    let temp = TempDir::new().unwrap();
    fs::set_permissions(temp.path(), Permissions::from_mode(0o711)).unwrap();
    let dir = temp.path().join("l'été, là");
    (temp, dir)
}

async fn until(what: &str, condition: impl AsyncFn() -> bool) {
    let wait = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), wait).await.expect(what);
}

async fn ask(options: &PgConnectOptions, sql: &'static str) -> sqlx::Result<Option<String>> {
    sqlx::query_scalar(sql).fetch_optional(&mut PgConnection::connect_with(options).await?).await
}

async fn remember(postgres: &Embedded) {
    ask(&postgres.options(), "CREATE TABLE notes AS SELECT 'gardé' AS note").await.unwrap();
}

async fn remembers(postgres: &Embedded) -> bool {
    ask(&postgres.options(), "SELECT note FROM notes")
        .await
        .is_ok_and(|note| note.as_deref() == Some("gardé"))
}

async fn assert_starts_with_its_data(dir: &Path) {
    let dir = dir.to_owned();
    let postgres = tokio::spawn(async move { Embedded::start(&dir).await }).await.unwrap().unwrap();
    assert!(remembers(&postgres).await);
    tokio::spawn(postgres.stop()).await.unwrap();
}

fn server_pid(dir: &Path) -> Pid {
    Pid::from_raw(
        fs::read_to_string(dir.join("data/postmaster.pid")).unwrap().lines().next().unwrap().parse().unwrap(),
    )
}

/// The watchdog leads the server's process group.
fn server_group(dir: &Path) -> Pid {
    nix::unistd::getpgid(Some(server_pid(dir))).unwrap()
}

/// Not a test: the daemon of the tests that kill one. It ends when its input closes.
#[tokio::test]
#[ignore = "run by other tests"]
async fn daemon() {
    let Some(dir) = std::env::var_os(DIR_VARIABLE) else { return };
    let postgres = Embedded::start(Path::new(&dir)).await.unwrap();
    remember(&postgres).await;
    println!("serving");
    let _ = tokio::task::spawn_blocking(|| std::io::stdin().read_line(&mut String::new())).await;
    postgres.stop().await;
}

fn spawn_daemon(dir: &Path) -> Child {
    Command::new(std::env::current_exe().unwrap())
        .args(["--ignored", "--exact", "--nocapture", "daemon::postgres::tests::daemon"])
        .env(DIR_VARIABLE, dir)
        .env("LC_ALL", "xx_XX.ISO-8859-1")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .process_group(0)
        .spawn()
        .unwrap()
}

async fn serving_daemon(dir: &Path) -> Child {
    let mut daemon = spawn_daemon(dir);
    let mut lines = BufReader::new(daemon.stdout.as_mut().unwrap()).lines();
    while !lines.next_line().await.unwrap().expect("the daemon serves").ends_with("serving") {}
    daemon
}

#[tokio::test]
async fn a_cluster_is_private_and_durable_and_has_one_daemon() {
    let (_temp, dir) = place();
    let postgres = Embedded::start(&dir).await.unwrap();
    remember(&postgres).await;

    let settings = "SELECT string_agg(name || '=' || setting, ' ' ORDER BY name) FROM pg_settings \
                    WHERE name IN ('fsync', 'listen_addresses', 'server_encoding')";
    let settings = ask(&postgres.options(), settings).await.unwrap().unwrap();
    assert_eq!(settings, "fsync=on listen_addresses= server_encoding=UTF8");
    let intruder = ask(&postgres.options().password("wrong"), "SELECT ''").await.unwrap_err();
    assert!(intruder.to_string().contains("password authentication failed"), "{intruder}");
    let modes =
        ["password", "log", "data", "socket"].map(|name| dir.join(name).metadata().unwrap().mode() & 0o777);
    assert_eq!(modes, [0o600, 0o600, 0o700, 0o700]);
    assert!(matches!(Embedded::start(&dir).await, Err(PostgresError::InUse(_))));
    assert!(remembers(&postgres).await);

    postgres.stop().await;
    assert!(!dir.join("data/postmaster.pid").exists());
    assert_starts_with_its_data(&dir).await;
    fs::remove_file(dir.join("password")).unwrap();
    assert_starts_with_its_data(&dir).await;
}

#[tokio::test]
async fn a_killed_server_is_restarted_once_its_backends_are_gone() {
    let (_temp, dir) = place();
    let postgres = Embedded::start(&dir).await.unwrap();
    remember(&postgres).await;
    let mut session = PgConnection::connect_with(&postgres.options()).await.unwrap();
    let backend: i32 = sqlx::query_scalar("SELECT pg_backend_pid()").fetch_one(&mut session).await.unwrap();
    let first = server_pid(&dir);

    kill(Pid::from_raw(backend), Signal::SIGSTOP).unwrap();
    kill(first, Signal::SIGKILL).unwrap();
    until("the server is gone", async || kill(first, None).is_err()).await;
    let lock = fs::File::open(dir.join("server.lock")).unwrap();
    assert!(lock.try_lock().is_err(), "the old backend holds the lock");
    kill(Pid::from_raw(backend), Signal::SIGCONT).unwrap();

    until("the server is back", async || remembers(&postgres).await).await;
    postgres.stop().await;
}

#[tokio::test]
async fn kill_9_of_the_daemon_stops_the_server_which_is_outside_its_group() {
    let (_temp, dir) = place();
    let mut daemon = serving_daemon(&dir).await;
    assert_ne!(server_group(&dir).as_raw().cast_unsigned(), daemon.id().unwrap(), "Ctrl-C would reach it");

    daemon.kill().await.unwrap();

    until("a clean shutdown", async || !dir.join("data/postmaster.pid").exists()).await;
    assert_starts_with_its_data(&dir).await;
}

#[tokio::test]
async fn kill_9_of_everything_is_survived_though_the_pid_was_reused() {
    let (_temp, dir) = place();
    let mut daemon = serving_daemon(&dir).await;
    let (server, group) = (server_pid(&dir), server_group(&dir));
    kill(Pid::from_raw(daemon.id().unwrap().cast_signed()), Signal::SIGSTOP).unwrap();
    killpg(group, Signal::SIGKILL).unwrap();
    daemon.kill().await.unwrap();

    let mut bystander = Account::choose(&dir.join("data"), &[]).unwrap().command(Path::new("/bin/cat"));
    let mut bystander = bystander.stdin(Stdio::piped()).spawn().unwrap();
    for file in [dir.join("data/postmaster.pid"), dir.join("socket/.s.PGSQL.5432.lock")] {
        let text = fs::read_to_string(&file).unwrap();
        fs::write(file, text.replacen(&server.to_string(), &bystander.id().to_string(), 1)).unwrap();
    }
    assert_starts_with_its_data(&dir).await;
    assert!(bystander.wait().unwrap().success(), "it got no signal");

    // A power cut can leave this.
    fs::write(dir.join("data/postmaster.pid"), "").unwrap();
    assert_starts_with_its_data(&dir).await;
}

#[tokio::test]
async fn an_orphan_under_a_long_path_is_stopped_and_replaced() {
    let (_temp, dir) = place();
    let dir = dir.join("long ".repeat(30));
    let mut daemon = serving_daemon(&dir).await;
    let sockets = dir.join("socket").read_link().unwrap();

    kill(server_group(&dir), Signal::SIGKILL).unwrap();
    daemon.kill().await.unwrap();

    assert_starts_with_its_data(&dir).await;
    assert!(!sockets.exists());
    assert_starts_with_its_data(&dir).await;
}

#[tokio::test]
async fn a_daemon_killed_during_initdb_leaves_nothing_in_the_way() {
    let (_temp, dir) = place();
    let mut daemon = spawn_daemon(&dir);
    let drafts = || fs::read_dir(dir.join("draft")).into_iter().flatten().flatten().map(|draft| draft.path());
    until("initdb is under way", async || drafts().any(|draft| draft.join("global/pg_control").exists()))
        .await;
    daemon.kill().await.unwrap();
    // Asked to stop, initdb removes its work. Killed as well, it would leave this.
    fs::create_dir_all(dir.join("draft/killed/base")).unwrap();
    assert!(!dir.join("data").exists());

    let postgres = Embedded::start(&dir).await.unwrap();

    remember(&postgres).await;
    assert!(!dir.join("draft").exists());
    postgres.stop().await;
}

#[tokio::test]
async fn a_server_that_cannot_start_is_explained_by_its_log() {
    let (_temp, dir) = place();
    Embedded::start(&dir).await.unwrap().stop().await;
    fs::write(dir.join("data/postgresql.conf"), "shared_bufers = 1GB\n").unwrap();

    let error = Embedded::start(&dir).await.err().unwrap().to_string();

    assert!(error.contains("did not start") && error.contains("shared_bufers"), "{error}");
}

#[tokio::test]
async fn only_root_needs_another_account_and_a_folder_that_it_can_reach() {
    let (temp, dir) = place();
    fs::set_permissions(temp.path(), Permissions::from_mode(0o700)).unwrap();
    if !geteuid().is_root() {
        return Embedded::start(&dir).await.unwrap().stop().await;
    }
    let error = Embedded::start(&dir).await.err().unwrap();
    assert!(matches!(&error, PostgresError::Unreachable { closed, .. } if closed == temp.path()), "{error}");
    assert!(matches!(Account::choose(&dir, &["no-such-user"]), Err(PostgresError::NoAccount)));

    fs::set_permissions(temp.path(), Permissions::from_mode(0o711)).unwrap();
    let postgres = Embedded::start(&dir).await.unwrap();
    remember(&postgres).await;
    postgres.stop().await;
    // As on a system with no user `postgres`.
    Account::choose(&dir, &["no-such-user", "nobody"]).unwrap().give(&dir.join("data")).unwrap();
    assert_starts_with_its_data(&dir).await;
    assert_ne!(dir.join("data/PG_VERSION").metadata().unwrap().uid(), 0);
}

#[test]
fn binaries_are_found_through_links_and_by_version() {
    let temp = TempDir::new().unwrap();
    let real = find_binaries(None).unwrap();
    let (linked, lone) = (temp.path().join("linked"), temp.path().join("lone"));
    for folder in [&linked, &lone] {
        fs::create_dir(folder).unwrap();
    }
    symlink(real.join("postgres"), linked.join("postgres")).unwrap();
    fs::copy(real.join("postgres"), lone.join("postgres")).unwrap();

    assert_eq!(binaries::choose(None, vec![lone.clone(), linked.clone()], None).unwrap(), real);
    assert!(matches!(
        binaries::choose(Some(lone), vec![real], None),
        Err(PostgresError::WrongBinaries { .. })
    ));
    let error = binaries::choose(None, vec![linked], Some(99)).unwrap_err().to_string();
    assert!(error.starts_with("PostgreSQL 99, which made this data folder, is not installed"), "{error}");
}

#[cfg(target_os = "linux")]
#[test]
fn the_install_line_fits_the_system() {
    let systems = [
        ("ID=debian\nVERSION_ID=\"12\"", None, "apt-get install -y postgresql"),
        ("ID=debian\nVERSION_ID=\"13\"", Some(15), "apt-get install -y postgresql-15"),
        ("ID=ubuntu\nID_LIKE=debian\nVERSION_ID=\"22.04\"", None, "apt-get install -y postgresql-17"),
        ("ID=rocky\nID_LIKE=\"rhel centos fedora\"\nVERSION_ID=\"9.4\"", None, "postgresql:16/server"),
        ("ID=fedora\nVERSION_ID=41", None, "dnf install -y postgresql-server"),
        ("", None, "/longhaul/tools -c conda-forge postgresql=17"),
    ];
    for (release, major, ending) in systems {
        let line = binaries::install_line(release, major);
        assert!(line.ends_with(ending), "{line}");
    }
}
