//! Builds the agents and models that the settings describe.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use parking_lot::Mutex;

use super::{outside, skills::Shelves};
use crate::{
    api::Catalog,
    config::{AgentSettings, DaemonRole, RuntimeKind, Settings},
    domain::{
        Channel, DEFAULT_AGENT, Reason, ReasonCode, Refusal, Scope, SessionOptions, fairness::ModelLimit,
    },
    harness::{Agent, Library, Middleware, ModelScribe},
    ledger::ModelLimits,
    model::{self, Model, ModelSettings, SetupError},
    runtime::{Runtime, Scribe},
    sandbox::SandboxSettings,
    tool::ToolSettings,
    worker::{AgentSetup, Agents},
};

/// Callers can name any number of models, so what is kept of them has a bound.
const MAX_BUILT: usize = 256;
/// More than a command's record keeps, so that an agent can read on in all of that.
const STORED_OUTPUT_BYTES: usize = 1 << 20;

/// An agent's name, and the model that replaces its own.
type Choice = (String, Option<String>);

type Parts = (Arc<dyn Runtime>, Option<Arc<dyn Scribe>>);

/// What the benchmark puts into a daemon.
#[derive(Default)]
pub(crate) struct StandIns {
    /// In place of the settings' models of these names.
    pub(crate) models: BTreeMap<String, Arc<dyn Model>>,
    pub(crate) middleware: Vec<Arc<dyn Middleware>>,
}

pub(super) struct Roster {
    agents: BTreeMap<String, AgentSettings>,
    models: BTreeMap<String, ModelSettings>,
    channels: BTreeMap<String, Channel>,
    /// A daemon that only serves the API need not have the workers' keys.
    needs_keys: bool,
    built: Mutex<HashMap<Choice, Arc<AgentSetup>>>,
    /// By agent, so that its MCP servers are shared whichever model it runs on.
    libraries: BTreeMap<String, Arc<Library>>,
    pub(super) shelves: Arc<Shelves>,
    stand_ins: StandIns,
}

impl Roster {
    pub(super) fn new(settings: &Settings) -> Self {
        let mut agents = settings.agents.clone();
        agents.entry(DEFAULT_AGENT.to_owned()).or_default();
        let shelves = Arc::new(Shelves::new(settings.data_dir().0.join("host/sources")));
        let library = |agent: &AgentSettings| {
            Library::new(agent.files.clone(), agent.mcp.clone(), Some(shelves.clone()))
        };
        Self {
            libraries: agents.iter().map(|(name, agent)| (name.clone(), Arc::new(library(agent)))).collect(),
            shelves,
            agents,
            models: settings.models.clone(),
            channels: settings.channels.clone(),
            needs_keys: settings.role != DaemonRole::Api,
            built: Mutex::default(),
            stand_ins: StandIns::default(),
        }
    }

    pub(super) fn with(self, stand_ins: StandIns) -> Self {
        Self { stand_ins, ..self }
    }

    pub(super) fn agents(&self) -> &BTreeMap<String, AgentSettings> {
        &self.agents
    }

    /// Every model that the settings define or name, and whether it can be used.
    pub(super) fn try_models(&self) -> BTreeMap<&str, Result<(), SetupError>> {
        let named = self.agents.values().flat_map(AgentSettings::models);
        self.models.keys().chain(named).map(|name| (name.as_str(), self.connect(name).map(drop))).collect()
    }

    fn model(&self, name: &str) -> Result<ModelSettings, SetupError> {
        self.models.get(name).cloned().map_or_else(|| ModelSettings::from_shorthand(name), Ok)
    }

    fn connect(&self, name: &str) -> Result<Arc<dyn Model>, SetupError> {
        self.stand_ins.models.get(name).cloned().map_or_else(|| model::connect(&self.model(name)?), Ok)
    }

    fn settings(&self, name: &str) -> Result<&AgentSettings, Refusal> {
        self.agents.get(name).ok_or_else(|| {
            let names: Vec<_> = self.agents.keys().map(String::as_str).collect();
            Refusal::invalid(
                "agent",
                format!("the daemon has no agent {name:?}; it has {}", names.join(", ")),
            )
        })
    }

    fn model_name<'a>(
        &'a self,
        agent: &'a AgentSettings,
        chosen: Option<&'a str>,
    ) -> Result<&'a str, Refusal> {
        let only = self.models.keys().next().filter(|_| self.models.len() == 1);
        chosen.or(agent.model.as_deref()).or(only.map(String::as_str)).ok_or_else(|| {
            Refusal::invalid(
                "model",
                "the agent has no model; name one as PROVIDER:MODEL, or set one in the daemon's settings",
            )
        })
    }

    /// A memory model that cannot be used was reported at the start; then the agent's own does its work.
    fn scribe(&self, agent: &AgentSettings, own: &str) -> Option<Arc<dyn Scribe>> {
        let usable = |name: &str| Some((self.connect(name).ok()?, self.model(name).ok()?.window()));
        let (model, window) = agent
            .memory
            .model
            .as_deref()
            .and_then(usable)
            .or_else(|| usable(own))
            .filter(|_| agent.memory.enabled)?;
        Some(Arc::new(ModelScribe { model, window, settings: agent.memory.clone() }))
    }

    fn build(&self, name: &str, chosen: Option<&str>) -> Result<Arc<AgentSetup>, Refusal> {
        let choice = (name.to_owned(), chosen.map(str::to_owned));
        if let Some(built) = self.built.lock().get(&choice) {
            return Ok(built.clone());
        }
        let agent = self.settings(name)?;
        let (runtime, scribe) = match agent.runtime {
            RuntimeKind::Builtin => self.built_in(name, agent, chosen)?,
            RuntimeKind::External => {
                return outside::refuse_model(chosen).map(|()| super::doors::external_agent());
            }
            RuntimeKind::Acp | RuntimeKind::Http => {
                outside::refuse_model(chosen)?;
                (outside::runtime(name, agent)?, None)
            }
        };
        let setup = Arc::new(AgentSetup {
            runtime,
            scribe,
            is_external: false,
            sandbox: agent.sandbox.clone(),
            tools: ToolSettings {
                command_bytes: agent.context.offload.then_some(STORED_OUTPUT_BYTES),
                ..agent.tools.clone()
            },
            allowance: agent.slice,
        });
        let mut built = self.built.lock();
        if built.len() < MAX_BUILT {
            built.insert(choice, setup.clone());
        }
        Ok(setup)
    }

    fn built_in(&self, name: &str, agent: &AgentSettings, chosen: Option<&str>) -> Result<Parts, Refusal> {
        let first = self.model_name(agent, chosen)?;
        let mut models = vec![(first.to_owned(), self.connect(first).map_err(unusable)?)];
        // One that cannot be used was reported at the start, and must not stop the others.
        let fallbacks = agent.fallback.iter().filter(|name| *name != first);
        models.extend(fallbacks.filter_map(|name| Some((name.clone(), self.connect(name).ok()?))));
        // Any of the models may be asked, so a request has to fit them all.
        let window =
            models.iter().filter_map(|(name, _)| self.model(name).ok()).map(|model| model.window()).min();
        let runtime = Agent::new(
            model::with_fallbacks(models),
            window.unwrap_or_default(),
            &agent.harness(self.libraries[name].clone()),
        );
        Ok((Arc::new(runtime.inside(self.stand_ins.middleware.clone())), self.scribe(agent, first)))
    }
}

fn unusable(error: SetupError) -> Refusal {
    let advice = if matches!(error, SetupError::MissingKey { .. }) {
        "; set it for the daemon, and restart that"
    } else {
        ""
    };
    Refusal::invalid("model", format!("{error}{advice}"))
}

fn unavailable(refusal: Refusal) -> Reason {
    ReasonCode::AgentUnavailable.because(refusal.to_string())
}

impl Catalog for Roster {
    fn admit(&self, agent: &str, options: &SessionOptions) -> Result<Scope, Refusal> {
        let settings = self.settings(agent)?;
        if options.system_prompt.is_some() && !settings.features.session_prompt {
            return Err(Refusal::invalid(
                "options.system_prompt",
                format!("the settings of the agent {agent:?} do not let a session replace it"),
            ));
        }
        Ok(settings.scope.unwrap_or(Scope::Session))
    }

    fn channel(&self, name: &str) -> Option<&Channel> {
        self.channels.get(name)
    }

    fn unpriced(&self, agent: &str, model: Option<&str>) -> Vec<String> {
        let Some((name, agent)) = self.agents.get_key_value(agent) else { return Vec::new() };
        if agent.runtime != RuntimeKind::Builtin {
            return vec![format!("{}:{name}", agent.runtime)];
        }
        let first = self.model_name(agent, model).ok();
        let fallbacks = agent.fallback.iter().map(String::as_str).filter(|name| Some(*name) != first);
        let has_no_price = |name: &&str| self.models.get(*name).is_none_or(|model| model.price.is_none());
        first.into_iter().chain(fallbacks).filter(has_no_price).map(str::to_owned).collect()
    }

    fn check(&self, agent: &str, model: Option<&str>) -> Result<(), Refusal> {
        if self.needs_keys {
            return self.build(agent, model).map(drop);
        }
        let agent = self.settings(agent)?;
        if agent.runtime != RuntimeKind::Builtin {
            return outside::refuse_model(model);
        }
        let name = self.model_name(agent, model)?;
        if self.models.contains_key(name) {
            Ok(())
        } else {
            ModelSettings::from_shorthand(name).map(drop).map_err(unusable)
        }
    }
}

impl Agents for Roster {
    fn agent(&self, name: &str, model: Option<&str>) -> Result<Arc<AgentSetup>, Reason> {
        self.build(name, model).map_err(unavailable)
    }

    fn sandbox(&self, name: &str) -> Result<SandboxSettings, Reason> {
        self.settings(name).map(|agent| agent.sandbox.clone()).map_err(unavailable)
    }
}

impl ModelLimits for Roster {
    fn model_limit(&self, agent: &str, model: Option<&str>) -> Option<ModelLimit> {
        let name = self
            .model_name(self.agents.get(agent).filter(|agent| agent.runtime == RuntimeKind::Builtin)?, model)
            .ok()?;
        Some(ModelLimit { slices: self.models.get(name)?.concurrency?.get().into(), model: name.to_owned() })
    }
}
