//! Checks the settings of an outside agent, and builds its runtime.

use std::{sync::Arc, time::Duration};

use crate::{
    adapter::{Acp, AcpSettings, Http, HttpSettings, Oversight},
    config::{AgentSettings, RuntimeKind},
    domain::Refusal,
    runtime::Runtime,
    sandbox::SandboxKind,
};

const TIMEOUT: Duration = Duration::from_mins(20);
const GRACE: Duration = Duration::from_secs(10);

/// A setting that would do nothing is refused, so that nobody relies on it.
pub(crate) fn check(agent: &AgentSettings) -> Result<(), String> {
    use RuntimeKind::{Acp, Builtin, External, Http};
    let given: [(_, _, &[_]); 11] = [
        ("command", !agent.command.is_empty(), &[Acp]),
        ("env", !agent.env.is_empty(), &[Acp]),
        ("auth_method", agent.auth_method.is_some(), &[Acp]),
        ("ledger_tools", agent.ledger_tools.is_some(), &[Acp]),
        ("grace", agent.grace.is_some(), &[Acp]),
        ("url", agent.url.is_some(), &[Http]),
        ("secret", agent.secret.is_some(), &[Http]),
        ("timeout", agent.timeout.is_some(), &[Acp, Http]),
        ("model", agent.model.is_some(), &[Builtin]),
        ("fallback", !agent.fallback.is_empty(), &[Builtin]),
        ("context_sources", !agent.context_sources.is_empty(), &[Builtin]),
    ];
    let runtime = agent.runtime;
    if let Some((name, _, own)) = given.iter().find(|(_, is_given, own)| *is_given && !own.contains(&runtime))
    {
        return Err(format!("`{name}` is for runtime = \"{}\", and this agent's is \"{runtime}\"", own[0]));
    }
    let is_web = agent.url.as_ref().is_some_and(|url| ["http", "https"].contains(&url.scheme()));
    Err(match runtime {
        _ if agent.timeout.is_some_and(|timeout| timeout.is_zero()) => "`timeout` must be more than 0",
        Acp if agent.command.is_empty() => "runtime = \"acp\" needs a `command`, such as [\"hermes-acp\"]",
        Acp if agent.sandbox.kind == SandboxKind::Store => "an ACP agent cannot run in the `store` sandbox",
        Http if !is_web || agent.secret.is_none() => {
            "runtime = \"http\" needs an http or https `url`, and a `secret`"
        }
        Builtin | Acp | Http | External => return Ok(()),
    }
    .to_owned())
}

pub(super) fn refuse_model(chosen: Option<&str>) -> Result<(), Refusal> {
    chosen.map_or(Ok(()), |_| Err(Refusal::invalid("model", "an outside agent chooses its own model")))
}

/// For settings that passed [`check`].
pub(super) fn runtime(name: &str, agent: &AgentSettings) -> Result<Arc<dyn Runtime>, Refusal> {
    let rules = agent.tool_rules.clone();
    let oversight = Oversight {
        agent: name.to_owned(),
        system_prompt: agent.system_prompt.clone(),
        may_replace_prompt: agent.features.session_prompt,
        approval: agent.approval.clone(),
        handlers: agent.handlers.iter().map(|hook| Arc::new(hook.clone()) as _).collect(),
        permits: Box::new(move |tool| rules.permits(&[tool])),
    };
    let timeout = agent.timeout.unwrap_or(TIMEOUT);
    let built = match agent.url.clone().zip(agent.secret.clone()) {
        Some((url, secret)) => {
            Http::new(HttpSettings { url, secret, timeout }, oversight).map(|http| Arc::new(http) as _)
        }
        None => {
            let settings = AcpSettings {
                command: agent.command.clone(),
                env: agent.env.clone(),
                auth_method: agent.auth_method.clone(),
                timeout,
                grace: agent.grace.unwrap_or(GRACE),
                has_tools: agent.ledger_tools.unwrap_or(true),
            };
            Acp::new(settings, oversight).map(|acp| Arc::new(acp) as _)
        }
    };
    built.map_err(|fault| Refusal::invalid("agent", format!("{name} cannot be used: {fault}")))
}
