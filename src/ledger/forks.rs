//! A new task from a step of an old one: its conversation and its files, together.

use super::{Caller, Ledger, Result, journal::entries_after, sessions::SessionRow, tasks::TaskRow};
use crate::domain::{Budget, Contract, Entry, Fork, InputSource, Power, Refusal, Task, TaskId, fork_point};

impl Ledger {
    /// The old task is only read, so it can be in any state.
    pub(crate) async fn fork_task(&self, caller: &Caller, from: TaskId, fork: &Fork) -> Result<Task> {
        let actor = &caller.actor;
        actor.require(Power::Steer, "fork a task")?;
        fork.validate()?;
        let mut tx = self.begin_as(actor).await?;
        let old = sqlx::query!(
            r#"select t.project_id, t.session_id, t.title, t.goal, t.contract, t.priority, s.agent, s.model, s.user_name,
                      s.repo, s.options, p.contract as project_contract, t.parent_id,
                      (select limits from budgets where id = t.budget_id) as "budget: Budget"
               from tasks t join sessions s on s.id = t.session_id join projects p on p.id = t.project_id where t.id = $1"#,
            from.0,
        );
        let old = old.fetch_optional(&mut *tx.db).await?.ok_or(Refusal::NotFound("task"))?;
        actor.sees(old.project_id, "task")?;
        if old.parent_id.is_some() {
            let message =
                "A subtask starts from its parent's unreviewed work, so it cannot be forked. Fork its root."
                    .to_owned();
            return Err(Refusal::Conflict { code: "is_subtask", message }.into());
        }
        let id = TaskId::generate();
        if let Some(earlier) = tx.seen_before(caller, old.project_id, id.0).await? {
            drop(tx);
            return self.task(actor, TaskId(earlier)).await;
        }
        tx.hold_history(old.session_id, "its task cannot be forked").await?;
        let mut kept = entries_after(&mut *tx.db, old.session_id, 0).await?;
        let point = fork_point(&kept, fork.step)?;
        kept.truncate(point.entries.try_into().unwrap_or_default());
        let user = actor.user(Some(&old.user_name)).unwrap_or(&actor.name);
        if user != old.user_name {
            kept.iter_mut().for_each(Entry::forget_injected);
        }

        let session = SessionRow {
            project: old.project_id,
            agent: fork.agent.as_deref().unwrap_or(&old.agent),
            // Another agent comes with its own model.
            model: fork.model.as_deref().or(old.model.as_deref().filter(|_| fork.agent.is_none())),
            user,
            repo: old.repo.as_ref(),
            options: old.options.as_ref(),
            ..SessionRow::default()
        };
        let session = tx.create_session(session).await?;
        tx.write_journal(session, &kept).await?;
        tx.copy_workspace(old.session_id, session, Some(point.snapshot.as_ref())).await?;
        let guidance = fork.guidance.as_deref().map(|text| Entry::input(InputSource::Guidance, text));
        let entries: Vec<_> =
            [Entry::Forked { task: from, step: point.step }].into_iter().chain(guidance).collect();
        tx.write_journal(session, &entries).await?;

        let contract = Contract::for_fork(old.project_contract, old.contract);
        let ceiling = contract.budget.unwrap_or_default();
        let row = TaskRow {
            id,
            project: old.project_id,
            session,
            title: fork.title.as_deref().unwrap_or(&old.title),
            goal: &old.goal,
            priority: old.priority,
            budget: tx
                .create_budget(old.budget.unwrap_or_default().within(ceiling).unwrap_or(ceiling))
                .await?,
            is_started: fork.start != Some(false),
            forked_from: Some(from),
            ..TaskRow::default_with(&contract)
        };
        let mut task = tx.insert_task(row).await?;
        let depends_on =
            sqlx::query_scalar!("select depends_on from dependencies where task_id = $1", from.0);
        let depends_on = depends_on.fetch_all(&mut *tx.db).await?;
        tx.add_edges(&task, &depends_on).await?;
        tx.reconsider(&mut task).await?;
        tx.commit().await?;
        self.task(actor, id).await
    }
}
