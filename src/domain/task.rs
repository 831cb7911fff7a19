//! A task as it is filed and as it is shown.

use std::sync::Arc;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    Budget, Check, Contract, ExecutionId, Reason, Refusal, Repo, SessionId, SubmissionId, TaskId, TaskStatus,
    Usage, contract::validate_checks, field, short, text::headline,
};

pub(crate) const DEFAULT_AGENT: &str = "default";

/// Refuses a task that no worker could run, and names those of its models that have no price.
pub(crate) type Admit = Arc<dyn Fn(&NewTask) -> Result<Vec<String>, Refusal> + Send + Sync>;

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewTask {
    pub(crate) goal: String,
    /// The goal's first line by default.
    pub(crate) title: Option<String>,
    /// Made on first use. By default the token's project, or else `default`.
    pub(crate) project: Option<String>,
    /// An agent from the daemon's settings; `default` by default.
    pub(crate) agent: Option<String>,
    /// Replaces the agent's model: a name from the daemon's settings, or `provider:model`.
    pub(crate) model: Option<String>,
    /// The project's repository by default.
    pub(crate) repo: Option<Repo>,
    /// Added to the checks of the project's contract.
    pub(crate) checks: Option<Vec<Check>>,
    pub(crate) review: Option<bool>,
    /// It starts when these are DONE, from their work.
    pub(crate) depends_on: Option<Vec<TaskId>>,
    /// For the task and all of its children. At most the contract's.
    pub(crate) budget: Option<Budget>,
    /// Higher runs first; 0 by default.
    pub(crate) priority: Option<i16>,
    /// With `false` the task stays PLANNED until it is started.
    pub(crate) start: Option<bool>,
    /// The token's own name by default. Only an admin may name another.
    pub(crate) user: Option<String>,
}

impl NewTask {
    pub(crate) fn validate(&self) -> Result<(), Refusal> {
        field::text("goal", &self.goal)?;
        field::optional_lines(&[
            ("title", &self.title),
            ("project", &self.project),
            ("agent", &self.agent),
            ("model", &self.model),
            ("user", &self.user),
        ])?;
        self.repo.as_ref().map_or(Ok(()), Repo::validate)?;
        self.budget.map_or(Ok(()), |budget| budget.validate("budget"))?;
        validate_dependencies(self.depends_on.as_deref().unwrap_or_default())?;
        validate_checks("checks", self.checks.as_deref().unwrap_or_default())
    }

    /// A task that names its project's repository, as it must to give a `base`, keeps the project's target.
    pub(crate) fn repo_in(&self, project: Option<Repo>) -> Option<Repo> {
        let Some(own) = self.repo.clone() else { return project };
        let usual = project.filter(|project| project.url == own.url).and_then(|project| project.target);
        Some(Repo { target: own.target.or(usual), ..own })
    }

    pub(crate) fn title(&self) -> String {
        self.title.clone().unwrap_or_else(|| headline(&self.goal, 72))
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Task {
    pub(crate) id: TaskId,
    pub(crate) project: String,
    pub(crate) title: String,
    pub(crate) goal: String,
    pub(crate) status: TaskStatus,
    /// Why it is not moving.
    pub(crate) reason: Option<Reason>,
    pub(crate) agent: String,
    pub(crate) model: Option<String>,
    pub(crate) user: String,
    pub(crate) repo: Option<Repo>,
    /// The project's contract when the task was filed, with the task's additions.
    pub(crate) contract: Contract,
    pub(crate) priority: i16,
    pub(crate) session_id: SessionId,
    /// The latest execution.
    pub(crate) execution_id: Option<ExecutionId>,
    /// The latest submission.
    pub(crate) submission_id: Option<SubmissionId>,
    /// Set once the remote shows the accepted commit on it.
    pub(crate) branch: Option<String>,
    /// The URL of its latest pull request.
    pub(crate) pull_request: Option<String>,
    pub(crate) parent_id: Option<TaskId>,
    pub(crate) depends_on: Vec<TaskId>,
    /// What its whole tree may spend, with all top-ups.
    pub(crate) budget: Option<Budget>,
    pub(crate) forked_from: Option<TaskId>,
    /// Its own, without that of its children.
    pub(crate) usage: Usage,
    pub(crate) created_by: String,
    pub(crate) created_at: DateTime<Utc>,
    /// When the status or the reason last changed.
    pub(crate) updated_at: DateTime<Utc>,
}

/// A task that has just been filed.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Filed {
    #[serde(flatten)]
    pub(crate) task: Task,
    /// What will not work as it seems to have been meant.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) warnings: Vec<String>,
}

impl Filed {
    /// `unpriced` are those of the task's models that have no price.
    pub(crate) fn new(task: Task, unpriced: &[String]) -> Self {
        let counts_dollars =
            task.budget.iter().chain(&task.contract.daily_budget).any(|budget| budget.usd.is_some());
        let warnings = unpriced.iter().filter(|_| counts_dollars).map(|model| {
            format!(
                "The model {model} has no price in the daemon's settings, so no limit in dollars can hold it. \
                 Set its `price`, or limit tokens, steps or time."
            )
        });
        Self { warnings: warnings.collect(), task }
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewDependencies {
    pub(crate) depends_on: Vec<TaskId>,
}

pub(crate) fn validate_dependencies(depends_on: &[TaskId]) -> Result<(), Refusal> {
    const MAX_AT_ONCE: usize = 1000;
    if depends_on.len() > MAX_AT_ONCE {
        return Err(Refusal::invalid("depends_on", format!("must name at most {MAX_AT_ONCE} tasks at once")));
    }
    Ok(())
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Guidance {
    pub(crate) text: String,
}

impl Guidance {
    pub(crate) fn validate(&self) -> Result<(), Refusal> {
        field::text("text", &self.text)
    }
}

/// The branch for a task's work. A push that was given up may still have landed, so each later try at
/// delivering a different commit gets a name of its own.
pub(crate) fn branch_name(task: TaskId, title: &str, earlier_deliveries: i64) -> String {
    let lower = title.to_ascii_lowercase();
    let words = lower.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
    let mut parts: Vec<String> = words.take(5).map(|word| word.chars().take(20).collect()).collect();
    parts.push(short(task));
    if earlier_deliveries > 0 {
        parts.push((earlier_deliveries + 1).to_string());
    }
    format!("longhaul/{}", parts.join("-"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_branch_name_is_safe_whatever_the_title() {
        let task = "0a1b2c3d-0000-4000-8000-000000000000".parse().unwrap();
        assert_eq!(
            branch_name(task, "Fix --force ../$(it) now, or later", 0),
            "longhaul/fix-force-it-now-or-0a1b2c3d"
        );
        assert_eq!(branch_name(task, "修复", 1), "longhaul/0a1b2c3d-2");
    }
}
