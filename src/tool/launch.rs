//! What is needed to reach the programs and endpoints that an operator has set up: `${NAME}` in their
//! settings, a process on the daemon's host, and an HTTP client.

use std::{collections::BTreeMap, env, path::Path, sync::LazyLock, time::Duration};

use reqwest::header::{HeaderMap, HeaderName, HeaderValue};
use tokio::process::Command;

use crate::sandbox::Program;

/// The daemon's other variables include its keys and its database's password.
const INHERITED: &str = "PATH HOME USER LOGNAME LANG LC_ALL TZ TMPDIR SSL_CERT_FILE SSL_CERT_DIR \
                         HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY";

/// The command that runs `program` in `folder`, outside any sandbox.
pub(crate) fn on_host(program: &Program, folder: &Path) -> Result<Command, String> {
    let (name, arguments) = program.words.split_first().ok_or("the command is empty")?;
    let mut command = Command::new(if name.contains('/') { folder.join(name) } else { name.into() });
    let inherited =
        env::vars_os().filter(|(name, _)| INHERITED.split(' ').any(|ok| name.eq_ignore_ascii_case(ok)));
    command.args(arguments).current_dir(folder).env_clear().envs(inherited).envs(&program.variables);
    Ok(command)
}

/// Replaces each `${NAME}` and `${NAME:-default}` with the daemon's variable. One that `may_read` refuses counts
/// as not set.
pub(crate) fn expand(text: &str, may_read: impl Fn(&str) -> bool) -> Result<String, String> {
    let (mut expanded, mut rest) = (String::new(), text);
    while let Some((before, after)) = rest.split_once("${") {
        let (inside, after) = after.split_once('}').ok_or("a `${` has no `}`")?;
        let (name, default) = inside.split_once(":-").map_or((inside, None), |(name, or)| (name, Some(or)));
        let name = name.strip_prefix("env:").unwrap_or(name);
        let value = may_read(name).then(|| env::var(name).ok()).flatten().filter(|value| !value.is_empty());
        let value = value.as_deref().or(default).ok_or_else(|| match may_read(name) {
            true => format!("the daemon has no variable {name}"),
            false => format!("the agent's settings do not allow the variable {name}"),
        })?;
        expanded.extend([before, value]);
        rest = after;
    }
    Ok(expanded + rest)
}

pub(crate) fn expand_values(
    map: &BTreeMap<String, String>,
    may_read: impl Fn(&str) -> bool,
) -> Result<BTreeMap<String, String>, String> {
    map.iter().map(|(name, value)| Ok((name.clone(), expand(value, &may_read)?))).collect()
}

pub(crate) fn header_map(headers: &BTreeMap<String, String>) -> Result<HeaderMap, String> {
    let header = |(name, value): (&String, &String)| {
        let pair = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value).ok());
        pair.ok_or_else(|| format!("the header {name:?} is not valid"))
    };
    headers.iter().map(header).collect()
}

pub(crate) fn http_client() -> Result<reqwest::Client, String> {
    static CLIENT: LazyLock<Result<reqwest::Client, String>> = LazyLock::new(|| {
        let client = reqwest::Client::builder()
            .user_agent(concat!("longhaul/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(Duration::from_secs(20))
            // These requests are not sent again, so none may meet a connection that its server is closing.
            .pool_max_idle_per_host(0)
            // A redirect would carry the headers to a host that the settings do not name.
            .redirect(reqwest::redirect::Policy::none());
        client.build().map_err(|error| root_cause(&error))
    });
    CLIENT.clone()
}

/// The layers above it name types and URLs, and a URL may hold a key.
pub(crate) fn root_cause(error: &(dyn std::error::Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| error.source()).last().unwrap_or(error).to_string()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_allowed_variables_are_read() {
        let (path, only_path) = (env::var("PATH").unwrap(), |name: &str| name.starts_with("PATH"));
        assert_eq!(expand("$PATH ${PATH} ${env:PATH}!", only_path), Ok(format!("$PATH {path} {path}!")));
        assert_eq!(expand("${HOME:-none} ${PATH_UNSET:-}.", only_path), Ok("none .".into()));
        assert_eq!(
            ["${HOME}", "${PATH_UNSET}", "${PATH"].map(|text| expand(text, only_path).unwrap_err()),
            [
                "the agent's settings do not allow the variable HOME",
                "the daemon has no variable PATH_UNSET",
                "a `${` has no `}`"
            ]
        );
    }
}
