//! `harness_wait`.

use std::{
    num::NonZeroU32,
    sync::{Arc, LazyLock},
};

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::tasks::task_ids;
use crate::{
    domain::{Answer, InvocationId, WaitRequest, field, prompt},
    ledger::{Lease, Ledger},
    tool::{Definition, Tool, ToolError, ToolOutcome, parse},
};

pub(super) struct Wait {
    pub(super) ledger: Ledger,
    pub(super) lease: Lease,
    pub(super) process_output: Arc<dyn Tool>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    /// The id that `shell` returned for a background command.
    process: Option<String>,
    /// Ids of your subtasks or dependencies; an empty list means all of your subtasks.
    tasks: Option<Vec<String>>,
    /// A question for a person, whole enough to answer without reading anything else.
    question: Option<String>,
    /// The name of a signal that someone will send to your task.
    signal: Option<String>,
    /// Alone, a sleep. With another argument, the longest to wait.
    seconds: Option<NonZeroU32>,
}

#[async_trait]
impl Tool for Wait {
    fn definition(&self) -> &Definition {
        static DEFINITION: LazyLock<Definition> = LazyLock::new(|| {
            Definition::of::<Arguments>("harness_wait", include_str!("descriptions/wait.md"))
        });
        &DEFINITION
    }

    async fn run(&self, _: InvocationId, arguments: &Value) -> Result<ToolOutcome, ToolError> {
        let Arguments { process, tasks, question, signal, seconds } = parse(arguments)?;
        let invalid = |message: &str| ToolError::Invalid(message.to_owned());
        let mut requests = Vec::new();
        if let Some(process) = process {
            let unknown = || invalid("`process` must be the whole id that `shell` returned");
            let process = process.trim().parse().map_err(|_| unknown())?;
            let started = self.ledger.started_call(&self.lease, process).await?.ok_or_else(unknown)?;
            requests.push(WaitRequest::process(process, &started.arguments));
        }
        if let Some(tasks) = tasks {
            let tasks = self.ledger.awaitable_tasks(&self.lease, &task_ids("tasks", &tasks)?).await?;
            requests.push(WaitRequest::Tasks { tasks });
        }
        if let Some(question) = question {
            if self.lease.is_subagent {
                return Err(invalid(
                    "a subagent cannot ask a person; decide, or put the question in your final answer",
                ));
            }
            field::text("question", &question)?;
            requests.push(WaitRequest::Question { question });
        }
        if let Some(name) = signal {
            field::line("signal", &name)?;
            self.ledger
                .own_task(&self.lease)
                .await?
                .ok_or_else(|| invalid("signals are sent to a task, and you have none"))?;
            requests.push(WaitRequest::Signal { name });
        }
        requests.extend(seconds.map(|seconds| WaitRequest::Timer { seconds: seconds.get() }));
        if requests.is_empty() {
            return Err(invalid(
                "say what to wait for: `process`, `tasks`, `question`, `signal` or `seconds`",
            ));
        }
        Ok(ToolOutcome::Wait(requests))
    }

    async fn resume(
        &self,
        id: InvocationId,
        arguments: &Value,
        answer: &Answer,
    ) -> Result<ToolOutcome, ToolError> {
        let plain = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        Ok(ToolOutcome::success(match answer {
            Answer::Process => {
                return self.process_output.run(id, &json!({"process": arguments["process"]})).await;
            }
            Answer::Tasks { tasks } => prompt::task_news(tasks),
            Answer::Signal { name, value } => format!("The signal {name:?} came, with the value: {value}"),
            Answer::Value { value } => format!("A person answered: {}", plain(value)),
            _ if arguments
                .as_object()
                .is_some_and(|given| given.values().filter(|value| !value.is_null()).count() > 1) =>
            {
                format!(
                    "Timed out: {} seconds passed, and nothing that you waited for came.",
                    arguments["seconds"]
                )
            }
            _ => format!("{} seconds have passed.", arguments["seconds"]),
        }))
    }
}
