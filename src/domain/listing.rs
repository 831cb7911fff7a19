//! Lists: their pages, their filters, and the inbox.

use std::ops::RangeInclusive;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};
use uuid::Uuid;

use super::{Refusal, SubmissionId, TaskId, TaskStatus, WaitId, WaitKind, WaitStatus};

const MAX_PAGE: u16 = 500;

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Page<T> {
    pub(crate) items: Vec<T>,
    /// Pass it as `cursor` for the next page; null on the last.
    pub(crate) next_cursor: Option<String>,
}

impl<T> Page<T> {
    pub(crate) fn map<U>(self, change: impl FnMut(T) -> U) -> Page<U> {
        Page { items: self.items.into_iter().map(change).collect(), next_cursor: self.next_cursor }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct PageQuery {
    /// From 1 to 500; 50 by default.
    pub(crate) limit: Option<u16>,
    pub(crate) cursor: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct TaskQuery {
    pub(crate) project: Option<String>,
    pub(crate) status: Option<TaskStatus>,
    /// Only this task's children.
    pub(crate) parent: Option<TaskId>,
    /// The first digits of an id.
    pub(crate) prefix: Option<String>,
    pub(crate) limit: Option<u16>,
    pub(crate) cursor: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct WaitQuery {
    pub(crate) task: Option<TaskId>,
    pub(crate) status: Option<WaitStatus>,
    /// The first digits of an id.
    pub(crate) prefix: Option<String>,
    pub(crate) limit: Option<u16>,
    pub(crate) cursor: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct SubmissionQuery {
    pub(crate) task: Option<TaskId>,
    /// The first digits of an id.
    pub(crate) prefix: Option<String>,
    pub(crate) limit: Option<u16>,
    pub(crate) cursor: Option<String>,
}

/// Which part of a list to read. Lists are ordered by a time, and then by id.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Window {
    limit: u16,
    after: Option<(DateTime<Utc>, Uuid)>,
}

impl Window {
    pub(crate) fn new(limit: Option<u16>, cursor: Option<&str>) -> Result<Self, Refusal> {
        let limit = limit.unwrap_or(50);
        if !(1..=MAX_PAGE).contains(&limit) {
            return Err(Refusal::invalid("limit", format!("must be from 1 to {MAX_PAGE}")));
        }
        let read = |cursor: &str| {
            let (micros, id) = cursor.split_once('_')?;
            let at = DateTime::from_timestamp_micros(micros.parse().ok().filter(|micros| *micros >= 0)?)?;
            Some((at, id.parse().ok()?))
        };
        let after = cursor
            .map(|cursor| read(cursor).ok_or_else(|| Refusal::invalid("cursor", "is not from this list")));
        Ok(Self { limit, after: after.transpose()? })
    }

    /// One more than a page, to learn whether another follows.
    pub(crate) fn rows(&self) -> i64 {
        i64::from(self.limit) + 1
    }

    /// For a list with the oldest first: its rows sort after this.
    pub(crate) fn after(&self) -> (DateTime<Utc>, Uuid) {
        self.after.unwrap_or((DateTime::UNIX_EPOCH, Uuid::nil()))
    }

    /// For a list with the newest first: its rows sort before this.
    pub(crate) fn before(&self) -> (DateTime<Utc>, Uuid) {
        self.after.unwrap_or((DateTime::<Utc>::MAX_UTC, Uuid::max()))
    }

    pub(crate) fn page<T>(&self, items: Vec<T>, key: impl Fn(&T) -> (DateTime<Utc>, Uuid)) -> Page<T> {
        self.page_by(items, |item| {
            let (at, id) = key(item);
            cursor_at(at, id)
        })
    }

    pub(crate) fn page_by<T>(&self, mut items: Vec<T>, cursor: impl Fn(&T) -> String) -> Page<T> {
        let has_more = items.len() > self.limit.into();
        items.truncate(self.limit.into());
        Page { next_cursor: items.last().filter(|_| has_more).map(cursor), items }
    }
}

pub(crate) fn cursor_at(at: DateTime<Utc>, id: Uuid) -> String {
    format!("{}_{}", at.timestamp_micros(), id.simple())
}

impl PageQuery {
    pub(crate) fn window(&self) -> Result<Window, Refusal> {
        Window::new(self.limit, self.cursor.as_deref())
    }
}

/// The ids that begin with `prefix`; all of them without one.
pub(crate) fn ids_from(prefix: Option<&str>) -> Result<RangeInclusive<Uuid>, Refusal> {
    let digits = prefix.unwrap_or_default().replace('-', "");
    match (format!("{digits:0<32}").parse(), format!("{digits:f<32}").parse()) {
        (Ok(first), Ok(last)) => Ok(first..=last),
        _ => Err(Refusal::invalid("prefix", "must be the first hexadecimal digits of an id")),
    }
}

/// Something that needs a person.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct InboxItem {
    pub(crate) since: DateTime<Utc>,
    pub(crate) project: String,
    pub(crate) task_id: Option<TaskId>,
    pub(crate) title: Option<String>,
    /// What is needed, in a sentence.
    pub(crate) message: String,
    #[serde(flatten)]
    pub(crate) need: Need,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Need {
    Wait {
        wait_id: WaitId,
        kind: WaitKind,
    },
    Review {
        submission_id: SubmissionId,
    },
    /// The contract asks for a person's `complete`.
    Completion {
        submission_id: SubmissionId,
    },
    Blocked,
}
