//! What surrounds one task: its relatives, its tree's spend, its latest events and the extent of its journal.
//!
//! These take a [`Task`], which only an actor who sees it can have read.

use super::{Ledger, Result, codec::usage_of};
use crate::domain::{Event, SessionId, Task, TaskId, TaskStatus, Usage};

/// Of each kind.
pub(crate) const MOST_RELATIVES: i64 = 24;

#[derive(Clone, Copy, Debug, PartialEq, Eq, sqlx::Type)]
#[sqlx(type_name = "text", rename_all = "snake_case")]
pub(crate) enum Kinship {
    Itself,
    Parent,
    Child,
    Dependency,
    Dependant,
}

pub(crate) struct Relative {
    pub(crate) id: TaskId,
    pub(crate) title: String,
    pub(crate) status: TaskStatus,
    pub(crate) kinship: Kinship,
    /// Those of the other relatives that it depends on.
    pub(crate) depends_on: Vec<TaskId>,
}

impl Ledger {
    /// With the task itself. Dependants are those that still wait for it.
    pub(crate) async fn relatives(&self, task: &Task) -> Result<Vec<Relative>> {
        let relatives = sqlx::query_as!(
            Relative,
            r#"with kin as (
                   select distinct on (id) id, kinship from (
                       select $1::uuid, 'itself', 0
                       union all select $2::uuid, 'parent', 1
                       union all (select id, 'child', 2 from tasks where parent_id = $1 order by created_at limit $3)
                       union all (select depends_on, 'dependency', 3 from dependencies where task_id = $1 limit $3)
                       union all (select task_id, 'dependant', 4 from dependencies where depends_on = $1 and status = 'OPEN' limit $3)
                   ) k (id, kinship, rank) order by id, rank)
               select t.id, t.title, t.status, kin.kinship as "kinship!: Kinship",
                      array(select depends_on from dependencies where task_id = t.id and depends_on = any(array(select id from kin)))
                          as "depends_on!: Vec<TaskId>"
               from kin join tasks t using (id) order by t.created_at"#,
            task.id.0,
            task.parent_id as _,
            MOST_RELATIVES,
        );
        Ok(relatives.fetch_all(&mut *self.filtered_read().await?).await?)
    }

    /// Whether it was paused itself, and not with its parent.
    pub(crate) async fn is_paused(&self, task: &Task) -> Result<bool> {
        Ok(sqlx::query_scalar!("select is_paused from tasks where id = $1", task.id.0)
            .fetch_one(&self.pool)
            .await?)
    }

    /// All that counts against its tree's budget.
    pub(crate) async fn tree_spend(&self, task: &Task) -> Result<Usage> {
        let row = sqlx::query!(
            "select u.* from tasks t cross join lateral (
                 select sum(steps)::bigint as steps, sum(input_tokens)::bigint as input_tokens,
                        sum(output_tokens)::bigint as output_tokens, sum(cached_tokens)::bigint as cached_tokens, bool_or(estimated) as estimated,
                        sum(nano_usd)::bigint as nano_usd, bool_or(unpriced) as unpriced, sum(active_ms)::bigint as active_ms
                 from executions
                 where budget_id = t.budget_id
                    or task_id = any(t.root_id || array(select id from tasks where root_id = t.root_id and parent_id is not null))) u
             where t.id = $1",
            task.id.0,
        );
        let row = row.fetch_one(&mut *self.filtered_read().await?).await?;
        Ok(usage_of!(row))
    }

    /// The last `limit` events before number `before`, oldest first. Turns are its filing, its changes of status and its takeovers.
    pub(crate) async fn latest_events(
        &self,
        task: &Task,
        before: i64,
        limit: i64,
        only_turns: bool,
    ) -> Result<Vec<Event>> {
        let events = sqlx::query_as!(
            Event,
            // Ordering by the task too rules out a walk back through the whole feed.
            "select id, at, $2::text as project, task_id, execution_id, actor, happened from events
             where task_id = any(array[$1::uuid]) and id < $3 and (not $5 or happened::text ~ $6)
             order by task_id desc, id desc limit $4",
            task.id.0,
            task.project,
            before,
            limit,
            only_turns,
            r#"^\{"type":"(task_created|task_changed|lease_revoked)""#,
        );
        let mut events = events.fetch_all(&mut *self.filtered_read().await?).await?;
        events.reverse();
        Ok(events)
    }

    /// The number of the latest event of a task and its nearest relatives.
    pub(crate) async fn latest_event_around(&self, task: &Task) -> Result<i64> {
        let mark = sqlx::query_scalar!(
            "select max((select id from events where task_id = any(array[kin.id]) order by task_id desc, id desc limit 1)) from (
                 select $1::uuid
                 union all (select id from tasks where parent_id = $1 order by created_at limit $2)
                 union all (select depends_on from dependencies where task_id = $1 limit $2)) kin (id)",
            task.id.0,
            MOST_RELATIVES,
        );
        Ok(mark.fetch_one(&mut *self.filtered_read().await?).await?.unwrap_or_default())
    }

    /// The last position, in a session that the caller has admitted its reader to.
    pub(crate) async fn journal_length(&self, session: SessionId) -> Result<i32> {
        let last = sqlx::query_scalar!("select max(seq) from journal where session_id = $1", session.0);
        Ok(last.fetch_one(&self.pool).await?.unwrap_or_default())
    }

    /// How many model replies come before position `seq`.
    pub(crate) async fn steps_before(&self, session: SessionId, seq: i32) -> Result<i64> {
        let steps = sqlx::query_scalar!(
            r#"select count(*) as "count!" from journal
               where session_id = $1 and seq < $2 and substring(body for length($3::bytea)) = $3"#,
            session.0,
            seq,
            &br#"{"reply":"#[..],
        );
        Ok(steps.fetch_one(&self.pool).await?)
    }
}
