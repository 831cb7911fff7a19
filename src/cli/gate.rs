//! `longhaul gate`: a trusted system posts its result.

use std::path::PathBuf;

use super::{
    Exit, Result, Screen, input,
    task::word,
    text::{Text, Tone},
};
use crate::{
    client::Client,
    domain::{Commit, GateStatus, PostedGate, short},
};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// A submission, or a task for its latest one
    id: String,
    /// The gate's name in the contract
    name: String,
    /// PASSED or FAILED
    #[arg(ignore_case = true, hide_possible_values = true, value_parser = word::<GateStatus>())]
    status: GateStatus,
    /// The whole name of the commit that was checked
    #[arg(long)]
    commit: String,
    /// A file with the check's output, which goes to the agent if it failed; `-` reads standard input
    #[arg(long, value_name = "FILE")]
    output: Option<PathBuf>,
}

pub(super) async fn run(arguments: Arguments, client: &Client, screen: &Screen) -> Result<Exit> {
    let Arguments { id, name, status, commit, output } = arguments;
    let output = match output {
        Some(file) => Some(input::read(&file).await?),
        None => None,
    };
    let (_, submission, _) = super::review::find(&id, client).await?;
    let gate = PostedGate { name, commit: Commit(commit), status, output };
    let submission = client.post_gate(submission.id, &gate).await?;
    let (name, id) = (gate.name, short(submission.id));
    screen.show(
        &submission,
        &Text::of(Tone::Plain, format_args!("{status}: {name}. Submission {id} is {}.", submission.status)),
    );
    Ok(Exit::Success)
}
