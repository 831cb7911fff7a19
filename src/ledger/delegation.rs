//! What an agent may do to tasks: file one for its own work, split it, and steer its children.
//!
//! Each verb is fenced by the agent's lease, and keyed by the call that asks for it.

use uuid::Uuid;

use super::{
    Caller, Lease, Ledger, Result,
    sessions::SessionRow,
    tasks::{LockedTask, TaskRow},
    tx::{IdempotencyKey, Tx},
};
use crate::domain::{
    Actor, Contract, Entry, Happened, InputSource, InvocationId, MAX_TREE_DEPTH, MAX_TREE_TASKS, Refusal,
    Role, SessionOptions, Subtask, TaskId, TaskStatus, TaskUpdate, id_of,
    rules::{TaskCommand, task_move},
};

impl Lease {
    pub(crate) fn actor(&self) -> Actor {
        Actor { name: format!("agent:{}", self.agent), role: Role::Agent, project: Some(self.project) }
    }

    fn caller(&self, call: InvocationId) -> Caller {
        // A request's key cannot hold a line break, so none can be the same as this.
        Caller {
            actor: self.actor(),
            key: Some(IdempotencyKey { key: format!("call\n{call}"), fingerprint: Vec::new() }),
        }
    }
}

/// The same for a repeat of the call.
fn task_id(call: InvocationId, index: usize) -> TaskId {
    TaskId(id_of(format!("{call} {index}")))
}

fn no_task() -> Refusal {
    Refusal::Conflict { code: "no_task", message: "You have no task yet. Create one first.".to_owned() }
}

impl Ledger {
    /// Files tasks: children if the execution has a task, or else one that it and its files then belong to.
    pub(crate) async fn delegate(
        &self,
        lease: &Lease,
        call: InvocationId,
        subtasks: &[Subtask],
        review: bool,
    ) -> Result<Vec<TaskId>> {
        subtasks.iter().try_for_each(Subtask::validate)?;
        let ids: Vec<_> = (0..subtasks.len()).map(|index| task_id(call, index)).collect();
        let caller = lease.caller(call);
        let mut tx = self.begin_as(&caller.actor).await?;
        if tx.seen_before(&caller, lease.project, Uuid::nil()).await?.is_some() {
            return Ok(ids);
        }
        tx.lock_graph(lease.project).await?;
        let mut created = match (tx.lock_own_task(lease).await?, subtasks) {
            (Some(parent), _) => tx.add_children(lease, &parent, &ids, subtasks).await?,
            (None, [own]) => vec![tx.adopt(lease, ids[0], own, review).await?],
            (None, _) => return Err(no_task().into()),
        };
        for (task, subtask) in created.iter().zip(subtasks) {
            let resolve = |name: &String| {
                let mut siblings =
                    ids.iter().zip(subtasks).filter(|(_, other)| other.title.as_ref() == Some(name));
                match (siblings.next(), siblings.next()) {
                    (Some((id, _)), None) => Ok(*id),
                    (Some(_), Some(_)) => {
                        Err(Refusal::invalid("depends_on", format!("two subtasks have the title {name:?}")))
                    }
                    (None, _) => name.parse().map_err(|_| {
                        Refusal::invalid(
                            "depends_on",
                            format!("{name:?} is no subtask's title and no task's id"),
                        )
                    }),
                }
            };
            for dependency in subtask.depends_on.iter().map(resolve).collect::<Result<Vec<_>, _>>()? {
                tx.refuse_cycle(task.id, dependency).await?;
                tx.add_edges(task, &[dependency]).await?;
            }
        }
        for task in &mut created {
            // An adopted task is at work already, and its own slice is not the place to stop it.
            if task.execution_id.is_none() {
                tx.reconsider(task).await?
            } else {
                tx.nudge(task.id, false).await?
            }
        }
        tx.commit().await?;
        Ok(ids)
    }

    /// `target` is the agent's own task by default.
    pub(crate) async fn update_as_agent(
        &self,
        lease: &Lease,
        call: InvocationId,
        target: Option<TaskId>,
        update: &TaskUpdate,
    ) -> Result<TaskId> {
        update.validate()?;
        let caller = lease.caller(call);
        let mut tx = self.begin_as(&caller.actor).await?;
        let is_repeat = tx.seen_before(&caller, lease.project, Uuid::nil()).await?.is_some();
        let (mut task, is_own) = tx.lock_own_or_child(lease, target).await?;
        if is_repeat {
            return Ok(task.id);
        }
        if is_own && (update.cancel || update.guidance.is_some()) {
            return Err(Refusal::Forbidden(
                "You can guide and cancel your subtasks, but not your own task.".to_owned(),
            )
            .into());
        }
        if let Some(title) = &update.title {
            task_move(task.status, TaskCommand::Guide)?;
            sqlx::query!("update tasks set title = $2 where id = $1", task.id.0, title)
                .execute(&mut *tx.db)
                .await?;
            tx.emit(task.subject(), Happened::TaskEdited);
        }
        if let Some(guidance) = &update.guidance {
            let next = task_move(task.status, TaskCommand::Guide)?;
            tx.carry_out(&mut task, next, guidance).await?;
        }
        if update.cancel {
            let next = task_move(task.status, TaskCommand::Cancel)?;
            tx.carry_out(&mut task, next, "").await?;
        }
        tx.commit().await?;
        Ok(task.id)
    }

    pub(crate) async fn depend_as_agent(
        &self,
        lease: &Lease,
        target: Option<TaskId>,
        depends_on: &[TaskId],
    ) -> Result<TaskId> {
        let actor = lease.actor();
        let mut tx = self.begin_as(&actor).await?;
        tx.lock_graph(lease.project).await?;
        let (mut task, _) = tx.lock_own_or_child(lease, target).await?;
        tx.rewire(&mut task, depends_on).await?;
        tx.commit().await?;
        Ok(task.id)
    }

    /// The execution's task as it is now: it may have got one during this slice.
    pub(crate) async fn own_task(&self, lease: &Lease) -> Result<Option<TaskId>> {
        Ok(sqlx::query_scalar!(
            "select task_id from executions where id = $1 and parent_id is null",
            lease.execution.0
        )
        .fetch_optional(&self.pool)
        .await?
        .flatten())
    }

    /// The tasks that an agent may wait for without risk of a cycle: its children and its dependencies.
    pub(crate) async fn awaitable_tasks(&self, lease: &Lease, named: &[TaskId]) -> Result<Vec<TaskId>> {
        let own = self.own_task(lease).await?.ok_or_else(no_task)?;
        let related = sqlx::query_scalar!(
            r#"select id as "id!: TaskId" from tasks where parent_id = $1 and (id = any($2) or cardinality($2) = 0)
               union select depends_on from dependencies where task_id = $1 and depends_on = any($2)"#,
            own.0,
            named as _,
        );
        let related = related.fetch_all(&self.pool).await?;
        match named.iter().find(|id| !related.contains(id)) {
            Some(other) => {
                Err(Refusal::invalid("tasks", format!("{other} is neither your subtask nor your dependency"))
                    .into())
            }
            None if related.is_empty() => Err(Refusal::invalid("tasks", "you have no subtasks").into()),
            None => Ok(related),
        }
    }
}

impl Tx<'_> {
    async fn lock_own_task(&mut self, lease: &Lease) -> Result<Option<LockedTask>> {
        let task = self.lock_task_of(lease.execution).await?;
        self.lock_session(lease.session).await?;
        self.lock_leased(lease).await?;
        Ok(task)
    }

    /// Says too whether it is the agent's own.
    async fn lock_own_or_child(
        &mut self,
        lease: &Lease,
        target: Option<TaskId>,
    ) -> Result<(LockedTask, bool)> {
        let own = self.lock_own_task(lease).await?.ok_or_else(no_task)?;
        let Some(target) = target.filter(|target| *target != own.id) else { return Ok((own, true)) };
        let found = sqlx::query_scalar!(
            "select parent_id from tasks where id = $1 and project_id = $2",
            target.0,
            lease.project.0
        );
        if found.fetch_optional(&mut *self.db).await?.ok_or(Refusal::NotFound("task"))? != Some(own.id) {
            return Err(
                Refusal::Forbidden("You can change only your own task and its subtasks.".to_owned()).into()
            );
        }
        Ok((self.lock_task(target).await?, false))
    }

    async fn adopt(&mut self, lease: &Lease, id: TaskId, own: &Subtask, review: bool) -> Result<LockedTask> {
        let scope = sqlx::query_scalar!("select scope from sessions where id = $1", lease.session.0)
            .fetch_one(&mut *self.db)
            .await?;
        if scope.is_shared() {
            let message = format!(
                "This conversation shares its files with others (scope {scope}), so it cannot become a task."
            );
            return Err(Refusal::Conflict { code: "shared_workspace", message }.into());
        }
        let inherited = self.project_contract(lease.project).await?.unwrap_or_default();
        let contract = Contract::for_task(Some(inherited), &own.checks, review.then_some(true))?;
        let run = sqlx::query!(
            "update executions set task_id = $2 where id = $1
             returning budget_id, priority, auto_resume,
                       exists (select from tasks where session_id = $3 and status not in ('DONE', 'CANCELLED')) as \"has_task!\",
                       exists (select from executions where root_id = $1 and ended_at is null) as \"has_subagents!\"",
            lease.execution.0,
            id.0,
            lease.session.0,
        );
        let run = run.fetch_one(&mut *self.db).await?;
        let busy = |message: &str| Refusal::Conflict { code: "session_busy", message: message.to_owned() };
        if run.has_task {
            return Err(busy("This conversation's last task is not finished yet.").into());
        }
        // Their leases name no task, so what they went on to do would not count as its.
        if run.has_subagents {
            return Err(
                busy("Your subagents are still working. Create the task once they have answered.").into()
            );
        }
        let row = TaskRow {
            id,
            project: lease.project,
            session: lease.session,
            title: &own.title(),
            goal: &own.goal,
            priority: run.priority,
            budget: run.budget_id,
            ..TaskRow::default_with(&contract)
        };
        let mut task = self.insert_task(row).await?;
        sqlx::query!(
            "with helpers as (update executions set task_id = $1 where root_id = $2 returning id),
                  moved as (update waits set task_id = $1 where execution_id = any($2 || array(table helpers)))
             update tasks set execution_id = $2, auto_resume = $3 where id = $1",
            id.0,
            lease.execution.0,
            run.auto_resume,
        )
        .execute(&mut *self.db)
        .await?;
        task.execution_id = Some(lease.execution);
        self.set_status(&mut task, TaskStatus::Active, None).await?;
        Ok(task)
    }

    async fn add_children(
        &mut self,
        lease: &Lease,
        parent: &LockedTask,
        ids: &[TaskId],
        subtasks: &[Subtask],
    ) -> Result<Vec<LockedTask>> {
        let from = sqlx::query!(
            r#"with recursive above as (
                   select parent_id from tasks where id = $2 union all select t.parent_id from above a join tasks t on t.id = a.parent_id
               )
               select s.model, s.user_name, s.repo, s.options, w.head as "head?", (select count(*) from above) as "depth!",
                      (select count(*) from tasks where root_id = $3 and parent_id is not null) as "size!"
               from sessions s left join workspaces w on w.id = s.workspace_id where s.id = $1"#,
            lease.session.0,
            parent.id.0,
            parent.root_id.0,
        );
        let from = from.fetch_one(&mut *self.db).await?;
        if from.depth >= MAX_TREE_DEPTH
            || from.size.saturating_add_unsigned(ids.len() as u64) > MAX_TREE_TASKS
        {
            let message = format!(
                "A tree has at most {MAX_TREE_DEPTH} levels and {MAX_TREE_TASKS} subtasks. Do this work yourself."
            );
            return Err(Refusal::Conflict { code: "tree_too_large", message }.into());
        }
        // What the host narrowed stays so. The plan that led to the split has been approved.
        let options = from.options.map(|options| SessionOptions { plan: false, ..options });
        let mut children = Vec::new();
        for (id, subtask) in ids.iter().zip(subtasks) {
            let session = SessionRow {
                project: lease.project,
                agent: &lease.agent,
                model: from.model.as_deref(),
                user: &from.user_name,
                repo: from.repo.as_ref(),
                options: options.as_ref(),
                ..SessionRow::default()
            };
            let session = self.create_session(session).await?;
            if let Some(head) = &from.head {
                self.branch_workspace(session, head, lease.host).await?;
            }
            self.write_journal(session, &[Entry::input(InputSource::Goal, subtask.goal.as_str())]).await?;
            let contract = parent.contract.for_child(subtask.checks.clone());
            let row = TaskRow {
                id: *id,
                project: lease.project,
                session,
                title: &subtask.title(),
                goal: &subtask.goal,
                priority: parent.priority,
                parent: Some(parent),
                budget: parent.budget_id,
                ..TaskRow::default_with(&contract)
            };
            children.push(self.insert_task(row).await?);
            if parent.parent_id.is_some() {
                // A task further up may be paused or resumed at this moment, with news that would miss the child.
                self.nudge(*id, false).await?;
            }
        }
        Ok(children)
    }
}
