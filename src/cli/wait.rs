//! `longhaul wait`.

use super::{
    Exit, Result, Screen,
    prompt::{self, Asked},
    task::word,
    text::{Text, Tone},
    view,
};
use crate::{
    client::{Client, ClientError},
    domain::{NewAnswer, Page, Reconciled, Wait, WaitKind, WaitStatus},
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List the open waits, oldest first
    List {
        /// Only those of this task
        #[arg(long)]
        task: Option<String>,
        /// Closed ones too
        #[arg(long)]
        all: bool,
    },
    /// Show a wait, with its call in full
    Show { wait: String },
    /// Let a call run
    Approve {
        #[command(flatten)]
        to: Answered,
        /// Also approve the same call, with the same arguments, for the rest of the task
        #[arg(long)]
        grant: bool,
    },
    /// Refuse a call
    Deny(Answered),
    /// Say what became of a call whose result was lost
    Reconcile {
        #[command(flatten)]
        to: Answered,
        /// RETRY runs the call again
        #[arg(ignore_case = true, value_parser = word::<Reconciled>())]
        outcome: Reconciled,
    },
}

#[derive(clap::Args)]
pub(crate) struct Answered {
    wait: String,
    /// Shown to the agent
    #[arg(long, short = 'm', value_name = "TEXT")]
    comment: Option<String>,
}

#[derive(Clone, Copy)]
enum Decision {
    Approve { grant: bool },
    Deny,
    Reconcile(Reconciled),
}

impl Decision {
    fn with(self, comment: Option<String>) -> NewAnswer {
        let answer = NewAnswer { comment, ..NewAnswer::default() };
        match self {
            Self::Approve { grant } => {
                NewAnswer { approved: Some(true), grant: grant.then_some(true), ..answer }
            }
            Self::Deny => NewAnswer { approved: Some(false), ..answer },
            Self::Reconcile(outcome) => NewAnswer { outcome: Some(outcome), ..answer },
        }
    }
}

pub(super) async fn run(command: Command, client: &Client, screen: &Screen) -> Result<Exit> {
    let (to, decision) = match command {
        Command::List { task, all } => {
            let task = match task {
                Some(prefix) => Some(client.find_task(&prefix).await?.id),
                None => None,
            };
            let items = client.all_waits(task, (!all).then_some(WaitStatus::Open)).await?;
            let text = view::wait::list(&items, screen.width());
            screen.show(&Page { items, next_cursor: None }, &text);
            return Ok(Exit::Success);
        }
        Command::Show { wait } => {
            let wait = client.find_wait(&wait).await?;
            screen
                .show(&wait, view::wait::detail(&wait).append(view::wait::commands(&wait, screen.program())));
            return Ok(Exit::Success);
        }
        Command::Approve { to, grant } => (to, Decision::Approve { grant }),
        Command::Deny(to) => (to, Decision::Deny),
        Command::Reconcile { to, outcome } => (to, Decision::Reconcile(outcome)),
    };
    let wait = client.answer_wait(client.find_wait(&to.wait).await?.id, &decision.with(to.comment)).await?;
    screen.show(&wait, &view::wait::detail(&wait));
    Ok(Exit::Success)
}

/// Asks about a call that has been shown, and records the answer.
pub(super) async fn ask(wait: &Wait, client: &Client, screen: &Screen) -> Result<Asked<()>> {
    let (question, choices) = if wait.kind == WaitKind::Approval {
        let (once, always) = (Decision::Approve { grant: false }, Decision::Approve { grant: true });
        ("Run this call?", [("yes", once), ("grant it for the whole task", always), ("no", Decision::Deny)])
    } else {
        let choices = [
            ("succeeded", Reconciled::Succeeded),
            ("failed", Reconciled::Failed),
            ("run it again", Reconciled::Retry),
        ];
        ("What became of this call?", choices.map(|(word, outcome)| (word, Decision::Reconcile(outcome))))
    };
    let question = async {
        let decision = prompt::choose(question, &choices, screen).await?;
        if let Decision::Approve { .. } = decision {
            return Some(decision.with(None));
        }
        Some(decision.with(Some(prompt::write("A comment for the agent, if any", screen).await?)))
    };
    let quick = client.without_retries();
    let is_open = async || quick.wait(wait.id).await.ok().is_none_or(|now| now.status == WaitStatus::Open);
    let answer = match prompt::while_open(question, is_open, screen).await {
        Asked::Answered(answer) => answer,
        Asked::Quit => return Ok(Asked::Quit),
        Asked::Moot => return Ok(Asked::Moot),
    };
    match client.answer_wait(wait.id, &answer).await {
        Err(ClientError::Refused(problem)) if problem.status == 409 => {
            screen.print(&Text::of(Tone::Warn, format_args!("  Not recorded. {}", problem.detail)));
            Ok(Asked::Moot)
        }
        recorded => Ok(recorded.map(|_| Asked::Answered(()))?),
    }
}
