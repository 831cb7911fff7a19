//! `longhaul run`: files a task and follows it.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use super::{
    CliError, Exit, Result, Screen,
    checkout::Checkout,
    follow, local_daemon,
    text::{Text, Tone},
    view,
};
use crate::{
    client::Client,
    domain::{Check, NewTask, Repo, SETUP_GATE, text::headline},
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
    /// Deliver as soon as the checks pass
    #[arg(long)]
    no_review: bool,
    /// Higher runs first [default: 0]
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    priority: Option<i16>,
    /// File the task and return
    #[arg(long, short)]
    detach: bool,
}

pub(super) async fn run(
    arguments: Arguments,
    serve: &[OsString],
    client: &Client,
    screen: &Screen,
) -> Result<Exit> {
    let new = NewTask {
        goal: goal(arguments.goal.as_deref(), arguments.file.as_deref()).await?,
        repo: repo(&arguments, client.address().is_this_machine(), screen).await?,
        checks: Some(checks(arguments.checks)),
        title: arguments.title,
        project: arguments.project,
        agent: arguments.agent,
        model: arguments.model,
        review: arguments.no_review.then_some(false),
        priority: arguments.priority,
        ..NewTask::default()
    };
    new.validate()?;
    if !client.address().is_given() {
        local_daemon::ensure(serve, client, screen).await?;
    }
    let task = client.create_task(&new).await?;
    if arguments.detach {
        screen.show(&task, view::task::heading(&task).append(view::task::detached(&task, screen.program())));
        return Ok(Exit::Success);
    }
    follow::run(&task, client, screen).await
}

async fn goal(typed: Option<&str>, file: Option<&Path>) -> Result<String> {
    let text = match (typed, file.filter(|file| *file != "-")) {
        (_, Some(file)) => tokio::fs::read_to_string(file)
            .await
            .map_err(CliError::io(format!("cannot read {}", file.display())))?,
        (None | Some("-"), None) => {
            let read = tokio::task::spawn_blocking(|| std::io::read_to_string(std::io::stdin())).await;
            read.unwrap_or_else(|error| Err(error.into())).map_err(CliError::io("cannot read the goal"))?
        }
        (Some(typed), None) => typed.to_owned(),
    };
    Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n").trim_end().to_owned())
}

/// Each check is named after its command.
fn checks(commands: Vec<String>) -> Vec<Check> {
    let mut checks: Vec<Check> = Vec::new();
    for run in commands {
        let mut name = headline(&run, 60);
        if name.is_empty() || name == SETUP_GATE || checks.iter().any(|check| check.name == name) {
            name = format!("{name} (check {})", checks.len() + 1);
        }
        checks.push(Check { name, run, timeout_seconds: None });
    }
    checks
}

async fn repo(arguments: &Arguments, is_local: bool, screen: &Screen) -> Result<Option<Repo>> {
    let cannot = |message: String| Err(CliError::Cannot(message));
    let base = arguments.base.as_deref();
    let dir = match arguments.repo.as_deref() {
        _ if arguments.no_repo => return Ok(None),
        None if !is_local && arguments.project.is_some() && base.is_none() => return Ok(None),
        None => ".",
        Some(dir) if is_local && tokio::fs::try_exists(dir).await.unwrap_or_default() => dir,
        Some(url) if url.contains(':') || !is_local => {
            return Ok(Some(Repo { url: url.to_owned(), base: arguments.base.clone(), target: None }));
        }
        Some(dir) => return cannot(format!("--repo: {dir} is neither a folder nor a URL")),
    };
    let Some(checkout) = Checkout::around(Path::new(dir)).await? else {
        return match (&arguments.repo, base) {
            (None, None) => Ok(None),
            (None, Some(_)) => cannot("--base needs a repository, and this folder is not in one".to_owned()),
            (Some(_), _) => cannot(format!("--repo: {dir} is not a git repository")),
        };
    };
    if !is_local {
        return cannot(
            "the daemon is on another machine and cannot reach this checkout; give --repo URL or --no-repo"
                .to_owned(),
        );
    }
    let repo = checkout.repo(base).await?;
    let note = |remark| screen.note(Text::new().add(Tone::Warn, "! ").line(Tone::Plain, remark));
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
