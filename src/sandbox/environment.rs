//! Which of the daemon's variables a command gets.

use std::{
    collections::BTreeMap,
    env,
    path::{Path, PathBuf},
};

pub(super) type Variables = BTreeMap<String, String>;

/// Passed in any case of letters, as proxy and npm settings are written both ways.
const PASSED: &str = "
    TZ HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY
    PIP_INDEX_URL PIP_EXTRA_INDEX_URL PIP_TRUSTED_HOST PIP_DEFAULT_TIMEOUT PIP_DISABLE_PIP_VERSION_CHECK
    UV_INDEX_URL UV_DEFAULT_INDEX UV_EXTRA_INDEX_URL UV_NATIVE_TLS CONDA_CHANNEL_ALIAS
    NPM_CONFIG_REGISTRY YARN_REGISTRY YARN_NPM_REGISTRY_SERVER COREPACK_NPM_REGISTRY
    GOPROXY GOSUMDB GONOSUMDB GONOPROXY GOPRIVATE CARGO_HTTP_PROXY CARGO_NET_OFFLINE";

/// These, and `LC_*`, speak of what is installed on this host, and would be wrong in an image.
const OF_THIS_HOST: &str =
    "PATH LANG LANGUAGE USER LOGNAME RUSTUP_TOOLCHAIN RUSTUP_AUTO_INSTALL PYENV_VERSION RBENV_VERSION";

/// Passed too, and of use only if the command can read the path that they name.
const NAMING_PATHS: &str = "
    SSL_CERT_FILE SSL_CERT_DIR NIX_SSL_CERT_FILE CURL_CA_BUNDLE REQUESTS_CA_BUNDLE GIT_SSL_CAINFO
    NODE_EXTRA_CA_CERTS NPM_CONFIG_CAFILE CARGO_HTTP_CAINFO PIP_CERT PIP_FIND_LINKS";

/// Nobody is there to page, edit or answer.
const UNATTENDED: [(&str, &str); 11] = [
    ("TERM", "dumb"),
    ("NO_COLOR", "1"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("EDITOR", "false"),
    ("VISUAL", "false"),
    ("GIT_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("PIP_NO_INPUT", "1"),
    ("DEBIAN_FRONTEND", "noninteractive"),
    ("PYTHONUNBUFFERED", "1"),
];

const DEFAULT_PATH: &str = "/usr/local/bin:/usr/bin:/bin";

/// The daemon's own variables. It has no `Debug`, as they hold its keys.
pub(super) struct Environment(pub(super) Variables);

impl Environment {
    pub(super) fn of_this_process() -> Self {
        let text = env::vars_os().map(|(name, value)| name.into_string().ok().zip(value.into_string().ok()));
        Self(text.flatten().collect())
    }

    /// What a command among this host's programs gets, with the variables named in `extra`.
    pub(super) fn passed(&self, extra: &[String]) -> Variables {
        let is_local =
            |name: &str| name.starts_with("LC_") || lists(OF_THIS_HOST, name) || lists(NAMING_PATHS, name);
        let mut variables = self.passed_to_an_image(extra);
        variables.extend(self.0.clone().into_iter().filter(|(name, _)| is_local(name)));
        variables.entry("PATH".to_owned()).or_insert_with(|| DEFAULT_PATH.to_owned());
        variables
    }

    /// What every command gets, with the variables named in `extra`.
    pub(super) fn passed_to_an_image(&self, extra: &[String]) -> Variables {
        let inherited = self.0.iter().filter(|(name, _)| lists(PASSED, name) || extra.contains(name));
        let inherited = inherited.map(|(name, value)| (name.as_str(), value.as_str()));
        UNATTENDED
            .into_iter()
            .chain(inherited)
            .map(|(name, value)| (name.to_owned(), value.to_owned()))
            .collect()
    }

    pub(super) fn shell(&self) -> PathBuf {
        self.program("bash").unwrap_or_else(|| "/bin/sh".into())
    }

    /// The certificates and package folders that passed variables name.
    pub(super) fn named_paths(&self) -> impl Iterator<Item = PathBuf> {
        self.0.keys().filter(|name| lists(NAMING_PATHS, name)).filter_map(|name| self.path(name))
    }

    pub(super) fn path(&self, name: &str) -> Option<PathBuf> {
        self.0.get(name).map(PathBuf::from).filter(|path| path.is_absolute())
    }

    pub(super) fn program_folders(&self) -> impl Iterator<Item = PathBuf> {
        env::split_paths(self.search_path()).filter(|folder| folder.is_absolute())
    }

    pub(super) fn program(&self, name: &str) -> Option<PathBuf> {
        which::which_in(name, Some(self.search_path()), Path::new("/")).ok()
    }

    fn search_path(&self) -> &str {
        self.0.get("PATH").map_or(DEFAULT_PATH, String::as_str)
    }
}

fn lists(list: &str, name: &str) -> bool {
    list.split_whitespace().any(|listed| listed.eq_ignore_ascii_case(name))
}
