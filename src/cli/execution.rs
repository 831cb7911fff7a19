//! `longhaul execution`: for a host that gives an agent its inputs, or its slices, by itself.

use super::{
    Exit, Result, Screen,
    text::{Text, Tone},
};
use crate::{
    client::Client,
    domain::{Execution, ExecutionId, NewExecution, Repo, SessionId, short},
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Give an agent one input, with or without a task
    Start {
        input: String,
        /// Take up this task and its files
        #[arg(long)]
        task: Option<String>,
        /// Continue this session
        #[arg(long)]
        session: Option<SessionId>,
        /// An agent from the settings
        #[arg(long)]
        agent: Option<String>,
        /// The project, whose contract applies
        #[arg(long)]
        project: Option<String>,
        /// The repository, as the daemon reaches it
        #[arg(long, value_name = "URL")]
        repo: Option<String>,
        /// Run nothing until `execution slice` asks for it
        #[arg(long)]
        manual: bool,
    },
    /// Run one slice of a manual execution, and say how it ended
    Slice {
        /// The whole id
        id: ExecutionId,
    },
    /// Show an execution
    Show {
        /// The whole id
        id: ExecutionId,
    },
    /// End an execution that has no task
    Cancel {
        /// The whole id
        id: ExecutionId,
    },
}

pub(super) async fn run(command: Command, client: &Client, screen: &Screen) -> Result<Exit> {
    let execution = match command {
        Command::Start { input, task, session, agent, project, repo, manual } => {
            let new = NewExecution {
                input,
                project,
                agent,
                repo: repo.map(|url| Repo { url, base: None, target: None }),
                session_id: session,
                task_id: client.task_ids(&task).await?.pop(),
                auto_resume: Some(!manual),
                ..NewExecution::default()
            };
            client.create_execution(&new).await?
        }
        Command::Slice { id } => {
            screen.busy("Running a slice");
            let report = client.run_slice(id).await?;
            screen.show(
                &report,
                Text::of(Tone::Strong, report.outcome).append(detail(&report.execution, screen.program())),
            );
            return Ok(Exit::Success);
        }
        Command::Show { id } => client.execution(id).await?,
        Command::Cancel { id } => client.cancel_execution(id).await?,
    };
    screen.show(&execution, &detail(&execution, screen.program()));
    Ok(Exit::Success)
}

fn detail(execution: &Execution, program: &str) -> Text {
    let mut text = Text::new();
    text.add(Tone::Strong, "Execution ").line(Tone::Accent, execution.id);
    let fields = [
        ("status", Some(execution.status.to_string())),
        ("why", execution.reason.as_ref().map(|reason| reason.message.clone())),
        ("session", Some(execution.session_id.to_string())),
        ("task", execution.task_id.map(short)),
        ("used", Some(execution.usage.to_string())),
        ("output", execution.output.clone()),
    ];
    text.fields(fields);
    if !execution.auto_resume && !execution.status.is_finished() {
        text.append(super::view::task::slice_command(execution.id, program));
    }
    text
}
