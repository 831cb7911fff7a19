//! How a server is declared, in the settings or under `mcpServers` in a file.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    sandbox::Program,
    tool::launch::{expand, expand_values},
};

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ServerSpec {
    command: Option<String>,
    args: Vec<String>,
    env: BTreeMap<String, String>,
    pub(crate) url: Option<String>,
    headers: BTreeMap<String, String>,
    /// Believe what the server says of its tools: that one only reads, or is safe to repeat.
    pub(crate) trust_hints: bool,
}

/// It may hold keys.
impl std::fmt::Debug for ServerSpec {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("ServerSpec").finish_non_exhaustive()
    }
}

/// A declaration with its variables filled in.
pub(crate) enum Endpoint {
    Stdio(Program),
    Http { url: String, headers: BTreeMap<String, String> },
}

impl ServerSpec {
    /// The fields that a file may set. It may have others, for other programs.
    pub(crate) const FILE_FIELDS: [&str; 5] = ["command", "args", "env", "url", "headers"];

    pub(crate) fn check(&self) -> Result<(), &'static str> {
        match (&self.command, &self.url) {
            (Some(_), None) | (None, Some(_)) => Ok(()),
            _ => Err("needs either `command` or `url`"),
        }
    }

    /// `variables` names those of the daemon's that it may use.
    pub(crate) fn endpoint(&self, variables: &[String]) -> Result<Endpoint, String> {
        let may_read = |name: &str| variables.iter().any(|allowed| allowed == name);
        if let Some(url) = &self.url {
            let headers = expand_values(&self.headers, may_read)?;
            return Ok(Endpoint::Http { url: expand(url, may_read)?, headers });
        }
        let words = self.command.iter().chain(&self.args).map(|word| expand(word, may_read));
        let words = words.collect::<Result<_, _>>()?;
        Ok(Endpoint::Stdio(Program { words, variables: expand_values(&self.env, may_read)? }))
    }
}
