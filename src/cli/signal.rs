//! `longhaul signal`.

use serde_json::Value;

use super::{
    Exit, Result, Screen,
    text::{Text, Tone},
};
use crate::{client::Client, domain::short};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    task: String,
    name: String,
    /// JSON, or else text
    #[arg(allow_negative_numbers = true)]
    value: Option<String>,
}

pub(super) async fn run(arguments: Arguments, client: &Client, screen: &Screen) -> Result<Exit> {
    let Arguments { task, name, value } = arguments;
    let value =
        value.map(|value| serde_json::from_str(&value).unwrap_or(Value::String(value))).unwrap_or_default();
    let task = client.signal(client.find_task(&task).await?.id, &name, &value).await?;
    screen.show(
        &task,
        &Text::of(Tone::Plain, format_args!("Sent {name:?} to task {}: {}", short(task.id), task.title)),
    );
    Ok(Exit::Success)
}
