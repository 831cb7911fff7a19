//! `shell`, `process_output` and `process_stop`.

use std::{
    num::NonZeroU64,
    sync::{Arc, LazyLock},
    time::Duration,
};

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{
    Definition, Tool, ToolError, ToolOutcome, ToolOutput, ToolSettings, hazard, parse,
    script::Script,
    workspace::{Request, defined_as},
};
use crate::{
    domain::{Effect, InvocationId, Risk, text::head_and_tail},
    sandbox::{Command, CommandEnd, CommandId, CommandState, Sandbox},
};

pub(super) const NAME: &str = "shell";

/// So that a forgotten server does not run for ever.
const BACKGROUND_TIMEOUT: Duration = Duration::from_secs(24 * 3600);

/// Words the result of a command that has ended, with about `output_bytes` of its output at most.
pub(crate) fn command_result(end: CommandEnd, output: &str, output_bytes: usize) -> ToolOutput {
    let verdict = match end {
        CommandEnd::Exited(code) => &format!("exit code {code}"),
        CommandEnd::TimedOut => "timed out and was killed",
        CommandEnd::Stopped => "stopped before it finished",
    };
    ToolOutput { text: with_verdict(output, verdict, output_bytes), is_error: end != CommandEnd::Exited(0) }
}

fn with_verdict(output: &str, verdict: &str, output_bytes: usize) -> String {
    let gap = if output.is_empty() || output.ends_with('\n') { "" } else { "\n" };
    format!("{}{gap}[{verdict}]", head_and_tail(output, output_bytes))
}

/// The command in a call of the tool `tool`, if that is the shell.
pub(super) fn command_of<'a>(tool: &str, arguments: &'a Value) -> Option<&'a str> {
    arguments.get("command").filter(|_| tool == NAME)?.as_str()
}

pub(crate) fn command_risk(command: &str) -> Risk {
    if Script::parse(command).parts.iter().any(hazard::is_destructive) {
        Risk::Destructive
    } else {
        Risk::High
    }
}

pub(super) struct Shell {
    pub(super) sandbox: Arc<dyn Sandbox>,
    pub(super) effect: Effect,
    pub(super) settings: ToolSettings,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct ShellArguments {
    /// Bash source; it may have several lines.
    command: String,
    /// The command is killed after this many seconds.
    timeout_seconds: Option<NonZeroU64>,
    /// Return a process id at once and leave the command running. Default: false.
    background: Option<bool>,
}

#[async_trait]
impl Tool for Shell {
    fn definition(&self) -> &Definition {
        static DEFINITION: LazyLock<Definition> =
            LazyLock::new(|| Definition::of::<ShellArguments>(NAME, include_str!("descriptions/shell.md")));
        &DEFINITION
    }

    fn effect(&self) -> Effect {
        self.effect
    }

    fn risk(&self, arguments: &Value) -> Risk {
        command_risk(command_of(NAME, arguments).unwrap_or_default())
    }

    async fn run(&self, id: InvocationId, arguments: &Value) -> Result<ToolOutcome, ToolError> {
        let ShellArguments { command: script, timeout_seconds, background } = parse(arguments)?;
        let (id, background) = (CommandId(id.0), background.unwrap_or_default());
        let (default_timeout, patience) = match background {
            true => (BACKGROUND_TIMEOUT, Duration::ZERO),
            false => (self.settings.shell_timeout, self.settings.detach_after),
        };
        let timeout = timeout_seconds.map_or(default_timeout, |seconds| Duration::from_secs(seconds.get()));
        self.sandbox.start(Command { id, script, timeout, background }).await?;
        Ok(match self.sandbox.wait(id, patience).await? {
            // A rival started it first, and its sandbox failed.
            CommandState::NeverStarted => {
                return Err(ToolError::Interrupted(format!("command {id} did not start")));
            }
            CommandState::Lost { .. } => ToolOutcome::Lost,
            _ if background => ToolOutcome::success(format!("Started process {id} in the background.")),
            CommandState::Running { .. } => ToolOutcome::StillRunning,
            CommandState::Ended { end, output } => ToolOutcome::Finished(command_result(
                end,
                &output,
                self.settings.command_bytes.unwrap_or(self.settings.output_bytes),
            )),
        })
    }

    /// An id starts at most once, so running the call again finds its command.
    async fn reattach(&self, id: InvocationId, arguments: &Value) -> Result<ToolOutcome, ToolError> {
        self.run(id, arguments).await
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct ProcessOutput {
    /// The id that `shell` returned.
    process: String,
}

#[async_trait]
impl Request for ProcessOutput {
    const ONLY_READS: bool = true;
    defined_as!("process_output", ProcessOutput);

    async fn run(self, sandbox: &dyn Sandbox, output_bytes: usize) -> Result<ToolOutcome, ToolError> {
        describe(sandbox, process_id(&self.process)?, output_bytes).await.map(ToolOutcome::Finished)
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(transparent)]
pub(super) struct ProcessStop(ProcessOutput);

#[async_trait]
impl Request for ProcessStop {
    const ONLY_READS: bool = false;
    defined_as!("process_stop", ProcessStop);

    async fn run(self, sandbox: &dyn Sandbox, output_bytes: usize) -> Result<ToolOutcome, ToolError> {
        let id = process_id(&self.0.process)?;
        // Refuses an unknown id, which `stop` would bar from ever starting.
        describe(sandbox, id, output_bytes).await?;
        sandbox.stop(id).await?;
        Ok(ToolOutcome::success(describe(sandbox, id, output_bytes).await?.text))
    }
}

fn process_id(text: &str) -> Result<CommandId, ToolError> {
    let fault = |_| ToolError::Invalid("`process` must be the whole id that `shell` returned".into());
    text.trim().parse().map(CommandId).map_err(fault)
}

async fn describe(
    sandbox: &dyn Sandbox,
    id: CommandId,
    output_bytes: usize,
) -> Result<ToolOutput, ToolError> {
    let (output, verdict, is_error) = match sandbox.wait(id, Duration::ZERO).await? {
        CommandState::NeverStarted => {
            return Err(ToolError::Invalid(format!(
                "there is no process {id} here; start it again if you need it"
            )));
        }
        CommandState::Ended { end, output } => return Ok(command_result(end, &output, output_bytes)),
        CommandState::Running { output } => (output, "still running", false),
        CommandState::Lost { output } => {
            (output, "lost without an exit code; the machine may have restarted", true)
        }
    };
    Ok(ToolOutput { text: with_verdict(&output, verdict, output_bytes), is_error })
}
