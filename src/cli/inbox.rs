//! `longhaul inbox`.

use super::{Exit, Result, Screen, view};
use crate::{client::Client, domain::Page};

pub(super) async fn run(client: &Client, screen: &Screen) -> Result<Exit> {
    let page = Page { items: client.inbox().await?, next_cursor: None };
    screen.show(&page, &view::inbox::list(&page.items, screen.program()));
    Ok(Exit::Success)
}
