//! GitHub as a forge: which repositories are on it, and how the daemon reaches it.

mod repository;
mod transport;

use std::time::Duration;

use secrecy::SecretString;
use serde::Deserialize;
use url::Url;

pub(crate) use self::repository::Repository;
use self::transport::Transport;

type Result<T, E = ForgeError> = std::result::Result<T, E>;

const PUBLIC_HOST: &str = "github.com";

#[derive(Clone, Debug, thiserror::Error)]
pub(crate) enum ForgeError {
    /// A person must act.
    #[error("{0}")]
    Refused(String),
    /// It may work later.
    #[error("{0}")]
    Failed(String),
    /// Ask nothing for this long.
    #[error("GitHub's rate limit is reached.")]
    Limited(Duration),
}

/// The `[github]` table.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct GitHubSettings {
    /// As in the URLs of its repositories.
    host: String,
    api_url: Option<Url>,
    pub(crate) token_env: String,
    pub(crate) webhook_secret_env: Option<String>,
    /// How often each open pull request is looked at.
    #[serde(with = "humantime_serde")]
    pub(crate) poll: Duration,
}

impl Default for GitHubSettings {
    fn default() -> Self {
        Self {
            host: PUBLIC_HOST.to_owned(),
            api_url: None,
            token_env: "GITHUB_TOKEN".to_owned(),
            webhook_secret_env: None,
            poll: Duration::from_secs(60),
        }
    }
}

pub(crate) struct GitHub {
    host: String,
    transport: Transport,
    pub(crate) poll: Duration,
}

impl GitHub {
    pub(crate) fn new(settings: &GitHubSettings, token: SecretString) -> Result<Self> {
        let GitHubSettings { host, api_url, poll, .. } = settings;
        let not_a_host =
            |_| ForgeError::Refused("github.host must be a host's name, such as github.com".to_owned());
        let host = url::Host::parse(host).map_err(not_a_host)?.to_string();
        let usual = if host == PUBLIC_HOST {
            format!("https://api.{host}")
        } else {
            format!("https://{host}/api/v3")
        };
        let root = api_url.clone().map_or_else(|| usual.parse(), Ok).map_err(not_a_host)?;
        let transport = Transport::new(root, token).map_err(|error| ForgeError::Failed(error.to_string()))?;
        Ok(Self { host, transport, poll: *poll })
    }

    /// A task's URL chooses only the owner and the name, never where the token goes.
    pub(crate) fn repository(&self, url: &str) -> Result<Repository<'_>> {
        let name = full_name(&self.host, url).ok_or_else(|| {
            ForgeError::Refused(format!(
                "{url} is not a repository on {}, the settings' github.host",
                self.host
            ))
        })?;
        Ok(Repository { transport: &self.transport, name })
    }
}

/// `owner/name`.
fn full_name(host: &str, url: &str) -> Option<String> {
    let (authority, path) = match url.split_once("://") {
        Some((_, rest)) => rest.split_once('/')?,
        None => url.split_once(':')?,
    };
    let named = authority.rsplit('@').next()?.split(':').next()?;
    let path = path.trim_matches('/');
    let (owner, name) = path.strip_suffix(".git").unwrap_or(path).split_once('/')?;
    let is_plain = |part: &str| {
        part.chars().any(|c| c != '.') && part.chars().all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
    };
    (named.eq_ignore_ascii_case(host) && is_plain(owner) && is_plain(name)).then(|| format!("{owner}/{name}"))
}

#[cfg(test)]
mod tests {
    use super::full_name;

    #[test]
    fn a_url_names_a_repository_only_on_the_settings_host_and_only_by_plain_words() {
        let name = |url| full_name("git.test", url);
        for url in [
            "https://git.test/a/b.js",
            "https://GIT.test/a/b.js.git/",
            "git@git.test:a/b.js.git",
            "ssh://git@git.test:22/a/b.js",
        ] {
            assert_eq!(name(url).as_deref(), Some("a/b.js"), "{url}");
        }
        for url in [
            "https://other.test/a/b",
            "ssh://git.test@other.test/a/b",
            "https://git.test/../b",
            "https://git.test/a/b/c",
            "https://git.test/a/b?c",
            "/a/b",
        ] {
            assert_eq!(name(url), None, "{url}");
        }
    }
}
