//! `longhaul run`: files a task and follows it.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use super::{
    CliError, Exit, Result, Screen,
    checkout::Checkout,
    follow, input, local_daemon,
    text::{Text, Tone},
    view,
};
use crate::{
    client::Client,
    domain::{Check, Delivery, Filed, NewTask, Repo},
};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// What to do; `-` reads it from standard input
    #[arg(required_unless_present = "file")]
    goal: Option<String>,
    /// Read the goal from a file
    #[arg(long, conflicts_with = "goal")]
    file: Option<PathBuf>,
    /// A shell command that must pass on a clean checkout; may be repeated
    #[arg(long = "check", value_name = "COMMAND")]
    checks: Vec<String>,
    /// A model from the settings, or PROVIDER:MODEL
    #[arg(long)]
    model: Option<String>,
    /// An agent from the settings
    #[arg(long)]
    agent: Option<String>,
    /// The project, whose contract applies
    #[arg(long)]
    project: Option<String>,
    /// It names the branch too [default: the goal's first line]
    #[arg(long)]
    title: Option<String>,
    /// The repository [default: the one that you are in]
    #[arg(long, value_name = "URL|PATH")]
    repo: Option<String>,
    /// Do not use the repository that you are in
    #[arg(long, conflicts_with_all = ["repo", "base"])]
    no_repo: bool,
    /// The branch, tag or commit to start from [default: HEAD]
    #[arg(long, value_name = "REF")]
    base: Option<String>,
    /// The branch that the work is meant for, where the contract delivers by merge
    #[arg(long, value_name = "BRANCH", conflicts_with = "no_repo")]
    target: Option<String>,
    /// Start when this task is DONE, from its work; may be repeated
    #[arg(long, value_name = "TASK")]
    after: Vec<String>,
    /// Leave it PLANNED until `task start`
    #[arg(long)]
    no_start: bool,
    /// Deliver as soon as the checks pass
    #[arg(long)]
    no_review: bool,
    /// Higher runs first [default: 0]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    priority: Option<i16>,
    /// File the task and return
    #[arg(long, short)]
    detach: bool,
    #[command(flatten)]
    budget: input::BudgetFlags,
}

pub(super) async fn run(
    arguments: Arguments,
    serve: &[OsString],
    client: &Client,
    screen: &Screen,
) -> Result<Exit> {
    let mut new = NewTask {
        budget: arguments.budget.budget(),
        start: arguments.no_start.then_some(false),
        goal: goal(arguments.goal.as_deref(), arguments.file.as_deref()).await?,
        repo: repo(&arguments, client.address().is_this_machine(), screen).await?,
        checks: Some(Check::of_commands(arguments.checks)),
        title: arguments.title,
        project: arguments.project,
        agent: arguments.agent,
        model: arguments.model,
        review: arguments.no_review.then_some(false),
        priority: arguments.priority,
        ..NewTask::default()
    };
    new.validate()?;
    local_daemon::ensure(serve, client, screen).await?;
    new.depends_on = Some(client.task_ids(&arguments.after).await?);
    let Filed { task, warnings } = client.create_task(&new).await?;
    warnings.iter().for_each(|warning| warn(warning, screen));
    if arguments.target.is_some() && task.contract.delivery == Delivery::Branch {
        warn(
            "The contract does not deliver by merge, so the work goes to a new branch and not to --target.",
            screen,
        );
    }
    if arguments.no_start {
        screen.show(&task, view::task::heading(&task).end().append(follow::outcome(&task, screen).await));
        return Ok(Exit::Success);
    }
    if arguments.detach {
        screen.show(&task, view::task::heading(&task).append(view::task::detached(&task, screen.program())));
        return Ok(Exit::Success);
    }
    follow::run(&task, client, screen).await
}

fn warn(remark: &str, screen: &Screen) {
    screen.note(Text::new().add(Tone::Warn, "! ").line(Tone::Plain, remark));
}

async fn goal(typed: Option<&str>, file: Option<&Path>) -> Result<String> {
    let text = match typed.filter(|typed| *typed != "-") {
        Some(typed) => typed.to_owned(),
        None => input::read(file.unwrap_or(Path::new("-"))).await?,
    };
    Ok(text.trim_end().to_owned())
}

async fn repo(arguments: &Arguments, is_local: bool, screen: &Screen) -> Result<Option<Repo>> {
    let cannot = |message: String| Err(CliError::Cannot(message));
    let base = arguments.base.as_deref();
    let names_a_ref = base.is_some() || arguments.target.is_some();
    let dir = match arguments.repo.as_deref() {
        _ if arguments.no_repo => return Ok(None),
        None if !is_local && arguments.project.is_some() && !names_a_ref => return Ok(None),
        None => ".",
        Some(dir) if is_local && tokio::fs::try_exists(dir).await.unwrap_or_default() => dir,
        Some(url) if url.contains(':') || !is_local => {
            return Ok(Some(Repo {
                url: url.to_owned(),
                base: arguments.base.clone(),
                target: arguments.target.clone(),
            }));
        }
        Some(dir) => return cannot(format!("--repo: {dir} is neither a folder nor a URL")),
    };
    let Some(checkout) = Checkout::around(Path::new(dir)).await? else {
        return match (&arguments.repo, names_a_ref) {
            (None, false) => Ok(None),
            (None, true) => {
                cannot("--base or --target needs a repository, and this folder is not in one".to_owned())
            }
            (Some(_), _) => cannot(format!("--repo: {dir} is not a git repository")),
        };
    };
    if !is_local {
        return cannot(
            "the daemon is on another machine and cannot reach this checkout; give --repo URL or --no-repo"
                .to_owned(),
        );
    }
    let base = base.or(arguments.target.as_deref());
    let repo = Repo { target: arguments.target.clone(), ..checkout.repo(base).await? };
    let note = |remark| warn(remark, screen);
    if repo.base.is_none() {
        note("This repository has no commits yet, so the task starts with no files.");
    } else if base.is_none() && checkout.has_uncommitted_changes().await? {
        note("You have uncommitted changes. The task starts from the last commit, without them.");
    }
    if !arguments.checks.is_empty() && checkout.is_subfolder().await? {
        note("The agent and the checks work from the repository's root, not from this subfolder.");
    }
    Ok(Some(repo))
}
