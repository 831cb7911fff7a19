//! `agent_spawn`, and what it is to be a subagent.

use std::sync::{Arc, LazyLock};

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;

use super::{Layers, Middleware, Step, ToolStep, ToolUse};
use crate::{
    domain::{
        Answer, Entry, ExecutionId, InputSource, InvocationId, Message, NewSubagent, Next, ReasonCode,
        SessionOptions, SubagentFiles, SubagentRole, SubagentSpec, WaitRequest,
    },
    runtime::{Halt, Outcome, Slice, invoke},
    tool::{Definition, Tool, ToolError, ToolOutcome, parse},
};

const SPAWN: &str = "agent_spawn";
const GENERAL: &str = "general";

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Subagents {
    /// 0 turns subagents off.
    depth: u32,
    /// For one execution, at all depths together.
    count: u32,
    /// For a subagent whose file sets none.
    steps: u32,
}

impl Default for Subagents {
    fn default() -> Self {
        Self { depth: 3, count: 50, steps: 200 }
    }
}

fn depth(slice: &Slice<'_>) -> u32 {
    slice.session.subagent.as_ref().map_or(0, |role| role.depth)
}

/// Those of the workspace, and the built-in one unless they replace it.
fn kinds(slice: &Slice<'_>) -> Vec<SubagentSpec> {
    let mut kinds = super::kit::subagents(&slice.journal.conversation());
    if !kinds.iter().any(|kind| kind.name == GENERAL) {
        let description = "Any self-contained piece of work, with the tools that you have.".to_owned();
        kinds.insert(0, SubagentSpec { name: GENERAL.to_owned(), description, ..SubagentSpec::default() });
    }
    kinds
}

#[async_trait]
impl Middleware for Subagents {
    async fn call(&self, inner: Layers<'_>) -> Result<Outcome, Halt> {
        let may_spawn = inner.slice.spawner.is_some() && depth(inner.slice) < self.depth;
        inner
            .call_with(
                may_spawn.then(|| Arc::new(Spawn { slice: inner.slice, limits: *self }) as Arc<dyn Tool>),
            )
            .await
    }

    async fn system_prompt(&self, inner: Layers<'_>) -> Result<String, Halt> {
        let mut prompt = inner.system_prompt().await?;
        if let Some(role) = &inner.slice.session.subagent {
            prompt = format!(include_str!("prompts/subagent.md"), prompt = prompt, role = role.prompt)
                .trim_end()
                .to_owned();
        }
        let kinds = kinds(inner.slice);
        if kinds.len() > 1 && inner.find_tool(SPAWN).is_some() {
            prompt += "\n\nThe subagents that agent_spawn can start:";
            prompt.extend(kinds.iter().map(|kind| format!("\n- {}: {}", kind.name, kind.description)));
        }
        Ok(prompt)
    }

    /// At its limit a subagent is asked for its answer, and gets one more step to give it.
    async fn step(&self, inner: Layers<'_>) -> Result<Step, Halt> {
        let Slice { journal, session, .. } = inner.slice;
        let limit = session.subagent.as_ref().and_then(|role| role.steps).map(|steps| steps as usize);
        let (taken, is_unwarned) = {
            let conversation = journal.conversation();
            (
                (conversation.next() == Next::AskModel).then(|| conversation.replies()),
                matches!(conversation.messages().last(), Some(Message::Results(_))),
            )
        };
        match limit.zip(taken) {
            Some((limit, taken)) if taken > limit => {
                return Err(Halt::Failed(
                    ReasonCode::StepLimit.because(format!("It used its {limit} steps and gave no answer.")),
                ));
            }
            Some((limit, taken)) if taken == limit && is_unwarned => {
                journal
                    .append(vec![Entry::input(
                        InputSource::Warning,
                        include_str!("prompts/last_step.md").trim_end(),
                    )])
                    .await?;
            }
            _ => {}
        }
        inner.step().await
    }
}

/// Runs `agent_spawn` on the slice that the loop itself sees, so that a subagent gets no tool that was taken
/// from its parent. It goes inside all that may refuse a call.
pub(super) struct Spawning(pub(super) Subagents);

#[async_trait]
impl Middleware for Spawning {
    async fn tool(&self, tool_use: ToolUse, inner: Layers<'_>) -> Result<ToolStep, Halt> {
        if tool_use.call.name != SPAWN || tool_use.is_held || inner.find_tool(SPAWN).is_none() {
            return inner.tool(tool_use).await;
        }
        invoke(inner.slice, &Spawn { slice: inner.slice, limits: self.0 }, &tool_use.call).await
    }
}

struct Spawn<'a> {
    slice: &'a Slice<'a>,
    limits: Subagents,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    /// All that it needs to know, and what it should report. It sees nothing of your conversation.
    prompt: String,
    /// The kind of subagent. Default: general.
    agent: Option<String>,
    /// Return at once; its answer comes to you in a later message. Default: false.
    background: Option<bool>,
}

impl Spawn<'_> {
    fn is_one_of_several(&self) -> bool {
        matches!(self.slice.journal.conversation().messages().last(), Some(Message::Assistant(reply)) if reply.calls().filter(|call| call.name == SPAWN).count() > 1)
    }
}

#[async_trait]
impl Tool for Spawn<'_> {
    fn definition(&self) -> &Definition {
        static DEFINITION: LazyLock<Definition> =
            LazyLock::new(|| Definition::of::<Arguments>(SPAWN, include_str!("descriptions/agent_spawn.md")));
        &DEFINITION
    }

    fn runs_alongside(&self) -> bool {
        true
    }

    async fn run(&self, call: InvocationId, arguments: &Value) -> Result<ToolOutcome, ToolError> {
        let (Arguments { prompt, agent, background }, slice) = (parse(arguments)?, self.slice);
        let (kinds, name) =
            (kinds(slice), agent.filter(|name| !name.is_empty()).unwrap_or_else(|| GENERAL.to_owned()));
        let (Some(kind), Some(spawner)) = (kinds.iter().find(|kind| kind.name == name), slice.spawner) else {
            let names: Vec<_> = kinds.iter().map(|kind| &*kind.name).collect();
            return Err(ToolError::Invalid(format!(
                "there is no subagent {name:?}. There are: {}.",
                names.join(", ")
            )));
        };
        let own = slice.tools.iter().map(|tool| tool.definition().spec.name.clone());
        let is_listed = |tool: &String| {
            tool == super::offload::READ_RESULT
                || kind.tools.as_ref().is_none_or(|listed| listed.contains(tool))
        };
        let usual_files =
            if self.is_one_of_several() { SubagentFiles::Isolated } else { SubagentFiles::Shared };
        let (id, is_background) = (ExecutionId(call.0), background.unwrap_or_default());
        let subagent = NewSubagent {
            id,
            role: SubagentRole {
                name: name.clone(),
                prompt: kind.prompt.clone(),
                steps: Some(kind.steps.unwrap_or(self.limits.steps)),
                depth: depth(slice) + 1,
            },
            input: prompt,
            model: kind.model.clone(),
            options: SessionOptions {
                tools: Some(own.filter(is_listed).collect()),
                ..slice.session.options.clone()
            },
            files: kind.workspace.unwrap_or(usual_files),
            is_background,
            most: self.limits.count,
        };
        spawner.spawn(subagent).await?;
        Ok(match is_background {
            true => ToolOutcome::success(format!(
                "Started the subagent {name} ({id}). Its answer will come in a message."
            )),
            false => ToolOutcome::Wait(vec![WaitRequest::Subagent { execution_id: id, name }]),
        })
    }

    async fn resume(&self, _: InvocationId, _: &Value, answer: &Answer) -> Result<ToolOutcome, ToolError> {
        match answer {
            Answer::Subagent { succeeded: true, output } => Ok(ToolOutcome::success(output)),
            Answer::Subagent { output, .. } => {
                Err(ToolError::Invalid(format!("the subagent did not finish: {output}")))
            }
            _ => Err(ToolError::Invalid("the subagent gave no answer".to_owned())),
        }
    }
}
