//! `longhaul review`. A verdict is sent with a submission's id, so it can never land on a later one.

use std::time::Duration;

use serde_json::json;

use super::{
    CliError, Exit, Result, Screen, follow,
    prompt::{self, Asked},
    text::{Text, Tone},
    view,
};
use crate::{
    client::{Client, ClientError, Reviewable},
    domain::{NewReview, ReasonCode, Submission, SubmissionStatus, Task, Verdict, short},
};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A submission, or a task for its latest one
    id: String,
    /// Approve it, and wait for the branch
    #[arg(long)]
    approve: bool,
    /// Send it back to the agent with this comment
    #[arg(long, value_name = "TEXT", conflicts_with = "approve")]
    request_changes: Option<String>,
    /// A comment to record with the approval
    #[arg(long, value_name = "TEXT", requires = "approve")]
    comment: Option<String>,
}

/// The submission that an id means, and whether the id was its own and not its task's.
pub(super) async fn find(id: &str, client: &Client) -> Result<(Task, Submission, bool)> {
    Ok(match client.find_reviewable(id).await? {
        Reviewable::Submission(submission) => (client.task(submission.task_id).await?, *submission, true),
        Reviewable::Task(task) => {
            let none = format!("task {} has no submission to review; it is {}", short(task.id), task.status);
            let submission = client.submission(task.submission_id.ok_or(CliError::Cannot(none))?).await?;
            (*task, submission, false)
        }
    })
}

pub(super) async fn run(arguments: Arguments, client: &Client, screen: &Screen) -> Result<Exit> {
    let (task, submission, was_named) = find(&arguments.id, client).await?;
    let given = match arguments.request_changes {
        Some(comment) => Some(NewReview::new(Verdict::ChangesRequested, Some(comment))),
        None => arguments.approve.then_some(NewReview::new(Verdict::Approved, arguments.comment)),
    };
    // A task's id does not say which submission is meant, so that one is shown before any verdict.
    if given.is_none() || !(was_named || screen.is_json()) {
        show(&task, &submission, client, screen).await?;
    }
    let is_open = submission.status == SubmissionStatus::AwaitingReview;
    let decide = async {
        let reviewed = match given {
            Some(review) => client.review(submission.id, &review).await?,
            None if !is_open => return Ok(Exit::Success),
            None if !screen.can_ask() => return Ok(leave_open(&submission, screen)),
            None => match ask(&submission, client, screen).await? {
                Asked::Answered(reviewed) => reviewed,
                Asked::Moot => return Ok(Exit::Success),
                Asked::Quit => return Ok(leave_open(&submission, screen)),
            },
        };
        report(&reviewed, client, screen).await
    };
    Ok(prompt::unless_interrupted(decide, screen).await?.unwrap_or(Exit::Detached))
}

fn leave_open(submission: &Submission, screen: &Screen) -> Exit {
    screen.print(Text::new().end().append(view::review::commands(submission.id, screen.program())));
    Exit::Success
}

pub(super) async fn show(
    task: &Task,
    submission: &Submission,
    client: &Client,
    screen: &Screen,
) -> Result<()> {
    let diff = client.diff(submission.id).await?;
    let mut value = json!(submission);
    value["diff"] = json!(diff);
    screen.show(&value, &view::review::detail(task, submission, &diff));
    Ok(())
}

/// While the daemon does not answer, it counts as open.
pub(super) async fn is_open(submission: &Submission, client: &Client) -> bool {
    let now = client.without_retries().submission(submission.id).await;
    now.ok().is_none_or(|now| now.status == SubmissionStatus::AwaitingReview)
}

/// Asks for a verdict and records it.
pub(super) async fn ask(
    submission: &Submission,
    client: &Client,
    screen: &Screen,
) -> Result<Asked<Submission>> {
    let question = async {
        let choices = [("approve", Verdict::Approved), ("request changes", Verdict::ChangesRequested)];
        let verdict = prompt::choose(&view::review::question(submission), &choices, screen).await?;
        let comment = match verdict {
            Verdict::Approved => None,
            Verdict::ChangesRequested => Some(prompt::write("What should change?", screen).await?),
        };
        Some(NewReview::new(verdict, comment))
    };
    Ok(match prompt::while_open(question, async || is_open(submission, client).await, screen).await {
        Asked::Answered(review) => match client.review(submission.id, &review).await {
            Err(ClientError::Refused(problem)) if problem.code == "wrong_state" => {
                screen.print(&Text::of(Tone::Warn, format_args!("  Not recorded. {}", problem.detail)));
                Asked::Moot
            }
            recorded => Asked::Answered(recorded?),
        },
        Asked::Quit => Asked::Quit,
        Asked::Moot => Asked::Moot,
    })
}

/// Says what came of a verdict. After an approval that is the delivery, so it waits for that.
async fn report(reviewed: &Submission, client: &Client, screen: &Screen) -> Result<Exit> {
    screen.print(Text::new().end().append(view::review::recorded(reviewed)));
    let mut task = client.task(reviewed.task_id).await?;
    while task.reason.as_ref().is_some_and(|reason| reason.code == ReasonCode::Delivering) {
        screen.busy("Delivering");
        tokio::time::sleep(Duration::from_millis(100)).await;
        task = client.task(task.id).await?;
    }
    screen.show(&task, &follow::outcome(&task, screen).await);
    Ok(follow::rest(&task).filter(|exit| *exit == Exit::Blocked).unwrap_or(Exit::Success))
}
