//! Cards for what needs a person, each with the form that settles it.

use askama::Template;
use chrono::{DateTime, Utc};

use super::{
    call,
    page::Html,
    text::{Moment, Named, Written},
};
use crate::domain::{
    Actor, CallQuestion, Power, Shortfall, Submission, SubmissionStatus, TaskId, Wait, WaitRequest,
    text::counted, unseen,
};

#[derive(Template)]
#[template(path = "card.html")]
pub(super) struct Card {
    pub(super) id: String,
    /// The name of its icon, and its colour.
    pub(super) kind: &'static str,
    pub(super) label: &'static str,
    pub(super) since: DateTime<Utc>,
    /// Left out on the page of the thing itself.
    pub(super) subject: Option<Subject>,
    pub(super) body: Html,
}

pub(super) struct Subject {
    pub(super) title: String,
    pub(super) href: String,
    pub(super) project: String,
}

#[derive(Template)]
#[template(path = "wait.html")]
struct WaitForm<'a> {
    wait: &'a Wait,
    may_answer: bool,
}

impl WaitForm<'_> {
    fn as_json(&self, call: &CallQuestion) -> String {
        unseen::escape_in_json(&format!("{:#}", call.arguments))
    }

    fn unit(&self, shortfall: &Shortfall) -> &'static str {
        match &*shortfall.limit {
            "usd" => "dollars",
            "tokens" => "tokens",
            "steps" => "steps",
            _ => "seconds of work",
        }
    }
}

#[derive(Template)]
#[template(path = "submitted.html")]
struct Submitted<'a> {
    submission: &'a Submission,
    may_judge: bool,
    drafts: usize,
}

impl Submitted<'_> {
    fn count(&self, count: usize, noun: &str) -> String {
        counted(count, noun)
    }
}

#[derive(Template)]
#[template(path = "blocked.html")]
struct Blocked<'a> {
    task: TaskId,
    why: &'a str,
    may_steer: bool,
}

impl Card {
    /// None for a wait that ends by itself.
    pub(super) fn of_wait(wait: &Wait, actor: &Actor) -> Option<Self> {
        let (kind, label) = match &wait.request {
            WaitRequest::Approval(asked) if call::is_plan(&asked.tool) => ("plan", "Plan"),
            WaitRequest::Approval(_) => ("approval", "Approval"),
            WaitRequest::Reconciliation(_) => ("unknown", "Unknown effect"),
            WaitRequest::Question { .. } => ("question", "Question"),
            WaitRequest::Signal { .. } => ("question", "Signal"),
            WaitRequest::Budget(_) => ("budget", "Budget"),
            WaitRequest::Process { .. }
            | WaitRequest::Tasks { .. }
            | WaitRequest::Subagent { .. }
            | WaitRequest::Timer { .. }
            | WaitRequest::Retry { .. }
            | WaitRequest::Pause => return None,
        };
        let body = Html::of(&WaitForm { wait, may_answer: actor.may(wait.request.power()) });
        Some(Self { id: wait.id.to_string(), kind, label, since: wait.created_at, subject: None, body })
    }

    /// `drafts` is how many comments on lines the actor has yet to send.
    pub(super) fn of_submission(submission: &Submission, drafts: usize, actor: &Actor) -> Self {
        let label =
            if submission.status == SubmissionStatus::AwaitingCompletion { "Completion" } else { "Review" };
        let body = Html::of(&Submitted { submission, may_judge: actor.may(Power::Judge), drafts });
        Self {
            id: submission.id.to_string(),
            kind: "IN_REVIEW",
            label,
            since: submission.created_at,
            subject: None,
            body,
        }
    }

    pub(super) fn of_blocked(task: TaskId, why: &str, since: DateTime<Utc>, actor: &Actor) -> Self {
        let body = Html::of(&Blocked { task, why, may_steer: actor.may(Power::Steer) });
        Self { id: task.to_string(), kind: "BLOCKED", label: "Blocked", since, subject: None, body }
    }
}
