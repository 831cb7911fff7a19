//! `longhaul chat`: a conversation with an agent, which outlasts the terminal.

use std::{ffi::OsString, path::Path};

use super::{
    CliError, Exit, Result, Screen,
    checkout::Checkout,
    input, local_daemon,
    prompt::{self, Asked},
    text::{Text, Tone},
    view::{self, progress::Progress},
    wait,
};
use crate::{
    client::{Client, Heard},
    domain::{ExecutionStatus, NewSession, Repo, Session, SessionId, SessionOptions, SessionQuery, Turn},
};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Send this one message and exit. Without a terminal, standard input is the message
    message: Option<String>,
    /// Go on with this session
    #[arg(long, value_name = "ID", conflicts_with_all = ["model", "agent", "repo", "plan", "latest", "project"])]
    session: Option<SessionId>,
    /// Go on with your latest open session
    #[arg(long = "continue", short = 'c', conflicts_with_all = ["model", "agent", "repo", "plan"])]
    latest: bool,
    /// A model from the settings, or PROVIDER:MODEL
    #[arg(long)]
    model: Option<String>,
    /// An agent from the settings
    #[arg(long)]
    agent: Option<String>,
    /// The project, whose contract and memory apply
    #[arg(long)]
    project: Option<String>,
    /// Give the agent a clone of this repository, such as `.`; yours is not touched
    #[arg(long, value_name = "URL|PATH")]
    repo: Option<String>,
    /// Have it change nothing before you approve its plan
    #[arg(long)]
    plan: bool,
}

pub(super) async fn run(
    mut arguments: Arguments,
    serve: &[OsString],
    client: &Client,
    screen: &Screen,
) -> Result<Exit> {
    let only = match arguments.message.take() {
        None if !screen.can_ask() => Some(input::read(Path::new("-")).await?),
        message => message,
    };
    local_daemon::ensure(serve, client, screen).await?;
    let session = open(arguments, client).await?;
    let mut progress = Progress::of_session(session.model.as_deref(), screen.width());
    let talk = async {
        if let Some(message) = only {
            return exchange(session.id, message, &mut progress, client, screen).await;
        }
        screen.print(&Text::of(
            Tone::Faint,
            format_args!("A chat with the agent {}. Ctrl-D leaves it.", session.agent),
        ));
        loop {
            screen.print(Text::new().end());
            match prompt::write("you", screen).await {
                None => return Ok(Exit::Success),
                Some(message) if message.is_empty() => {}
                Some(message)
                    if exchange(session.id, message.clone(), &mut progress, client, screen).await?
                        == Exit::Detached =>
                {
                    return Ok(Exit::Detached);
                }
                Some(_) => {}
            }
        }
    };
    let exit = prompt::unless_interrupted(talk, screen).await?.unwrap_or(Exit::Detached);
    if !screen.is_json() {
        screen.note(Text::new().end().field(
            "go on",
            Tone::Faint,
            format_args!("{} chat --session {}", screen.program(), session.id),
        ));
    }
    Ok(exit)
}

async fn open(arguments: Arguments, client: &Client) -> Result<Session> {
    let Arguments { session, latest, model, agent, project, repo, plan, .. } = arguments;
    if let Some(id) = session {
        return Ok(client.session(id).await?);
    }
    if latest {
        return latest_open(project, client).await;
    }
    let repo = match repo {
        Some(path) if client.address().is_this_machine() && Path::new(&path).exists() => {
            let checkout = Checkout::around(Path::new(&path)).await?;
            Some(
                checkout
                    .ok_or_else(|| CliError::Cannot(format!("--repo: {path} is not a git repository")))?
                    .repo(None)
                    .await?,
            )
        }
        url => url.map(|url| Repo { url, base: None, target: None }),
    };
    let options = SessionOptions { plan, ..SessionOptions::default() };
    Ok(client.create_session(&NewSession { project, agent, model, repo, user: None, options }).await?)
}

async fn latest_open(project: Option<String>, client: &Client) -> Result<Session> {
    let mut query = SessionQuery { project, ..SessionQuery::default() };
    loop {
        let page = client.sessions(&query).await?;
        if let Some(session) = page.items.into_iter().find(|session| session.closed_at.is_none()) {
            return Ok(session);
        }
        query.cursor = page.next_cursor;
        if query.cursor.is_none() {
            return Err(CliError::Cannot("you have no open session to continue".to_owned()));
        }
    }
}

/// Shows what comes of one message, and asks what needs asking.
async fn exchange(
    session: SessionId,
    message: String,
    progress: &mut Progress,
    client: &Client,
    screen: &Screen,
) -> Result<Exit> {
    let mut exchange = client.say(session, message);
    loop {
        if let Some(doing) = progress.doing() {
            screen.busy(&doing);
        }
        match exchange.next().await? {
            Heard::Delta(delta) if screen.is_live() => screen.print(&progress.delta(&delta.text)),
            Heard::Delta(_) | Heard::Thought(_) => {}
            Heard::Entry(entry) => screen.show(&entry, &progress.entry(&entry.said)),
            Heard::Subagent(entry) => screen.show(&entry, &progress.subagent(&entry)),
            Heard::End(turn) => {
                screen.show(&turn, &progress.interrupt());
                if let Some(exit) = settle(&turn, client, screen).await? {
                    return Ok(exit);
                }
            }
        }
    }
}

/// None if the agent goes on.
async fn settle(turn: &Turn, client: &Client, screen: &Screen) -> Result<Option<Exit>> {
    for open in &turn.waits {
        screen.print(Text::new().end().append(view::wait::detail(open)));
        if !screen.can_ask() {
            screen.print(&view::wait::commands(open, screen.program()));
        } else if let Asked::Quit = wait::ask(open, client, screen).await? {
            return Ok(Some(Exit::Detached));
        }
    }
    if let Some(reason) = turn.execution.reason.as_ref().filter(|_| turn.waits.is_empty()) {
        screen.print(Text::new().end().add(Tone::Bad, format_args!("{}  ", turn.execution.status)).hanging(
            2,
            Tone::Plain,
            &reason.message,
        ));
    }
    Ok(match turn.execution.status {
        ExecutionStatus::Done => Some(Exit::Success),
        ExecutionStatus::Failed => Some(Exit::Blocked),
        ExecutionStatus::Cancelled => Some(Exit::Cancelled),
        _ => (!screen.can_ask()).then_some(Exit::AwaitsReview),
    })
}
