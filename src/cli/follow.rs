//! Follows a task live, and asks what needs asking, until it ends or needs someone who is not here.

use std::collections::{HashMap, HashSet};

use super::{
    Exit, Result, Screen, checkout,
    prompt::{self, Asked},
    review,
    text::Text,
    view::{self, progress::Progress},
    wait,
};
use crate::{
    client::{Client, Moment, Timeline},
    domain::{
        Event, GateStatus, Happened, ReasonCode, Submission, SubmissionStatus, Task, TaskId, TaskStatus,
        WaitId, WaitStatus,
    },
};

pub(super) async fn run(task: &Task, client: &Client, screen: &Screen) -> Result<Exit> {
    let exit = prompt::unless_interrupted(to_the_end(task, client, screen), screen).await?;
    let exit = exit.unwrap_or(Exit::Detached);
    if exit == Exit::Detached {
        screen.note(&view::task::detached(task, screen.program()));
    }
    Ok(exit)
}

async fn to_the_end(task: &Task, client: &Client, screen: &Screen) -> Result<Exit> {
    let mut follower = Follower::begin(task, client, screen);
    let (task, exit) = loop {
        let Some((task, exit)) = follower.until_rest().await? else { return Ok(Exit::Detached) };
        let Some(id) = task.submission_id.filter(|_| exit == Exit::AwaitsReview && screen.can_ask()) else {
            break (task, exit);
        };
        let submission = client.submission(id).await?;
        if submission.status == SubmissionStatus::AwaitingCompletion {
            break (task, exit);
        }
        if submission.status == SubmissionStatus::AwaitingReview {
            screen.print(Text::new().end());
            review::show(&task, &submission, client, screen).await?;
            if let Asked::Quit = review::ask(&submission, client, screen).await? {
                break (task, exit);
            }
        }
    };
    screen.show(&task, Text::new().end().append(outcome(&task, screen).await));
    Ok(exit)
}

/// Where a task stands, and what to do about it.
pub(super) async fn outcome(task: &Task, screen: &Screen) -> Text {
    let is_here = match (&task.branch, &task.repo) {
        (Some(_), Some(repo)) => checkout::is_here(&repo.url).await,
        _ => false,
    };
    view::task::outcome(task, is_here, screen.program())
}

pub(super) struct Follower<'a> {
    client: &'a Client,
    screen: &'a Screen,
    timeline: Timeline,
    progress: Progress,
    /// The waits that have been put to the user.
    raised: HashSet<WaitId>,
    /// The status that each subtask was last seen in.
    subtasks: HashMap<TaskId, TaskStatus>,
}

impl<'a> Follower<'a> {
    pub(super) fn begin(task: &Task, client: &'a Client, screen: &'a Screen) -> Self {
        screen.print(&view::task::heading(task));
        let (timeline, progress) = (Timeline::of(task, client), Progress::new(task, screen.width()));
        Self { client, screen, timeline, progress, raised: HashSet::new(), subtasks: HashMap::new() }
    }

    /// Returns the task once it is finished, BLOCKED or up for review; `None` if the user quits before.
    pub(super) async fn until_rest(&mut self) -> Result<Option<(Task, Exit)>> {
        let screen = self.screen;
        loop {
            if let Some(doing) = self.progress.doing() {
                screen.busy(&doing);
            }
            match self.timeline.next().await? {
                Moment::Entry(entry) => screen.show(&entry, &self.progress.entry(&entry.said)),
                Moment::Event(event) => {
                    let submission = self.submission_of(&event).await?;
                    screen.show(&event, &self.progress.event(&event, submission.as_ref()));
                }
                Moment::Delta(delta) if screen.is_live() => screen.print(&self.progress.delta(&delta.text)),
                Moment::Delta(_) => {}
                Moment::Lost(cause) => {
                    screen.print(&self.progress.interrupt());
                    screen.note(&view::progress::lost(&cause));
                }
                Moment::Now(task) => {
                    if !(self.raise_waits(&task).await? && self.watch_subtasks(&task).await?) {
                        return Ok(None);
                    }
                    if let Some(exit) = rest(&task) {
                        screen.print(&self.progress.interrupt());
                        return Ok(Some((*task, exit)));
                    }
                }
            }
        }
    }

    /// An event does not say what a submission changes or why its gate did not pass.
    async fn submission_of(&self, event: &Event) -> Result<Option<Submission>> {
        match event.happened {
            Happened::Submitted { submission_id, .. }
            | Happened::GateChanged {
                submission_id, status: GateStatus::Failed | GateStatus::Error, ..
            } => Ok(Some(self.client.submission(submission_id).await?)),
            _ => Ok(None),
        }
    }

    /// Shows what has become of the subtasks that the task waits for, and raises their waits too.
    async fn watch_subtasks(&mut self, task: &Task) -> Result<bool> {
        let awaits_subtasks =
            |task: &Task| task.reason.as_ref().is_some_and(|reason| reason.code == ReasonCode::Subtasks);
        let mut parents = Vec::from_iter(awaits_subtasks(task).then_some(task.id));
        while let Some(parent) = parents.pop() {
            for child in self.client.children(parent).await? {
                let before = self.subtasks.insert(child.id, child.status);
                let has_stopped = child.status.is_finished() || child.status == TaskStatus::Blocked;
                if before.is_none() || (has_stopped && before != Some(child.status)) {
                    let line = view::task::subtask(&child, self.screen.program());
                    self.screen.print(self.progress.interrupt().append(line));
                }
                if awaits_subtasks(&child) {
                    parents.push(child.id);
                } else if child.status == TaskStatus::Waiting && !self.raise_waits(&child).await? {
                    return Ok(false);
                }
            }
        }
        Ok(true)
    }

    /// Returns false if the user quits.
    async fn raise_waits(&mut self, task: &Task) -> Result<bool> {
        let (client, screen) = (self.client, self.screen);
        if matches!(task.status, TaskStatus::Active | TaskStatus::Planned) {
            return Ok(true);
        }
        for open in client.all_waits(Some(task.id), Some(WaitStatus::Open)).await? {
            if !open.kind.needs_person() || !self.raised.insert(open.id) {
                continue;
            }
            screen.print(self.progress.interrupt().end());
            let mut text = view::wait::detail(&open);
            if !screen.can_ask() {
                screen.show(&open, text.append(view::wait::commands(&open, screen.program())));
                continue;
            }
            screen.print(&text);
            if let Asked::Quit = wait::ask(&open, client, screen).await? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

pub(super) fn rest(task: &Task) -> Option<Exit> {
    match task.status {
        TaskStatus::Done => Some(Exit::Success),
        TaskStatus::Cancelled => Some(Exit::Cancelled),
        TaskStatus::Blocked => Some(Exit::Blocked),
        TaskStatus::InReview => {
            matches!(task.reason.as_ref()?.code, ReasonCode::AwaitingReview | ReasonCode::AwaitingCompletion)
                .then_some(Exit::AwaitsReview)
        }
        TaskStatus::Planned | TaskStatus::Active | TaskStatus::Waiting => None,
    }
}
