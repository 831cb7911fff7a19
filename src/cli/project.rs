//! `longhaul project`.

use std::path::{Path, PathBuf};

use super::{
    CliError, Exit, Result, Screen, input,
    text::{Text, Tone},
};
use crate::{
    client::Client,
    domain::{Page, Project, ProjectSettings},
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List the projects
    List,
    /// Print a project's repository, contract and limit, in the form that `set` reads
    Show { name: String },
    /// Replace them with those of a TOML file; tasks already filed keep their contract
    Set {
        name: String,
        /// `-` reads standard input
        file: PathBuf,
    },
}

pub(super) async fn run(command: Command, client: &Client, screen: &Screen) -> Result<Exit> {
    let project = match command {
        Command::List => {
            let items = client.projects().await?;
            let row = |project: &Project| {
                let contract = if project.contract.is_some() { "yes" } else { "none" };
                let repo = project.repo.as_ref().map_or("-", |repo| &repo.url);
                [(Tone::Accent, &*project.name), (Tone::Plain, contract), (Tone::Plain, repo)]
                    .map(|(tone, cell)| (tone, cell.to_owned()))
            };
            let text = if items.is_empty() {
                Text::of(Tone::Plain, "No projects.")
            } else {
                Text::table(
                    ["NAME", "CONTRACT", "REPOSITORY"],
                    items.iter().map(row).collect(),
                    screen.width(),
                )
            };
            screen.show(&Page { items, next_cursor: None }, &text);
            return Ok(Exit::Success);
        }
        Command::Show { name } => client.project(&name).await?,
        Command::Set { name, file } => {
            let settings = settings(&file).await?;
            client.set_project(&name, &settings).await?
        }
    };
    let Project { repo, contract, concurrency, .. } = project.clone();
    let source = toml::to_string(&ProjectSettings { repo, contract, concurrency }).unwrap_or_default();
    screen.show(
        &project,
        Text::of(Tone::Faint, format_args!("# The project {}", project.name)).hanging(
            0,
            Tone::Plain,
            &source,
        ),
    );
    Ok(Exit::Success)
}

async fn settings(file: &Path) -> Result<ProjectSettings> {
    let source = input::read(file).await?;
    let settings: ProjectSettings = toml::from_str(&source).map_err(|error| {
        let index = source[..error.span().map_or(0, |span| span.start)].matches('\n').count();
        // Quoted so, it shows the characters that an editor hides.
        let line: String = source.split('\n').nth(index).unwrap_or_default().chars().take(60).collect();
        CliError::Cannot(format!("{}, line {}, {line:?}: {}", file.display(), index + 1, error.message()))
    })?;
    // An empty file is what a failed command in a pipe leaves, and it would drop the whole contract.
    if let ProjectSettings { repo: None, contract: None, concurrency: None } = settings {
        let message = format!(
            "{} sets nothing; for the default contract, write a line with [contract]",
            file.display()
        );
        return Err(CliError::Cannot(message));
    }
    Ok(settings)
}
