//! Tasks: the list, one in detail, and what to do next about one.

use super::{ago, commands, older, review};
use crate::{
    cli::text::{Text, Tone, Tone::*},
    domain::{
        DEFAULT_AGENT, DEFAULT_PROJECT, Delivery, ExecutionId, Page, ReasonCode, Task, TaskId, TaskStatus,
        short,
    },
};

pub(super) fn tone(status: TaskStatus) -> Tone {
    match status {
        TaskStatus::Planned | TaskStatus::Cancelled => Faint,
        TaskStatus::Active => Accent,
        TaskStatus::Waiting | TaskStatus::InReview => Warn,
        TaskStatus::Blocked => Bad,
        TaskStatus::Done => Good,
    }
}

pub(in crate::cli) fn list(page: &Page<Task>, width: Option<usize>) -> Text {
    if page.items.is_empty() {
        return Text::of(Plain, "No tasks.");
    }
    let row = |task: &Task| {
        [
            (Accent, short(task.id)),
            (tone(task.status), task.status.to_string()),
            (Faint, ago(task.updated_at)),
            (Plain, task.project.clone()),
            (Plain, task.title.clone()),
        ]
    };
    let mut text = Text::table(
        ["ID", "STATUS", "SINCE", "PROJECT", "TITLE"],
        page.items.iter().map(row).collect(),
        width,
    );
    text.append(older(page));
    text
}

/// `model` is `provider:name`.
pub(super) fn model_label(model: &str) -> (Tone, String) {
    if model.starts_with("scripted:") {
        (Warn, format!("{model} (a script of fixed replies, not a real model)"))
    } else {
        (Plain, model.to_owned())
    }
}

pub(in crate::cli) fn heading(task: &Task) -> Text {
    let mut text = Text::new();
    text.add(Strong, "Task ").add(Accent, short(task.id)).line(Strong, format_args!("  {}", task.title));
    let repo =
        task.repo.as_ref().map_or("none; the workspace starts empty".to_owned(), |repo| match repo.start() {
            Some(commit) if commit.len() == 40 && hex::decode(commit).is_ok() => {
                format!("{} at {}", repo.url, short(commit))
            }
            Some(name) => format!("{} at {name}", repo.url),
            None => repo.url.clone(),
        });
    text.field("repo", Plain, repo);
    if let (Some(repo), Delivery::Merge | Delivery::PullRequest, None) =
        (&task.repo, task.contract.delivery, task.parent_id)
    {
        text.field("lands in", Plain, repo.target.as_deref().unwrap_or("the default branch"));
    }
    for (label, value, usual) in
        [("project", &task.project, DEFAULT_PROJECT), ("agent", &task.agent, DEFAULT_AGENT)]
    {
        if value != usual {
            text.field(label, Plain, value);
        }
    }
    if let Some((tone, label)) = task.model.as_deref().map(model_label) {
        text.field("model", tone, label);
    }
    if let Some(budget) = task.budget {
        text.field("budget", Plain, budget);
    }
    for check in &task.contract.checks {
        text.field("check", Plain, &check.run);
    }
    if task.contract.checks.is_empty() {
        text.field("check", Warn, "none, so nothing tests the agent's claims");
    }
    text
}

pub(in crate::cli) fn detail(task: &Task) -> Text {
    let mut text = heading(task);
    text.field("review", Plain, if task.contract.review { "required" } else { "not required" });
    text.fields([("pull", task.pull_request.clone())]);
    if let Some(old) = task.forked_from {
        text.field("fork of", Plain, short(old));
    }
    if let Some(parent) = task.parent_id {
        text.field("part of", Plain, short(parent));
    }
    if !task.depends_on.is_empty() {
        text.field("after", Plain, task.depends_on.iter().map(short).collect::<Vec<_>>().join(", "));
    }
    if task.priority != 0 {
        text.field("priority", Plain, task.priority);
    }
    text.field("filed", Plain, format_args!("{} by {}", ago(task.created_at), task.created_by));
    text.field("used", Plain, task.usage).field("id", Plain, task.id);
    if task.goal != task.title {
        text.field("goal", Plain, &task.goal);
    }
    text
}

/// A line in the progress of its parent.
pub(in crate::cli) fn subtask(task: &Task, program: &str) -> Text {
    let (id, mut text) = (short(task.id), Text::new());
    text.add(Faint, "  ◇ ").add(Accent, &id).add(tone(task.status), format_args!(" {} ", task.status));
    text.line(Plain, &task.title);
    if let (TaskStatus::Blocked, Some(reason)) = (task.status, &task.reason) {
        text.block(4, Plain, &reason.message)
            .append(commands(program, &[("look", format!("task show {id}"))]));
    }
    text
}

pub(in crate::cli) fn follow_command(task: TaskId, program: &str) -> Text {
    commands(program, &[("follow", format!("task follow {}", short(task)))])
}

pub(in crate::cli) fn resume_command(task: TaskId, program: &str) -> Text {
    commands(program, &[("resume", format!("task resume {}", short(task)))])
}

pub(in crate::cli) fn slice_command(execution: ExecutionId, program: &str) -> Text {
    commands(program, &[("go on", format!("execution slice {execution}"))])
}

pub(in crate::cli) fn detached(task: &Task, program: &str) -> Text {
    let mut text = Text::new();
    text.end()
        .line(Plain, "Detached. The task goes on without you.")
        .append(follow_command(task.id, program));
    text.append(commands(program, &[("cancel", format!("task cancel {}", short(task.id)))]));
    text
}

/// `is_here`: the working folder is in the task's repository.
pub(in crate::cli) fn outcome(task: &Task, is_here: bool, program: &str) -> Text {
    if task.status == TaskStatus::Done {
        return done(task, is_here, program);
    }
    let (id, mut text) = (short(task.id), Text::new());
    text.add(tone(task.status), task.status);
    match &task.reason {
        Some(reason) => text.add(Plain, "  ").hanging(2, Plain, &reason.message),
        None => text.line(Plain, "  The agent is working."),
    };
    let next = match (task.status, task.reason.as_ref().map(|reason| reason.code), task.submission_id) {
        (TaskStatus::Cancelled, ..) => Text::new(),
        (_, Some(ReasonCode::DependencyCancelled), _) => commands(
            program,
            &[("go on", format!("task undepend {id} DEPENDENCY")), ("cancel", format!("task cancel {id}"))],
        ),
        (_, Some(ReasonCode::Subtasks), _) => commands(
            program,
            &[("subtasks", format!("task list --parent {id}")), ("follow", format!("task follow {id}"))],
        ),
        (_, Some(ReasonCode::Signal), _) => commands(program, &[("signal", format!("signal {id} NAME"))]),
        (_, Some(ReasonCode::HostDriven), _) => {
            task.execution_id.map(|id| slice_command(id, program)).unwrap_or_default()
        }
        (_, Some(ReasonCode::Paused), _) => resume_command(task.id, program),
        (_, Some(ReasonCode::AwaitingCompletion), _) => commands(
            program,
            &[("look", format!("task report {id}")), ("complete", format!("task complete {id}"))],
        ),
        (
            _,
            Some(
                ReasonCode::Approval | ReasonCode::Question | ReasonCode::Budget | ReasonCode::Reconciliation,
            ),
            _,
        ) => commands(program, &[("answer", format!("wait list --task {id}"))]),
        (_, Some(ReasonCode::NotStarted), _) => commands(program, &[("start", format!("task start {id}"))]),
        (TaskStatus::Blocked, ..) => commands(
            program,
            &[
                ("logs", format!("logs {id}")),
                ("retry", format!("task retry {id}")),
                ("guide", format!("task guide {id} 'TEXT'")),
                ("cancel", format!("task cancel {id}")),
            ],
        ),
        (_, Some(ReasonCode::AwaitingReview), Some(submission)) => {
            text.append(commands(program, &[("look", format!("review {}", short(submission)))]));
            review::commands(submission, program)
        }
        _ => follow_command(task.id, program),
    };
    text.append(next);
    text
}

fn done(task: &Task, is_here: bool, program: &str) -> Text {
    let mut text = Text::new();
    text.add(Good, "✓ DONE  ");
    let (Some(branch), Some(repo)) = (&task.branch, &task.repo) else {
        match task.parent_id {
            Some(parent) => {
                text.line(Plain, format_args!("The work goes into its parent, {}.", short(parent)))
            }
            None => text.line(Plain, "There is no repository, so the work is only in the submission."),
        };
        text.append(commands(program, &[("look", format!("review {}", short(task.id)))]));
        return text;
    };
    text.add(Plain, "The work is on the branch ").line(Strong, branch);
    if task.contract.delivery != Delivery::Branch {
        text.fields([("merged", task.pull_request.clone())]);
        return text;
    }
    let url = shlex::try_quote(&repo.url).unwrap_or_default();
    let git = if is_here || !repo.url.starts_with('/') { "git".to_owned() } else { format!("git -C {url}") };
    let mut tip = branch.as_str();
    if !repo.url.starts_with('/') {
        text.append(commands(&git, &[("fetch", format!("fetch {url} {branch}"))]));
        tip = "FETCH_HEAD";
    }
    text.append(commands(&git, &[("look", format!("show {tip}")), ("merge", format!("merge {tip}"))]));
    text
}
