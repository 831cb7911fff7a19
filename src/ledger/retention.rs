//! Removes what is old and that no work needs, and refuses those who ask for it later.
//!
//! Journals and snapshots are judged twice: once to find them, and again under their sessions' locks.

use std::time::Duration;

use chrono::{DateTime, Utc};
use uuid::Uuid;

use super::{Ledger, Result, tx::Tx};
use crate::domain::{Refusal, SessionId};

/// Small, because these sessions stay locked while their journals are deleted.
const SESSIONS_AT_ONCE: i64 = 100;
const WORKSPACES_AT_ONCE: usize = 50;
const ROWS_AT_ONCE: i64 = 5000;

pub(super) fn refuse_removed(what: &str, at: Option<DateTime<Utc>>, wish: &str) -> Result<()> {
    let Some(at) = at else { return Ok(()) };
    let message = format!("Retention removed this session's {what} on {}, so {wish}.", at.date_naive());
    Err(Refusal::Conflict { code: "removed", message }.into())
}

impl Tx<'_> {
    /// Refuses unless the session has its journal and snapshots, and keeps them there until the commit.
    pub(super) async fn hold_history(&mut self, session: SessionId, wish: &str) -> Result<()> {
        sqlx::query!("select from sessions where id = $1 for key share", session.0)
            .execute(&mut *self.db)
            .await?;
        let removed = sqlx::query!(
            "select journal_removed_at, (select removed_at from workspaces where id = s.workspace_id) from sessions s where id = $1",
            session.0,
        );
        let removed = removed.fetch_one(&mut *self.db).await?;
        refuse_removed("journal", removed.journal_removed_at, wish)?;
        refuse_removed("snapshots", removed.removed_at, wish)
    }
}

impl Ledger {
    /// For a session that the caller has admitted its reader to.
    pub(crate) async fn require_journal(&self, session: SessionId) -> Result<()> {
        let at = sqlx::query_scalar!("select journal_removed_at from sessions where id = $1", session.0);
        refuse_removed("journal", at.fetch_one(&self.pool).await?, "it cannot be read")
    }

    async fn ago(&self, age: Duration) -> Result<DateTime<Utc>> {
        let then =
            sqlx::query_scalar!(r#"select now() - make_interval(secs => $1) as "then!""#, age.as_secs_f64());
        Ok(then.fetch_one(&self.pool).await?)
    }

    /// A session whose files hold undelivered work keeps its journal, which is the only way back to them.
    pub(crate) async fn remove_journals(&self, age: Duration) -> Result<u64> {
        let (since, mut after, mut removed) = (self.ago(age).await?, Uuid::nil(), 0);
        loop {
            let old = sqlx::query_scalar!(
                r#"select id as "id: Uuid" from sessions where id > $1 and journal_removed_at is null and created_at <= $2 order by id limit $3"#,
                after,
                since,
                SESSIONS_AT_ONCE,
            );
            let mut spent = old.fetch_all(&self.pool).await?;
            let Some(last) = spent.last() else { return Ok(removed) };
            after = *last;

            let mut tx = self.begin().await?;
            for _ in 0..2 {
                let judged = sqlx::query_scalar!(
                    r#"select s.id as "id: Uuid" from sessions s left join workspaces w on w.id = s.workspace_id
                       where s.id = any($1) and s.journal_removed_at is null and is_at_rest(s.id, $2)
                         and (w.id is null or w.head = w.origin or s.scope not in ('task', 'session') or is_delivered(w.id))
                       for update of s skip locked"#,
                    &spent,
                    since,
                );
                spent = judged.fetch_all(&mut *tx.db).await?;
            }
            let marked = sqlx::query!(
                "with entries as (delete from journal where session_id = any($1)),
                      positions as (delete from compactions where session_id = any($1)),
                      marks as (delete from memory_marks where session_id = any($1))
                 update sessions set journal_removed_at = now(), closed_at = coalesce(closed_at, now()) where id = any($1)",
                &spent,
            );
            removed += marked.execute(&mut *tx.db).await?.rows_affected();
            tx.commit().await?;
        }
    }

    /// Gives up the workspaces whose work was delivered. Their packs are then [`Self::remove_packs`]'s to judge.
    pub(crate) async fn remove_workspaces(&self, age: Duration) -> Result<u64> {
        let (since, mut after, mut removed) = (self.ago(age).await?, Uuid::nil(), 0);
        loop {
            let kept = sqlx::query_scalar!(
                r#"select id as "id: Uuid" from workspaces where id > $1 and removed_at is null order by id limit $2"#,
                after,
                SESSIONS_AT_ONCE,
            );
            let mut spent = kept.fetch_all(&self.pool).await?;
            let Some(last) = spent.last() else { return Ok(removed) };
            after = *last;

            let mut tx = self.begin().await?;
            for _ in 0..2 {
                // One session that is busy, or locked by another, keeps the workspace.
                let judged = sqlx::query_scalar!(
                    r#"with resting as (
                           select workspace_id from sessions
                           where workspace_id = any($1) and is_delivered(workspace_id) and is_at_rest(id, $2) for update skip locked)
                       select r.workspace_id as "id!: Uuid" from resting r group by r.workspace_id
                       having count(*) = (select count(*) from sessions where workspace_id = r.workspace_id)"#,
                    &spent,
                    since,
                );
                spent = judged.fetch_all(&mut *tx.db).await?;
            }
            let marked = sqlx::query!(
                "with closed as (update sessions set closed_at = coalesce(closed_at, now()) where workspace_id = any($1))
                 update workspaces set removed_at = now() where id = any($1) and removed_at is null",
                &spent,
            );
            removed += marked.execute(&mut *tx.db).await?.rows_affected();
            tx.commit().await?;
        }
    }

    /// Deletes the packs of removed workspaces, but for those that anything else is built on.
    ///
    /// Nothing can come to need a pack meanwhile. A fork holds its session, a child starts from a head that
    /// is in use, a dependant can fetch the delivered commit, and whoever stores a commit again takes its pack over.
    pub(crate) async fn remove_packs(&self) -> Result<u64> {
        let owners = sqlx::query_scalar!(
            r#"select id as "id: Uuid" from workspaces w
               where removed_at is not null and exists (select from packs where workspace_id = w.id and piece = 0) order by id"#
        );
        let mut removed = 0;
        for owners in owners.fetch_all(&self.pool).await?.chunks(WORKSPACES_AT_ONCE) {
            let deleted = sqlx::query_scalar!(
                r#"with recursive theirs as (
                       select commit, parent from packs where workspace_id = any($1) and piece = 0
                   ), held as (
                       select commit from theirs intersect (
                           select parent from packs
                           where parent = any(array(select commit from theirs)) and piece = 0 and workspace_id <> all($1)
                           union all
                           select unnest(array[origin, base, head]) from workspaces where removed_at is null
                           union all
                           select m.commit from merges m left join tasks t on t.id = m.task_id left join executions e on e.id = m.execution_id
                           where m.conflicts is null and (t.status not in ('DONE', 'CANCELLED') or e.status in ('READY', 'RUNNING', 'WAITING')))
                   ), needed as (
                       select commit, parent from held join packs using (commit) where piece = 0
                       union
                       select p.commit, p.parent from needed n join packs p on p.commit = n.parent and p.piece = 0 and p.workspace_id = any($1)
                   ), deleted as (
                       delete from packs
                       where commit = any(array(select commit from theirs except select commit from needed)) and workspace_id = any($1)
                       returning piece)
                   select count(*) as "count!" from deleted where piece = 0"#,
                owners,
            );
            removed += deleted.fetch_one(&self.pool).await?.cast_unsigned();
        }
        Ok(removed)
    }

    /// Those of unfinished work stay, and so does the newest, from which the numbering goes on.
    pub(crate) async fn remove_events(&self, age: Duration) -> Result<u64> {
        let (since, mut after, mut removed) = (self.ago(age).await?, 0, 0);
        loop {
            let round = sqlx::query!(
                r#"with old as (
                       select * from (select id, at, task_id, execution_id from events where id > $1 order by id limit $3) next
                       where at <= $2 and id < (select max(id) from events)
                   ), deleted as (
                       delete from events where id = any(array(
                           select id from old
                           where not exists (select from tasks where id = old.task_id and status not in ('DONE', 'CANCELLED'))
                             and not exists (select from executions where id = old.execution_id and ended_at is null)))
                       returning id)
                   select (select max(id) from old) as last, count(*) as "count!" from deleted"#,
                after,
                since,
                ROWS_AT_ONCE,
            );
            let round = round.fetch_one(&self.pool).await?;
            removed += round.count.cast_unsigned();
            let Some(last) = round.last else { return Ok(removed) };
            after = last;
        }
    }

    /// Those of tasks that ended that long ago, with their offers. A bundle that no worker took in is the only
    /// copy of its work, so its claim stays.
    pub(crate) async fn remove_claims(&self, age: Duration) -> Result<u64> {
        let (since, mut removed) = (self.ago(age).await?, 0);
        loop {
            let round = sqlx::query_scalar!(
                r#"with ended as (
                       select t.id from offers o join tasks t on t.id = o.task_id
                       where t.status in ('DONE', 'CANCELLED') and t.updated_at <= $1 and not exists (
                           select from claims c join executions e on e.id = c.execution_id
                           where e.task_id = t.id and c.bundle is not null)
                       limit $2 for update of o skip locked
                   ), claimed as (
                       delete from claims where execution_id in (select e.id from executions e join ended on ended.id = e.task_id)
                   ), offered as (delete from offers where task_id in (select id from ended) returning task_id)
                   select count(*) as "count!" from offered"#,
                since,
                ROWS_AT_ONCE,
            );
            match round.fetch_one(&self.pool).await? {
                0 => return Ok(removed),
                count => removed += count.cast_unsigned(),
            }
        }
    }

    pub(crate) async fn remove_idempotency_keys(&self, age: Duration) -> Result<u64> {
        let (since, mut removed) = (self.ago(age).await?, 0);
        loop {
            let round = sqlx::query!(
                "delete from idempotency_keys
                 where ctid = any(array(select ctid from idempotency_keys where created_at <= $1 limit $2))",
                since,
                ROWS_AT_ONCE,
            );
            match round.execute(&self.pool).await?.rows_affected() {
                0 => return Ok(removed),
                count => removed += count,
            }
        }
    }
}
