//! Handlers and context sources from the settings: a command or an HTTP endpoint that is sent JSON.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use async_trait::async_trait;
use secrecy::{ExposeSecret, SecretString};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};

use super::{CallRequest, ContextRequest, ContextSource, Handler, Ruling, context};
use crate::{
    domain::{file_text, text::head_and_tail},
    harness::rules::ToolPattern,
    runtime::HANDLER_TIMEOUT,
    sandbox::{Group, Program},
    tool::{
        keys::Keys,
        launch::{self, expand, header_map, http_client, root_cause},
    },
};

const MAX_ANSWER_BYTES: usize = 4 << 20;
const STDERR_BYTES: usize = 1000;

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct HookSettings {
    name: String,
    /// The program and its arguments.
    #[serde(default)]
    command: Vec<String>,
    #[serde(default)]
    env: BTreeMap<String, SecretString>,
    url: Option<SecretString>,
    #[serde(default)]
    headers: BTreeMap<String, SecretString>,
    /// Those whose calls a handler sees. All by default.
    tools: Option<Vec<ToolPattern>>,
    #[serde(default, with = "humantime_serde")]
    timeout: Option<Duration>,
    /// Where the command runs.
    #[serde(skip, default = "root")]
    folder: PathBuf,
}

fn root() -> PathBuf {
    "/".into()
}

/// These settings are the operator's own, so they may name any variable.
fn expand_all(map: &BTreeMap<String, SecretString>) -> Result<BTreeMap<String, String>, String> {
    map.iter().map(|(name, value)| Ok((name.clone(), expand(value.expose_secret(), |_| true)?))).collect()
}

impl HookSettings {
    pub(crate) fn anchor(&mut self, folder: &Path) {
        self.folder = folder.to_owned();
    }

    pub(crate) fn check(&self, is_handler: bool) -> Result<(), String> {
        let name = &self.name;
        match (self.command.is_empty(), &self.url) {
            (true, None) | (false, Some(_)) => Err(format!("{name} needs either `command` or `url`")),
            _ if !is_handler && self.tools.is_some() => {
                Err(format!("{name} is no handler, so it takes no `tools`"))
            }
            _ => Ok(()),
        }
    }

    async fn ask(&self, question: &(impl Serialize + Sync)) -> Result<String, String> {
        let question = serde_json::to_string(question).map_err(|error| error.to_string())? + "\n";
        let answer = match &self.url {
            Some(url) => self.post(url.expose_secret(), question).await?,
            None => self.run(question).await?,
        };
        if answer.len() > MAX_ANSWER_BYTES {
            return Err(format!("its answer is over {MAX_ANSWER_BYTES} bytes"));
        }
        file_text(&answer).map_err(|_| "its answer is not UTF-8 text".to_owned())
    }

    async fn post(&self, url: &str, question: String) -> Result<Vec<u8>, String> {
        let request = http_client()?.post(expand(url, |_| true)?).header("content-type", "application/json");
        let request = request.headers(header_map(&expand_all(&self.headers)?)?).body(question);
        let mut response = request.send().await.map_err(|error| root_cause(&error))?;
        if !response.status().is_success() {
            return Err(format!("it answered {}", response.status()));
        }
        let mut answer = Vec::new();
        while answer.len() <= MAX_ANSWER_BYTES
            && let Some(chunk) = response.chunk().await.map_err(|error| root_cause(&error))?
        {
            answer.extend(chunk);
        }
        Ok(answer)
    }

    async fn run(&self, question: String) -> Result<Vec<u8>, String> {
        let program = Program { words: self.command.clone(), variables: expand_all(&self.env)? };
        let mut command = launch::on_host(&program, &self.folder)?;
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).process_group(0);
        let child = command.spawn().map_err(|error| format!("cannot start {}: {error}", self.command[0]))?;
        let mut group = Group(child);
        let (stdin, stdout, stderr) = (group.0.stdin.take(), group.0.stdout.take(), group.0.stderr.take());
        let write = async {
            // A command need not read its question.
            if let Some(mut stdin) = stdin {
                let _ = stdin.write_all(question.as_bytes()).await;
            }
        };
        let ((), answer, complaint) = tokio::join!(write, read_all(stdout), read_all(stderr));
        let status = group.0.wait().await.map_err(|error| error.to_string())?;
        if status.success() || answer.len() > MAX_ANSWER_BYTES {
            return Ok(answer);
        }
        let complaint = Keys::among(&program.variables).hide(&String::from_utf8_lossy(&complaint));
        Err(format!("{status}. {}", head_and_tail(complaint.trim(), STDERR_BYTES)).trim_end().to_owned())
    }
}

/// Up to one byte over the limit.
async fn read_all(stream: Option<impl AsyncRead + Unpin>) -> Vec<u8> {
    let mut bytes = Vec::new();
    if let Some(stream) = stream {
        let _ = stream.take(MAX_ANSWER_BYTES as u64 + 1).read_to_end(&mut bytes).await;
    }
    bytes
}

#[async_trait]
impl Handler for HookSettings {
    fn name(&self) -> &str {
        &self.name
    }

    fn applies_to(&self, tool: &str) -> bool {
        self.tools.as_ref().is_none_or(|tools| tools.iter().any(|pattern| pattern.covers(tool)))
    }

    fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(HANDLER_TIMEOUT)
    }

    async fn screen(&self, request: &CallRequest<'_>) -> Result<Ruling, String> {
        match self.ask(request).await?.trim() {
            "" => Ok(Ruling::Allow {}),
            answer => {
                serde_json::from_str(answer).map_err(|error| format!("its answer is not a decision: {error}"))
            }
        }
    }
}

#[async_trait]
impl ContextSource for HookSettings {
    fn name(&self) -> &str {
        &self.name
    }

    fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(context::DEFAULT_TIMEOUT)
    }

    async fn fetch(&self, request: &ContextRequest<'_>) -> Result<String, String> {
        self.ask(request).await
    }
}
