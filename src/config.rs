//! The daemon's settings: a TOML file, then the environment, then flags.

use std::{
    collections::BTreeMap,
    net::SocketAddr,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use anyhow::{Context, Result, anyhow, bail, ensure};
use config::{Config, ConfigError, Environment, File, FileFormat};
use secrecy::SecretString;
use serde::Deserialize;

use crate::{
    api::Limits,
    client::DataDir,
    daemon::{RetentionSettings, logging::LogFormat},
    domain::{Channel, DEFAULT_AGENT, Scope},
    harness::{
        ContextSettings, Features, FileSettings, HarnessSettings, HookSettings, Library, LoopGuard,
        McpSettings, MemorySettings, SkillSettings, Subagents, ToolRules,
    },
    ledger::PoolSettings,
    model::ModelSettings,
    runtime::Allowance,
    sandbox::SandboxSettings,
    tool::{ApprovalPolicy, ToolSettings},
    worker::WorkerSettings,
    workspace::GitHubSettings,
};

/// Where the settings and the data are. Every command takes these.
#[derive(Clone, Debug, clap::Args)]
pub(crate) struct Location {
    /// The settings file [default: ~/.config/longhaul/config.toml or /etc/longhaul/config.toml]
    #[arg(long, global = true, env = "LONGHAUL_CONFIG", value_name = "FILE", hide_env_values = true)]
    pub(crate) config: Option<PathBuf>,
    /// The daemon's folder [default: ~/.local/share/longhaul, or /var/lib/longhaul for root]
    #[arg(long, global = true, env = "LONGHAUL_DATA_DIR", value_name = "DIR", hide_env_values = true)]
    pub(crate) data_dir: Option<PathBuf>,
}

#[derive(Clone, Debug, Default, clap::Args)]
pub(crate) struct ServeFlags {
    /// The API's address [default: 127.0.0.1:7373]
    #[arg(long, env = "LONGHAUL_LISTEN", value_name = "ADDRESS")]
    listen: Option<SocketAddr>,
    /// A PostgreSQL server to use instead of the embedded one
    #[arg(long, env = "LONGHAUL_DATABASE_URL", value_name = "URL", hide_env_values = true)]
    database_url: Option<String>,
    /// What this daemon does [default: all]
    #[arg(long, env = "LONGHAUL_ROLE")]
    role: Option<DaemonRole>,
}

impl ServeFlags {
    pub(crate) fn with_database(database_url: Option<String>) -> Self {
        Self { database_url, ..Self::default() }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "snake_case")]
pub(crate) enum DaemonRole {
    #[default]
    All,
    Api,
    Worker,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Settings {
    pub(crate) listen: Option<SocketAddr>,
    data_dir: Option<PathBuf>,
    pub(crate) role: DaemonRole,
    pub(crate) log_format: LogFormat,
    pub(crate) database: DatabaseSettings,
    pub(crate) limits: Limits,
    pub(crate) retention: RetentionSettings,
    pub(crate) worker: WorkerSettings,
    pub(crate) models: BTreeMap<String, ModelSettings>,
    pub(crate) agents: BTreeMap<String, AgentSettings>,
    pub(crate) channels: BTreeMap<String, Channel>,
    pub(crate) github: Option<GitHubSettings>,
    /// Set for `work`: stop once this many executions have come to rest.
    #[serde(skip)]
    pub(crate) batch: Option<usize>,
    /// Where these were read from.
    #[serde(skip)]
    pub(crate) file: Option<PathBuf>,
}

#[derive(Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct DatabaseSettings {
    pub(crate) url: Option<SecretString>,
    /// Needed when `url` is a transaction pooler's: locks and notifications take a session of their own.
    pub(crate) direct_url: Option<SecretString>,
    pub(crate) pool: PoolSettings,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct AgentSettings {
    pub(crate) runtime: RuntimeKind,
    /// This and the next four are for `acp`.
    pub(crate) command: Vec<String>,
    pub(crate) env: BTreeMap<String, SecretString>,
    pub(crate) auth_method: Option<String>,
    pub(crate) ledger_tools: Option<bool>,
    #[serde(with = "humantime_serde")]
    pub(crate) grace: Option<Duration>,
    /// This and the next are for `http`.
    pub(crate) url: Option<url::Url>,
    pub(crate) secret: Option<SecretString>,
    /// The longest that an outside agent may be silent.
    #[serde(with = "humantime_serde")]
    pub(crate) timeout: Option<Duration>,
    /// A name under `models`, or `provider:model`. It may be left out when there is only one model.
    pub(crate) model: Option<String>,
    pub(crate) fallback: Vec<String>,
    pub(crate) system_prompt: Option<String>,
    pub(crate) sandbox: SandboxSettings,
    pub(crate) approval: ApprovalPolicy,
    pub(crate) slice: Allowance,
    pub(crate) tools: ToolSettings,
    pub(crate) loop_guard: LoopGuard,
    pub(crate) context: ContextSettings,
    pub(crate) features: Features,
    pub(crate) files: FileSettings,
    pub(crate) skills: SkillSettings,
    pub(crate) mcp: McpSettings,
    pub(crate) tool_rules: ToolRules,
    pub(crate) handlers: Vec<HookSettings>,
    pub(crate) context_sources: Vec<HookSettings>,
    pub(crate) memory: MemorySettings,
    pub(crate) subagents: Subagents,
    /// Who shares the files of its sessions that have no task. Each has its own by default.
    pub(crate) scope: Option<Scope>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize, strum::Display)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
pub(crate) enum RuntimeKind {
    #[default]
    Builtin,
    Acp,
    Http,
    External,
}

impl AgentSettings {
    /// All that it names.
    pub(crate) fn models(&self) -> impl Iterator<Item = &String> {
        self.model.iter().chain(&self.fallback).chain(&self.memory.model)
    }

    pub(crate) fn harness(&self, library: Arc<Library>) -> HarnessSettings {
        HarnessSettings {
            system_prompt: self.system_prompt.clone(),
            approval: self.approval.clone(),
            loop_guard: self.loop_guard,
            context: self.context,
            features: self.features,
            library,
            skills: self.skills,
            tool_rules: self.tool_rules.clone(),
            handlers: self.handlers.iter().map(|hook| Arc::new(hook.clone()) as _).collect(),
            context_sources: self.context_sources.iter().map(|hook| Arc::new(hook.clone()) as _).collect(),
            memory: self.memory.clone(),
            subagents: self.subagents,
        }
    }

    /// Its relative paths start from `folder`, and its commands run there.
    fn anchor(&mut self, folder: &Path) {
        self.files.anchor(folder);
        self.mcp.folder = folder.to_owned();
        self.handlers.iter_mut().chain(&mut self.context_sources).for_each(|hook| hook.anchor(folder));
    }
}

/// The variables that are not a path of the settings, which have `LONGHAUL__` in front.
const VARIABLES: [&str; 10] =
    ["ADMIN_TOKEN", "CONFIG", "DATABASE_URL", "DATA_DIR", "LISTEN", "LOG", "PG_BIN", "ROLE", "TOKEN", "URL"];

impl Settings {
    /// The working folder is never searched: it may be a repository that an agent has written to.
    pub(crate) fn load(location: &Location, flags: &ServeFlags) -> Result<Self> {
        let usual = || {
            let folders = dirs::config_dir().into_iter().chain([PathBuf::from("/etc")]);
            folders.map(|folder| folder.join("longhaul/config.toml")).find(|file| file.exists())
        };
        let file = location.config.clone().or_else(usual).map(std::path::absolute).transpose()?;
        let origin = file.as_ref().map_or("the settings".to_owned(), |file| file.display().to_string());
        let mut settings = Self::read(file.as_deref()).with_context(|| format!("cannot use {origin}"))?;
        settings.file = file;
        settings.data_dir = location.data_dir.clone().or(settings.data_dir);
        settings.listen = flags.listen.or(settings.listen);
        settings.role = flags.role.unwrap_or(settings.role);
        let database_url = flags.database_url.as_deref().filter(|url| !url.is_empty());
        settings.database.url = database_url.map(SecretString::from).or(settings.database.url);
        Ok(settings)
    }

    fn read(file: Option<&Path>) -> Result<Self> {
        let text = file.map(std::fs::read_to_string).transpose()?.unwrap_or_default();
        let sources = Config::builder()
            .add_source(File::from_str(&text, FileFormat::Toml))
            .add_source(Environment::with_prefix("LONGHAUL").separator("__"));
        let mut settings =
            sources.build().and_then(Config::try_deserialize::<Self>).map_err(without_values)?;
        if let Some(folder) = file.and_then(Path::parent) {
            settings.agents.values_mut().for_each(|agent| agent.anchor(folder));
            let scripts = settings.models.values_mut().filter_map(|model| model.script.as_mut());
            scripts.chain(&mut settings.data_dir).for_each(|path| *path = folder.join(&path));
        }
        settings.check()?;
        Ok(settings)
    }

    fn check(&self) -> Result<()> {
        for (name, agent) in &self.agents {
            if let Err(fault) = crate::daemon::outside::check(agent) {
                bail!("agents.{name}: {fault}");
            }
            for (list, hooks) in [("handlers", &agent.handlers), ("context_sources", &agent.context_sources)]
            {
                if let Err(fault) = hooks.iter().try_for_each(|hook| hook.check(list == "handlers")) {
                    bail!("agents.{name}.{list}: {fault}");
                }
            }
            let mut models = agent.models();
            if let Some(unknown) =
                models.find(|model| !self.models.contains_key(*model) && !model.contains(':'))
            {
                bail!("agents.{name} names the model {unknown:?}, and there is no [models.{unknown}]");
            }
        }
        for (name, channel) in &self.channels {
            if let Some(unknown) =
                channel.agents().find(|agent| *agent != DEFAULT_AGENT && !self.agents.contains_key(*agent))
            {
                bail!("channels.{name} names the agent {unknown:?}, and there is no [agents.{unknown}]");
            }
        }
        let WorkerSettings { liveness, poll, stall_timeout, .. } = &self.worker;
        ensure!(!self.retention.interval.is_zero(), "retention.interval must be more than 0");
        ensure!(!poll.is_zero(), "worker.poll must be more than 0");
        ensure!(
            self.github.as_ref().is_none_or(|github| !github.poll.is_zero()),
            "github.poll must be more than 0"
        );
        ensure!(!stall_timeout.is_zero(), "worker.stall_timeout must be more than 0");
        ensure!(!liveness.beat.is_zero(), "worker.liveness.beat must be more than 0");
        ensure!(
            liveness.timeout / 2 >= liveness.beat,
            "worker.liveness.timeout must be at least twice its beat"
        );
        Ok(())
    }

    /// For a worker that takes no port, so that it can run beside a daemon with the same settings.
    pub(crate) fn for_batch(self, executions: usize) -> Self {
        Self { role: DaemonRole::Worker, listen: None, batch: Some(executions), ..self }
    }

    pub(crate) fn data_dir(&self) -> DataDir {
        let given =
            self.data_dir.as_ref().map(|dir| std::path::absolute(dir).unwrap_or_else(|_| dir.clone()));
        given.map_or_else(DataDir::usual, DataDir)
    }
}

/// Says where the mistake is without repeating it, as a line or a string in the wrong place may hold a secret.
fn without_values(error: ConfigError) -> anyhow::Error {
    let said = error.to_string();
    // An excerpt of the file stands between the position and the cause.
    if matches!(error, ConfigError::FileParse { .. })
        && let [position, .., cause] = said.trim_end().lines().collect::<Vec<_>>()[..]
    {
        return anyhow!("{position}: {cause}");
    }
    let start =
        ["string \"", ": \""].into_iter().filter_map(|lead| Some(said.find(lead)? + lead.len())).min();
    match start.zip(said.rfind('"')).filter(|(start, end)| start <= end) {
        Some((start, end)) => anyhow!("{}…{}", &said[..start], &said[end..]),
        None => anyhow!("{said}"),
    }
}

/// The variables that look like longhaul's and mean nothing to it.
pub(crate) fn unknown_variables() -> Vec<String> {
    let names = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
    let is_unknown = |rest: &str| !rest.starts_with('_') && !VARIABLES.contains(&rest);
    names.filter(|name| name.strip_prefix("LONGHAUL_").is_some_and(is_unknown)).collect()
}
