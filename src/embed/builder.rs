//! Puts an embedded agent together.

use std::{path::PathBuf, sync::Arc};

use super::{
    Agent, ContextSource, Error, Handler, Middleware, Session, Tool,
    event::Listeners,
    extension::{Hosted, HostedTool},
};
use crate::{
    domain::{ApprovalMode, ApprovalRules, Flaw, line_after},
    harness::{self, FileSettings, HarnessSettings, Library, McpSettings},
    model::{self, ModelSettings},
    tool::{self, ApprovalPolicy},
};

/// A model, with its timeouts and retries.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Model(ModelSettings);

impl Model {
    /// From `PROVIDER:MODEL`, with the provider's usual variables for its key and URL.
    pub fn named(name: &str) -> Result<Self, Error> {
        ModelSettings::from_shorthand(name).map(Self).map_err(Error::usage)
    }

    /// From the TOML that a `[models.NAME]` table of the daemon's settings holds.
    pub fn from_toml(table: &str) -> Result<Self, Error> {
        // The error's own text quotes the line, where someone may have pasted a key.
        toml::from_str(table).map(Self).map_err(|error| {
            let before = error.span().and_then(|span| table.get(..span.start)).unwrap_or_default();
            Error::usage(Flaw::at(line_after(before), error.message()))
        })
    }
}

/// Which tool calls pause for a person.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Approval(pub(super) ApprovalRules);

impl Approval {
    pub fn for_every_call() -> Self {
        Self(ApprovalRules { mode: ApprovalMode::Step, ..ApprovalRules::default() })
    }

    pub fn for_tools(names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self(ApprovalRules {
            mode: ApprovalMode::Risk,
            tools: names.into_iter().map(Into::into).collect(),
            ..ApprovalRules::default()
        })
    }
}

#[must_use]
#[non_exhaustive]
pub struct AgentBuilder {
    /// The first, and its fallbacks.
    models: Vec<Model>,
    settings: HarnessSettings,
    approval: Approval,
    folder: Option<PathBuf>,
    tools: Vec<Arc<dyn tool::Tool>>,
    middleware: Vec<Arc<dyn harness::Middleware>>,
    session: Session,
}

impl AgentBuilder {
    pub(super) fn new(model: Model) -> Self {
        let system_prompt = Some(include_str!("system.md").to_owned());
        let mut settings = HarnessSettings { system_prompt, ..HarnessSettings::default() };
        // It would call a host's tool named `shell`, unseen by the handlers that look for that name.
        settings.features.run_code = false;
        // They are about the daemon's tasks.
        settings.skills.built_in = false;
        Self {
            models: vec![model],
            settings,
            approval: Approval::default(),
            folder: None,
            tools: Vec::new(),
            middleware: Vec::new(),
            session: Session::in_memory(),
        }
    }

    /// Asked when the models before it give no reply.
    pub fn fallback(mut self, model: Model) -> Self {
        self.models.push(model);
        self
    }

    pub fn system_prompt(mut self, prompt: impl Into<String>) -> Self {
        self.settings.system_prompt = Some(prompt.into());
        self
    }

    /// The agent's folder, with its `AGENTS.md`, skills, knowledge and `tools.json`.
    pub fn folder(mut self, path: impl Into<PathBuf>) -> Self {
        self.folder = Some(path.into());
        self
    }

    pub fn tool(mut self, tool: impl Tool) -> Self {
        self.tools.push(Arc::new(HostedTool::new(tool)));
        self
    }

    /// By default no call pauses.
    pub fn approval(mut self, approval: Approval) -> Self {
        self.approval = approval;
        self
    }

    /// The first that is added is the outermost, and all are outside the built-in ones.
    pub fn middleware(mut self, middleware: impl Middleware) -> Self {
        self.middleware.push(Arc::new(Hosted(middleware)));
        self
    }

    pub fn handler(mut self, handler: impl Handler) -> Self {
        self.settings.handlers.push(Arc::new(Hosted(handler)));
        self
    }

    pub fn context_source(mut self, source: impl ContextSource) -> Self {
        self.settings.context_sources.push(Arc::new(Hosted(source)));
        self
    }

    /// An empty one in memory by default.
    pub fn session(mut self, session: Session) -> Self {
        self.session = session;
        self
    }

    pub fn build(self) -> Result<Agent, Error> {
        let Self { models, mut settings, approval, folder, tools, middleware, session } = self;
        let mut names = std::collections::HashSet::new();
        for spec in tools.iter().map(|tool| &tool.definition().spec) {
            let is_legal = (1..=64).contains(&spec.name.len())
                && spec.name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c));
            if !is_legal || !names.insert(&spec.name) {
                return Err(Error::usage(format!(
                    "the tool {:?} needs a name of its own, of up to 64 letters, digits, `_` and `-`",
                    spec.name
                )));
            }
            if harness::is_reserved(&spec.name) {
                return Err(Error::usage(format!(
                    "the name {} is kept for the agent's own tools; give the tool another",
                    spec.name
                )));
            }
            jsonschema::validator_for(&spec.parameters).map_err(|error| {
                Error::usage(format!("the parameters of the tool {} are no JSON Schema: {error}", spec.name))
            })?;
        }
        settings.approval = ApprovalPolicy::try_from(&approval.0).map_err(Error::usage)?;
        // Its servers run in it, and a relative path would then count twice.
        let folder = folder.map(std::path::absolute).transpose();
        let folder = folder.map_err(|error| Error::usage(format!("the agent's folder: {error}")))?;
        settings.library =
            Arc::new(Library::new(FileSettings::of_folder(folder), McpSettings::default(), None));

        let window = models.iter().map(|model| model.0.window()).min().unwrap_or_default();
        let connect = |Model(settings): &Model| {
            Ok((settings.model.clone(), model::connect(settings).map_err(Error::usage)?))
        };
        let model = model::with_fallbacks(models.iter().map(connect).collect::<Result<_, Error>>()?);
        let built_in = Arc::new(harness::Agent::new(model, window, &settings).inside(middleware));
        Ok(Agent { built_in, other: None, tools, session, listeners: Listeners::default() })
    }
}
