//! A task's pages: its heading with what can be done, and under it the summary, the transcript or the knowledge.

use askama::Template;
use axum::{Router, routing::get};
use serde::Deserialize;

use super::{
    Console, family,
    fault::Result,
    knowledge::{self, Cursors},
    needs::Card,
    page::{Html, Section, Tab, Tabs, Watch},
    text::{Figure, Moment, Named, Written},
    timeline, transcript,
    visit::{Path, Query, Visit},
};
use crate::domain::{
    Budget, Power, Submission, SubmissionStatus, Task, TaskId, TaskStatus, Usage, WaitQuery, WaitStatus,
    rules::{TaskCommand, task_move},
};

pub(super) fn routes() -> Router<Console> {
    Router::new()
        .route("/tasks/{id}", get(summary))
        .route("/tasks/{id}/transcript", get(conversation))
        .route("/tasks/{id}/knowledge", get(learned))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Part {
    Summary,
    Transcript,
    Knowledge,
    Review,
}

#[derive(Template)]
#[template(path = "task.html")]
struct Frame<'a> {
    task: &'a Task,
    commands: Vec<TaskCommand>,
    may_steer: bool,
    tabs: Html,
    body: Html,
}

pub(super) async fn show(visit: Visit, task: &Task, part: Part, body: Html) -> Result {
    let path = format!("/tasks/{}", task.id);
    let parts = [
        (Part::Summary, "Summary", Some(path.clone())),
        (Part::Transcript, "Transcript", Some(format!("{path}/transcript"))),
        (Part::Review, "Review", task.submission_id.map(|id| format!("/reviews/{id}"))),
        (Part::Knowledge, "Knowledge", Some(format!("{path}/knowledge"))),
    ];
    let tabs = parts.into_iter().filter_map(|(own, name, href)| {
        Some(Tab { name: name.to_owned(), href: href?, count: 0, is_current: own == part })
    });
    let tabs = Html::of(&Tabs { label: "Task", tabs: tabs.collect() });
    let hold = if visit.ledger.is_paused(task).await? { TaskCommand::Resume } else { TaskCommand::Pause };
    let commands = [TaskCommand::Start, TaskCommand::Retry, hold]
        .into_iter()
        .filter(|command| task_move(task.status, *command).is_ok());
    let body = Html::of(&Frame {
        task,
        commands: commands.collect(),
        may_steer: visit.actor.may(Power::Steer),
        tabs,
        body,
    });
    let is_moving = matches!(part, Part::Summary | Part::Transcript);
    visit
        .page(
            Section::Tasks,
            &task.title,
            if is_moving { Watch::Transcript(task.id) } else { Watch::Task(task.id) },
            body,
        )
        .await
}

struct Meter {
    name: &'static str,
    spent: String,
    /// With the share of it that is spent.
    limit: Option<(String, f64)>,
}

fn meters(spend: &Usage, budget: Budget) -> [Meter; 4] {
    let meter = |name, spent: f64, limit: Option<f64>, show: fn(f64) -> String| Meter {
        name,
        spent: show(spent),
        limit: limit.map(|limit| (show(limit), spent / limit)),
    };
    let real = |count: Option<u64>| count.map(|count| count as f64);
    let cost = meter("Cost", spend.usd.unwrap_or_default(), budget.usd, Figure::usd);
    [
        if spend.usd.is_some() { cost } else { Meter { spent: "Unknown".to_owned(), ..cost } },
        meter(
            "Tokens",
            (spend.input_tokens + spend.output_tokens).real(),
            real(budget.tokens),
            Figure::compact,
        ),
        meter("Steps", spend.steps.real(), real(budget.steps), Figure::compact),
        meter("Work", spend.active_seconds, real(budget.active_seconds), Figure::span),
    ]
}

#[derive(Template)]
#[template(path = "summary.html")]
struct Summary<'a> {
    task: &'a Task,
    cards: Vec<Html>,
    meters: [Meter; 4],
    is_in_tree: bool,
    family: Option<Html>,
    timeline: Html,
    guidance: Html,
}

#[derive(Template)]
#[template(path = "guidance.html")]
struct GuidanceForm<'a> {
    task: &'a Task,
}

fn guidance(visit: &Visit, task: &Task) -> Html {
    let is_heard = visit.actor.may(Power::Steer) && task_move(task.status, TaskCommand::Guide).is_ok();
    if is_heard { Html::of(&GuidanceForm { task }) } else { Html::default() }
}

async fn wait_cards(Visit { ledger, actor, .. }: &Visit, task: &Task) -> Result<Vec<Html>> {
    let open = WaitQuery { task: Some(task.id), status: Some(WaitStatus::Open), ..WaitQuery::default() };
    let waits = ledger.waits(actor, &open).await?.items;
    Ok(waits.iter().filter_map(|wait| Card::of_wait(wait, actor)).map(|card| Html::of(&card)).collect())
}

#[derive(Deserialize)]
pub(super) struct Before<T> {
    pub(super) before: Option<T>,
}

async fn summary(
    visit: Visit,
    Path(id): Path<TaskId>,
    Query(Before { before }): Query<Before<i64>>,
) -> Result {
    let Visit { ledger, actor, .. } = &visit;
    let task = ledger.task(actor, id).await?;
    let mut cards = wait_cards(&visit, &task).await?;
    if let Some(id) = task.submission_id.filter(|_| task.status == TaskStatus::InReview) {
        let submission @ Submission { status, .. } = ledger.submission(actor, id).await?;
        if matches!(status, SubmissionStatus::AwaitingReview | SubmissionStatus::AwaitingCompletion) {
            let drafts = ledger.draft_comments(actor, id).await?.len();
            cards.push(Html::of(&Card::of_submission(&submission, drafts, actor)));
        }
    }
    let relatives = ledger.relatives(&task).await?;
    let body = Html::of(&Summary {
        meters: meters(&ledger.tree_spend(&task).await?, task.budget.unwrap_or_default()),
        timeline: timeline::of_task(ledger, &task, before).await?,
        task: &task,
        cards,
        is_in_tree: family::is_tree(&relatives),
        family: family::picture(&relatives),
        guidance: guidance(&visit, &task),
    });
    show(visit, &task, Part::Summary, body).await
}

async fn conversation(
    visit: Visit,
    Path(id): Path<TaskId>,
    Query(Before { before }): Query<Before<i32>>,
) -> Result {
    let task = visit.ledger.task(&visit.actor, id).await?;
    let mut ending = wait_cards(&visit, &task).await?;
    ending.push(guidance(&visit, &task));
    let path = format!("/tasks/{id}/transcript");
    let body = transcript::page(&visit, task.session_id, &path, before, ending).await?;
    show(visit, &task, Part::Transcript, body).await
}

async fn learned(visit: Visit, Path(id): Path<TaskId>, Query(cursors): Query<Cursors>) -> Result {
    let task = visit.ledger.task(&visit.actor, id).await?;
    let body = knowledge::of_task(&visit, &task, cursors).await?;
    show(visit, &task, Part::Knowledge, body).await
}
