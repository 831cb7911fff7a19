//! The set of tools that work in a sandbox, and their settings.

use std::{marker::PhantomData, sync::Arc, time::Duration};

use async_trait::async_trait;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use super::{
    Definition, Tool, ToolError, ToolOutcome,
    edit::EditFile,
    files::{Grep, ListFiles, ReadFile, WriteFile},
    parse,
    shell::{ProcessOutput, ProcessStop, Shell},
};
use crate::{
    domain::{Effect, InvocationId},
    sandbox::Sandbox,
};

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ToolSettings {
    /// For a foreground command that names no timeout of its own.
    #[serde(with = "humantime_serde")]
    pub(crate) shell_timeout: Duration,
    /// How long a call waits for its command before it returns `StillRunning`.
    #[serde(with = "humantime_serde")]
    pub(crate) detach_after: Duration,
    /// About the most that one result shows of an output, a file or a listing.
    pub(crate) output_bytes: usize,
    /// Replaces `output_bytes` for a command's result, when the agent stores what it does not show.
    #[serde(skip)]
    pub(crate) command_bytes: Option<usize>,
}

impl Default for ToolSettings {
    fn default() -> Self {
        Self {
            shell_timeout: Duration::from_secs(120),
            detach_after: Duration::from_secs(30),
            output_bytes: 40_000,
            command_bytes: None,
        }
    }
}

/// The file tools and, where there is a shell, the shell and process tools, in a fixed order.
pub(crate) fn workspace_tools(
    sandbox: Arc<dyn Sandbox>,
    shell_effect: Option<Effect>,
    settings: &ToolSettings,
) -> Vec<Arc<dyn Tool>> {
    let (settings, output_bytes) = (settings.clone(), settings.output_bytes);
    let mut tools = vec![
        repeatable::<ReadFile>(&sandbox, output_bytes),
        repeatable::<WriteFile>(&sandbox, output_bytes),
        repeatable::<EditFile>(&sandbox, output_bytes),
        repeatable::<ListFiles>(&sandbox, output_bytes),
        repeatable::<Grep>(&sandbox, output_bytes),
    ];
    if let Some(effect) = shell_effect {
        tools.extend([
            Arc::new(Shell { sandbox: sandbox.clone(), effect, settings }),
            repeatable::<ProcessOutput>(&sandbox, output_bytes),
            repeatable::<ProcessStop>(&sandbox, output_bytes),
        ]);
    }
    tools
}

/// The tool that describes a background process.
pub(crate) fn process_output(sandbox: Arc<dyn Sandbox>, settings: &ToolSettings) -> Arc<dyn Tool> {
    repeatable::<ProcessOutput>(&sandbox, settings.output_bytes)
}

/// The arguments of a repeatable, low-risk tool, and what it does with them.
#[async_trait]
pub(super) trait Request: DeserializeOwned + Send + 'static {
    const ONLY_READS: bool;

    fn definition() -> &'static Definition;

    async fn run(self, sandbox: &dyn Sandbox, output_bytes: usize) -> Result<ToolOutcome, ToolError>;
}

/// Writes [`Request::definition`] for the tool `$name`, whose description is `descriptions/$name.md`.
macro_rules! defined_as {
    ($name:literal, $arguments:ty) => {
        fn definition() -> &'static $crate::tool::Definition {
            static DEFINITION: std::sync::LazyLock<$crate::tool::Definition> =
                std::sync::LazyLock::new(|| {
                    $crate::tool::Definition::of::<$arguments>(
                        $name,
                        include_str!(concat!("descriptions/", $name, ".md")),
                    )
                });
            &DEFINITION
        }
    };
}
pub(super) use defined_as;

struct Repeatable<R> {
    sandbox: Arc<dyn Sandbox>,
    output_bytes: usize,
    request: PhantomData<fn(R)>,
}

fn repeatable<R: Request>(sandbox: &Arc<dyn Sandbox>, output_bytes: usize) -> Arc<dyn Tool> {
    Arc::new(Repeatable::<R> { sandbox: sandbox.clone(), output_bytes, request: PhantomData })
}

#[async_trait]
impl<R: Request> Tool for Repeatable<R> {
    fn definition(&self) -> &Definition {
        R::definition()
    }

    fn only_reads(&self) -> bool {
        R::ONLY_READS
    }

    async fn run(&self, _: InvocationId, arguments: &Value) -> Result<ToolOutcome, ToolError> {
        parse::<R>(arguments)?.run(&*self.sandbox, self.output_bytes).await
    }
}
