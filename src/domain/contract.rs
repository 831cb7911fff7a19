//! What must hold before a task is DONE, and who may say so.

use std::{collections::BTreeMap, time::Duration};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Actor, Budget, Delivery, Effect, PathPatterns, Power, Refusal, ToolCall, field, text::headline};

/// The gates that the daemon names itself.
pub(crate) const SETUP_GATE: &str = "setup";
pub(crate) const PROTECTED_GATE: &str = "protected paths";
pub(crate) const CONFLICT_GATE: &str = "conflicts";
pub(crate) const OWN_GATES: [&str; 3] = [SETUP_GATE, PROTECTED_GATE, CONFLICT_GATE];
pub(crate) const TASK_TOOL: &str = "harness_task_manage";
const DEFAULT_CHECK_SECONDS: u32 = 30 * 60;
const DEFAULT_EXTERNAL_SECONDS: u32 = 24 * 3600;
const DEFAULT_CI_SECONDS: u32 = 2 * 3600;
const MAX_CHECKS: usize = 100;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Contract {
    pub(crate) checks: Vec<Check>,
    /// Gates whose result a trusted system posts.
    pub(crate) external_gates: Vec<ExternalGate>,
    /// Runs in every new workspace, and before the checks, to rebuild what git ignores.
    pub(crate) setup: Option<String>,
    /// What a submission may not change, written as in a `.gitignore` file.
    pub(crate) protected_paths: Vec<String>,
    /// Whether a person must approve the submission.
    pub(crate) review: bool,
    /// Whether a person must also `complete` the task before it is delivered.
    pub(crate) manual_completion: bool,
    /// How often failed checks go back to the agent before the task is BLOCKED.
    pub(crate) repair_rounds: u16,
    pub(crate) delivery: Delivery,
    /// The CI checks that must pass on a pull request's commit. If empty, all that run must, and one must run.
    pub(crate) ci_checks: Vec<String>,
    /// If CI is neither green nor red by then, the task is BLOCKED.
    pub(crate) ci_timeout_seconds: u32,
    /// Tools whose every call needs approval, whatever the agent's own policy.
    pub(crate) gated_tools: Vec<String>,
    /// Whether an agent needs approval to create tasks.
    pub(crate) approve_splits: bool,
    /// An approval that is not answered in this time counts as denied. By default it waits for ever.
    pub(crate) approval_timeout_seconds: Option<u32>,
    /// Overrides what a tool's calls are taken to reach, by tool name.
    pub(crate) effects: BTreeMap<String, Effect>,
    /// The MCP servers that the repository may declare: commands by their names, or `*` for any, and
    /// endpoints by their URLs.
    pub(crate) mcp_servers: Vec<String>,
    /// For each tree of tasks, and each execution without a task.
    pub(crate) budget: Option<Budget>,
    /// For the whole project, per day in UTC. A change applies to work under way too.
    pub(crate) daily_budget: Option<Budget>,
    /// The names of the only tokens that may review. If empty, every reviewer and admin may.
    pub(crate) reviewers: Vec<String>,
    /// Likewise, for completing.
    pub(crate) completers: Vec<String>,
    /// Likewise, for reconciling.
    pub(crate) reconcilers: Vec<String>,
}

impl Default for Contract {
    fn default() -> Self {
        Self {
            checks: Vec::new(),
            external_gates: Vec::new(),
            setup: None,
            protected_paths: Vec::new(),
            review: true,
            manual_completion: false,
            repair_rounds: 3,
            delivery: Delivery::Branch,
            ci_checks: Vec::new(),
            ci_timeout_seconds: DEFAULT_CI_SECONDS,
            gated_tools: Vec::new(),
            approve_splits: false,
            approval_timeout_seconds: None,
            effects: BTreeMap::new(),
            mcp_servers: Vec::new(),
            budget: None,
            daily_budget: None,
            reviewers: Vec::new(),
            completers: Vec::new(),
            reconcilers: Vec::new(),
        }
    }
}

/// A shell command that must exit with 0.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Check {
    pub(crate) name: String,
    pub(crate) run: String,
    /// Half an hour by default.
    pub(crate) timeout_seconds: Option<u32>,
}

impl Check {
    /// Each is named after its command.
    pub(crate) fn of_commands(commands: impl IntoIterator<Item = String>) -> Vec<Self> {
        let mut checks: Vec<Self> = Vec::new();
        for run in commands {
            let mut name = headline(&run, 60);
            if name.is_empty() || OWN_GATES.contains(&&*name) || checks.iter().any(|check| check.name == name)
            {
                name = format!("{name} (check {})", checks.len() + 1);
            }
            checks.push(Self { name, run, timeout_seconds: None });
        }
        checks
    }

    pub(crate) fn timeout(&self) -> Duration {
        Duration::from_secs(self.timeout_seconds.unwrap_or(DEFAULT_CHECK_SECONDS).into())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ExternalGate {
    pub(crate) name: String,
    /// The name of the only token that may post its result.
    pub(crate) actor: String,
    /// With no result by then, the task is BLOCKED. A day by default.
    pub(crate) timeout_seconds: Option<u32>,
}

impl ExternalGate {
    pub(crate) fn timeout(&self) -> Duration {
        Duration::from_secs(self.timeout_seconds.unwrap_or(DEFAULT_EXTERNAL_SECONDS).into())
    }
}

/// What a contract can keep for named actors.
#[derive(Clone, Copy, Debug, strum::Display)]
#[strum(serialize_all = "snake_case")]
pub(crate) enum Duty {
    Review,
    Complete,
    Reconcile,
}

impl Contract {
    pub(super) fn validate(&self) -> Result<(), Refusal> {
        validate_checks("contract.checks", &self.checks)?;
        let mut names: Vec<&str> = self.checks.iter().map(|check| &*check.name).collect();
        for (index, gate) in self.external_gates.iter().enumerate() {
            let path = format!("contract.external_gates[{index}]");
            validate_gate(&path, &gate.name, gate.timeout_seconds, &names)?;
            field::line(&format!("{path}.actor"), &gate.actor)?;
            names.push(&gate.name);
        }
        let lists = [
            ("protected_paths", &self.protected_paths),
            ("ci_checks", &self.ci_checks),
            ("gated_tools", &self.gated_tools),
            ("mcp_servers", &self.mcp_servers),
            ("reviewers", &self.reviewers),
            ("completers", &self.completers),
            ("reconcilers", &self.reconcilers),
        ];
        for (name, list) in lists {
            list.iter().try_for_each(|item| field::line(&format!("contract.{name}"), item))?;
        }
        PathPatterns::new(&self.protected_paths)
            .map_err(|error| Refusal::invalid("contract.protected_paths", error.to_string()))?;
        if !self.ci_checks.is_empty() && self.delivery != Delivery::PullRequest {
            return Err(Refusal::invalid(
                "contract.ci_checks",
                "are awaited only if the delivery is pull_request",
            ));
        }
        if self.ci_timeout_seconds == 0 {
            return Err(Refusal::invalid("contract.ci_timeout_seconds", "must be at least 1"));
        }
        if self.approval_timeout_seconds == Some(0) {
            return Err(Refusal::invalid("contract.approval_timeout_seconds", "must be at least 1"));
        }
        self.budget.map_or(Ok(()), |budget| budget.validate("contract.budget"))?;
        self.daily_budget.map_or(Ok(()), |budget| budget.validate("contract.daily_budget"))?;
        self.effects.keys().try_for_each(|tool| field::line("contract.effects", tool))?;
        self.setup.as_ref().map_or(Ok(()), |setup| field::command("contract.setup", setup))
    }

    /// The contract of a task that asks for `checks` and `review`. It may add to its project's, not loosen it.
    pub(crate) fn for_task(
        project: Option<Self>,
        checks: &[Check],
        review: Option<bool>,
    ) -> Result<Self, Refusal> {
        let Some(mut contract) = project else {
            return Ok(Self { checks: checks.to_vec(), review: review.unwrap_or(true), ..Self::default() });
        };
        if contract.review && review == Some(false) {
            return Err(Refusal::invalid("review", "the project's contract requires a review"));
        }
        contract.review |= review == Some(true);
        for (index, check) in checks.iter().enumerate() {
            if contract.checks.contains(check) {
                continue;
            }
            if contract.has_gate(&check.name) {
                let message = format!("the project's contract has a different check named {:?}", check.name);
                return Err(Refusal::invalid(format!("checks[{index}].name"), message));
            }
            contract.checks.push(check.clone());
        }
        Ok(contract)
    }

    /// The contract of a fork: what its project asks today, and what the old task asked beyond that.
    pub(crate) fn for_fork(project: Option<Self>, old: Self) -> Self {
        let Some(mut contract) = project else { return old };
        contract.review |= old.review;
        let own: Vec<_> = old.checks.into_iter().filter(|check| !contract.has_gate(&check.name)).collect();
        contract.checks.extend(own);
        contract
    }

    /// A child does a part of the work, which the whole's checks could not yet pass on. Its result goes only
    /// to its parent, so it is the root that faces those checks and the people.
    pub(crate) fn for_child(&self, checks: Vec<Check>) -> Self {
        Self { checks, external_gates: Vec::new(), review: false, manual_completion: false, ..self.clone() }
    }

    fn has_gate(&self, name: &str) -> bool {
        self.checks.iter().any(|check| check.name == name)
            || self.external_gates.iter().any(|gate| gate.name == name)
    }

    pub(crate) fn setup_check(&self) -> Option<Check> {
        self.setup.clone().map(|run| Check { name: SETUP_GATE.to_owned(), run, timeout_seconds: None })
    }

    /// What the daemon runs on a submission, in order.
    pub(crate) fn commands(&self) -> Vec<Check> {
        let setup = self.setup_check().filter(|_| !self.checks.is_empty());
        setup.into_iter().chain(self.checks.iter().cloned()).collect()
    }

    /// Why the contract wants a person to approve this call, if it does.
    pub(crate) fn asks_about(&self, call: &ToolCall) -> Option<String> {
        if self.gated_tools.iter().any(|gated| *gated == call.name || gated == same_kind(&call.name)) {
            return Some(format!("The project's contract asks about every call of {}.", call.name));
        }
        let creates_tasks =
            call.name == TASK_TOOL && matches!(call.arguments["action"].as_str(), Some("create" | "split"));
        (self.approve_splits && creates_tasks)
            .then(|| "The project's contract asks before an agent creates tasks.".to_owned())
    }

    pub(crate) fn entitle(&self, actor: &Actor, duty: Duty) -> Result<(), Refusal> {
        actor.require(Power::Judge, &duty.to_string())?;
        let names = match duty {
            Duty::Review => &self.reviewers,
            Duty::Complete => &self.completers,
            Duty::Reconcile => &self.reconcilers,
        };
        if names.is_empty() || names.contains(&actor.name) {
            return Ok(());
        }
        Err(Refusal::Forbidden(format!("The contract lets only these {duty}: {}.", names.join(", "))))
    }
}

/// The tool whose rules hold for `tool` too, as it can do the same.
pub(crate) fn same_kind(tool: &str) -> &str {
    if tool == "run_code" { "shell" } else { tool }
}

pub(crate) fn validate_checks(path: &str, checks: &[Check]) -> Result<(), Refusal> {
    if checks.len() > MAX_CHECKS {
        return Err(Refusal::invalid(path, format!("must hold at most {MAX_CHECKS} checks")));
    }
    let names: Vec<&str> = checks.iter().map(|check| &*check.name).collect();
    for (index, check) in checks.iter().enumerate() {
        validate_gate(&format!("{path}[{index}]"), &check.name, check.timeout_seconds, &names[..index])?;
        field::command(&format!("{path}[{index}].run"), &check.run)?;
    }
    Ok(())
}

fn validate_gate(
    path: &str,
    name: &str,
    timeout_seconds: Option<u32>,
    earlier: &[&str],
) -> Result<(), Refusal> {
    let at = |part| format!("{path}.{part}");
    field::line(&at("name"), name)?;
    if OWN_GATES.contains(&name) {
        return Err(Refusal::invalid(
            at("name"),
            format!("{name:?} is the name of one of the daemon's own gates"),
        ));
    }
    if earlier.contains(&name) {
        return Err(Refusal::invalid(at("name"), format!("{name:?} is used twice")));
    }
    if timeout_seconds == Some(0) {
        return Err(Refusal::invalid(at("timeout_seconds"), "must be at least 1"));
    }
    Ok(())
}
