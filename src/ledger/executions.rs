//! How executions begin and end, one at a time in each session.

use chrono::{DateTime, Utc};
use serde_json::json;
use uuid::Uuid;

use super::{
    Caller, Ledger, Result, Topic,
    codec::{storable, usage_of},
    journal::conversation,
    tx::{Subject, Tx},
};
use crate::domain::{
    Actor, Entry, Execution, ExecutionId, ExecutionStatus, Happened, OpenCall, Power, ProjectId, Reason,
    ReasonCode, Refusal, ReplyTo, Role, Scope, SessionId, SliceOutcome, SliceReport, TaskId, WorkspaceId,
};

/// An execution whose row this transaction has locked.
#[derive(Debug)]
pub(super) struct LockedExecution {
    pub(super) id: ExecutionId,
    pub(super) project_id: ProjectId,
    pub(super) session_id: SessionId,
    /// The task whose status follows it. A subagent has none.
    pub(super) task_id: Option<TaskId>,
    /// The task that it works for, as a subagent does for its parent's.
    pub(super) serves: Option<TaskId>,
    pub(super) parent_id: Option<ExecutionId>,
    pub(super) reply_to: Option<ReplyTo>,
    pub(super) scope: Scope,
    pub(super) status: ExecutionStatus,
    pub(super) ready_at: Option<DateTime<Utc>>,
    pub(super) fence: i64,
    pub(super) has_mail: bool,
    pub(super) has_processes: bool,
    pub(super) faults: i32,
    pub(super) auto_resume: bool,
    pub(super) may_run: bool,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct NewRun {
    pub(super) id: ExecutionId,
    pub(super) project: ProjectId,
    pub(super) session: SessionId,
    pub(super) task: Option<TaskId>,
    pub(super) priority: i16,
    pub(super) budget: Option<Uuid>,
    pub(super) auto_resume: bool,
}

fn reason_while_ready(auto_resume: bool) -> Option<Reason> {
    (!auto_resume).then(|| ReasonCode::HostDriven.because("It runs when its next slice is asked for."))
}

impl NewRun {
    pub(super) fn reason_while_ready(&self) -> Option<Reason> {
        reason_while_ready(self.auto_resume)
    }
}

impl LockedExecution {
    pub(super) fn reason_while_ready(&self) -> Option<Reason> {
        reason_while_ready(self.auto_resume).or_else(|| (!self.may_run).then(super::offers::unclaimed))
    }

    pub(super) fn subject(&self) -> Subject {
        Subject { project: Some(self.project_id), task: self.serves, execution: Some(self.id) }
    }
}

pub(super) struct Ending {
    pub(super) status: ExecutionStatus,
    pub(super) reason: Option<Reason>,
    pub(super) output: Option<String>,
}

impl Ledger {
    /// Lets an execution without `auto_resume` have one slice. Asking while that is under way adds none.
    pub(crate) async fn allow_slice(&self, caller: &Caller, id: ExecutionId) -> Result<()> {
        let actor = &caller.actor;
        if actor.role != Role::Worker {
            actor.require(Power::Steer, "run a slice")?;
        }
        self.execution(actor, id).await?;
        let mut tx = self.begin_as(actor).await?;
        if !tx.is_repeat_for(caller, id).await? {
            let execution = tx.lock_execution(id).await?;
            if execution.auto_resume {
                let message = "This execution runs by itself. Only one with `auto_resume: false` is run slice by slice.".to_owned();
                return Err(Refusal::Conflict { code: "runs_by_itself", message }.into());
            }
            match execution.status {
                ExecutionStatus::Ready => {
                    sqlx::query!("update executions set may_run = true where id = $1", id.0)
                        .execute(&mut *tx.db)
                        .await?;
                    tx.hint(Topic::Work);
                }
                ExecutionStatus::Running | ExecutionStatus::Waiting => {}
                status => return Err(Refusal::wrong_state("execution", status, "run another slice").into()),
            }
        }
        tx.commit().await
    }

    /// How the slice that was allowed has ended. None until it has.
    pub(crate) async fn slice_report(&self, actor: &Actor, id: ExecutionId) -> Result<Option<SliceReport>> {
        let row = sqlx::query!("select status, may_run from executions where id = $1", id.0)
            .fetch_one(&self.pool)
            .await?;
        let outcome = match row.status {
            ExecutionStatus::Ready if !row.may_run => SliceOutcome::ContinuationRequired,
            ExecutionStatus::Ready | ExecutionStatus::Running => return Ok(None),
            ExecutionStatus::Waiting => SliceOutcome::Waiting,
            ExecutionStatus::Done => SliceOutcome::Done,
            ExecutionStatus::Failed | ExecutionStatus::Cancelled => SliceOutcome::Failed,
        };
        Ok(Some(SliceReport { outcome, execution: self.execution(actor, id).await? }))
    }

    /// The execution of a task is cancelled by cancelling the task.
    pub(crate) async fn cancel_execution(&self, caller: &Caller, id: ExecutionId) -> Result<Execution> {
        let actor = &caller.actor;
        actor.require(Power::Steer, "cancel an execution")?;
        let session = self.execution(actor, id).await?.session_id;
        let mut tx = self.begin_as(actor).await?;
        if !tx.is_repeat_for(caller, id).await? {
            tx.lock_session(session).await?;
            // Until this lock, its agent can still make it a task's.
            let execution = tx.lock_execution(id).await?;
            if let Some(task) = execution.task_id {
                let message = format!("This execution belongs to task {task}. Cancel the task instead.");
                return Err(Refusal::Conflict { code: "belongs_to_task", message }.into());
            }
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
            "select project_id, status, reason, session_id, task_id, parent_id, output, slices, steps, input_tokens, output_tokens, cached_tokens,
                    estimated, nano_usd, unpriced, active_ms, auto_resume, created_by, created_at, ended_at
             from executions where id = $1",
            id.0,
        );
        let row = row.fetch_optional(&self.pool).await?.ok_or(Refusal::NotFound("execution"))?;
        actor.sees(row.project_id, "execution")?;
        let may_drive = actor.role == Role::Worker && !row.auto_resume;
        if row.task_id.is_none() && row.created_by != actor.name && !may_drive && !actor.may(Power::Judge) {
            self.admit_reader(actor, row.session_id).await?;
        }
        Ok(Execution {
            id,
            status: row.status,
            reason: row.reason,
            session_id: row.session_id,
            task_id: row.task_id,
            output: row.output,
            parent_id: row.parent_id,
            slices: row.slices,
            auto_resume: row.auto_resume,
            usage: usage_of!(row),
            created_by: row.created_by,
            created_at: row.created_at,
            ended_at: row.ended_at,
        })
    }
}

impl Tx<'_> {
    /// Ties the caller's key to an execution that it may see, and says whether the request came before.
    async fn is_repeat_for(&mut self, caller: &Caller, id: ExecutionId) -> Result<bool> {
        let project = sqlx::query_scalar!("select project_id from executions where id = $1", id.0);
        let project = project.fetch_one(&mut *self.db).await?;
        Ok(self.seen_before(caller, project, id.0).await?.is_some())
    }

    /// Queues an execution behind the session's unfinished ones. Its inputs enter the journal when its turn comes.
    pub(super) async fn add_execution(&mut self, run: NewRun, inputs: &[Entry]) -> Result<()> {
        self.lock_session(run.session).await?;
        let is_first = sqlx::query_scalar!(
            r#"insert into executions (id, project_id, session_id, task_id, status, reason, priority, budget_id, auto_resume, may_run,
                                       created_by, lane, host_id, shared_workspace, asked_at_seq, ready_at)
               select $1, $2, s.id, $4, 'READY', $5, $6, $7, $8, $8, $9, s.agent || E'\n' || coalesce(s.model, ''), w.host_id,
                      case when s.scope in ('user', 'agent', 'global')
                             or exists (select from executions where shared_workspace = s.workspace_id and ended_at is null)
                           then s.workspace_id end,
                      (select coalesce(max(seq), 0) from journal where session_id = $3),
                      case when not exists (select from executions where session_id = $3 and ended_at is null) then now() end
               from sessions s left join workspaces w on w.id = s.workspace_id where s.id = $3
               returning ready_at is not null as "is_first!""#,
            run.id.0,
            run.project.0,
            run.session.0,
            run.task as _,
            run.reason_while_ready() as _,
            run.priority,
            run.budget,
            run.auto_resume,
            self.actor_or_daemon(),
        );
        if is_first.fetch_one(&mut *self.db).await? {
            self.write_journal(run.session, inputs).await?;
            self.hint(Topic::Work);
        } else {
            for input in inputs {
                self.post_mail(run.id, input).await?;
            }
        }
        self.emit(
            Subject { project: Some(run.project), task: run.task, execution: Some(run.id) },
            Happened::ExecutionCreated,
        );
        Ok(())
    }

    pub(super) async fn lock_execution(&mut self, id: ExecutionId) -> Result<LockedExecution> {
        let execution = sqlx::query_as!(
            LockedExecution,
            r#"select id, project_id, session_id, case when parent_id is null then task_id end as "task_id: TaskId", task_id as serves,
                      parent_id, reply_to, (select scope from sessions where id = session_id) as "scope!: Scope",
                      status, ready_at, fence, has_mail, has_processes, faults, auto_resume, may_run
               from executions where id = $1 for no key update"#,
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
            self.cancel_waits(execution).await?;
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
            if execution.scope == Scope::Task && execution.serves.is_none() {
                // The files are not this execution's to give up if one ahead of it has made them a task's.
                sqlx::query!(
                    "update sessions set workspace_id = $2
                     where id = $1 and not exists (select from tasks where session_id = $1 and status not in ('DONE', 'CANCELLED'))",
                    execution.session_id.0,
                    WorkspaceId::generate().0
                )
                .execute(&mut *self.db)
                .await?;
            }
            self.admit_next(execution.session_id).await?;
        }
        if reason.is_some() || execution.has_processes {
            self.hint(Topic::Leases);
        }
        if reason.is_some() || execution.parent_id.is_some() {
            // Its subagents have to be stopped, or its parent told.
            self.hint(Topic::Schedule);
        }
        if execution.parent_id.is_none() {
            self.tell_channel(
                execution,
                "reply",
                json!({"status": status, "text": output, "reason": reason}),
            )
            .await?;
        }
        self.emit(execution.subject(), Happened::ExecutionEnded { status, reason });
        Ok(())
    }

    /// Gives each open call a result, since no provider accepts a history with one missing.
    async fn close_calls(&mut self, session: SessionId, reason: &Reason) -> Result<()> {
        let conversation = conversation(&mut *self.db, session).await?;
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
                 host_id = (select w.host_id from sessions s join workspaces w on w.id = s.workspace_id where s.id = $1),
                 shared_workspace = coalesce(shared_workspace, (
                     select o.shared_workspace from sessions s join executions o on o.shared_workspace = s.workspace_id
                     where s.id = $1 and o.ended_at is null limit 1))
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
