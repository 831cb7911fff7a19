//! Which middleware an agent gets, and in which order.

use std::sync::Arc;

use serde::Deserialize;

use super::{
    Agent, Middleware,
    approval::Approval,
    briefing::Briefing,
    budget::Budget,
    code::Code,
    compaction::{Compactor, ContextSettings},
    cut_off::CutOff,
    hooks::{ContextSource, Contexts, Handler, Handlers},
    host::Host,
    kit::{KNOWLEDGE_READ, Kit, Library},
    loop_guard::LoopGuard,
    memory::{MemoryFiles, MemorySettings, Remembering},
    offload::{Offload, READ_RESULT},
    plan::{PLAN_WRITE, PlanMode},
    rules::{Rules, ToolRules},
    skills::{SKILL_LOAD, SkillSettings, Skills},
    subagents::{Spawning, Subagents},
    todos::{TODO_WRITE, Todos},
    validation::Validation,
};
use crate::{
    model::{Model, estimate::BYTES_PER_TOKEN},
    tool::ApprovalPolicy,
};

/// The part of an `[agents.NAME]` table that is the built-in agent's.
#[derive(Clone, Debug, Default)]
pub(crate) struct HarnessSettings {
    pub(crate) system_prompt: Option<String>,
    pub(crate) approval: ApprovalPolicy,
    pub(crate) loop_guard: LoopGuard,
    pub(crate) context: ContextSettings,
    pub(crate) features: Features,
    pub(crate) library: Arc<Library>,
    pub(crate) skills: SkillSettings,
    pub(crate) tool_rules: ToolRules,
    pub(crate) handlers: Vec<Arc<dyn Handler>>,
    pub(crate) context_sources: Vec<Arc<dyn ContextSource>>,
    pub(crate) memory: MemorySettings,
    pub(crate) subagents: Subagents,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Features {
    todos: bool,
    pub(crate) run_code: bool,
    /// For every session. Otherwise a session can ask for it.
    plan: bool,
    /// Whether a session may replace the system prompt.
    pub(crate) session_prompt: bool,
}

impl Default for Features {
    fn default() -> Self {
        Self { todos: true, run_code: true, plan: false, session_prompt: true }
    }
}

/// Whether, with no daemon, some middleware adds a tool of this name or takes it for a ledger's.
pub(crate) fn is_reserved(tool: &str) -> bool {
    [KNOWLEDGE_READ, PLAN_WRITE, READ_RESULT, SKILL_LOAD, TODO_WRITE].contains(&tool)
        || tool.starts_with("harness_")
}

fn layer(middleware: impl Middleware + 'static) -> Option<Arc<dyn Middleware>> {
    Some(Arc::new(middleware))
}

impl Agent {
    /// `window` is the model's, in tokens.
    pub(crate) fn new(model: Arc<dyn Model>, window: u64, settings: &HarnessSettings) -> Self {
        let HarnessSettings { system_prompt, approval, loop_guard, context, features, .. } = settings;
        let HarnessSettings { library, skills, tool_rules, handlers, context_sources, .. } = settings;
        // What each kind of injected text may take of the window, so that all together leave room for the work.
        let most_tokens = usize::try_from(window / 10).unwrap_or(usize::MAX);
        let most_bytes = most_tokens.saturating_mul(BYTES_PER_TOKEN);
        // Outermost first. What adds tools or text comes before what takes tools away or measures the request.
        let middleware = [
            layer(CutOff),
            layer(*loop_guard),
            layer(Briefing),
            layer(Offload::new(context, window)).filter(|_| context.offload),
            layer(Code).filter(|_| features.run_code),
            layer(Todos).filter(|_| features.todos),
            layer(Remembering { shown_tokens: settings.memory.shown_tokens.min(most_tokens) })
                .filter(|_| settings.memory.enabled),
            layer(settings.subagents),
            layer(Kit { library: library.clone(), skills: *skills, most_bytes }),
            layer(Skills { library: library.clone(), settings: *skills }).filter(|_| skills.enabled),
            layer(Contexts { sources: context_sources.clone(), most_bytes })
                .filter(|_| !context_sources.is_empty()),
            layer(Handlers(handlers.clone())).filter(|_| !handlers.is_empty()),
            layer(Validation),
            layer(Rules(tool_rules.clone())),
            layer(Host),
            layer(PlanMode { is_always_on: features.plan }),
            layer(Approval(approval.clone())),
            layer(MemoryFiles),
            layer(Spawning(settings.subagents)),
            layer(Compactor { settings: *context, window }),
            layer(Budget),
        ];
        let system_prompt =
            system_prompt.as_deref().unwrap_or(include_str!("prompts/system.md")).trim().to_owned();
        Self {
            model,
            system_prompt,
            may_replace_prompt: features.session_prompt,
            middleware: middleware.into_iter().flatten().collect(),
        }
    }
}
