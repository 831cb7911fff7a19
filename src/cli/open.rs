//! `longhaul open`.

use std::process::{Command, Stdio};

use super::{
    Exit, Result, Screen,
    text::{Text, Tone},
};
use crate::client::Client;

pub(super) async fn run(no_browser: bool, client: &Client, screen: &Screen) -> Result<Exit> {
    let (url, expires_at) = client.console_link().await?;
    // Only the link is on stdout, so that a script can capture it.
    screen.show(&serde_json::json!({"url": url, "expires_at": expires_at}), &Text::of(Tone::Accent, &url));
    screen.note(&Text::of(Tone::Faint, "The link signs one browser in, within ten minutes."));
    if screen.can_ask() && !no_browser {
        // Where there is no desktop, the printed link is all that can be had.
        let _ = Command::new("xdg-open")
            .arg(&url)
            .stdin(Stdio::null())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .spawn();
    }
    Ok(Exit::Success)
}
