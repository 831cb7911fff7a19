//! Runs `git` with a known environment and a time limit.

use std::{
    ffi::{OsStr, OsString},
    path::{Path, PathBuf},
    process::Stdio,
    sync::Arc,
    time::Duration,
};

use nix::{
    sys::signal::{Signal, killpg},
    unistd::Pid,
};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    process::Command,
};

use super::{Result, WorkspaceError};

const TIME_LIMIT: Duration = Duration::from_secs(30 * 60);

/// The `GIT_` variables that say how to reach a remote. The others would point git at other files.
const TRANSPORT_VARIABLES: [&str; 7] =
    ["GIT_SSH", "GIT_SSL_", "GIT_PROXY_", "GIT_HTTP_", "GIT_ASKPASS", "GIT_CONFIG_", "GIT_EXEC_PATH"];

/// The daemon's environment, less what would redirect git.
#[derive(Clone)]
pub(super) struct Environment(Arc<[(OsString, OsString)]>);

impl Environment {
    pub(super) fn new(variables: impl IntoIterator<Item = (OsString, OsString)>) -> Self {
        let harmless = |(name, _): &(OsString, OsString)| {
            let name = name.to_string_lossy();
            !name.starts_with("GIT_") || TRANSPORT_VARIABLES.iter().any(|prefix| name.starts_with(prefix))
        };
        Self(variables.into_iter().filter(harmless).collect())
    }
}

/// Who commits.
pub(super) struct Identity {
    pub(super) name: String,
    pub(super) email: String,
}

impl Default for Identity {
    fn default() -> Self {
        Self { name: "longhaul".to_owned(), email: "longhaul@localhost".to_owned() }
    }
}

/// A git directory that only the daemon has written to.
#[derive(Clone)]
pub(super) struct GitDir {
    pub(super) path: PathBuf,
    pub(super) objects: PathBuf,
    pub(super) environment: Environment,
}

impl GitDir {
    /// A command that reads none of the user's or the system's git settings.
    pub(super) fn git<const N: usize>(&self, args: [&str; N]) -> Git {
        let needed = |name: &OsStr| name == "PATH" || name == "GIT_EXEC_PATH" || name == "LD_LIBRARY_PATH";
        self.command(&args, needed)
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("GIT_ATTR_NOSYSTEM", "1")
    }

    /// A command with the user's credentials, ssh and url settings, which never prompts.
    pub(super) fn git_as_user<const N: usize>(&self, args: [&str; N]) -> Git {
        self.command(&args, |_| true)
            .env("GIT_ALLOW_PROTOCOL", "file:ssh:git:http:https")
            .env("GIT_TERMINAL_PROMPT", "0")
            .env("GCM_INTERACTIVE", "never")
            // Otherwise ssh opens the terminal to ask for a passphrase or about a host key.
            .env("SSH_ASKPASS", "false")
            .env("SSH_ASKPASS_REQUIRE", "force")
    }

    fn command(&self, args: &[&str], inherit: impl Fn(&OsStr) -> bool) -> Git {
        let mut command = Command::new("git");
        command
            .args(args)
            .current_dir(&self.path)
            .env_clear()
            .envs(self.environment.0.iter().filter(|(name, _)| inherit(name)).cloned())
            .env("LC_ALL", "C")
            .env("GIT_DIR", &self.path)
            .env("GIT_OBJECT_DIRECTORY", &self.objects);
        let verb = args.first().copied().unwrap_or_default().to_owned();
        Git { command, verb, input: Vec::new(), output_limit: u64::MAX, time_limit: TIME_LIMIT }
    }

    /// The user's name and email if git has both, or else ours.
    pub(super) async fn identity(&self) -> Result<Identity> {
        let setting =
            async |key| Ok(text(&self.git_as_user(["config", "--get", key]).output().await?.stdout));
        let (name, email) = tokio::try_join!(setting("user.name"), setting("user.email"))?;
        Ok(if name.is_empty() || email.is_empty() { Identity::default() } else { Identity { name, email } })
    }

    pub(super) async fn tree_of(&self, commit: &str) -> Result<String> {
        self.git(["rev-parse", "--verify", &format!("{commit}^{{tree}}")]).line().await
    }
}

pub(super) struct Git {
    command: Command,
    verb: String,
    input: Vec<u8>,
    output_limit: u64,
    time_limit: Duration,
}

pub(super) struct Output {
    /// None if a signal ended git.
    pub(super) code: Option<i32>,
    pub(super) stdout: Vec<u8>,
    pub(super) stderr: String,
    /// The output passed its limit, and git was stopped.
    pub(super) truncated: bool,
}

impl Git {
    pub(super) fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.command.args(args);
        self
    }

    pub(super) fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.command.env(name, value);
        self
    }

    pub(super) fn without_env(mut self, name: &str) -> Self {
        self.command.env_remove(name);
        self
    }

    pub(super) fn on_files(mut self, files: &Path) -> Self {
        self.command.current_dir(files);
        self.env("GIT_WORK_TREE", files)
    }

    pub(super) fn by(self, identity: &Identity) -> Self {
        self.env("GIT_AUTHOR_NAME", &identity.name)
            .env("GIT_AUTHOR_EMAIL", &identity.email)
            .env("GIT_COMMITTER_NAME", &identity.name)
            .env("GIT_COMMITTER_EMAIL", &identity.email)
    }

    pub(super) fn input(mut self, input: impl Into<Vec<u8>>) -> Self {
        self.input = input.into();
        self
    }

    /// Input for `-z --stdin`.
    pub(super) fn input_records(self, records: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let mut input = Vec::new();
        for record in records {
            input.extend_from_slice(record.as_ref());
            input.push(0);
        }
        self.input(input)
    }

    pub(super) fn output_limit(mut self, bytes: u64) -> Self {
        self.output_limit = bytes;
        self
    }

    pub(super) fn time_limit(mut self, limit: Duration) -> Self {
        self.time_limit = limit;
        self
    }

    /// Runs it. Its exit code is the caller's to judge.
    pub(super) async fn output(self) -> Result<Output> {
        let (verb, limit) = (self.verb.clone(), self.time_limit);
        match tokio::time::timeout(limit, self.communicate()).await {
            Ok(Ok(output)) => Ok(output),
            Ok(Err(error)) => Err(WorkspaceError::Failed(format!("cannot run git {verb}: {error}"))),
            Err(_) => Err(WorkspaceError::Failed(format!(
                "git {verb} did not finish in {}",
                humantime::format_duration(limit)
            ))),
        }
    }

    /// Runs it, and fails unless git exits with one of these codes or reaches the output limit.
    pub(super) async fn expect(self, codes: &[i32]) -> Result<Output> {
        let verb = self.verb.clone();
        let output = self.output().await?;
        if output.truncated || output.code.is_some_and(|code| codes.contains(&code)) {
            return Ok(output);
        }
        Err(WorkspaceError::Failed(format!("git {verb} failed: {}", output.stderr)))
    }

    pub(super) async fn run(self) -> Result<Vec<u8>> {
        Ok(self.expect(&[0]).await?.stdout)
    }

    pub(super) async fn line(self) -> Result<String> {
        Ok(text(&self.run().await?))
    }

    /// The output of a command that was given `-z`.
    pub(super) async fn records(self) -> Result<Vec<Vec<u8>>> {
        Ok(records(&self.run().await?))
    }

    async fn communicate(mut self) -> std::io::Result<Output> {
        // In a group of its own, it is spared the terminal's Ctrl-C and can be ended along with its ssh.
        self.command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        let mut child = self.command.spawn()?;
        let mut group = Group(child.id().map(|id| Pid::from_raw(id.cast_signed())));
        let (Some(mut input), Some(output), Some(mut errors)) =
            (child.stdin.take(), child.stdout.take(), child.stderr.take())
        else {
            return Err(std::io::Error::other("its pipes are missing"));
        };
        let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
        let write = async {
            // If git stops reading, its exit code and its message say why.
            let _ = input.write_all(&self.input).await;
            drop(input);
            Ok(())
        };
        let read = async {
            // Closing the pipe at the limit ends git.
            output.take(self.output_limit.saturating_add(1)).read_to_end(&mut stdout).await
        };
        tokio::try_join!(write, read, errors.read_to_end(&mut stderr))?;
        let code = child.wait().await?.code();
        group.0 = None;
        let truncated = stdout.len() as u64 > self.output_limit;
        stdout.truncate(stdout.len() - usize::from(truncated));
        Ok(Output { code, stdout, stderr: text(&stderr), truncated })
    }
}

/// Ends a command that timed out or whose caller went away.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        // SIGTERM lets the far end of a local push remove its lock files from the user's repository.
        let _ = self.0.map(|group| killpg(group, Signal::SIGTERM));
    }
}

pub(super) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim().to_owned()
}

pub(super) fn records(bytes: &[u8]) -> Vec<Vec<u8>> {
    bytes.split_inclusive(|&byte| byte == 0).map(|record| record[..record.len() - 1].to_vec()).collect()
}

/// Splits a record at its first tab, which is where git starts a path.
pub(super) fn split_tab(record: &[u8]) -> (&[u8], &[u8]) {
    let mut parts = record.splitn(2, |&byte| byte == b'\t');
    (parts.next().unwrap_or_default(), parts.next().unwrap_or_default())
}

/// An `update-index --index-info` record that takes a path out of the index.
pub(super) fn removal(path: &[u8]) -> Vec<u8> {
    [b"0 0000000000000000000000000000000000000000\t", path].concat()
}
