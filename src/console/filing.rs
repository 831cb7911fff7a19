//! The form for a new task.

use std::sync::Arc;

use askama::Template;
use axum::{Router, extract::State, routing::get};
use serde::Deserialize;

use super::{
    Console,
    fault::Result,
    page::{Html, Section, Watch},
    task_list::project_names,
    visit::{Action, Done, Query, Visit},
};
use crate::domain::{Budget, Check, DEFAULT_AGENT, Filed, NewTask, Power, Refusal, Repo, TaskQuery};

pub(super) fn routes() -> Router<Console> {
    Router::new().route("/tasks/new", get(blank).post(file))
}

#[derive(Template)]
#[template(path = "filing.html")]
struct Blank {
    project: String,
    projects: Vec<String>,
    agents: Arc<[String]>,
}

async fn blank(
    State(console): State<Console>,
    visit: Visit,
    Query(TaskQuery { project, .. }): Query<TaskQuery>,
) -> Result {
    visit.actor.require(Power::Steer, "file a task")?;
    let blank = Blank {
        project: project.unwrap_or_default(),
        projects: project_names(&visit).await?,
        agents: console.agents,
    };
    let body = Html::of(&blank);
    visit.page(Section::Tasks, "New task", Watch::Nothing, body).await
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Filled {
    goal: String,
    title: Option<String>,
    project: Option<String>,
    agent: Option<String>,
    model: Option<String>,
    repo: Option<String>,
    base: Option<String>,
    /// One command to a line.
    checks: String,
    usd: Option<f64>,
    steps: Option<u64>,
    priority: Option<i16>,
    skip_review: bool,
    hold: bool,
}

impl Filled {
    fn task(self) -> Result<NewTask> {
        if self.repo.is_none() && self.base.is_some() {
            return Err(Refusal::invalid("repository", "is needed with a branch to start from").into());
        }
        let trimmed = |line: Option<String>| line.map(|line| line.trim().to_owned());
        let commands = self.checks.lines().map(str::trim).filter(|line| !line.is_empty());
        Ok(NewTask {
            checks: Some(Check::of_commands(commands.map(str::to_owned))),
            goal: self.goal,
            title: trimmed(self.title),
            project: trimmed(self.project),
            agent: self.agent,
            model: trimmed(self.model),
            repo: trimmed(self.repo).map(|url| Repo { url, base: trimmed(self.base), target: None }),
            review: self.skip_review.then_some(false),
            budget: Some(Budget { usd: self.usd, steps: self.steps, ..Budget::default() })
                .filter(|budget| !budget.is_unlimited()),
            priority: self.priority,
            start: Some(!self.hold),
            ..NewTask::default()
        })
    }
}

async fn file(
    State(console): State<Console>,
    Action { ledger, caller, form, .. }: Action<Filled>,
) -> Result<Done> {
    caller.actor.require(Power::Steer, "file a task")?;
    let new = form.task()?;
    new.validate()?;
    let unpriced = (console.admit)(&new)?;
    let Filed { task, warnings } = Filed::new(ledger.create_task(&caller, &new).await?, &unpriced);
    Done::going(format!("/tasks/{}", task.id), format!("Filed. {}", warnings.join(" ")).trim_end())
}
