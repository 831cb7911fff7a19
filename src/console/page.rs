//! What surrounds every page, and the one type that a template does not escape.

use std::fmt;

use askama::{Template, filters::HtmlSafe};
use axum::response::{self, IntoResponse, Response};

use super::{
    assets,
    fault::Result,
    text::{Figure, Named},
    visit::Visit,
};
use crate::{
    domain::{Actor, ExecutionId, Power, TaskId},
    ledger::Attention,
};

#[derive(Clone, Default)]
pub(super) struct Html(String);

impl Html {
    pub(super) fn of(template: &impl Template) -> Self {
        Self(template.render().expect("no template can fail"))
    }

    /// The events must hold no raw HTML.
    pub(super) fn of_markdown<'a>(events: impl Iterator<Item = pulldown_cmark::Event<'a>>) -> Self {
        let mut html = String::new();
        pulldown_cmark::html::push_html(&mut html, events);
        Self(html)
    }
}

impl fmt::Display for Html {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl HtmlSafe for Html {}

/// `path` with those of the parameters that have a value.
pub(super) fn link<'a>(
    path: &str,
    parameters: impl IntoIterator<Item = (&'a str, Option<&'a str>)>,
) -> String {
    let given = parameters.into_iter().filter_map(|(name, value)| Some((name, value?)));
    let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish();
    if query.is_empty() { path.to_owned() } else { format!("{path}?{query}") }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Section {
    Inbox,
    Tasks,
    Overview,
}

/// Which changes make the script read a page again.
#[derive(Clone, Copy)]
pub(super) enum Watch {
    Everything,
    Task(TaskId),
    /// The task, and each entry of its journal.
    Transcript(TaskId),
    /// Everything, and each entry of this execution's journal.
    Execution(ExecutionId),
    Nothing,
}

pub(super) struct Tab {
    pub(super) name: String,
    pub(super) href: String,
    /// Shown unless it is 0.
    pub(super) count: i64,
    pub(super) is_current: bool,
}

#[derive(Template)]
#[template(path = "tabs.html")]
pub(super) struct Tabs {
    pub(super) label: &'static str,
    pub(super) tabs: Vec<Tab>,
}

struct Sidebar {
    actor: Actor,
    section: Section,
    inbox: i64,
    stream: String,
}

#[derive(Template)]
#[template(path = "layout.html")]
pub(super) struct Layout {
    title: String,
    sidebar: Option<Sidebar>,
    body: Html,
}

impl Layout {
    pub(super) fn bare(title: &str, body: Html) -> Self {
        Self { title: title.to_owned(), sidebar: None, body }
    }
}

impl IntoResponse for Layout {
    fn into_response(self) -> Response {
        response::Html(Html::of(&self).0).into_response()
    }
}

impl Visit {
    pub(super) async fn page(self, section: Section, title: &str, watch: Watch, body: Html) -> Result {
        let Attention { inbox, .. } = self.ledger.attention(&self.actor).await?;
        let stream = match watch {
            Watch::Everything => "/live?all=true".to_owned(),
            Watch::Task(id) => format!("/live?task={id}"),
            Watch::Transcript(id) => format!("/live?task={id}&journal=true"),
            Watch::Execution(id) => format!("/live?all=true&execution={id}"),
            Watch::Nothing => "/live".to_owned(),
        };
        let sidebar = Some(Sidebar { actor: self.actor, section, inbox, stream });
        Ok(Layout { title: title.to_owned(), sidebar, body }.into_response())
    }
}
