//! Tasks by project and status, and the search among them.

use askama::Template;
use axum::{Router, routing::get};
use serde::Deserialize;
use strum::IntoEnumIterator;

use super::{
    Console,
    fault::Result,
    page::{Html, Section, Tab, Tabs, Watch, link},
    text::{Figure, Moment, Named, Written},
    visit::{Query, Visit},
};
use crate::{
    domain::{Power, TaskQuery, TaskStatus, Window, dollars, ids_from, text::headline},
    ledger::{SEARCH_DEPTH, TaskLine},
};

/// Fewer hexadecimal digits than this are more likely a word than an id.
const LEAST_PREFIX: usize = 6;

pub(super) fn routes() -> Router<Console> {
    Router::new().route("/tasks", get(list))
}

#[derive(Deserialize)]
struct Filter {
    q: Option<String>,
    project: Option<String>,
    status: Option<TaskStatus>,
    cursor: Option<String>,
}

impl Filter {
    fn href(&self, status: Option<TaskStatus>, cursor: Option<&str>) -> String {
        let status = status.map(<&str>::from);
        link(
            "/tasks",
            [
                ("q", self.q.as_deref()),
                ("project", self.project.as_deref()),
                ("status", status),
                ("cursor", cursor),
            ],
        )
    }

    fn is_of(&self, project: &str) -> bool {
        self.project.as_deref() == Some(project)
    }
}

#[derive(Template)]
#[template(path = "task_list.html")]
struct List {
    filter: Filter,
    projects: Vec<String>,
    tabs: Html,
    tasks: Vec<TaskLine>,
    newest: Option<String>,
    older: Option<String>,
    /// The link to the form, for those who may use it.
    filing: Option<String>,
}

impl List {
    fn why(&self, task: &TaskLine) -> String {
        task.reason
            .as_ref()
            .map(|reason| headline(&reason.message, 200).exact())
            .or(task.branch.clone())
            .unwrap_or_default()
    }

    fn spend(&self, task: &TaskLine) -> String {
        match (task.nano_usd, task.steps) {
            (0, 0) => String::new(),
            (0, 1) => "1 step".to_owned(),
            (0, steps) => format!("{} steps", steps.compact()),
            (nano_usd, _) => dollars(nano_usd).usd(),
        }
    }
}

/// Of the first 500.
pub(super) async fn project_names(visit: &Visit) -> Result<Vec<String>> {
    let mut names = visit
        .ledger
        .projects(&visit.actor, Window::new(Some(500), None)?)
        .await?
        .map(|project| project.name)
        .items;
    names.sort();
    Ok(names)
}

async fn list(visit: Visit, Query(filter): Query<Filter>) -> Result {
    let Visit { ledger, actor, .. } = &visit;
    let query = TaskQuery {
        project: filter.project.clone(),
        status: filter.status,
        cursor: filter.cursor.clone(),
        ..TaskQuery::default()
    };
    let words = filter.q.as_deref().map(str::trim);
    let by_id = match words.filter(|words| words.len() >= LEAST_PREFIX && ids_from(Some(words)).is_ok()) {
        Some(prefix) => Some(
            ledger
                .search_tasks(actor, &TaskQuery { prefix: Some(prefix.to_owned()), ..query.clone() }, None)
                .await?,
        ),
        None => None,
    };
    let page = match by_id.filter(|page| !page.items.is_empty()) {
        Some(page) => page,
        None => ledger.search_tasks(actor, &query, words).await?,
    };
    // They are counts of all tasks, which would be read as counts of the matches.
    let counts = if words.is_some() {
        Vec::new()
    } else {
        ledger.count_tasks(actor, filter.project.as_deref()).await?
    };
    let tab = |status: Option<TaskStatus>| Tab {
        name: status.map_or("All".to_owned(), |status| status.words()),
        href: filter.href(status, None),
        count: counts.iter().find(|(counted, _)| Some(*counted) == status).map_or(0, |(_, count)| *count),
        is_current: status == filter.status,
    };
    let tabs = Html::of(&Tabs {
        label: "Status",
        tabs: [None].into_iter().chain(TaskStatus::iter().map(Some)).map(tab).collect(),
    });
    let mut projects = project_names(&visit).await?;
    projects.extend(filter.project.clone().filter(|asked| !projects.contains(asked)));
    // A search reads too many rows to be repeated at every event.
    let watch = if words.is_some() { Watch::Nothing } else { Watch::Everything };
    let body = Html::of(&List {
        projects,
        tabs,
        tasks: page.items,
        newest: filter.cursor.as_ref().map(|_| filter.href(filter.status, None)),
        older: page.next_cursor.map(|cursor| filter.href(filter.status, Some(&cursor))),
        filing: actor.may(Power::Steer).then(|| link("/tasks/new", [("project", filter.project.as_deref())])),
        filter,
    });
    visit.page(Section::Tasks, "Tasks", watch, body).await
}
