//! Executions that another execution starts, each in a session of its own.
//!
//! A subagent's own transactions lock nothing of its parent's. What has to pass between the two (a result,
//! a cancel, a pause) is found by comparing them, in a transaction that locks the parent first.

use std::collections::HashMap;

use chrono::{DateTime, Utc};

use super::{
    Lease, Ledger, Result,
    codec::decode_entry,
    executions::{Ending, LockedExecution, NewRun},
    sessions::SessionRow,
    tasks::LockedTask,
    tx::Tx,
};
use crate::domain::{
    Answer, Commit, Entry, ExecutionId, ExecutionStatus, InputSource, NewSubagent, ReasonCode, Refusal,
    SessionId, SubagentEntry, SubagentFiles, TranscriptEntry, WaitRequest, field, prompt,
};

/// With the hash of a tree's first execution, the advisory lock under which it gains subagents.
const TREE_LOCK: i32 = 0x6c68_0005;

impl Ledger {
    /// Starting an id again changes nothing.
    pub(crate) async fn spawn(&self, lease: &Lease, new: &NewSubagent) -> Result<()> {
        field::text("prompt", &new.input)?;
        let actor = lease.actor();
        let mut tx = self.begin_as(&actor).await?;
        let parent = tx.lock_leased(lease).await?;
        let from = sqlx::query!(
            r#"select coalesce(e.root_id, e.id) as "root!", e.priority, e.budget_id, s.model, s.user_name, s.repo, w.head as "head?",
                      exists (select from executions where id = $2) as "is_repeat!"
               from executions e join sessions s on s.id = e.session_id left join workspaces w on w.id = s.workspace_id where e.id = $1"#,
            parent.id.0,
            new.id.0,
        );
        let from = from.fetch_one(&mut *tx.db).await?;
        if from.is_repeat {
            return Ok(());
        }
        // Cousins that count at the same moment must see each other.
        sqlx::query!("select pg_advisory_xact_lock($1, hashtext($2))", TREE_LOCK, from.root.to_string())
            .execute(&mut *tx.db)
            .await?;
        let count = sqlx::query_scalar!(
            r#"select count(*) as "count!" from executions where root_id = $1"#,
            from.root
        );
        if count.fetch_one(&mut *tx.db).await? >= new.most.into() {
            let message = format!(
                "This work has had the {} subagents that it may have. Do the rest yourself.",
                new.most
            );
            return Err(Refusal::Conflict { code: "too_many_subagents", message }.into());
        }

        // A parent's background process would keep the turn for as long as the parent waits.
        let shares = new.files == SubagentFiles::Shared && !new.is_background && !parent.has_processes;
        let session = SessionRow {
            project: lease.project,
            agent: &lease.agent,
            model: new.model.as_deref().or(from.model.as_deref()),
            user: &from.user_name,
            repo: from.repo.as_ref(),
            workspace: shares.then_some(lease.workspace),
            options: Some(&new.options),
            subagent: Some(&new.role),
            ..SessionRow::default()
        };
        let session = tx.create_session(session).await?;
        if shares {
            sqlx::query!(
                "update executions set shared_workspace = $2 where id = $1",
                parent.id.0,
                lease.workspace.0
            )
            .execute(&mut *tx.db)
            .await?;
        } else if let Some(head) = &from.head {
            tx.branch_workspace(session, head, lease.host).await?;
        }
        let run = NewRun {
            id: new.id,
            project: lease.project,
            session,
            task: parent.serves,
            priority: from.priority,
            budget: from.budget_id,
            auto_resume: true,
        };
        tx.add_execution(run, &[Entry::input(InputSource::Goal, new.input.as_str())]).await?;
        sqlx::query!(
            "update executions set parent_id = $2, root_id = $3, is_background = $4, reply_to = $5 where id = $1",
            new.id.0,
            parent.id.0,
            from.root,
            new.is_background,
            parent.reply_to as _,
        )
        .execute(&mut *tx.db)
        .await?;
        tx.commit().await
    }

    /// Brings some subagents and their parents in line. True if there may be more.
    pub(crate) async fn tend_subagents(&self) -> Result<bool> {
        let due = sqlx::query!(
            r#"select c.id, c.session_id, p.id as parent from executions c join executions p on p.id = c.parent_id
               where c.parent_id is not null and not c.is_reported and (p.ended_at is not null or case
                   when c.ended_at is not null then c.is_background
                       or exists (select from waits where invocation_id = c.id and status = 'OPEN' and kind = 'ASYNC_OPERATION')
                   else exists (select from waits where execution_id = p.id and status = 'OPEN' and kind = 'PAUSE')
                     <> exists (select from waits where execution_id = c.id and status = 'OPEN' and kind = 'PAUSE') end)
               limit 100"#,
        );
        let mut has_acted = false;
        for row in due.fetch_all(&self.pool).await? {
            let attempt = async {
                let mut tx = self.begin().await?;
                let (mut task, parent) = tx.lock_with_task(row.parent).await?;
                tx.lock_session(row.session_id).await?;
                let child = tx.lock_execution(row.id).await?;
                if child.status.is_finished() {
                    tx.report(task.as_mut(), &parent, &child).await?;
                } else if parent.status.is_finished() {
                    let reason =
                        Some(ReasonCode::Cancelled.because("The agent that started it has stopped."));
                    tx.end_execution(
                        &child,
                        Ending { status: ExecutionStatus::Cancelled, reason, output: None },
                    )
                    .await?;
                } else {
                    let is_paused =
                        tx.open_waits(parent.id).await?.iter().any(|wait| wait.request == WaitRequest::Pause);
                    tx.follow_pause(None, &child, is_paused).await?;
                }
                tx.commit().await
            };
            has_acted |= super::unless_broken(attempt.await, row.id, "tend a subagent")?;
        }
        Ok(has_acted)
    }

    /// New entries of the subagents, at any depth, of a session that the caller has admitted its reader to.
    /// `read` holds how far each has been read. Those that had ended by `since` are left out.
    pub(crate) async fn subagent_entries(
        &self,
        session: SessionId,
        read: &mut HashMap<SessionId, i32>,
        since: DateTime<Utc>,
    ) -> Result<Vec<SubagentEntry>> {
        let (sessions, positions): (Vec<_>, Vec<_>) =
            read.iter().map(|(session, seq)| (session.0, *seq)).unzip();
        let rows = sqlx::query!(
            r#"select c.session_id, s.subagent as "subagent!", j.seq, j.at, j.format, j.body
               from executions root join executions c on c.root_id = root.id join sessions s on s.id = c.session_id
               left join unnest($2::uuid[], $3::int[]) as r (session_id, seq) on r.session_id = c.session_id
               join journal j on j.session_id = c.session_id and j.seq > coalesce(r.seq, 0)
               where root.session_id = $1 and coalesce(c.ended_at > $4, true)
               order by c.created_at, j.seq limit 500"#,
            session.0,
            &sessions,
            &positions,
            since,
        );
        let mut entries = Vec::new();
        for row in rows.fetch_all(&self.pool).await? {
            read.insert(row.session_id, row.seq);
            let entry = TranscriptEntry {
                seq: row.seq,
                at: row.at,
                said: decode_entry(row.format, &row.body)?.into(),
            };
            entries.push(SubagentEntry { subagent: row.subagent.name, session_id: row.session_id, entry });
        }
        Ok(entries)
    }
}

impl Tx<'_> {
    /// Hands a finished subagent's answer, and its changes, to its parent, once.
    async fn report(
        &mut self,
        task: Option<&mut LockedTask>,
        parent: &LockedExecution,
        child: &LockedExecution,
    ) -> Result<()> {
        let ended = sqlx::query!(
            r#"update executions e set is_reported = true from sessions s where e.id = $1 and not e.is_reported and s.id = e.session_id
               returning e.output, e.reason, e.is_background, s.subagent as "role!",
                   (select nullif(head, origin) from workspaces w
                    where w.id = s.workspace_id and w.id <> (select workspace_id from sessions where id = $2)) as "changes: Commit""#,
            child.id.0,
            parent.session_id.0,
        );
        let Some(ended) = ended.fetch_optional(&mut *self.db).await?.filter(|_| !parent.status.is_finished())
        else {
            return Ok(());
        };
        let succeeded = child.status == ExecutionStatus::Done;
        let output = ended.output.or(ended.reason.map(|reason| reason.message)).unwrap_or_default();
        if let Some(commit) = ended.changes.filter(|_| succeeded) {
            sqlx::query!(
                "insert into merges (task_id, execution_id, source, origin, commit)
                 values ($1, case when $1::uuid is null then $2::uuid end, 'subagent', $3, $4) on conflict do nothing",
                parent.task_id as _,
                parent.id.0,
                ended.role.name,
                commit.0,
            )
            .execute(&mut *self.db)
            .await?;
        }
        if ended.is_background {
            self.post_mail(parent.id, &prompt::subagent_news(&ended.role.name, child.id, succeeded, &output))
                .await?;
        }
        // A parent that has nothing else left to do waits for whichever ends first.
        let waits = self.open_waits(parent.id).await?;
        let awaited = waits.iter().find(|wait| match wait.request {
            WaitRequest::Subagent { execution_id, .. } => execution_id == child.id || wait.call_id.is_none(),
            _ => false,
        });
        match awaited {
            Some(wait) => self.answer(task, parent, wait, Answer::Subagent { succeeded, output }).await,
            None => Ok(()),
        }
    }

    /// The wait for a subagent that its parent has yet to hear from.
    pub(super) async fn unreported_subagent(&mut self, parent: ExecutionId) -> Result<Option<WaitRequest>> {
        let child = sqlx::query!(
            r#"select e.id, s.subagent as "role!" from executions e join sessions s on s.id = e.session_id
               where e.parent_id = $1 and not e.is_reported limit 1"#,
            parent.0,
        );
        Ok(child
            .fetch_optional(&mut *self.db)
            .await?
            .map(|child| WaitRequest::Subagent { execution_id: child.id, name: child.role.name }))
    }
}
