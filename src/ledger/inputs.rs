//! An input from outside, and where it goes: a new session, an old one, an open question, or a task.

use super::{Caller, Ledger, Result, executions::NewRun, sessions::SessionRow, tasks::LockedTask, tx::Tx};
use crate::domain::{
    Actor, DEFAULT_AGENT, Entry, Execution, ExecutionId, ExecutionStatus, InputSource, NewExecution, Power,
    ProjectId, ReasonCode, Refusal, Repo, Route, Scope, SessionId, TaskId, TaskStatus, Turn, WorkspaceId,
    prompt,
};

struct Session {
    id: SessionId,
    project_id: ProjectId,
    project: String,
    agent: String,
    user_name: String,
    repo: Option<Repo>,
    unfinished_task: Option<TaskId>,
}

impl Ledger {
    /// If the session's agent waits for an answer to a question, the input is that answer, and the
    /// execution that asked is returned. `scope` is for a session that has to be made.
    pub(crate) async fn create_execution(
        &self,
        caller: &Caller,
        new: &NewExecution,
        scope: Scope,
    ) -> Result<Execution> {
        let actor = &caller.actor;
        actor.require(Power::Steer, "start an execution")?;
        new.validate()?;
        new.repo.as_ref().map_or(Ok(()), |repo| repo.authorize(actor))?;
        let user = actor.user(new.user.as_deref())?;
        match self.start_with_others(caller, new, user, scope).await? {
            Some(execution) => Ok(execution),
            None => self.start_alone(caller, new, user, scope).await,
        }
    }

    pub(super) async fn start_alone(
        &self,
        caller: &Caller,
        new: &NewExecution,
        user: &str,
        scope: Scope,
    ) -> Result<Execution> {
        let actor = &caller.actor;
        let mut tx = self.begin_as(actor).await?;
        let mut usual_repo = None;
        let (project, named, of_task) = match (new.session_id, new.task_id) {
            (None, None) => {
                let project = tx.project(actor, new.project.as_deref()).await?;
                usual_repo = project.repo;
                (project.id, None, None)
            }
            _ => tx.named_sessions(actor, new).await?,
        };
        if let Some(session) = named.as_ref().filter(|session| session.unfinished_task.is_none()) {
            // The agent would answer from that user's memory and files.
            actor.user(Some(&session.user_name))?;
        }
        let asking = match (&named, &of_task) {
            // The input is for the task, so it answers no question of the session that the task is to move to.
            (Some(named), Some(own)) if named.id != own.id => None,
            (Some(session), _) | (None, Some(session)) => tx.execution_with_question(session.id).await?,
            (None, None) => None,
        };
        let id = asking.unwrap_or_else(ExecutionId::generate);
        if let Some(earlier) = tx.seen_before(caller, project, id.0).await? {
            drop(tx);
            return self.execution(actor, ExecutionId(earlier)).await;
        }
        let task = new.task_id.or(named.as_ref().and_then(|session| session.unfinished_task));
        match (asking, task) {
            (Some(asking), _) => tx.reply_to_question(asking, &new.input).await?,
            (None, Some(task)) => {
                let mut task = tx.lock_task(task).await?;
                tx.take_up(&mut task, id, new, named.as_ref(), of_task.as_ref()).await?;
            }
            (None, None) => {
                let session = match named {
                    Some(session) => session.id,
                    None => {
                        let agent = new.agent.as_deref().unwrap_or(DEFAULT_AGENT);
                        let repo = new.repo.as_ref().or(usual_repo.as_ref());
                        tx.create_session(SessionRow {
                            project,
                            agent,
                            user,
                            repo,
                            scope: Some(scope),
                            ..SessionRow::default()
                        })
                        .await?
                    }
                };
                tx.add_taskless(id, project, session, &new.input, new.auto_resume != Some(false)).await?;
            }
        }
        tx.commit().await?;
        self.execution(actor, id).await
    }

    /// The same for a channel's message, whose route has checked the caller.
    pub(crate) async fn receive(&self, caller: &Caller, route: &Route, scope: Scope) -> Result<Execution> {
        let actor = &caller.actor;
        let mut tx = self.begin_as(actor).await?;
        let project = tx.project(actor, route.project.as_deref()).await?;
        let row = SessionRow {
            project: project.id,
            agent: &route.agent,
            user: &route.user,
            repo: project.repo.as_ref(),
            scope: Some(scope),
            channel_key: Some(&route.key),
            ..SessionRow::default()
        };
        // It is not locked yet, since its task's lock would have to come first.
        let known = sqlx::query_scalar!(
            "select id from sessions where project_id = $1 and channel_key = $2 and closed_at is null",
            project.id.0,
            route.key
        );
        let session = match known.fetch_optional(&mut *tx.db).await? {
            Some(known) => known,
            None => tx.create_session(row).await?,
        };
        let asking = tx.execution_with_question(session).await?;
        let id = asking.unwrap_or_else(ExecutionId::generate);
        if let Some(earlier) = tx.seen_before(caller, project.id, id.0).await? {
            drop(tx);
            return self.execution(actor, ExecutionId(earlier)).await;
        }
        let task = sqlx::query!(
            "select from tasks where session_id = $1 and status not in ('DONE', 'CANCELLED')",
            session.0
        );
        if asking.is_some() {
            tx.reply_to_question(id, &route.input).await?;
        } else if task.fetch_optional(&mut *tx.db).await?.is_some() {
            // The agent has made this conversation into a task, so the sender gets a new one.
            sqlx::query!("update sessions set channel_key = null where id = $1", session.0)
                .execute(&mut *tx.db)
                .await?;
            let session = tx.create_session(row).await?;
            tx.add_taskless(id, project.id, session, &route.input, true).await?;
        } else {
            tx.add_taskless(id, project.id, session, &route.input, true).await?;
        }
        sqlx::query!("update executions set reply_to = $2 where id = $1", id.0, route.reply_to as _)
            .execute(&mut *tx.db)
            .await?;
        tx.commit().await?;
        self.execution(actor, id).await
    }

    /// The execution, if it has ended or its session waits for a person.
    pub(crate) async fn turn(&self, actor: &Actor, id: ExecutionId) -> Result<Option<Turn>> {
        let execution = self.execution(actor, id).await?;
        if execution.status.is_finished() {
            return Ok(Some(Turn { execution, waits: Vec::new() }));
        }
        let open = sqlx::query_scalar!(
            "with own as (select id from executions where session_id = $1 and ended_at is null)
             select id from waits where status = 'OPEN' and needs_person
               and execution_id = any(array(table own union all select id from executions where root_id = any(array(table own))))
             order by created_at",
            execution.session_id.0,
        );
        let mut waits = Vec::new();
        for wait in open.fetch_all(&self.pool).await? {
            waits.push(self.wait(actor, wait).await?);
        }
        Ok((!waits.is_empty()).then_some(Turn { execution, waits }))
    }
}

impl Tx<'_> {
    /// The session that a request names, and that of the task that it names. All else in it must agree with them.
    async fn named_sessions(
        &mut self,
        actor: &Actor,
        new: &NewExecution,
    ) -> Result<(ProjectId, Option<Session>, Option<Session>)> {
        let mut find = async |session: Option<SessionId>, task: Option<TaskId>, noun| {
            let found = sqlx::query_as!(
                Session,
                r#"select s.id, s.project_id, p.name as project, s.agent, s.user_name, s.repo,
                          (select id from tasks where session_id = s.id and status not in ('DONE', 'CANCELLED')) as "unfinished_task: TaskId"
                   from sessions s join projects p on p.id = s.project_id
                   where s.id = coalesce($1, (select session_id from tasks where id = $2))"#,
                session as _,
                task as _,
            );
            let found = found.fetch_optional(&mut *self.db).await?;
            let found = found.filter(|found| new.project.as_ref().is_none_or(|name| *name == found.project));
            let found = found.ok_or(Refusal::NotFound(noun))?;
            actor.sees(found.project_id, noun)?;
            Result::<_>::Ok(found)
        };
        let named =
            if new.session_id.is_some() { Some(find(new.session_id, None, "session").await?) } else { None };
        let of_task = if new.task_id.is_some() { Some(find(None, new.task_id, "task").await?) } else { None };
        let (Some(speaker), Some(owner)) =
            (named.as_ref().or(of_task.as_ref()), of_task.as_ref().or(named.as_ref()))
        else {
            return Err(Refusal::NotFound("session").into());
        };
        if speaker.project_id != owner.project_id {
            return Err(Refusal::NotFound("session").into());
        }
        let differences = [
            ("agent", named.is_some() && new.agent.as_ref().is_some_and(|agent| *agent != speaker.agent)),
            ("user", new.user.as_ref().is_some_and(|user| *user != speaker.user_name)),
            ("repo", new.repo.is_some() && new.repo != owner.repo),
        ];
        if let Some((field, _)) = differences.iter().find(|(_, differs)| *differs) {
            return Err(Refusal::invalid(*field, "differs from that of the session").into());
        }
        Ok((owner.project_id, named, of_task))
    }

    async fn execution_with_question(&mut self, session: SessionId) -> Result<Option<ExecutionId>> {
        let asking = sqlx::query_scalar!(
            "select e.id from executions e join waits w on w.execution_id = e.id
             where e.session_id = $1 and e.ended_at is null and e.ready_at is not null and w.status = 'OPEN' and w.kind = 'USER_INPUT'",
            session.0,
        );
        Ok(asking.fetch_optional(&mut *self.db).await?)
    }

    async fn reply_to_question(&mut self, asking: ExecutionId, text: &str) -> Result<()> {
        let (mut task, execution) = self.lock_with_task(asking).await?;
        if self.answer_question(task.as_mut(), &execution, text).await? {
            sqlx::query!(
                "update executions e set asked_at_seq = (select max(seq) from journal where session_id = e.session_id)
                 where id = $1",
                asking.0,
            )
            .execute(&mut *self.db)
            .await?;
            return Ok(());
        }
        Err(super::LedgerError::Unavailable("the question was answered just now".to_owned()))
    }

    async fn add_taskless(
        &mut self,
        id: ExecutionId,
        project: ProjectId,
        session: SessionId,
        input: &str,
        auto_resume: bool,
    ) -> Result<()> {
        self.lock_open_session(session).await?;
        let limits = self.project_contract(project).await?.and_then(|contract| contract.budget);
        let budget = self.create_budget(limits.unwrap_or_default()).await?;
        let run = NewRun { id, project, session, task: None, priority: 0, budget, auto_resume };
        self.add_execution(run, &[Entry::input(InputSource::Message, input)]).await
    }

    /// Gives a task that nothing is working on a new execution, if need be in another session.
    async fn take_up(
        &mut self,
        task: &mut LockedTask,
        id: ExecutionId,
        new: &NewExecution,
        named: Option<&Session>,
        own: Option<&Session>,
    ) -> Result<()> {
        let is_idle = match (task.status, task.execution_id) {
            (TaskStatus::Planned | TaskStatus::Blocked, _) => true,
            (TaskStatus::Active, Some(current)) if !task.auto_resume => {
                self.lock_session(task.session_id).await?;
                let current = self.lock_execution(current).await?;
                current.status == ExecutionStatus::Ready && !current.may_run
            }
            _ => false,
        };
        if !is_idle {
            return Err(Refusal::wrong_state("task", task.status, "take another execution").into());
        }
        self.stop_execution(task, &ReasonCode::Cancelled.because("Another execution took the task up."))
            .await?;
        let other = match (named, own, &new.agent) {
            (Some(named), ..) if named.id != task.session_id => Some(named.id),
            (None, Some(own), Some(agent)) if *agent != own.agent => {
                let session = SessionRow {
                    project: task.project_id,
                    agent,
                    model: None,
                    user: &own.user_name,
                    repo: own.repo.as_ref(),
                    ..SessionRow::default()
                };
                Some(self.create_session(session).await?)
            }
            _ => None,
        };
        if let Some(session) = other {
            self.move_to_session(task, session).await?;
        }
        task.auto_resume = new.auto_resume != Some(false);
        self.rework_as(task, id, &[Entry::input(InputSource::Message, new.input.as_str())]).await
    }

    /// The new session gets a workspace of its own with the task's files, so the old one can go on as it is.
    async fn move_to_session(&mut self, task: &mut LockedTask, session: SessionId) -> Result<()> {
        self.lock_open_session(session).await?;
        let is_busy = sqlx::query_scalar!(
            r#"select exists (select from executions where session_id = $1 and ended_at is null)
                   or exists (select from tasks where session_id = $1 and status not in ('DONE', 'CANCELLED')) as "is_busy!""#,
            session.0,
        );
        if is_busy.fetch_one(&mut *self.db).await? {
            let message = "The session has unfinished work, so it cannot take up a task.".to_owned();
            return Err(Refusal::Conflict { code: "session_busy", message }.into());
        }
        let workspace = WorkspaceId::generate();
        let goal = sqlx::query_scalar!(
            "with switched as (update sessions set workspace_id = $3, scope = 'session', repo = (select repo from sessions where id = $4) where id = $2)
             update tasks set session_id = $2 where id = $1 returning goal",
            task.id.0,
            session.0,
            workspace.0,
            task.session_id.0,
        );
        let goal = goal.fetch_one(&mut *self.db).await?;
        let files = self.copy_workspace(task.session_id, session, None).await?;
        let snapshot = files.map(|files| Entry::Snapshot { commit: files.head, base: files.base });
        self.write_journal(
            session,
            &snapshot.into_iter().chain([prompt::taken_up(&goal)]).collect::<Vec<_>>(),
        )
        .await?;
        task.session_id = session;
        Ok(())
    }
}
