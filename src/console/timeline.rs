//! What happened to a task: a bar of where its time went, and its events in words.

use askama::Template;
use chrono::{DateTime, Utc};

use super::{
    fault::Result,
    page::Html,
    text::{Figure, Moment, Named, Written},
};
use crate::{
    domain::{
        Event, ExecutionStatus, GateStatus, Happened, Reason, SliceOutcome, Task, TaskStatus, Verdict,
        WaitStatus, text::headline,
    },
    ledger::Ledger,
};

const EVENTS_PER_PAGE: usize = 80;
const TURNS_IN_THE_BAR: usize = 2000;

struct Line {
    id: i64,
    at: DateTime<Utc>,
    /// The name of its icon, and its colour.
    mark: &'static str,
    text: String,
    href: Option<String>,
    actor: Option<String>,
}

struct Stretch {
    status: TaskStatus,
    from: f64,
    seconds: f64,
}

#[derive(Template)]
#[template(path = "timeline.html")]
struct Timeline<'a> {
    task: &'a Task,
    stretches: Vec<Stretch>,
    totals: Vec<(TaskStatus, String)>,
    /// When a lease was taken back, in seconds from the start.
    takeovers: Vec<f64>,
    seconds: f64,
    is_whole: bool,
    lines: Vec<Line>,
    earlier: Option<i64>,
    is_latest: bool,
}

pub(super) async fn of_task(ledger: &Ledger, task: &Task, before: Option<i64>) -> Result<Html> {
    let mut events =
        ledger.latest_events(task, before.unwrap_or(i64::MAX), EVENTS_PER_PAGE as i64 + 1, false).await?;
    let earlier = (events.len() > EVENTS_PER_PAGE).then(|| events.remove(0).id + 1);
    let turns = ledger.latest_events(task, i64::MAX, TURNS_IN_THE_BAR as i64, true).await?;
    let start = turns.first().map_or(task.created_at, |event| event.at);
    let end =
        if task.status.is_finished() { turns.last().map_or(start, |event| event.at) } else { Utc::now() };
    let offset = |at: DateTime<Utc>| (at - start).as_seconds_f64().max(0.0);
    let mut stretches: Vec<Stretch> = Vec::new();
    let mut takeovers = Vec::new();
    for event in &turns {
        let from = offset(event.at);
        match event.happened {
            Happened::TaskChanged { status, .. }
                if stretches.last().is_none_or(|last| last.status != status) =>
            {
                if let Some(last) = stretches.last_mut() {
                    last.seconds = (from - last.from).max(0.0);
                }
                stretches.push(Stretch { status, from, seconds: offset(end) - from });
            }
            Happened::LeaseRevoked { .. } => takeovers.push(from),
            _ => {}
        }
    }
    stretches.retain(|stretch| !stretch.status.is_finished());
    let mut totals = Vec::new();
    for status in stretches.iter().map(|stretch| stretch.status) {
        let seconds: f64 =
            stretches.iter().filter(|stretch| stretch.status == status).map(|stretch| stretch.seconds).sum();
        if !totals.contains(&(status, seconds.span())) {
            totals.push((status, seconds.span()));
        }
    }
    let lines = events.into_iter().filter_map(line).collect();
    Ok(Html::of(&Timeline {
        task,
        stretches,
        totals,
        takeovers,
        is_whole: turns.len() < TURNS_IN_THE_BAR,
        seconds: offset(end),
        lines,
        earlier,
        is_latest: before.is_none(),
    }))
}

fn line(Event { id, at, task_id, actor, happened, .. }: Event) -> Option<Line> {
    let sentence = |reason: Reason| headline(&reason.message, 240).exact();
    let because =
        |reason: Option<Reason>| reason.map(|reason| format!(": {}", sentence(reason))).unwrap_or_default();
    let review = |id| Some(format!("/reviews/{id}"));
    let knowledge = task_id.map(|task| format!("/tasks/{task}/knowledge"));
    let (mark, text, href) = match happened {
        Happened::TaskCreated { .. } => ("plus", "Filed".to_owned(), None),
        // A wait's reason says by itself that the task waits.
        Happened::TaskChanged { status: TaskStatus::Waiting, reason: Some(reason) } => {
            ("WAITING", sentence(reason), None)
        }
        Happened::TaskChanged { status, reason } if reason.is_some() || status.is_finished() => {
            (status.into(), format!("{}{}", status.words(), because(reason)), None)
        }
        Happened::GuidanceGiven => ("question", "Guidance given".to_owned(), None),
        Happened::TaskEdited => ("dot", "Title changed".to_owned(), None),
        Happened::DependencyAdded { depends_on } => {
            ("dot", format!("Depends on {}", depends_on.short()), Some(format!("/tasks/{depends_on}")))
        }
        Happened::DependencyRemoved { depends_on } => {
            ("dot", format!("No longer depends on {}", depends_on.short()), None)
        }
        Happened::SignalSent { name } => ("dot", format!("Signal {name} sent"), None),
        Happened::Completed { submission_id } => ("DONE", "Completed".to_owned(), review(submission_id)),
        Happened::ExecutionCreated => ("ACTIVE", "Execution started".to_owned(), None),
        Happened::SliceEnded { outcome, worker } => {
            let how = if outcome == SliceOutcome::ContinuationRequired { ", with more to do" } else { "" };
            ("dot", format!("Slice ended on {worker}{how}"), None)
        }
        Happened::LeaseRevoked { worker } => {
            ("takeover", format!("Taken over from {worker}, which died or froze"), None)
        }
        Happened::ExecutionEnded { status, reason } => {
            let mark = if status == ExecutionStatus::Failed { "FAILED" } else { "dot" };
            (mark, format!("Execution {}{}", status.words().to_lowercase(), because(reason)), None)
        }
        Happened::WaitClosed { status, .. } => {
            let how = if status == WaitStatus::Answered && actor.is_none() {
                "ended".to_owned()
            } else {
                status.words().to_lowercase()
            };
            ("dot", format!("Wait {how}"), None)
        }
        Happened::Submitted { submission_id, commit } => {
            ("commit", format!("Submitted {}", commit.short()), review(submission_id))
        }
        Happened::GateChanged {
            submission_id,
            name,
            status: status @ (GateStatus::Passed | GateStatus::Failed | GateStatus::Error),
        } => {
            let how = if status == GateStatus::Error {
                "could not run".to_owned()
            } else {
                status.words().to_lowercase()
            };
            (status.into(), format!("Check {how}: {name}"), review(submission_id))
        }
        Happened::Reviewed { submission_id, verdict } => (
            if verdict == Verdict::Approved { "PASSED" } else { "FAILED" },
            verdict.words(),
            review(submission_id),
        ),
        Happened::PullRequestOpened { url } => ("commit", format!("Pull request opened: {url}"), None),
        Happened::PullRequestReturned { cause, .. } => {
            ("FAILED", format!("The pull request has {cause}"), None)
        }
        Happened::Delivered { branch, commit, .. } => {
            ("commit", format!("Delivered {} to {branch}", commit.short()), None)
        }
        Happened::FactRecorded { .. } => ("dot", "Fact recorded".to_owned(), knowledge),
        Happened::FactInvalidated { .. } => ("dot", "Fact invalidated".to_owned(), knowledge),
        Happened::DecisionProposed { title, .. } => ("decision", format!("Decision: {title}"), knowledge),
        Happened::DecisionJudged { status, .. } => {
            ("decision", format!("Decision {}", status.words().to_lowercase()), knowledge)
        }
        Happened::EvidenceRecorded { .. } => ("dot", "Evidence recorded".to_owned(), knowledge),
        Happened::SkillChanged { name, status, .. } => {
            ("dot", format!("Skill {name}: {}", status.words().to_lowercase()), None)
        }
        // A wait shows as the task's reason, which says what it is for.
        Happened::WaitOpened { .. }
        | Happened::TaskChanged { .. }
        | Happened::GateChanged { .. }
        | Happened::ProjectChanged
        | Happened::TokenIssued { .. }
        | Happened::TokenRevoked { .. } => return None,
    };
    Some(Line { id, at, mark, text, href, actor })
}
