//! `harness_task_manage`.

use std::sync::LazyLock;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio_util::sync::CancellationToken;

use crate::{
    domain::{
        Check, InvocationId, Subtask, TASK_TOOL, Task, TaskId, TaskQuery, TaskUpdate,
        text::{head_and_tail, headline},
    },
    ledger::{Lease, Ledger},
    tool::{Definition, Tool, ToolError, ToolOutcome, parse},
};

const TEXT_BYTES: usize = 4000;

pub(super) struct ManageTasks {
    pub(super) ledger: Ledger,
    pub(super) lease: Lease,
    /// An execution that gets a task needs a new slice, with that task's contract and tools.
    pub(super) end_slice: CancellationToken,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Action {
    Create,
    Split,
    Update,
    AddDependency,
    Get,
    List,
}

impl Action {
    fn arguments(self) -> &'static [&'static str] {
        match self {
            Self::Create => &["goal", "title", "checks", "review", "depends_on"],
            Self::Split => &["subtasks"],
            Self::Update => &["task", "title", "guidance", "cancel"],
            Self::AddDependency => &["task", "depends_on"],
            Self::Get => &["task"],
            Self::List => &["task", "cursor"],
        }
    }
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    action: Action,
    /// A task's id. Your own task by default.
    task: Option<String>,
    goal: Option<String>,
    title: Option<String>,
    /// Shell commands that must pass on the result, besides the project's own.
    checks: Option<Vec<Check>>,
    /// Ask for a person's review. The project's contract cannot be loosened, so `false` changes nothing.
    review: Option<bool>,
    subtasks: Option<Vec<Subtask>>,
    /// Ids of tasks.
    depends_on: Option<Vec<String>>,
    guidance: Option<String>,
    cancel: Option<bool>,
    cursor: Option<String>,
}

pub(super) fn task_ids(field: &str, texts: &[String]) -> Result<Vec<TaskId>, ToolError> {
    let parse = |text: &String| {
        text.trim()
            .parse()
            .map_err(|_| ToolError::Invalid(format!("`{field}` needs whole task ids, not {text:?}")))
    };
    texts.iter().map(parse).collect()
}

#[async_trait]
impl Tool for ManageTasks {
    fn definition(&self) -> &Definition {
        static DEFINITION: LazyLock<Definition> = LazyLock::new(|| {
            Definition::of::<Arguments>(TASK_TOOL, include_str!("descriptions/task_manage.md"))
        });
        &DEFINITION
    }

    async fn run(&self, call: InvocationId, given: &Value) -> Result<ToolOutcome, ToolError> {
        let (Self { ledger, lease, .. }, arguments) = (self, parse::<Arguments>(given)?);
        let own = arguments.action.arguments();
        let mut names = given
            .as_object()
            .into_iter()
            .flatten()
            .filter(|(name, value)| *name != "action" && !value.is_null());
        if let Some((stray, _)) = names.find(|(name, _)| !own.contains(&name.as_str())) {
            return Err(ToolError::Invalid(format!(
                "`{stray}` does not go with this action, which takes: {}",
                own.join(", ")
            )));
        }
        let required = |name: &str| ToolError::Invalid(format!("this action needs `{name}`"));
        let target = task_ids("task", arguments.task.as_slice())?.pop();
        let shown = match arguments.action {
            Action::Create => {
                let task = Subtask {
                    goal: arguments.goal.ok_or_else(|| required("goal"))?,
                    title: arguments.title,
                    checks: arguments.checks.unwrap_or_default(),
                    depends_on: arguments.depends_on.unwrap_or_default(),
                };
                let created = ledger.delegate(lease, call, &[task], arguments.review == Some(true)).await?;
                if lease.task.is_none() {
                    self.end_slice.cancel();
                }
                self.describe(created.first().copied()).await?
            }
            Action::Split => {
                let subtasks = arguments
                    .subtasks
                    .filter(|subtasks| !subtasks.is_empty())
                    .ok_or_else(|| required("subtasks"))?;
                ledger.own_task(lease).await?.ok_or_else(no_task)?;
                let ids = ledger.delegate(lease, call, &subtasks, false).await?;
                json!({"subtasks": ids.iter().zip(&subtasks).map(|(id, task)| json!({"id": id, "title": task.title()})).collect::<Vec<_>>()})
            }
            Action::Update => {
                let update = TaskUpdate {
                    title: arguments.title,
                    guidance: arguments.guidance,
                    cancel: arguments.cancel == Some(true),
                };
                brief(
                    &ledger
                        .task(&lease.actor(), ledger.update_as_agent(lease, call, target, &update).await?)
                        .await?,
                )
            }
            Action::AddDependency => {
                let depends_on =
                    task_ids("depends_on", &arguments.depends_on.ok_or_else(|| required("depends_on"))?)?;
                brief(
                    &ledger
                        .task(&lease.actor(), ledger.depend_as_agent(lease, target, &depends_on).await?)
                        .await?,
                )
            }
            Action::Get => self.describe(target).await?,
            Action::List => {
                let query = TaskQuery {
                    parent: target,
                    limit: Some(30),
                    cursor: arguments.cursor,
                    ..TaskQuery::default()
                };
                let page = ledger.tasks(&lease.actor(), &query).await?;
                json!({"tasks": page.items.iter().map(brief).collect::<Vec<_>>(), "next_cursor": page.next_cursor})
            }
        };
        Ok(ToolOutcome::success(shown.to_string()))
    }
}

fn no_task() -> ToolError {
    ToolError::Invalid("you have no task yet; create one first".to_owned())
}

fn brief(task: &Task) -> Value {
    let reason = task.reason.as_ref().map(|reason| headline(&reason.message, 300));
    json!({"id": task.id, "title": task.title, "status": task.status, "reason": reason, "parent": task.parent_id})
}

impl ManageTasks {
    async fn describe(&self, task: Option<TaskId>) -> Result<Value, ToolError> {
        let (ledger, actor) = (&self.ledger, self.lease.actor());
        let id = match task {
            Some(id) => id,
            None => ledger.own_task(&self.lease).await?.ok_or_else(no_task)?,
        };
        let task = ledger.task(&actor, id).await?;
        let mut shown = brief(&task);
        shown["goal"] = head_and_tail(&task.goal, TEXT_BYTES).into();
        shown["checks"] = task.contract.checks.iter().map(|check| check.name.clone()).collect();
        shown["review"] = task.contract.review.into();
        shown["depends_on"] = task.depends_on.iter().take(50).map(ToString::to_string).collect();
        if let Some(submission) = task.submission_id {
            shown["summary"] =
                head_and_tail(&ledger.submission(&actor, submission).await?.summary, TEXT_BYTES).into();
        }
        Ok(shown)
    }
}
