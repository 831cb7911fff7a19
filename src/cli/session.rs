//! `longhaul session`.

use super::{
    Exit, Result, Screen,
    text::{Text, Tone},
    view,
};
use crate::{
    client::Client,
    domain::{SessionId, SessionQuery},
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// List your chats, newest first
    List {
        /// Only those of this project
        #[arg(long)]
        project: Option<String>,
        /// Another user's, for an admin
        #[arg(long)]
        user: Option<String>,
        /// Go on from an earlier list's `next_cursor`
        #[arg(long)]
        cursor: Option<String>,
    },
    /// Print the whole journal of a chat or of a task's session, as JSONL
    Export { id: SessionId },
    /// Print what a session has changed in its files, as a patch for `git apply`
    Diff { id: SessionId },
    /// Close a session to new messages
    Close { id: SessionId },
}

pub(super) async fn run(command: Command, client: &Client, screen: &Screen) -> Result<Exit> {
    match command {
        Command::List { project, user, cursor } => {
            let page = client.sessions(&SessionQuery { project, user, cursor, limit: None }).await?;
            screen.show(&page, &view::session::list(&page, screen.width()));
        }
        Command::Export { id } => {
            String::from_utf8_lossy(&client.export_session(id).await?).lines().for_each(Screen::json_line)
        }
        Command::Diff { id } => screen.patch(&client.session_diff(id, None).await?),
        Command::Close { id } => screen.show(
            &client.close_session(id).await?,
            &Text::of(Tone::Plain, format_args!("Closed session {id}.")),
        ),
    }
    Ok(Exit::Success)
}
