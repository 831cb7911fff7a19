//! A new task from a step of an old one: its conversation and its files, together.

use super::{Caller, Ledger, Result, journal::entries_after, sessions::NewSession, tasks::TaskRow, tx::Tx};
use crate::domain::{
    Commit, Contract, Entry, ExecutionId, Fork, InputSource, Power, Refusal, SessionId, Task, TaskId,
    fork_point,
};

impl Ledger {
    /// The old task is only read, so it can be in any state.
    pub(crate) async fn fork_task(&self, caller: &Caller, from: TaskId, fork: &Fork) -> Result<Task> {
        let actor = &caller.actor;
        actor.require(Power::Steer, "fork a task")?;
        fork.validate()?;
        let mut tx = self.begin_as(actor).await?;
        let old = sqlx::query!(
            r#"select t.project_id, t.session_id, t.title, t.goal, t.contract, t.priority, s.agent, s.model, s.user_name,
                      s.repo, p.contract as project_contract
               from tasks t join sessions s on s.id = t.session_id join projects p on p.id = t.project_id where t.id = $1"#,
            from.0,
        );
        let old = old.fetch_optional(&mut *tx.db).await?.ok_or(Refusal::NotFound("task"))?;
        actor.sees(old.project_id, "task")?;
        let id = TaskId::generate();
        if let Some(earlier) = tx.seen_before(caller, old.project_id, id.0).await? {
            drop(tx);
            return self.task(actor, TaskId(earlier)).await;
        }
        let point = fork_point(&entries_after(&mut *tx.db, old.session_id, 0).await?, fork.step)?;

        let session = NewSession {
            project: old.project_id,
            agent: fork.agent.as_deref().unwrap_or(&old.agent),
            // Another agent comes with its own model.
            model: fork.model.as_deref().or(old.model.as_deref().filter(|_| fork.agent.is_none())),
            user: actor.user(Some(&old.user_name)).unwrap_or(&actor.name),
            repo: old.repo.as_ref(),
        };
        let session = tx.create_session(session).await?;
        tx.copy_history(old.session_id, session, point.entries, point.snapshot.as_ref()).await?;
        let guidance = fork.guidance.as_deref().map(|text| Entry::input(InputSource::Guidance, text));
        let entries: Vec<_> =
            [Entry::Forked { task: from, step: point.step }].into_iter().chain(guidance).collect();
        tx.write_journal(session, &entries).await?;

        let row = TaskRow {
            id,
            project: old.project_id,
            session,
            title: fork.title.as_deref().unwrap_or(&old.title),
            goal: &old.goal,
            contract: &Contract::for_fork(old.project_contract, old.contract),
            priority: old.priority,
            forked_from: Some(from),
        };
        let mut task = tx.insert_task(row).await?;
        if fork.start != Some(false) {
            tx.put_to_work(&mut task, ExecutionId::generate(), &[]).await?;
        }
        tx.commit().await?;
        self.task(actor, id).await
    }
}

impl Tx<'_> {
    /// Copies rather than shares, so that either task can be removed without the other.
    async fn copy_history(
        &mut self,
        from: SessionId,
        to: SessionId,
        entries: i64,
        head: Option<&Commit>,
    ) -> Result<()> {
        sqlx::query!(
            "with recursive ids as (
                 select (select workspace_id from sessions where id = $1) as old, (select workspace_id from sessions where id = $2) as new
             ), chain (commit) as (
                 select $4::text
                 union select p.parent from chain c, ids, packs p where p.workspace_id = ids.old and p.commit = c.commit
             ), journal_copy as (
                 insert into journal (at, session_id, seq, format, body)
                 select at, $2, seq, format, body from journal where session_id = $1 and seq <= $3::bigint
             ), workspace_copy as (
                 insert into workspaces (id, base, head, host_id)
                 select ids.new, base, coalesce($4, base), host_id from ids, workspaces where id = ids.old
             )
             insert into packs (workspace_id, commit, piece, parent, bytes)
             select ids.new, p.commit, p.piece, p.parent, p.bytes
             from chain c, ids, packs p where p.workspace_id = ids.old and p.commit = c.commit",
            from.0,
            to.0,
            entries,
            head as _,
        )
        .execute(&mut *self.db)
        .await?;
        Ok(())
    }
}
