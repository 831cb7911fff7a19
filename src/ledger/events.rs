//! The feed of lifecycle events: numbering them, and reading them by number.

use std::time::Duration;

use super::{Ledger, Result, Topic};
use crate::domain::{Actor, Event, TaskId};

/// With its second half, the advisory lock that lets one daemon at a time number events.
const NUMBERING_LOCK: i32 = 0x6c68_0001;
const BATCH: i64 = 5000;
/// With this many at once, a round is put off for longer.
const BUSY: i64 = 16;

/// Which events a reader gets. The ledger makes one only for an actor who may see them.
#[derive(Clone, Debug)]
pub(crate) struct EventFilter {
    project: Option<uuid::Uuid>,
    task: Option<TaskId>,
}

impl Ledger {
    /// Never returns.
    pub(crate) async fn keep_numbering_events(&self) {
        let mut written = self.hints.listen(Topic::Unnumbered);
        loop {
            let moved = self.number_events().await;
            let pause = match moved.inspect_err(|error| tracing::debug!(%error, "events were not numbered")) {
                Ok(BATCH) => continue,
                Ok(count) if count >= BUSY => Duration::from_millis(50),
                Ok(_) | Err(_) => Duration::from_millis(10),
            };
            written.wait(Duration::from_secs(1)).await;
            // The work that an event announces goes first, and under load events pile up to be numbered together.
            tokio::time::sleep(pause).await;
        }
    }

    /// Moves committed events into the feed. The lock is held until the commit, so numbers become
    /// visible in their order.
    pub(super) async fn number_events(&self) -> Result<i64> {
        let mut tx = self.begin().await?;
        sqlx::query!("select pg_advisory_xact_lock($1, 0)", NUMBERING_LOCK).execute(&mut *tx.db).await?;
        let moved = sqlx::query!(
            "with moved as (
                 delete from unnumbered_events
                 where id = any(array(select id from unnumbered_events order by id limit $1))
                 returning *
             )
             insert into events (id, at, project_id, task_id, execution_id, actor, happened)
             select (select coalesce(max(id), 0) from events) + row_number() over (order by id),
                    at, project_id, task_id, execution_id, actor, happened
             from moved",
            BATCH,
        );
        let count = moved.execute(&mut *tx.db).await?.rows_affected();
        if count > 0 {
            tx.hint(Topic::Events);
        }
        tx.commit().await?;
        Ok(count.cast_signed())
    }

    pub(crate) async fn event_filter(&self, actor: &Actor, task: Option<TaskId>) -> Result<EventFilter> {
        if let Some(task) = task {
            self.task(actor, task).await?;
        }
        Ok(EventFilter { project: actor.project.map(|project| project.0), task })
    }

    /// The next events after number `after`; none if the reader has caught up.
    pub(crate) async fn events(&self, filter: &EventFilter, after: i64) -> Result<Vec<Event>> {
        let events = sqlx::query_as!(
            Event,
            r#"select e.id, e.at, (select name from projects where id = e.project_id) as project,
                      e.task_id, e.execution_id, e.actor, e.happened
               from events e
               where e.id > $1 and ($2::uuid is null or e.project_id = $2) and ($3::uuid is null or e.task_id = $3)
               order by e.id limit 500"#,
            after,
            filter.project,
            filter.task as _,
        );
        Ok(events.fetch_all(&mut *self.filtered_read().await?).await?)
    }
}
