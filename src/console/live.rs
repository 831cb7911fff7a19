//! The stream that keeps a page live. It says that the page has changed, and never how.

use std::{convert::Infallible, time::Duration};

use axum::{
    Router,
    extract::State,
    response::{
        IntoResponse,
        sse::{Event, KeepAlive, Sse},
    },
    routing::get,
};
use futures::{Stream, StreamExt, stream};
use serde::Deserialize;

use super::{
    Console,
    fault::Result,
    text::Figure,
    visit::{Query, Visit},
};
use crate::{
    domain::{ExecutionId, SessionId, Task, TaskId},
    ledger::{LedgerError, Live},
};

/// However busy the daemon is, a page costs it no more than one look in this time.
const LOOK_EVERY: Duration = Duration::from_millis(500);

pub(super) fn routes() -> Router<Console> {
    Router::new().route("/live", get(follow))
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Interest {
    all: bool,
    task: Option<TaskId>,
    journal: bool,
    execution: Option<ExecutionId>,
}

/// How far the feed, the task's part of it and the journal had come.
#[derive(Clone, Copy, PartialEq, Eq)]
struct Marks {
    feed: i64,
    page: (i64, i32),
}

struct Watcher {
    console: Console,
    visit: Visit,
    interest: Interest,
    task: Option<Task>,
    journal: Option<SessionId>,
    seen: Option<Marks>,
}

impl Watcher {
    /// None once the browser is no longer signed in.
    async fn look(&mut self) -> std::result::Result<Option<Vec<Event>>, LedgerError> {
        let Visit { ledger, actor, cookie } = &self.visit;
        if ledger.signed_in(cookie, &self.console.admin_token).await?.is_none() {
            return Ok(None);
        }
        let feed = ledger.latest_event().await?;
        let unmoved = self.seen.filter(|seen| seen.feed == feed);
        let events = match (&self.task, unmoved) {
            (Some(_), Some(seen)) => seen.page.0,
            (Some(task), None) => ledger.latest_event_around(task).await?,
            (None, _) if self.interest.all => feed,
            (None, _) => 0,
        };
        let entries = match self.journal {
            Some(session) => ledger.journal_length(session).await?,
            None => 0,
        };
        let mut news = Vec::new();
        if unmoved.is_none() {
            news.push(Event::default().event("inbox").data(ledger.attention(actor).await?.inbox.capped()));
        }
        // The first look always counts, as the page was read before it.
        if self
            .seen
            .replace(Marks { feed, page: (events, entries) })
            .is_none_or(|seen| seen.page != (events, entries))
        {
            news.push(Event::default().event("changed").data("yes"));
        }
        Ok(Some(news))
    }

    /// It ends when the database is away, so that the page says so while it connects again.
    fn changes(self) -> impl Stream<Item = Event> {
        let batches = stream::unfold(self, async |mut watcher| {
            if watcher.seen.is_some() {
                tokio::time::sleep(LOOK_EVERY).await;
            }
            Some((watcher.look().await.ok()??, watcher))
        });
        batches.flat_map(stream::iter)
    }
}

async fn follow(State(console): State<Console>, visit: Visit, Query(interest): Query<Interest>) -> Result {
    let task = match interest.task {
        Some(id) => Some(visit.ledger.task(&visit.actor, id).await?),
        None => None,
    };
    let journal = match interest.execution {
        Some(id) => Some(visit.ledger.execution(&visit.actor, id).await?.session_id),
        None => task.as_ref().filter(|_| interest.journal).map(|task| task.session_id),
    };
    // A worker's token may read an execution whose session is closed to it.
    if let Some(session) = journal {
        visit.ledger.admit_reader(&visit.actor, session).await?;
    }
    let listener = journal.map(|session| visit.ledger.hints().listen_to_session(session));
    let deltas = stream::unfold(listener, async |listener| {
        let mut listener = listener?;
        loop {
            if let Live::Delta(delta) = listener.wait(Duration::from_mins(1)).await {
                return Some((Event::default().event("delta").json_data(delta).ok(), Some(listener)));
            }
        }
    });
    let shutdown = console.shutdown.clone().cancelled_owned();
    let changes = Watcher { console, visit, interest, task, journal, seen: None }.changes();
    let events = stream::select(changes.map(Some).chain(stream::iter([None])), deltas);
    let events = events.take_while(|event| std::future::ready(event.is_some())).flat_map(stream::iter);
    Ok(Sse::new(events.take_until(shutdown).map(Ok::<_, Infallible>))
        .keep_alive(KeepAlive::default())
        .into_response())
}
