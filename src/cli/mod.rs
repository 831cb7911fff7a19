//! The commands. Each has a file that talks to the daemon; `view` holds what they show.
//!
//! All that reaches the terminal goes through [`text::Text`], which lets no control character pass.

mod acp;
pub(crate) mod backup;
pub(crate) mod bench;
mod chat;
mod checkout;
mod claim;
pub(crate) mod demo;
pub(crate) mod doctor;
mod error;
mod execution;
mod follow;
mod gate;
mod inbox;
mod input;
mod knowledge;
mod local_daemon;
mod logs;
mod mcp;
mod notifier;
mod open;
mod project;
mod prompt;
mod review;
mod run;
mod screen;
mod session;
mod signal;
mod skill;
mod spinner;
mod task;
mod text;
mod token;
mod view;
mod wait;

use std::{ffi::OsString, process::ExitCode};

pub(crate) use self::{error::CliError, screen::Screen};
use crate::client::{Address, Client};

type Result<T, E = CliError> = std::result::Result<T, E>;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Give an agent a task, and follow it to a branch
    Run(Box<run::Arguments>),
    /// Talk with an agent
    Chat(chat::Arguments),
    /// List all that needs a person
    Inbox,
    /// Open the console in a browser, by a link that signs it in
    Open {
        /// Only print the link
        #[arg(long)]
        no_browser: bool,
    },
    /// Show a submission, and approve it or send it back
    Review(review::Arguments),
    /// List, show, follow and steer tasks
    #[command(subcommand)]
    Task(task::Command),
    /// Answer what tasks wait on: approvals, questions, budgets and lost results
    #[command(subcommand)]
    Wait(wait::Command),
    /// Send a task a named signal, which is kept until its agent waits for it
    Signal(signal::Arguments),
    /// Print a task's transcript and lifecycle in full
    Logs(logs::Arguments),
    /// List, export and close sessions, and get their changes
    #[command(subcommand)]
    Session(session::Command),
    /// Show and set projects and their contracts
    #[command(subcommand)]
    Project(project::Command),
    /// List, record and invalidate what is known about a project
    #[command(subcommand)]
    Fact(knowledge::FactCommand),
    /// List, accept and reject what agents have decided
    #[command(subcommand)]
    Decision(knowledge::DecisionCommand),
    /// List, show and record evidence
    #[command(subcommand)]
    Evidence(knowledge::EvidenceCommand),
    /// List, add, promote and retire the skills that the daemon stores
    #[command(subcommand)]
    Skill(skill::Command),
    /// Post a trusted system's result for a gate
    Gate(gate::Arguments),
    /// Start executions, and run them slice by slice
    #[command(subcommand)]
    Execution(execution::Command),
    /// Add, list and remove the URLs that are told when a person is needed or a task ends
    #[command(subcommand)]
    Notifier(notifier::Command),
    /// Work on a task outside the daemon: claim it, and submit a commit
    #[command(subcommand)]
    Claim(claim::Command),
    /// Serve MCP on standard input and output, for another coding agent
    Mcp,
    /// Serve the Agent Client Protocol on standard input and output, for an editor
    Acp(acp::Arguments),
    /// Issue, list and revoke API tokens
    #[command(subcommand)]
    Token(token::Command),
    /// Start a daemon in the background, unless one answers
    Start,
    /// Stop the daemon of the data folder; its tasks go on when it starts again
    Stop {
        /// Do not wait for the steps under way
        #[arg(long)]
        now: bool,
    },
}

/// How a command ends when nothing went wrong with the command itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Exit {
    Success = 0,
    Failure = 1,
    Usage = 2,
    AwaitsReview = 3,
    Blocked = 4,
    Cancelled = 5,
    Detached = 130,
    ClosedPipe = 141,
}

impl From<Exit> for ExitCode {
    fn from(exit: Exit) -> Self {
        Self::from(exit as u8)
    }
}

/// `serve` holds the arguments with which this program becomes a daemon in the background.
pub(crate) async fn run(
    command: Command,
    address: Address,
    serve: &[OsString],
    screen: &Screen,
) -> Result<Exit> {
    let address =
        if matches!(command, Command::Mcp | Command::Claim(_)) { address.for_an_agent() } else { address };
    let client = &Client::new(address, screen::say_delayed)?;
    match command {
        Command::Run(arguments) => run::run(*arguments, serve, client, screen).await,
        Command::Chat(arguments) => chat::run(arguments, serve, client, screen).await,
        Command::Session(command) => session::run(command, client, screen).await,
        Command::Inbox => inbox::run(client, screen).await,
        Command::Open { no_browser } => open::run(no_browser, client, screen).await,
        Command::Review(arguments) => review::run(arguments, client, screen).await,
        Command::Task(command) => task::run(command, client, screen).await,
        Command::Wait(command) => wait::run(command, client, screen).await,
        Command::Signal(arguments) => signal::run(arguments, client, screen).await,
        Command::Project(command) => project::run(command, client, screen).await,
        Command::Fact(command) => knowledge::fact(command, client, screen).await,
        Command::Decision(command) => knowledge::decision(command, client, screen).await,
        Command::Evidence(command) => knowledge::evidence(command, client, screen).await,
        Command::Skill(command) => skill::run(command, client, screen).await,
        Command::Gate(arguments) => gate::run(arguments, client, screen).await,
        Command::Execution(command) => execution::run(command, client, screen).await,
        Command::Claim(command) => claim::run(command, client, screen).await,
        Command::Mcp => mcp::run(client).await,
        Command::Acp(arguments) => acp::run(arguments, serve, client, screen).await,
        Command::Logs(arguments) => logs::run(arguments, client, screen).await,
        Command::Notifier(command) => notifier::run(command, client, screen).await,
        Command::Token(command) => token::run(command, client, screen).await,
        Command::Start => local_daemon::start(serve, client, screen).await,
        Command::Stop { now } => local_daemon::stop(now, client.address(), screen).await,
    }
    .map_err(|error| error.with_remedy(client.address(), screen.program()))
}
