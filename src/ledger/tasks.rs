//! Filing tasks, reading them, and the one place where their status changes.

use std::ops::RangeInclusive;

use uuid::Uuid;

use super::{
    Caller, Ledger, Result,
    codec::usage_of,
    sessions::SessionRow,
    tx::{Subject, Tx},
};
use crate::domain::{
    Actor, Budget, Contract, DEFAULT_AGENT, Entry, ExecutionId, Happened, InputSource, NewTask, Page, Power,
    ProjectId, Reason, ReasonCode, Refusal, SessionId, SubmissionId, Task, TaskId, TaskQuery, TaskStatus,
    Window, field, ids_from,
};

/// A task whose row this transaction has locked.
#[derive(Debug)]
pub(super) struct LockedTask {
    pub(super) id: TaskId,
    pub(super) project_id: ProjectId,
    pub(super) session_id: SessionId,
    pub(super) title: String,
    pub(super) contract: Contract,
    pub(super) priority: i16,
    pub(super) status: TaskStatus,
    pub(super) reason: Option<Reason>,
    pub(super) execution_id: Option<ExecutionId>,
    pub(super) submission_id: Option<SubmissionId>,
    pub(super) repair_rounds: i32,
    pub(super) parent_id: Option<TaskId>,
    pub(super) root_id: TaskId,
    pub(super) budget_id: Option<Uuid>,
    pub(super) is_started: bool,
    pub(super) is_paused: bool,
    pub(super) auto_resume: bool,
}

impl LockedTask {
    pub(super) fn subject(&self) -> Subject {
        Subject { project: Some(self.project_id), task: Some(self.id), execution: None }
    }
}

pub(super) struct TaskRow<'a> {
    pub(super) id: TaskId,
    pub(super) project: ProjectId,
    pub(super) session: SessionId,
    pub(super) title: &'a str,
    pub(super) goal: &'a str,
    pub(super) contract: &'a Contract,
    pub(super) priority: i16,
    pub(super) parent: Option<&'a LockedTask>,
    pub(super) budget: Option<Uuid>,
    pub(super) is_started: bool,
    pub(super) forked_from: Option<TaskId>,
}

impl<'a> TaskRow<'a> {
    pub(super) fn default_with(contract: &'a Contract) -> Self {
        let (id, project, session) = Default::default();
        Self {
            id,
            project,
            session,
            title: "",
            goal: "",
            contract,
            priority: 0,
            parent: None,
            budget: None,
            is_started: true,
            forked_from: None,
        }
    }
}

impl Tx<'_> {
    /// The new task is PLANNED.
    pub(super) async fn insert_task(&mut self, row: TaskRow<'_>) -> Result<LockedTask> {
        sqlx::query!(
            "insert into tasks (id, project_id, session_id, title, goal, contract, priority, status, reason, created_by,
                                forked_from, parent_id, root_id, budget_id, is_started)
             values ($1, $2, $3, $4, $5, $6, $7, 'PLANNED', $8, $9, $10, $11, $12, $13, $14)",
            row.id.0,
            row.project.0,
            row.session.0,
            row.title,
            row.goal,
            row.contract as _,
            row.priority,
            ReasonCode::NotStarted.because("It has not been started.") as _,
            self.actor_or_daemon(),
            row.forked_from as _,
            row.parent.map(|parent| parent.id.0),
            row.parent.map_or(row.id, |parent| parent.root_id).0,
            row.budget,
            row.is_started,
        )
        .execute(&mut *self.db)
        .await?;
        let task = self.lock_task(row.id).await?;
        self.emit(task.subject(), Happened::TaskCreated { title: row.title.to_owned() });
        Ok(task)
    }

    pub(super) async fn lock_task(&mut self, id: TaskId) -> Result<LockedTask> {
        let task = sqlx::query_as!(
            LockedTask,
            "select id, project_id, session_id, title, contract, priority, status, reason, execution_id, submission_id,
                    repair_rounds, parent_id, root_id, budget_id, is_started, is_paused, auto_resume
             from tasks where id = $1 for no key update",
            id.0,
        );
        Ok(task.fetch_one(&mut *self.db).await?)
    }

    /// Checks that a caller can see a task, and gives its project. None if the request is a repeat, which
    /// must change nothing.
    pub(super) async fn admit(&mut self, caller: &Caller, id: TaskId) -> Result<Option<ProjectId>> {
        let project = sqlx::query_scalar!("select project_id from tasks where id = $1", id.0);
        let project = project.fetch_optional(&mut *self.db).await?.ok_or(Refusal::NotFound("task"))?;
        caller.actor.sees(project, "task")?;
        Ok(self.seen_before(caller, project, id.0).await?.is_none().then_some(project))
    }

    /// Locks a task on behalf of a caller. None if the request is a repeat.
    pub(super) async fn lock_task_for(&mut self, caller: &Caller, id: TaskId) -> Result<Option<LockedTask>> {
        match self.admit(caller, id).await? {
            Some(_) => self.lock_task(id).await.map(Some),
            None => Ok(None),
        }
    }

    pub(super) async fn set_status(
        &mut self,
        task: &mut LockedTask,
        status: TaskStatus,
        reason: Option<Reason>,
    ) -> Result<()> {
        if task.status.is_finished() {
            return Err(Refusal::wrong_state("task", task.status, "change").into());
        }
        if (task.status, &task.reason) == (status, &reason) {
            return Ok(());
        }
        sqlx::query!(
            "update tasks set status = $2, reason = $3, updated_at = clock_timestamp() where id = $1",
            task.id.0,
            status as _,
            reason as _,
        )
        .execute(&mut *self.db)
        .await?;
        if status.is_finished() || (status == TaskStatus::Blocked && task.parent_id.is_some()) {
            self.nudge(task.id, true).await?;
        }
        (task.status, task.reason) = (status, reason.clone());
        self.emit(task.subject(), Happened::TaskChanged { status, reason });
        Ok(())
    }
}

impl Ledger {
    pub(crate) async fn create_task(&self, caller: &Caller, new: &NewTask) -> Result<Task> {
        let actor = &caller.actor;
        actor.require(Power::Steer, "file a task")?;
        new.validate()?;
        new.repo.as_ref().map_or(Ok(()), |repo| repo.authorize(actor))?;
        let user = actor.user(new.user.as_deref())?;

        let mut tx = self.begin_as(actor).await?;
        let project = tx.project(actor, new.project.as_deref()).await?;
        let id = TaskId::generate();
        if let Some(earlier) = tx.seen_before(caller, project.id, id.0).await? {
            drop(tx);
            return self.task(actor, TaskId(earlier)).await;
        }
        let contract =
            Contract::for_task(project.contract, new.checks.as_deref().unwrap_or_default(), new.review)?;
        let budget = new.budget.unwrap_or_default().within(contract.budget.unwrap_or_default())?;
        let repo = new.repo_in(project.repo);
        let session = SessionRow {
            project: project.id,
            agent: new.agent.as_deref().unwrap_or(DEFAULT_AGENT),
            model: new.model.as_deref(),
            user,
            repo: repo.as_ref(),
            ..SessionRow::default()
        };
        let session = tx.create_session(session).await?;
        tx.write_journal(session, &[Entry::input(InputSource::Goal, new.goal.as_str())]).await?;
        let row = TaskRow {
            id,
            project: project.id,
            session,
            title: &new.title(),
            goal: &new.goal,
            priority: new.priority.unwrap_or_default(),
            budget: tx.create_budget(budget).await?,
            is_started: new.start != Some(false),
            ..TaskRow::default_with(&contract)
        };
        let mut task = tx.insert_task(row).await?;
        if let Some(depends_on) = &new.depends_on {
            tx.add_edges(&task, depends_on).await?;
        }
        tx.reconsider(&mut task).await?;
        tx.commit().await?;
        self.task(actor, id).await
    }

    pub(crate) async fn task(&self, actor: &Actor, id: TaskId) -> Result<Task> {
        let found =
            self.find_tasks(actor, id.0..=id.0, &TaskQuery::default(), Window::new(None, None)?).await?;
        Ok(found.into_iter().next().ok_or(Refusal::NotFound("task"))?)
    }

    /// Newest first.
    pub(crate) async fn tasks(&self, actor: &Actor, query: &TaskQuery) -> Result<Page<Task>> {
        field::optional_line("project", query.project.as_deref())?;
        let window = Window::new(query.limit, query.cursor.as_deref())?;
        let tasks = self.find_tasks(actor, ids_from(query.prefix.as_deref())?, query, window).await?;
        Ok(window.page(tasks, |task| (task.created_at, task.id.0)))
    }

    async fn find_tasks(
        &self,
        actor: &Actor,
        ids: RangeInclusive<Uuid>,
        query: &TaskQuery,
        window: Window,
    ) -> Result<Vec<Task>> {
        let (before_at, before_id) = window.before();
        let rows = sqlx::query!(
            r#"select t.id, p.name as project, t.title, t.goal, t.status, t.reason, s.agent, s.model, s.user_name, s.repo,
                      t.contract, t.priority, t.session_id, t.execution_id, t.submission_id, t.branch, t.forked_from, t.created_by,
                      t.created_at, t.updated_at, t.parent_id, (select url from pull_requests where task_id = t.id) as pull_request,
                      array(select depends_on from dependencies where task_id = t.id) as "depends_on!: Vec<TaskId>",
                      (select limits from budgets where id = t.budget_id) as "budget: Budget",
                      u.steps, u.input_tokens, u.output_tokens, u.cached_tokens, u.estimated, u.nano_usd, u.unpriced, u.active_ms
               from tasks t
               join projects p on p.id = t.project_id
               join sessions s on s.id = t.session_id
               cross join lateral (
                   select sum(steps)::bigint as steps, sum(input_tokens)::bigint as input_tokens,
                          sum(output_tokens)::bigint as output_tokens, sum(cached_tokens)::bigint as cached_tokens, bool_or(estimated) as estimated,
                          sum(nano_usd)::bigint as nano_usd, bool_or(unpriced) as unpriced, sum(active_ms)::bigint as active_ms
                   from executions where task_id = t.id
               ) u
               where t.id between $1 and $2 and ($3::uuid is null or t.project_id = $3)
                 and ($4::text is null or t.project_id = (select id from projects where name = $4))
                 and ($5::text is null or t.status = $5) and (t.created_at, t.id) < ($6, $7)
                 and ($9::uuid is null or t.parent_id = $9)
               order by t.created_at desc, t.id desc limit $8"#,
            ids.start(),
            ids.end(),
            actor.project as _,
            query.project,
            query.status as _,
            before_at,
            before_id,
            window.rows(),
            query.parent as _,
        );
        let rows = rows.fetch_all(&mut *self.filtered_read().await?).await?;
        let tasks = rows.into_iter().map(|row| Task {
            id: row.id,
            project: row.project,
            title: row.title,
            goal: row.goal,
            status: row.status,
            reason: row.reason,
            agent: row.agent,
            model: row.model,
            user: row.user_name,
            repo: row.repo,
            contract: row.contract,
            priority: row.priority,
            session_id: row.session_id,
            execution_id: row.execution_id,
            submission_id: row.submission_id,
            branch: row.branch,
            pull_request: row.pull_request,
            forked_from: row.forked_from,
            parent_id: row.parent_id,
            depends_on: row.depends_on,
            budget: row.budget,
            usage: usage_of!(row),
            created_by: row.created_by,
            created_at: row.created_at,
            updated_at: row.updated_at,
        });
        Ok(tasks.collect())
    }
}
