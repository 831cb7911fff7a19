//! The edges between tasks.

use super::{Caller, Ledger, Result, tasks::LockedTask, tx::Tx};
use crate::domain::{
    Happened, Power, ProjectId, Refusal, SubmissionStatus, Task, TaskId, graph,
    rules::{TaskCommand, task_move},
    short, validate_dependencies,
};

/// With a project's hash, the advisory lock under which its graph gains edges.
const GRAPH_LOCK: i32 = 0x6c68_0003;
const MAX_SHOWN: usize = 12;

/// The first of a task's dependencies that is not DONE. One that was cancelled comes before any other.
pub(super) struct Unmet {
    pub(super) task: TaskId,
    pub(super) title: String,
    pub(super) is_cancelled: bool,
}

impl Ledger {
    pub(crate) async fn add_dependencies(
        &self,
        caller: &Caller,
        id: TaskId,
        depends_on: &[TaskId],
    ) -> Result<Task> {
        caller.actor.require(Power::Steer, "change a task's dependencies")?;
        validate_dependencies(depends_on)?;
        let mut tx = self.begin_as(&caller.actor).await?;
        if let Some(project) = tx.admit(caller, id).await? {
            tx.lock_graph(project).await?;
            let mut task = tx.lock_task(id).await?;
            tx.rewire(&mut task, depends_on).await?;
        }
        tx.commit().await?;
        self.task(&caller.actor, id).await
    }

    /// Work of the dependency that is already merged stays.
    pub(crate) async fn remove_dependency(
        &self,
        caller: &Caller,
        id: TaskId,
        depends_on: TaskId,
    ) -> Result<Task> {
        caller.actor.require(Power::Steer, "change a task's dependencies")?;
        let mut tx = self.begin_as(&caller.actor).await?;
        if let Some(mut task) = tx.lock_task_for(caller, id).await? {
            task_move(task.status, TaskCommand::Rewire)?;
            let removed = sqlx::query!(
                "delete from dependencies where task_id = $1 and depends_on = $2",
                id.0,
                depends_on.0
            );
            if removed.execute(&mut *tx.db).await?.rows_affected() == 0 {
                return Err(Refusal::NotFound("dependency").into());
            }
            sqlx::query!(
                "delete from merges where task_id = $1 and source = 'dependency' and origin = $2 and conflicts is null",
                id.0,
                depends_on.to_string(),
            )
            .execute(&mut *tx.db)
            .await?;
            tx.emit(task.subject(), Happened::DependencyRemoved { depends_on });
            tx.reconsider(&mut task).await?;
        }
        tx.commit().await?;
        self.task(&caller.actor, id).await
    }
}

impl Tx<'_> {
    /// Two edges that are each harmless can close a cycle together, so they are added one after the other.
    pub(super) async fn lock_graph(&mut self, project: ProjectId) -> Result<()> {
        sqlx::query!("select pg_advisory_xact_lock($1, hashtext($2))", GRAPH_LOCK, project.to_string())
            .execute(&mut *self.db)
            .await?;
        Ok(())
    }

    /// Adds edges to a task that others may wait for. The graph must be locked.
    pub(super) async fn rewire(&mut self, task: &mut LockedTask, depends_on: &[TaskId]) -> Result<()> {
        task_move(task.status, TaskCommand::Rewire)?;
        for dependency in depends_on {
            self.refuse_cycle(task.id, *dependency).await?;
        }
        self.add_edges(task, depends_on).await?;
        if let Some((_, SubmissionStatus::Delivering)) = self.live_submission(task).await? {
            // A delivery under way knows nothing of this work, so it must not complete the task.
            self.end_job(task).await?;
        }
        self.reconsider(task).await
    }

    /// Adds edges without looking for cycles, which a task that nothing waits for cannot be part of.
    pub(super) async fn add_edges(&mut self, task: &LockedTask, depends_on: &[TaskId]) -> Result<()> {
        let found = sqlx::query!(
            "select id, parent_id from tasks where id = any($1) and project_id = $2",
            depends_on as _,
            task.project_id.0
        );
        let found = found.fetch_all(&mut *self.db).await?;
        if !depends_on.iter().all(|id| found.iter().any(|row| row.id == *id)) {
            return Err(Refusal::NotFound("task to depend on").into());
        }
        // A child's work has had no review, and reaches others only as a part of its root's.
        if let Some(child) =
            found.iter().find(|row| row.parent_id.is_some() && row.parent_id != task.parent_id)
        {
            let message = format!(
                "{} is a subtask, and only its siblings can depend on it; depend on its root",
                child.id
            );
            return Err(Refusal::invalid("depends_on", message).into());
        }
        let added = sqlx::query_scalar!(
            "insert into dependencies (task_id, depends_on, status) select $1, id, 'OPEN' from unnest($2::uuid[]) id
             on conflict do nothing returning depends_on",
            task.id.0,
            depends_on as _,
        );
        let added = added.fetch_all(&mut *self.db).await?;
        self.settle_edges(&added, Some(task.id)).await?;
        for depends_on in added {
            // It may be ending at this moment, in a transaction whose news would miss the new edge.
            self.nudge(depends_on, true).await?;
            self.emit(task.subject(), Happened::DependencyAdded { depends_on });
        }
        Ok(())
    }

    /// Marks the open edges to those of `ended` that have ended, hands on their work, and nudges the dependants.
    pub(super) async fn settle_edges(&mut self, ended: &[TaskId], only_from: Option<TaskId>) -> Result<()> {
        sqlx::query!(
            "with settled as (
                 update dependencies d set status = t.status from tasks t
                 where t.id = any($1) and d.depends_on = t.id and d.status = 'OPEN' and t.status in ('DONE', 'CANCELLED')
                   and ($2::uuid is null or d.task_id = $2)
                 returning d.task_id, d.depends_on, d.status, t.submission_id, t.session_id
             ), handed_on as (
                 insert into merges (task_id, source, origin, commit)
                 select d.task_id, 'dependency', d.depends_on::text, u.candidate
                 from settled d
                 join submissions u on u.id = d.submission_id
                 join sessions theirs on theirs.id = d.session_id
                 join tasks t on t.id = d.task_id
                 join sessions ours on ours.id = t.session_id
                 where d.status = 'DONE' and ours.repo ->> 'url' is not distinct from theirs.repo ->> 'url'
                 on conflict do nothing
             )
             insert into nudges (task_id, spread) select distinct task_id, false from settled where $2 is null",
            ended as _,
            only_from as _,
        )
        .execute(&mut *self.db)
        .await?;
        Ok(())
    }

    pub(super) async fn unmet_dependency(&mut self, task: TaskId) -> Result<Option<Unmet>> {
        let unmet = sqlx::query_as!(
            Unmet,
            r#"select t.id as task, t.title, d.status = 'CANCELLED' as "is_cancelled!"
               from (select depends_on, status from dependencies where task_id = $1 and status <> 'DONE' order by status limit 1) d
               join tasks t on t.id = d.depends_on"#,
            task.0,
        );
        Ok(unmet.fetch_optional(&mut *self.db).await?)
    }

    /// Reads only what `depends_on` itself waits for. A parent waits for its children.
    pub(super) async fn refuse_cycle(&mut self, task: TaskId, depends_on: TaskId) -> Result<()> {
        let edges = sqlx::query!(
            r#"with recursive edge (waiting, awaited) as (
                   select null::uuid, $1::uuid
                   union
                   select e.awaited, next.id from edge e, lateral (
                       select depends_on as id from dependencies where task_id = e.awaited and status = 'OPEN'
                       union all
                       select id from tasks where parent_id = e.awaited and status not in ('DONE', 'CANCELLED')) next
               )
               select waiting as "waiting!: TaskId", awaited as "awaited!: TaskId" from edge where waiting is not null"#,
            depends_on.0,
        );
        let edges: Vec<_> = edges
            .fetch_all(&mut *self.db)
            .await?
            .into_iter()
            .map(|edge| (edge.waiting, edge.awaited))
            .collect();
        let Some(cycle) = graph::cycle(&edges, task, depends_on) else { return Ok(()) };
        let mut shown: Vec<_> = cycle.iter().map(short).collect();
        if shown.len() > MAX_SHOWN {
            let omitted = shown.len() - MAX_SHOWN;
            shown.splice(MAX_SHOWN / 2..MAX_SHOWN / 2 + omitted, [format!("({omitted} more)")]);
        }
        let message = format!("That would make these tasks wait for each other: {}.", shown.join(" → "));
        Err(Refusal::Conflict { code: "dependency_cycle", message }.into())
    }
}

impl Unmet {
    pub(super) fn describe(&self) -> String {
        let Self { task, title, .. } = self;
        if self.is_cancelled {
            format!(
                "It depends on {} {title:?}, which was cancelled. Remove that dependency, or cancel this task.",
                short(task)
            )
        } else {
            format!("It waits for its dependency {} {title:?}.", short(task))
        }
    }

    pub(super) fn refusal(&self) -> Refusal {
        Refusal::Conflict { code: "unmet_dependency", message: self.describe() }
    }
}
