//! `longhaul task`.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use strum::IntoEnumIterator;

use super::{
    Exit, Result, Screen, follow,
    text::{Text, Tone},
    view,
};
use crate::{
    client::Client,
    domain::{Fork, TaskQuery, TaskStatus, rules::TaskCommand, short},
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List tasks, newest first
    List {
        /// Only those of this project
        #[arg(long)]
        project: Option<String>,
        /// Only those with this status
        #[arg(long, ignore_case = true, value_parser = word::<TaskStatus>())]
        status: Option<TaskStatus>,
        /// Only the children of this task
        #[arg(long, value_name = "TASK")]
        parent: Option<String>,
        /// How many to list, up to 500
        #[arg(long, value_name = "N", default_value_t = 50)]
        limit: u16,
        /// Go on from an earlier list's `next_cursor`
        #[arg(long)]
        cursor: Option<String>,
    },
    /// Show a task, and what it needs next
    Show { task: String },
    /// Goal, outcome, changes, gates, decisions, gaps and spend on one page, as Markdown
    Report { task: String },
    /// Follow a task from its start, as `run` does
    Follow { task: String },
    /// Start a PLANNED task
    Start { task: String },
    /// Tell the agent something; a task in review or BLOCKED goes back to it
    Guide { task: String, text: String },
    /// Go on from whatever left a task BLOCKED
    Retry { task: String },
    /// Hold a task and its subtasks at their next step
    Pause { task: String },
    /// Let a paused task go on
    Resume { task: String },
    /// Let a task be delivered whose contract asks for manual completion
    Complete { task: String },
    /// Make a task wait for others, and take in their work
    Depend {
        task: String,
        #[arg(required = true)]
        dependencies: Vec<String>,
    },
    /// Remove a dependency
    Undepend { task: String, dependency: String },
    /// File a new task that goes on from a step of this one
    Fork {
        task: String,
        /// How many steps to keep; 0 keeps only the goal [default: all that are finished]
        #[arg(long, value_name = "N")]
        step: Option<u32>,
        /// Heard before the first new step
        #[arg(long, value_name = "TEXT")]
        guidance: Option<String>,
        /// A model from the settings, or PROVIDER:MODEL
        #[arg(long)]
        model: Option<String>,
        /// An agent from the settings
        #[arg(long)]
        agent: Option<String>,
        /// The new task's title
        #[arg(long)]
        title: Option<String>,
    },
    /// End a task and its subtasks for good
    Cancel { task: String },
}

/// Parses one of the API's words, and lists them in the help.
pub(super) fn word<T>() -> impl TypedValueParser<Value = T>
where
    T: IntoEnumIterator + Into<&'static str> + std::str::FromStr<Err = strum::ParseError>,
    T: Clone + Send + Sync + 'static,
{
    PossibleValuesParser::new(T::iter().map(Into::<&'static str>::into)).try_map(|word| word.parse::<T>())
}

pub(super) async fn run(command: Command, client: &Client, screen: &Screen) -> Result<Exit> {
    let id = async |prefix: &str| client.find_task(prefix).await.map(|task| task.id);
    let tell = async |prefix: &str, command| client.command_task(id(prefix).await?, command).await;
    let is_pause = matches!(command, Command::Pause { .. });
    let (task, done) = match command {
        Command::List { project, status, parent, limit, cursor } => {
            let parent = client.task_ids(&parent).await?.pop();
            let page = client
                .tasks(&TaskQuery { project, status, parent, prefix: None, limit: Some(limit), cursor })
                .await?;
            screen.show(&page, &view::task::list(&page, screen.width()));
            return Ok(Exit::Success);
        }
        Command::Show { task } => {
            let task = client.find_task(&task).await?;
            screen.show(&task, view::task::detail(&task).end().append(follow::outcome(&task, screen).await));
            return Ok(Exit::Success);
        }
        Command::Follow { task } => {
            return follow::run(&client.find_task(&task).await?, client, screen).await;
        }
        Command::Report { task } => {
            let report = client.report(id(&task).await?).await?;
            screen.show(&report, Text::new().hanging(0, Tone::Plain, &report.markdown()));
            return Ok(Exit::Success);
        }
        Command::Start { task } => (tell(&task, TaskCommand::Start).await?, "Started"),
        Command::Pause { task } => (tell(&task, TaskCommand::Pause).await?, "Pausing"),
        Command::Resume { task } => (tell(&task, TaskCommand::Resume).await?, "Resumed"),
        Command::Complete { task } => (tell(&task, TaskCommand::Complete).await?, "Completing"),
        Command::Depend { task, dependencies } => (
            client.add_dependencies(id(&task).await?, client.task_ids(&dependencies).await?).await?,
            "Added dependencies to",
        ),
        Command::Undepend { task, dependency } => (
            client.remove_dependency(id(&task).await?, id(&dependency).await?).await?,
            "Removed a dependency of",
        ),
        Command::Guide { task, text } => {
            (client.guide_task(id(&task).await?, text).await?, "Sent guidance to")
        }
        Command::Retry { task } => (tell(&task, TaskCommand::Retry).await?, "Retrying"),
        Command::Fork { task, step, guidance, model, agent, title } => {
            let fork = Fork { step, guidance, agent, model, title, start: None };
            (client.fork_task(id(&task).await?, &fork).await?, "Forked as")
        }
        Command::Cancel { task } => (tell(&task, TaskCommand::Cancel).await?, "Cancelled"),
    };
    let mut text = Text::of(Tone::Plain, format_args!("{done} task {}: {}", short(task.id), task.title));
    if is_pause {
        text.append(view::task::resume_command(task.id, screen.program()));
    } else if !task.status.is_finished() {
        text.append(view::task::follow_command(task.id, screen.program()));
    }
    screen.show(&task, &text);
    Ok(Exit::Success)
}
