//! `longhaul token`.

use super::{
    Exit, Result, Screen,
    task::word,
    text::{Text, Tone},
    view,
};
use crate::{
    client::Client,
    domain::{NewToken, Page, Role, Token, short},
};

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Issue a token and print it, this once
    Create {
        /// Recorded as the actor of all that the token does
        name: String,
        /// What it may do
        #[arg(long, ignore_case = true, value_parser = word::<Role>())]
        role: Role,
        /// Limit it to this project
        #[arg(long)]
        project: Option<String>,
    },
    /// List tokens, without their secrets
    List,
    /// Make a token useless
    Revoke { id: String },
}

pub(super) async fn run(command: Command, client: &Client, screen: &Screen) -> Result<Exit> {
    match command {
        Command::Create { name, role, project } => {
            let issued = client.create_token(&NewToken { name, role, project }).await?;
            // Only the secret is on stdout, so that a script can capture it.
            screen.show(&issued, &Text::of(Tone::Strong, &issued.token));
            screen.note(&view::token::issued(&issued.details));
        }
        Command::List => {
            let page = Page { items: client.tokens().await?, next_cursor: None };
            screen.show(&page, &view::token::list(&page.items, screen.width()));
        }
        Command::Revoke { id } => {
            let Token { id, name, .. } = client.find_token(&id).await?;
            client.revoke_token(id).await?;
            let text = Text::of(Tone::Plain, format_args!("Revoked token {} ({name}).", short(id)));
            screen.show(&serde_json::json!({"id": id, "revoked": true}), &text);
        }
    }
    Ok(Exit::Success)
}
