//! `longhaul wait`.

use super::{
    CliError,
    input::{self, BudgetFlags},
};
use super::{
    Exit, Result, Screen,
    prompt::{self, Asked},
    task::word,
    text::{Text, Tone},
    view,
};
use crate::{
    client::{Client, ClientError},
    domain::{NewAnswer, Page, Reconciled, Wait, WaitKind, WaitRequest, WaitStatus, short},
};
use serde::Serialize;
use serde_json::{Value, json};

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
        /// Run it with these arguments instead, as a JSON object
        #[arg(long, value_name = "JSON", value_parser = |text: &str| serde_json::from_str::<Value>(text))]
        arguments: Option<Value>,
    },
    /// Answer an agent's question, or end its sleep
    Answer { wait: String, text: String },
    /// Add to the budget that ran out
    TopUp {
        wait: String,
        #[command(flatten)]
        added: BudgetFlags,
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
    let (wait, answer) = match command {
        Command::List { task, all } => {
            let task = client.task_ids(&task).await?.pop();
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
        Command::Approve { to, grant, arguments } => {
            (to.wait, NewAnswer { arguments, ..Decision::Approve { grant }.with(to.comment) })
        }
        Command::Deny(to) => (to.wait, Decision::Deny.with(to.comment)),
        Command::Reconcile { to, outcome } => (to.wait, Decision::Reconcile(outcome).with(to.comment)),
        Command::Answer { wait, text } => (wait, with_value(text)),
        Command::TopUp { wait, added } => {
            let none =
                || CliError::Cannot("say how much to add: --usd, --tokens, --steps or --time".to_owned());
            (wait, with_value(added.budget().ok_or_else(none)?))
        }
    };
    let wait = client.find_wait(&wait).await?;
    let fits = match wait.kind {
        WaitKind::Approval => answer.approved.is_some(),
        WaitKind::Reconciliation => answer.outcome.is_some(),
        // Only `top-up` sends an object.
        kind => answer.value.as_ref().is_some_and(|value| value.is_object() == (kind == WaitKind::Budget)),
    };
    if !fits {
        let (id, kind, program) = (short(wait.id), wait.kind, screen.program());
        return Err(CliError::Cannot(format!(
            "that does not answer a wait of kind {kind}; see `{program} wait show {id}`"
        )));
    }
    let wait = client.answer_wait(wait.id, &answer).await?;
    screen.show(&wait, &view::wait::detail(&wait));
    Ok(Exit::Success)
}

fn with_value(value: impl Serialize) -> NewAnswer {
    NewAnswer { value: Some(json!(value)), ..NewAnswer::default() }
}

/// Asks about a wait that has been shown, and records the answer.
pub(super) async fn ask(wait: &Wait, client: &Client, screen: &Screen) -> Result<Asked<()>> {
    let quick = client.without_retries();
    let is_open = async || quick.wait(wait.id).await.ok().is_none_or(|now| now.status == WaitStatus::Open);
    let answer = match prompt::while_open(question(&wait.request, screen), is_open, screen).await {
        Asked::Answered(answer) => answer,
        Asked::Quit => return Ok(Asked::Quit),
        Asked::Moot => return Ok(Asked::Moot),
    };
    match client.answer_wait(wait.id, &answer).await {
        Err(ClientError::Refused(problem)) if matches!(problem.status, 403 | 409) => {
            screen.print(&Text::of(Tone::Warn, format_args!("  Not recorded. {}", problem.detail)));
            Ok(Asked::Moot)
        }
        recorded => Ok(recorded.map(|_| Asked::Answered(()))?),
    }
}

/// `None` if the user quits.
async fn question(request: &WaitRequest, screen: &Screen) -> Option<NewAnswer> {
    let decision = match request {
        WaitRequest::Approval(_) => {
            let (once, always) = (Decision::Approve { grant: false }, Decision::Approve { grant: true });
            let choices = [("yes", once), ("grant it for the whole task", always), ("no", Decision::Deny)];
            prompt::choose("Run this call?", &choices, screen).await?
        }
        WaitRequest::Reconciliation(_) => {
            let choices = [
                ("succeeded", Reconciled::Succeeded),
                ("failed", Reconciled::Failed),
                ("run it again", Reconciled::Retry),
            ];
            Decision::Reconcile(prompt::choose("What became of this call?", &choices, screen).await?)
        }
        WaitRequest::Budget(shortfall) => loop {
            let label = format!(
                "How much to add, such as {} (Enter alone detaches)",
                view::wait::example_top_up(shortfall).1
            );
            let typed = prompt::answer(&label, screen).await?;
            if let Some(added) = input::amount(&shortfall.limit, &typed) {
                return Some(with_value(added));
            }
            screen.print(&Text::of(Tone::Warn, format_args!("  {typed:?} is not an amount of more than 0.")));
        },
        _ => {
            return prompt::answer("Your answer (Enter alone detaches)", screen).await.map(with_value);
        }
    };
    if let Decision::Approve { .. } = decision {
        return Some(decision.with(None));
    }
    Some(decision.with(Some(prompt::write("A comment for the agent, if any", screen).await?)))
}
