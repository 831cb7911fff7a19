//! Examines all that a daemon on this machine would need. It calls no model unless it is given an agent
//! to try, and changes nothing but for pulling a sandbox image that is missing.

use std::{
    fmt::Display,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::Duration,
};

use anyhow::{Context, Result};
use nix::unistd::{AccessFlags, access, geteuid};
use secrecy::SecretString;
use sqlx::{Connection, PgConnection};
use tempfile::TempDir;
use tokio::{process::Command, task::spawn_blocking, time::timeout};

use uuid::Uuid;

use super::{USUAL_ADDRESS, agents::Roster, database, folder, postgres, trial};
use crate::{
    api::Catalog,
    cli::doctor::{Finding, Health},
    client::{Address, Client, DataDir},
    config::{self, DaemonRole, RuntimeKind, Settings},
    domain::{DEFAULT_AGENT, text::headline},
    model::{Provider, SetupError},
    sandbox::{Commands, Containers, SandboxKind, SandboxSettings, Sandboxes},
};

const OLDEST_GIT: (u32, u32) = (2, 39);
const CONNECT_TIME: Duration = Duration::from_secs(10);

fn found(subject: &'static str, status: Health, detail: impl Display, remedy: &str) -> Finding {
    let remedy = (!remedy.is_empty()).then(|| remedy.to_owned());
    Finding { subject, status, detail: format!("{detail:#}"), remedy }
}

fn fine(subject: &'static str, detail: impl Display) -> Finding {
    found(subject, Health::Ok, detail, "")
}

pub(crate) async fn examine(settings: Result<Settings>, to_try: Option<&str>) -> Vec<Finding> {
    let mut findings = vec![match settings.as_ref().map(|settings| &settings.file) {
        Ok(Some(file)) => fine("settings", file.display()),
        Ok(None) => fine("settings", "no file, so the defaults apply"),
        Err(error) => {
            found("settings", Health::Broken, error, "Correct that; most other checks need the settings.")
        }
    }];
    findings.extend(config::unknown_variables().iter().map(|name| {
        let remedy = "Check its spelling. A path of the settings is written like LONGHAUL__WORKER__POLL.";
        found("variables", Health::Warning, format_args!("{name} means nothing to longhaul"), remedy)
    }));
    findings.push(git().await);
    let Ok(settings) = settings else { return findings };

    let (dir, database) = (settings.data_dir(), &settings.database);
    match &database.url {
        Some(url) => {
            findings.extend(server("the database URL", url).await);
            if let Some(url) = &database.direct_url {
                findings.extend(server("database.direct_url", url).await);
            }
        }
        None => findings.push(binaries(&dir).await),
    }
    let (folder, is_embedded) = (dir.0.clone(), database.url.is_none());
    findings.extend(spawn_blocking(move || data_folder(&folder, is_embedded)).await);
    if settings.role != DaemonRole::Api {
        let roster = Roster::new(&settings);
        for (name, agent) in roster.agents() {
            findings.push(sandbox(name, &agent.sandbox, &settings).await);
            if matches!(agent.runtime, RuntimeKind::Acp | RuntimeKind::Http)
                && let Err(fault) = roster.check(name, None)
            {
                findings.push(found("agent", Health::Broken, fault, ""));
            }
        }
        findings.extend(spawn_blocking(move || models(&roster)).await.unwrap_or_default());
        if let Err(error) = super::webhooks(&settings) {
            findings.push(found("channel", Health::Broken, error, ""));
        }
    }
    findings.push(daemon(&settings).await);
    if let Some(name) = to_try {
        findings.push(match trial::ask(&settings, name).await {
            Ok(answer) => fine("agent", format_args!("{name} answered: {}", headline(&answer, 200))),
            Err(error) => found("agent", Health::Broken, error, ""),
        });
    }
    findings
}

async fn printed(program: impl Into<PathBuf>) -> std::io::Result<String> {
    let output = Command::new(program.into()).arg("--version").output().await?;
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

async fn git() -> Finding {
    let remedy = format!("Install git {}.{} or newer.", OLDEST_GIT.0, OLDEST_GIT.1);
    let version = match printed("git").await {
        Ok(version) => version,
        Err(error) => return found("git", Health::Broken, format_args!("cannot run git: {error}"), &remedy),
    };
    let mut numbers = version.split([' ', '.']).filter_map(|part| part.parse().ok());
    if numbers.next().zip(numbers.next()) >= Some(OLDEST_GIT) {
        fine("git", version)
    } else {
        found("git", Health::Broken, format_args!("{version} is too old"), &remedy)
    }
}

async fn binaries(DataDir(dir): &DataDir) -> Finding {
    let major = tokio::fs::read_to_string(dir.join("postgres/data/PG_VERSION")).await.ok();
    let major = major.and_then(|major| major.trim().parse().ok());
    let find = async {
        let folder = spawn_blocking(move || postgres::find_binaries(major)).await??;
        anyhow::Ok(format!("embedded: {} in {}", printed(folder.join("postgres")).await?, folder.display()))
    };
    find.await
        .map_or_else(|error| found("database", Health::Broken, error, ""), |detail| fine("database", detail))
}

async fn server(name: &str, url: &SecretString) -> Vec<Finding> {
    let read = async {
        let options = database::options(name, url)?;
        let place = database::describe(&options);
        let ask = async {
            let mut connection = PgConnection::connect_with(&options).await?;
            let query = "select current_setting('server_version_num')::int / 10000, current_setting('fsync'),
                                current_setting('synchronous_commit')";
            sqlx::query_as::<_, (i32, String, String)>(query).fetch_one(&mut connection).await
        };
        let answer = timeout(CONNECT_TIME, ask).await.with_context(|| format!("{place} does not answer"))?;
        anyhow::Ok((answer.map_err(|error| anyhow::anyhow!("cannot use {place}: {error}"))?, place))
    };
    let ((major, fsync, synchronous_commit), place) = match read.await {
        Ok(read) => read,
        Err(error) => {
            let remedy =
                "Start the server or correct the URL. With no URL, the daemon runs a server of its own.";
            return vec![found("database", Health::Broken, error, remedy)];
        }
    };
    let detail = format!("{place} runs PostgreSQL {major}");
    let mut findings = vec![match major {
        ..15 => found("database", Health::Broken, detail, "Use PostgreSQL 15 to 18."),
        15..=18 => fine("database", detail),
        _ => found("database", Health::Warning, detail, "longhaul is written for PostgreSQL 15 to 18."),
    }];
    for (setting, value) in [("fsync", fsync), ("synchronous_commit", synchronous_commit)] {
        if value == "off" {
            let detail = format!("{setting} is off, so a crash can lose work that was acknowledged");
            findings.push(found(
                "database",
                Health::Broken,
                detail,
                &format!("Set {setting} = on for that server."),
            ));
        }
    }
    findings
}

fn data_folder(dir: &Path, is_embedded: bool) -> Finding {
    let broken = |detail: String| {
        found(
            "data folder",
            Health::Broken,
            detail,
            "Choose another with --data-dir, or change the permissions.",
        )
    };
    let nearest = dir.ancestors().find(|folder| folder.exists()).unwrap_or(dir);
    if !nearest.is_dir() {
        return broken(format!("{} is not a folder", nearest.display()));
    }
    if let Err(error) = access(nearest, AccessFlags::W_OK | AccessFlags::X_OK) {
        return broken(format!("cannot write to {}: {}", nearest.display(), error.desc()));
    }
    // The daemon opens up a data folder that is still empty.
    let is_empty =
        |folder: &Path| folder == dir && folder.read_dir().is_ok_and(|mut items| items.next().is_none());
    let is_closed = |folder: &&Path| {
        folder.metadata().is_ok_and(|it| it.uid() == 0 && it.mode() & 0o011 == 0) && !is_empty(folder)
    };
    if let Some(closed) = nearest.ancestors().find(is_closed).filter(|_| is_embedded && geteuid().is_root()) {
        return broken(format!(
            "PostgreSQL does not run as root, and no other user can enter {}",
            closed.display()
        ));
    }
    fine(
        "data folder",
        format_args!("{}{}", dir.display(), if nearest == dir { "" } else { " (not made yet)" }),
    )
}

/// Runs a command in a sandbox with these settings, away from any data folder.
pub(crate) async fn try_sandbox(settings: &SandboxSettings) -> Result<()> {
    probe(settings, std::env::temp_dir(), Vec::new()).await
}

async fn probe(settings: &SandboxSettings, parent: PathBuf, hidden: Vec<PathBuf>) -> Result<()> {
    Ok(ScratchHost::new(parent, hidden, Uuid::nil()).await?.sandboxes.probe(settings).await?)
}

/// Sandboxes whose records are in a temporary folder.
pub(super) struct ScratchHost {
    pub(super) dir: TempDir,
    pub(super) containers: Containers,
    pub(super) sandboxes: Sandboxes,
}

impl ScratchHost {
    pub(super) async fn new(parent: PathBuf, hidden: Vec<PathBuf>, id: Uuid) -> Result<Self> {
        let dir = spawn_blocking(|| tempfile::tempdir_in(parent))
            .await?
            .context("cannot make a temporary folder")?;
        let commands = Commands::new(dir.path().join("commands"), std::env::current_exe()?);
        let containers = Containers::new(dir.path().join("docker"), id, commands.clone());
        Ok(Self { dir, sandboxes: Sandboxes::new(commands, containers.clone(), hidden), containers })
    }
}

/// Docker must be able to mount the data folder, and a container's /tmp it cannot.
pub(super) fn scratch_parent(settings: &Settings, uses_docker: bool) -> PathBuf {
    let DataDir(dir) = settings.data_dir();
    if uses_docker && access(&dir, AccessFlags::W_OK).is_ok() { dir } else { std::env::temp_dir() }
}

async fn sandbox(agent: &str, sandbox: &SandboxSettings, settings: &Settings) -> Finding {
    let kinds = [sandbox.kind, sandbox.for_checks().kind];
    let parent = scratch_parent(settings, kinds.contains(&SandboxKind::Docker));
    let say = |what: &str| format!("agent {agent}: {what}");
    match probe(sandbox, parent, folder::hidden(settings)).await {
        Err(error) => found("sandbox", Health::Broken, say(&format!("{error:#}")), ""),
        Ok(()) if kinds.contains(&SandboxKind::Host) => found(
            "sandbox",
            Health::Warning,
            say("`host` confines nothing, so the agent could approve its own work"),
            "Use sandbox = { kind = \"local\" } unless this machine is disposable.",
        ),
        Ok(()) if kinds == [SandboxKind::Store; 2] => found(
            "sandbox",
            Health::Warning,
            say("`store` runs no commands, so a task with checks would be BLOCKED"),
            "If its tasks have checks, add checks = \"local\" or checks = \"docker\" to its sandbox.",
        ),
        Ok(()) if kinds.contains(&SandboxKind::Docker) => {
            fine("sandbox", say(&format!("a trial command ran in the image {}", sandbox.image)))
        }
        Ok(()) => fine("sandbox", say("a trial command ran")),
    }
}

fn models(roster: &Roster) -> Vec<Finding> {
    let tried = roster.try_models().into_iter().map(|(name, outcome)| match outcome {
        Ok(()) => fine("model", format_args!("{name} is set up (it was not called)")),
        Err(error) => {
            let remedy = match &error {
                SetupError::MissingKey { variable, .. } => format!("Set {variable} where the daemon starts."),
                _ => "Correct it in the settings.".to_owned(),
            };
            found("model", Health::Broken, format_args!("{name}: {error}"), &remedy)
        }
    });
    let mut findings: Vec<_> = tried.collect();
    let has_faults = findings.iter().any(|finding| finding.status == Health::Broken);
    if !has_faults && roster.check(DEFAULT_AGENT, None).is_err() {
        let is_set = |name: &&str| std::env::var(name).is_ok_and(|key| !key.trim().is_empty());
        let providers =
            [Provider::Anthropic, Provider::Openai, Provider::Gemini, Provider::Deepseek, Provider::Qwen];
        let usable = providers
            .into_iter()
            .filter_map(|provider| Some((provider, provider.key_variable().filter(is_set)?)));
        findings.extend(usable.map(|(provider, key)| {
            fine("model", format_args!("{key} is set, so `run` can take --model {provider}:MODEL"))
        }));
        if findings.is_empty() {
            let remedy =
                "Set a key such as ANTHROPIC_API_KEY or OPENAI_API_KEY, or add a [models.NAME] table.";
            findings.push(found(
                "model",
                Health::Warning,
                "there is no model in the settings and no key",
                remedy,
            ));
        }
    }
    findings
}

async fn daemon(settings: &Settings) -> Finding {
    let address = Address::from_environment(settings.data_dir(), settings.listen.unwrap_or(USUAL_ADDRESS));
    let is_optional = address.as_ref().is_ok_and(|address| !address.is_given());
    match async { Client::new(address?, |_| {})?.probe().await }.await {
        Ok(url) => fine("daemon", format_args!("answers at {url}")),
        Err(error) if error.is_absence() && is_optional => {
            fine("daemon", "not running; `run` and `start` start one")
        }
        Err(error) => {
            found("daemon", Health::Broken, error, "Check LONGHAUL_URL, LONGHAUL_TOKEN and the daemon's log.")
        }
    }
}
