//! `longhaul notifier`.

use super::{
    Exit, Result, Screen, input,
    task::word,
    text::{Text, Tone},
    view,
};
use crate::{
    client::Client,
    domain::{NewNotifier, NoticeFormat, Page, short},
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Send notifications to a URL, and print the secret that signs them, this once
    Add {
        /// With -, it is read from standard input, which keeps it out of the shell's history
        url: String,
        /// What the URL takes
        #[arg(long, ignore_case = true, default_value = "webhook", value_parser = word::<NoticeFormat>())]
        format: NoticeFormat,
        /// Limit it to this project
        #[arg(long)]
        project: Option<String>,
    },
    /// List notifiers and how they fare, without their URLs
    List,
    /// Stop sending to one
    Remove { id: String },
}

pub(super) async fn run(command: Command, client: &Client, screen: &Screen) -> Result<Exit> {
    match command {
        Command::Add { url, format, project } => {
            let url = if url == "-" { input::read("-".as_ref()).await?.trim().to_owned() } else { url };
            let added = client.add_notifier(&NewNotifier { url, format: Some(format), project }).await?;
            screen.show(&added, &Text::of(Tone::Strong, &added.secret));
            screen.note(&view::notifier::added(&added.details));
        }
        Command::List => {
            let page = Page { items: client.notifiers().await?, next_cursor: None };
            screen.show(&page, &view::notifier::list(&page.items, screen.width()));
        }
        Command::Remove { id } => {
            let id = client.find_notifier(&id).await?;
            client.remove_notifier(id).await?;
            let text = Text::of(Tone::Plain, format_args!("Removed notifier {}.", short(id)));
            screen.show(&serde_json::json!({"id": id, "removed": true}), &text);
        }
    }
    Ok(Exit::Success)
}
