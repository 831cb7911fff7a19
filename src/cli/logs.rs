//! `longhaul logs`.

use super::{Exit, Result, Screen, view};
use crate::client::{Client, Moment, Timeline};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    task: String,
    /// Go on until the task is DONE or CANCELLED
    #[arg(long, short)]
    follow: bool,
}

pub(super) async fn run(arguments: Arguments, client: &Client, screen: &Screen) -> Result<Exit> {
    let mut timeline = Timeline::of(&client.find_task(&arguments.task).await?, client);
    let mut log = view::log::Log::default();
    loop {
        match timeline.next().await? {
            Moment::Entry(entry) => screen.show(&entry, &log.entry(&entry)),
            Moment::Event(event) => screen.show(&event, &log.event(&event)),
            Moment::Now(task) if task.status.is_finished() || !arguments.follow => return Ok(Exit::Success),
            Moment::Now(_) | Moment::Delta(_) => {}
            Moment::Lost(cause) if arguments.follow => screen.note(&view::progress::lost(&cause)),
            Moment::Lost(error) => return Err(error.into()),
        }
    }
}
