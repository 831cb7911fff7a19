//! The `files` and `mcp` tables of an agent's settings.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    time::Duration,
};

use serde::{Deserialize, Deserializer, de::Error};

use crate::{
    domain::Repo,
    tool::mcp::{ServerSpec, Timeouts},
};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct FileSettings {
    /// Lowest first.
    pub(super) sources: Vec<Source>,
    /// The agent's own folder.
    pub(super) folder: Option<PathBuf>,
    /// Whether the workspace's files are read.
    pub(super) repository: bool,
    /// It holds a folder for each user that has one.
    pub(super) users: Option<PathBuf>,
    /// Of each file that enters the prompt.
    pub(super) max_tokens: usize,
    /// How old the daemon's copy of a folder, or of the stored skills, may be.
    #[serde(with = "humantime_serde")]
    pub(super) refresh: Duration,
    #[serde(with = "humantime_serde")]
    pub(super) git_refresh: Duration,
}

impl Default for FileSettings {
    fn default() -> Self {
        Self {
            sources: Vec::new(),
            folder: None,
            repository: true,
            users: None,
            max_tokens: 8000,
            refresh: Duration::from_secs(1),
            git_refresh: Duration::from_mins(5),
        }
    }
}

impl FileSettings {
    pub(crate) fn of_folder(folder: Option<PathBuf>) -> Self {
        Self { folder, ..Self::default() }
    }

    /// Takes relative paths as starting from `base`.
    pub(crate) fn anchor(&mut self, base: &Path) {
        let sources = self.sources.iter_mut().filter_map(|source| match source {
            Source::Folder(path) => Some(path),
            Source::Git { .. } => None,
        });
        sources.chain(&mut self.folder).chain(&mut self.users).for_each(|path| *path = base.join(&path));
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "SourceFields")]
pub(super) enum Source {
    Folder(PathBuf),
    Git { repo: Repo, path: PathBuf },
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct SourceFields {
    path: Option<PathBuf>,
    git: Option<String>,
    r#ref: Option<String>,
}

impl TryFrom<SourceFields> for Source {
    type Error = String;

    fn try_from(fields: SourceFields) -> Result<Self, String> {
        match fields {
            SourceFields { path: Some(path), git: None, r#ref: None } => Ok(Self::Folder(path)),
            SourceFields { path, git: Some(url), r#ref } => {
                let repo = Repo { url, base: r#ref, target: None };
                repo.validate().map_err(|refusal| {
                    refusal.to_string().replace("repo.url", "git").replace("repo.base", "ref")
                })?;
                Ok(Self::Git { repo, path: path.unwrap_or_default() })
            }
            SourceFields { .. } => {
                Err("a source is a `path`, or `git` with an optional `ref` and `path`".to_owned())
            }
        }
    }
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct McpSettings {
    pub(super) enabled: bool,
    #[serde(deserialize_with = "servers")]
    pub(super) servers: BTreeMap<String, ServerSpec>,
    /// The daemon's variables that servers on its host may use.
    pub(super) variables: Vec<String>,
    /// Those that a repository's servers may use. An agent can edit such a server, and so read them.
    pub(super) repository_variables: Vec<String>,
    #[serde(with = "humantime_serde")]
    start_timeout: Duration,
    #[serde(with = "humantime_serde")]
    call_timeout: Duration,
    /// Where the commands of `servers` run.
    #[serde(skip)]
    pub(crate) folder: PathBuf,
}

impl Default for McpSettings {
    fn default() -> Self {
        Self {
            enabled: true,
            servers: BTreeMap::new(),
            variables: Vec::new(),
            repository_variables: Vec::new(),
            start_timeout: Duration::from_secs(60),
            call_timeout: Duration::from_mins(2),
            folder: "/".into(),
        }
    }
}

impl McpSettings {
    pub(super) fn timeouts(&self) -> Timeouts {
        Timeouts { start: self.start_timeout, call: self.call_timeout }
    }
}

fn servers<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<String, ServerSpec>, D::Error> {
    let servers = BTreeMap::<String, ServerSpec>::deserialize(deserializer)?;
    for (name, spec) in &servers {
        spec.check().map_err(|fault| D::Error::custom(format!("the server {name} {fault}")))?;
    }
    Ok(servers)
}
