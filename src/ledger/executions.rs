//! How executions begin and end, one at a time in each session.

use chrono::{DateTime, Utc};

use super::{
    Caller, Ledger, Result, Topic,
    codec::storable,
    journal::entries_after,
    sessions::NewSession,
    tx::{Subject, Tx},
};
use crate::domain::{
    Actor, Conversation, DEFAULT_AGENT, Entry, Execution, ExecutionId, ExecutionStatus, Happened,
    InputSource, NewExecution, OpenCall, Power, ProjectId, Reason, ReasonCode, Refusal, SessionId, TaskId,
    TaskStatus, Usage,
};

/// An execution whose row this transaction has locked.
#[derive(Debug)]
pub(super) struct LockedExecution {
    pub(super) id: ExecutionId,
    pub(super) project_id: ProjectId,
    pub(super) session_id: SessionId,
    pub(super) task_id: Option<TaskId>,
    pub(super) status: ExecutionStatus,
    pub(super) ready_at: Option<DateTime<Utc>>,
    pub(super) fence: i64,
    pub(super) has_mail: bool,
    pub(super) has_processes: bool,
    pub(super) faults: i32,
}

impl LockedExecution {
    pub(super) fn subject(&self) -> Subject {
        Subject { project: Some(self.project_id), task: self.task_id, execution: Some(self.id) }
    }
}

pub(super) struct Ending {
    pub(super) status: ExecutionStatus,
    pub(super) reason: Option<Reason>,
    pub(super) output: Option<String>,
}

impl Ledger {
    pub(crate) async fn create_execution(&self, caller: &Caller, new: &NewExecution) -> Result<Execution> {
        let actor = &caller.actor;
        actor.require(Power::Steer, "start an execution")?;
        new.validate()?;
        new.repo.as_ref().map_or(Ok(()), |repo| repo.authorize(actor))?;
        let user = actor.user(new.user.as_deref())?;

        let mut tx = self.begin_as(actor).await?;
        let (project, session, task) = match tx.existing_session(actor, new).await? {
            Some(found) => found,
            None => {
                let project = tx.project(actor, new.project.as_deref()).await?;
                let agent = new.agent.as_deref().unwrap_or(DEFAULT_AGENT);
                let repo = new.repo.as_ref().or(project.repo.as_ref());
                let session = NewSession { project: project.id, agent, model: None, user, repo };
                (project.id, tx.create_session(session).await?, None)
            }
        };
        let id = ExecutionId::generate();
        if let Some(earlier) = tx.seen_before(caller, project, id.0).await? {
            drop(tx);
            return self.execution(actor, ExecutionId(earlier)).await;
        }
        let input = [Entry::input(InputSource::Message, new.input.as_str())];
        let mut task = match task {
            Some(task) => Some(tx.lock_task(task).await?),
            None => None,
        };
        match task.as_mut().filter(|task| new.task_id.is_some() || !task.status.is_finished()) {
            Some(task) if matches!(task.status, TaskStatus::Planned | TaskStatus::Blocked) => {
                tx.rework(task, id, &input).await?
            }
            Some(task) => {
                return Err(Refusal::wrong_state("task", task.status, "take another execution").into());
            }
            None => {
                tx.add_execution(
                    id,
                    Subject { project: Some(project), ..Subject::default() },
                    session,
                    0,
                    &input,
                )
                .await?
            }
        }
        tx.commit().await?;
        self.execution(actor, id).await
    }

    /// The execution of a task is cancelled by cancelling the task.
    pub(crate) async fn cancel_execution(&self, caller: &Caller, id: ExecutionId) -> Result<Execution> {
        let actor = &caller.actor;
        actor.require(Power::Steer, "cancel an execution")?;
        let mut tx = self.begin_as(actor).await?;
        let found =
            sqlx::query!("select project_id, session_id, task_id from executions where id = $1", id.0);
        let found = found.fetch_optional(&mut *tx.db).await?.ok_or(Refusal::NotFound("execution"))?;
        actor.sees(found.project_id, "execution")?;
        if let Some(task) = found.task_id {
            let message = format!("This execution belongs to task {task}. Cancel the task instead.");
            return Err(Refusal::Conflict { code: "belongs_to_task", message }.into());
        }
        if tx.seen_before(caller, found.project_id, id.0).await?.is_none() {
            tx.lock_session(found.session_id).await?;
            let execution = tx.lock_execution(id).await?;
            if execution.status.is_finished() {
                return Err(Refusal::wrong_state("execution", execution.status, "be cancelled").into());
            }
            let reason = Some(ReasonCode::Cancelled.because(format!("Cancelled by {}.", actor.name)));
            tx.end_execution(&execution, Ending { status: ExecutionStatus::Cancelled, reason, output: None })
                .await?;
        }
        tx.commit().await?;
        self.execution(actor, id).await
    }

    pub(crate) async fn execution(&self, actor: &Actor, id: ExecutionId) -> Result<Execution> {
        let row = sqlx::query!(
            "select project_id, status, reason, session_id, task_id, output, slices, steps, input_tokens, output_tokens,
                    estimated, created_by, created_at, ended_at
             from executions where id = $1",
            id.0,
        );
        let row = row.fetch_optional(&self.pool).await?.ok_or(Refusal::NotFound("execution"))?;
        actor.sees(row.project_id, "execution")?;
        Ok(Execution {
            id,
            status: row.status,
            reason: row.reason,
            session_id: row.session_id,
            task_id: row.task_id,
            output: row.output,
            slices: row.slices,
            usage: Usage {
                input_tokens: row.input_tokens,
                output_tokens: row.output_tokens,
                steps: row.steps,
                usd: None,
                estimated: row.estimated,
            },
            created_by: row.created_by,
            created_at: row.created_at,
            ended_at: row.ended_at,
        })
    }
}

impl Tx<'_> {
    /// The session that a request continues, with its project and its task. What else the request
    /// names must agree with it.
    async fn existing_session(
        &mut self,
        actor: &Actor,
        new: &NewExecution,
    ) -> Result<Option<(ProjectId, SessionId, Option<TaskId>)>> {
        let noun = match (new.task_id, new.session_id) {
            (Some(_), _) => "task",
            (None, Some(_)) => "session",
            (None, None) => return Ok(None),
        };
        let found = sqlx::query!(
            r#"select s.id, s.project_id, p.name as project, s.agent, s.user_name, s.repo, t.id as "task_id?: TaskId"
               from sessions s join projects p on p.id = s.project_id left join tasks t on t.session_id = s.id
               where s.id = case when $1::uuid is null then $2 else (select session_id from tasks where id = $1) end"#,
            new.task_id as _,
            new.session_id as _,
        );
        let found = found.fetch_optional(&mut *self.db).await?;
        let found = found.filter(|found| new.project.as_ref().is_none_or(|name| *name == found.project));
        let found = found.ok_or(Refusal::NotFound(noun))?;
        actor.sees(found.project_id, noun)?;
        let differences = [
            ("session_id", new.session_id.is_some_and(|id| id != found.id)),
            ("agent", new.agent.as_ref().is_some_and(|agent| *agent != found.agent)),
            ("user", new.user.as_ref().is_some_and(|user| *user != found.user_name)),
            ("repo", new.repo.is_some() && new.repo != found.repo),
        ];
        if let Some((field, _)) = differences.iter().find(|(_, differs)| *differs) {
            return Err(Refusal::invalid(*field, format!("differs from that of the {noun}")).into());
        }
        Ok(Some((found.project_id, found.id, found.task_id)))
    }

    /// Queues an execution behind the session's unfinished ones. Its inputs enter the journal when its turn comes.
    pub(super) async fn add_execution(
        &mut self,
        id: ExecutionId,
        owner: Subject,
        session: SessionId,
        priority: i16,
        inputs: &[Entry],
    ) -> Result<()> {
        self.lock_session(session).await?;
        let is_first = sqlx::query_scalar!(
            r#"insert into executions (id, project_id, session_id, task_id, status, priority, created_by, ready_at, host_id)
               values ($1, $2, $3, $4, 'READY', $5, $6,
                       case when not exists (select from executions where session_id = $3 and ended_at is null) then now() end,
                       (select w.host_id from sessions s join workspaces w on w.id = s.workspace_id where s.id = $3))
               returning ready_at is not null as "is_first!""#,
            id.0,
            owner.project as _,
            session.0,
            owner.task as _,
            priority,
            self.actor_or_daemon(),
        );
        if is_first.fetch_one(&mut *self.db).await? {
            self.write_journal(session, inputs).await?;
            self.hint(Topic::Work);
        } else {
            for input in inputs {
                self.post_mail(id, input).await?;
            }
        }
        self.emit(Subject { execution: Some(id), ..owner }, Happened::ExecutionCreated);
        Ok(())
    }

    pub(super) async fn lock_execution(&mut self, id: ExecutionId) -> Result<LockedExecution> {
        let execution = sqlx::query_as!(
            LockedExecution,
            "select id, project_id, session_id, task_id, status, ready_at, fence, has_mail, has_processes, faults
             from executions where id = $1 for no key update",
            id.0,
        );
        Ok(execution.fetch_one(&mut *self.db).await?)
    }

    /// Ends an unfinished execution and leaves its session fit for the next. The session must be locked.
    pub(super) async fn end_execution(&mut self, execution: &LockedExecution, ending: Ending) -> Result<()> {
        let Ending { status, reason, output } = ending;
        sqlx::query!(
            "update executions set status = $2, reason = $3, output = $4, worker_id = null, ended_at = now() where id = $1",
            execution.id.0,
            status as _,
            reason as _,
            output.as_deref().map(storable) as _,
        )
        .execute(&mut *self.db)
        .await?;
        if execution.ready_at.is_none() {
            // It never had its turn, and the journal is another execution's.
            sqlx::query!("delete from mail where execution_id = $1", execution.id.0)
                .execute(&mut *self.db)
                .await?;
        } else {
            if execution.has_mail {
                self.deliver_mail(execution.id, execution.session_id).await?;
            }
            self.cancel_waits(execution).await?;
            if let Some(reason) = &reason {
                self.close_calls(execution.session_id, reason).await?;
            }
            self.admit_next(execution.session_id).await?;
        }
        if reason.is_some() || execution.has_processes {
            self.hint(Topic::Leases);
        }
        self.emit(execution.subject(), Happened::ExecutionEnded { status, reason });
        Ok(())
    }

    /// Gives each open call a result, since no provider accepts a history with one missing.
    async fn close_calls(&mut self, session: SessionId, reason: &Reason) -> Result<()> {
        let conversation: Conversation = entries_after(&mut *self.db, session, 0).await?.iter().collect();
        let close = |open: &OpenCall| {
            let fate = match open.attempt {
                Some(_) => {
                    "This call was cut short. Its changes to the workspace are undone; anything else that it did stands"
                }
                None => "This call was not run",
            };
            Entry::call_ended(open.call.id, format!("{fate}. {}", reason.message), true, None)
        };
        self.write_journal(session, &conversation.open_calls().map(close).collect::<Vec<_>>()).await
    }

    async fn admit_next(&mut self, session: SessionId) -> Result<()> {
        let next = sqlx::query_scalar!(
            "update executions
             set ready_at = now(),
                 host_id = (select w.host_id from sessions s join workspaces w on w.id = s.workspace_id where s.id = $1)
             where id = (select id from executions where session_id = $1 and ended_at is null order by created_at limit 1)
             returning id",
            session.0,
        );
        if let Some(next) = next.fetch_optional(&mut *self.db).await? {
            self.deliver_mail(next, session).await?;
            self.hint(Topic::Work);
        }
        Ok(())
    }
}
