//! The demo's temporary folder, with a repository and a daemon in it.

use std::{
    fs::{File, Permissions},
    io,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    process::Stdio,
};

use tokio::{
    process::{Child, ChildStdin, Command},
    task::spawn_blocking,
};

use crate::{
    cli::{CliError, Result, checkout, local_daemon},
    client::DataDir,
    domain::Repo,
};

/// Runs the daemon, and then removes the folder. However the demo ends, even by `kill -9`, the pipe on this
/// shell's stdin closes, and it signals its own process group. A process of a stopping `initdb` may still
/// be writing at the first try to remove.
const KEEPER: &str = r#"
trap : TERM
exec 3<&0
{ read -r _ <&3; kill -TERM 0; } &
"$@" </dev/null 3<&-
rm -rf -- "$0" || { sleep 1; rm -rf -- "$0"; }
"#;

const FILES: [(&str, &str); 2] = [("leap.sh", include_str!("leap.sh")), ("test.sh", include_str!("test.sh"))];

pub(super) struct Stage {
    dir: PathBuf,
    keeper: Child,
    lifeline: Option<ChildStdin>,
    log: File,
}

impl Stage {
    pub(super) async fn open(is_confined: bool) -> Result<Self> {
        let opened = spawn_blocking(move || Self::lay_out(is_confined)).await;
        opened
            .unwrap_or_else(|error| Err(error.into()))
            .map_err(CliError::io("cannot set up the demo's folder"))
    }

    fn lay_out(is_confined: bool) -> io::Result<Self> {
        // Under root, Postgres runs as another user, who may not be able to enter root's own TMPDIR.
        let parent = if nix::unistd::geteuid().is_root() { "/tmp".into() } else { std::env::temp_dir() };
        let folder = tempfile::Builder::new().prefix("longhaul-demo.").tempdir_in(parent)?;
        let dir = folder.path();
        std::fs::set_permissions(dir, Permissions::from_mode(0o711))?;
        std::fs::create_dir(dir.join("repo"))?;
        FILES.iter().try_for_each(|(name, content)| std::fs::write(dir.join("repo").join(name), content))?;
        let kind = if is_confined { "local" } else { "host" };
        std::fs::write(
            dir.join("settings.toml"),
            format!("[agents.default]\nsandbox = {{ kind = '{kind}' }}\n"),
        )?;
        let output = local_daemon::append_to(&dir.join("log"))?;
        let log = File::open(dir.join("log"))?;

        let mut shell = isolated("/bin/sh");
        shell.args(["-c", KEEPER]).arg(dir).arg(std::env::current_exe()?).args([
            "serve",
            "--listen",
            "127.0.0.1:0",
        ]);
        shell.arg("--config").arg(dir.join("settings.toml")).arg("--data-dir").arg(dir.join("data"));
        shell
            .stdin(Stdio::piped())
            .stdout(output.try_clone()?)
            .stderr(output)
            .current_dir("/")
            .process_group(0);
        let mut keeper = shell.spawn()?;
        Ok(Self { dir: folder.keep(), lifeline: keeper.stdin.take(), keeper, log })
    }

    pub(super) fn data_dir(&self) -> DataDir {
        DataDir(self.dir.join("data"))
    }

    pub(super) async fn make_repo(&self) -> Result<Repo> {
        let commit =
            ["-c", "user.name=demo", "-c", "user.email=demo@localhost", "commit", "-m", "Add leap.sh"];
        for arguments in [&["init", "--initial-branch=main"][..], &["add", "."], &commit] {
            self.git(arguments).await?;
        }
        let url = self.dir.join("repo").display().to_string();
        Ok(Repo { url, base: Some("main".to_owned()), target: None })
    }

    pub(super) async fn git(&self, arguments: &[&str]) -> Result<String> {
        let output = isolated("git").arg("-C").arg(self.dir.join("repo")).args(arguments).output().await;
        checkout::printed(output.map_err(CliError::io("cannot run git"))?)
    }

    pub(super) async fn daemon_is_up(&mut self) -> Result<()> {
        let log = self.log.try_clone().map_err(CliError::io("cannot read the daemon's log"))?;
        local_daemon::greeting(&mut self.keeper, log, 0).await.map(drop)
    }

    pub(super) async fn daemon_exit(&mut self) {
        let _ = self.keeper.wait().await;
    }

    /// Returns when the daemon and the folder are gone.
    pub(super) async fn close(mut self) {
        drop(self.lifeline.take());
        self.daemon_exit().await;
    }
}

/// A command that none of the user's settings for longhaul or git reach.
fn isolated(program: &str) -> Command {
    let mut command = Command::new(program);
    for (name, _) in std::env::vars_os() {
        let text = name.to_string_lossy();
        if (text.starts_with("LONGHAUL_") && text != "LONGHAUL_PG_BIN") || text.starts_with("GIT_") {
            command.env_remove(name);
        }
    }
    command.env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1").stdin(Stdio::null());
    command
}
