//! A project: its repository and the contract that its tasks must meet.

use std::{collections::BTreeMap, time::Duration};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Effect, Refusal, Repo, field};

pub(crate) const DEFAULT_PROJECT: &str = "default";
/// The name of the gate that runs the contract's setup command before the checks.
pub(crate) const SETUP_GATE: &str = "setup";
const DEFAULT_CHECK_SECONDS: u32 = 30 * 60;
const MAX_CHECKS: usize = 100;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Project {
    pub(crate) name: String,
    pub(crate) repo: Option<Repo>,
    pub(crate) contract: Option<Contract>,
    pub(crate) created_at: DateTime<Utc>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct ProjectSettings {
    /// The repository of tasks that name none.
    pub(crate) repo: Option<Repo>,
    /// Without one, each task's own `checks` and `review` are taken as given.
    pub(crate) contract: Option<Contract>,
}

impl ProjectSettings {
    pub(crate) fn validate(&self) -> Result<(), Refusal> {
        self.repo.as_ref().map_or(Ok(()), Repo::validate)?;
        self.contract.as_ref().map_or(Ok(()), Contract::validate)
    }
}

/// What must hold before a task is DONE.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Contract {
    pub(crate) checks: Vec<Check>,
    /// Runs in every new workspace, and before the checks, to rebuild what git ignores.
    pub(crate) setup: Option<String>,
    /// Whether a person must approve the submission.
    pub(crate) review: bool,
    /// How often failed checks go back to the agent before the task is BLOCKED.
    pub(crate) repair_rounds: u16,
    /// Overrides what a tool's calls are taken to reach, by tool name.
    pub(crate) effects: BTreeMap<String, Effect>,
}

impl Default for Contract {
    fn default() -> Self {
        Self { checks: Vec::new(), setup: None, review: true, repair_rounds: 3, effects: BTreeMap::new() }
    }
}

/// A shell command that must exit with 0.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Check {
    pub(crate) name: String,
    pub(crate) run: String,
    /// Half an hour by default.
    pub(crate) timeout_seconds: Option<u32>,
}

impl Check {
    pub(crate) fn timeout(&self) -> Duration {
        Duration::from_secs(self.timeout_seconds.unwrap_or(DEFAULT_CHECK_SECONDS).into())
    }
}

impl Contract {
    fn validate(&self) -> Result<(), Refusal> {
        validate_checks("contract.checks", &self.checks)?;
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
            match contract.checks.iter().find(|own| own.name == check.name) {
                None => contract.checks.push(check.clone()),
                Some(own) if own == check => {}
                Some(_) => {
                    let message =
                        format!("the project's contract has a different check named {:?}", check.name);
                    return Err(Refusal::invalid(format!("checks[{index}].name"), message));
                }
            }
        }
        Ok(contract)
    }

    /// The contract of a fork: what its project asks today, and what the old task asked beyond that.
    pub(crate) fn for_fork(project: Option<Self>, old: Self) -> Self {
        let Some(mut contract) = project else { return old };
        contract.review |= old.review;
        let own =
            old.checks.into_iter().filter(|check| contract.checks.iter().all(|kept| kept.name != check.name));
        contract.checks = contract.checks.iter().cloned().chain(own).collect();
        contract
    }

    pub(crate) fn setup_check(&self) -> Option<Check> {
        self.setup.clone().map(|run| Check { name: SETUP_GATE.to_owned(), run, timeout_seconds: None })
    }

    /// What the daemon runs on a submission, in order.
    pub(crate) fn gates(&self) -> Vec<Check> {
        let setup = self.setup_check().filter(|_| !self.checks.is_empty());
        setup.into_iter().chain(self.checks.iter().cloned()).collect()
    }
}

pub(super) fn validate_checks(path: &str, checks: &[Check]) -> Result<(), Refusal> {
    if checks.len() > MAX_CHECKS {
        return Err(Refusal::invalid(path, format!("must hold at most {MAX_CHECKS} checks")));
    }
    for (index, check) in checks.iter().enumerate() {
        let at = |name| format!("{path}[{index}].{name}");
        field::line(&at("name"), &check.name)?;
        field::command(&at("run"), &check.run)?;
        if check.name == SETUP_GATE {
            return Err(Refusal::invalid(at("name"), "\"setup\" is kept for the contract's setup command"));
        }
        if checks[..index].iter().any(|earlier| earlier.name == check.name) {
            return Err(Refusal::invalid(at("name"), format!("{:?} is used twice", check.name)));
        }
        if check.timeout_seconds == Some(0) {
            return Err(Refusal::invalid(at("timeout_seconds"), "must be at least 1"));
        }
    }
    Ok(())
}
