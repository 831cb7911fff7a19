//! Sessions: which agent talks, for whom, and on which files.

use uuid::Uuid;

use super::{Caller, Ledger, Result, retention::refuse_removed, tx::Tx};
use crate::domain::{
    Actor, Commit, DEFAULT_AGENT, ExecutionId, NewSession, Page, Power, ProjectId, Refusal, Repo, Scope,
    Session, SessionId, SessionOptions, SessionQuery, SubagentRole, TaskId, Window, WorkspaceId, field,
    id_of,
};

#[derive(Clone, Copy, Default)]
pub(super) struct SessionRow<'a> {
    pub(super) project: ProjectId,
    pub(super) agent: &'a str,
    pub(super) model: Option<&'a str>,
    pub(super) user: &'a str,
    pub(super) repo: Option<&'a Repo>,
    /// Without one, it has files of its own.
    pub(super) scope: Option<Scope>,
    /// Those of another session.
    pub(super) workspace: Option<WorkspaceId>,
    pub(super) options: Option<&'a SessionOptions>,
    pub(super) subagent: Option<&'a SubagentRole>,
    pub(super) channel_key: Option<&'a str>,
}

impl SessionRow<'_> {
    /// Sessions of one scope find the same workspace, if they are of one project and repository.
    fn workspace(&self) -> WorkspaceId {
        let owner = match self.scope {
            Some(Scope::User) => format!("user {}", self.user),
            Some(Scope::Agent) => format!("agent {}", self.agent),
            Some(Scope::Global) => String::new(),
            Some(Scope::Task | Scope::Session) | None => {
                return self.workspace.unwrap_or_else(WorkspaceId::generate);
            }
        };
        let url = self.repo.map_or("", |repo| &repo.url);
        WorkspaceId(id_of(format!("{}\n{owner}\n{url}", self.project)))
    }
}

impl Tx<'_> {
    /// With a `channel_key` that an open session has, it gives that one.
    pub(super) async fn create_session(&mut self, new: SessionRow<'_>) -> Result<SessionId> {
        let id = sqlx::query_scalar!(
            "insert into sessions (id, project_id, agent, model, user_name, repo, workspace_id, scope, options, subagent, channel_key)
             values ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11)
             on conflict (project_id, channel_key) where channel_key is not null and closed_at is null do update set closed_at = null
             returning id",
            SessionId::generate().0,
            new.project.0,
            new.agent,
            new.model,
            new.user,
            new.repo as _,
            new.workspace().0,
            new.scope.unwrap_or(Scope::Session) as _,
            new.options as _,
            new.subagent as _,
            new.channel_key,
        );
        Ok(id.fetch_one(&mut *self.db).await?)
    }

    /// Held by whoever adds an execution to the session or ends one, so that its queue stays in order.
    pub(super) async fn lock_session(&mut self, id: SessionId) -> Result<()> {
        sqlx::query!("select from sessions where id = $1 for no key update", id.0)
            .execute(&mut *self.db)
            .await?;
        Ok(())
    }

    /// Locks a session that is to take input from outside.
    pub(super) async fn lock_open_session(&mut self, id: SessionId) -> Result<()> {
        let session = sqlx::query!(
            r#"select closed_at, subagent is not null as "is_subagent!" from sessions where id = $1 for no key update"#,
            id.0
        );
        let session = session.fetch_one(&mut *self.db).await?;
        if session.closed_at.is_some() {
            self.hold_history(id, "it cannot take a message").await?;
        }
        let state =
            if session.is_subagent { Some("a subagent's") } else { session.closed_at.map(|_| "closed") };
        state.map_or(Ok(()), |state| Err(Refusal::wrong_state("session", state, "take a message").into()))
    }
}

impl Ledger {
    pub(crate) async fn create_session(
        &self,
        caller: &Caller,
        new: &NewSession,
        scope: Scope,
    ) -> Result<Session> {
        let actor = &caller.actor;
        actor.require(Power::Steer, "start a session")?;
        new.validate()?;
        new.repo.as_ref().map_or(Ok(()), |repo| repo.authorize(actor))?;
        let user = actor.user(new.user.as_deref())?;
        let mut tx = self.begin_as(actor).await?;
        let project = tx.project(actor, new.project.as_deref()).await?;
        let row = SessionRow {
            project: project.id,
            agent: new.agent.as_deref().unwrap_or(DEFAULT_AGENT),
            model: new.model.as_deref(),
            user,
            repo: new.repo.as_ref().or(project.repo.as_ref()),
            scope: Some(scope),
            options: Some(&new.options),
            ..SessionRow::default()
        };
        let id = tx.create_session(row).await?;
        if let Some(earlier) = tx.seen_before(caller, project.id, id.0).await? {
            drop(tx);
            return self.session(actor, SessionId(earlier)).await;
        }
        tx.commit().await?;
        self.session(actor, id).await
    }

    /// Work under way goes on to its end. Closing it again changes nothing.
    pub(crate) async fn close_session(&self, caller: &Caller, id: SessionId) -> Result<Session> {
        let actor = &caller.actor;
        actor.require(Power::Steer, "close a session")?;
        actor.user(Some(&self.session(actor, id).await?.user))?;
        sqlx::query!("update sessions set closed_at = coalesce(closed_at, now()) where id = $1", id.0)
            .execute(&self.pool)
            .await?;
        self.session(actor, id).await
    }

    /// The session of a task is open to its project. Any other is private to its user, to the token that
    /// speaks for that user, and to those who judge.
    pub(crate) async fn admit_reader(&self, actor: &Actor, id: SessionId) -> Result<()> {
        let found = sqlx::query!(
            r#"select project_id, user_name = $2 or exists (select from tasks where session_id = s.id)
                   or exists (select from executions where session_id = s.id and is_open_to(id, $2)) as "is_open!"
               from sessions s where id = $1"#,
            id.0,
            actor.name,
        );
        let found = found.fetch_optional(&self.pool).await?.ok_or(Refusal::NotFound("session"))?;
        actor.sees(found.project_id, "session")?;
        Ok(if found.is_open { Ok(()) } else { actor.require(Power::Judge, "read another user's session") }?)
    }

    pub(crate) async fn session(&self, actor: &Actor, id: SessionId) -> Result<Session> {
        self.admit_reader(actor, id).await?;
        let session = sqlx::query_as!(
            Session,
            r#"select s.id, p.name as project, agent, model, user_name as user, s.repo, coalesce(options, '{}') as "options!: SessionOptions",
                      s.created_at, closed_at,
                      array(select id from executions where session_id = s.id and ended_at is null order by created_at)
                          as "open_executions!: Vec<ExecutionId>",
                      (select id from tasks where session_id = s.id and status not in ('DONE', 'CANCELLED')) as "task_id: TaskId"
               from sessions s join projects p on p.id = s.project_id where s.id = $1"#,
            id.0,
        );
        Ok(session.fetch_one(&self.pool).await?)
    }

    /// The base of the session's files and their last snapshot. None if it has never had any.
    pub(crate) async fn session_files(&self, id: SessionId) -> Result<Option<(Commit, Commit)>> {
        let files = sqlx::query!(
            "select base, head, removed_at from workspaces where id = (select workspace_id from sessions where id = $1)",
            id.0,
        );
        let Some(files) = files.fetch_optional(&self.pool).await? else { return Ok(None) };
        refuse_removed("snapshots", files.removed_at, "its changes cannot be shown")?;
        Ok(Some((files.base, files.head)))
    }

    /// One user's, without those of tasks and subagents. Newest first.
    pub(crate) async fn sessions(&self, actor: &Actor, query: &SessionQuery) -> Result<Page<Session>> {
        field::optional_line("project", query.project.as_deref())?;
        field::optional_line("user", query.user.as_deref())?;
        let window = Window::new(query.limit, query.cursor.as_deref())?;
        let (before_at, before_id): (_, Uuid) = window.before();
        let sessions = sqlx::query_as!(
            Session,
            r#"select s.id, p.name as project, agent, model, user_name as user, s.repo, coalesce(options, '{}') as "options!: SessionOptions",
                      s.created_at, closed_at,
                      array(select id from executions where session_id = s.id and ended_at is null order by created_at)
                          as "open_executions!: Vec<ExecutionId>",
                      (select id from tasks where session_id = s.id and status not in ('DONE', 'CANCELLED')) as "task_id: TaskId"
               from projects p join sessions s on s.project_id = p.id
               where p.id = coalesce($1, p.id) and p.name = coalesce($2, p.name) and user_name = $3 and subagent is null
                 and not exists (select from tasks where session_id = s.id) and (s.created_at, s.id) < ($4, $5)
               order by s.created_at desc, s.id desc limit $6"#,
            actor.project as _,
            query.project,
            actor.user(query.user.as_deref())?,
            before_at,
            before_id,
            window.rows(),
        );
        let sessions = sessions.fetch_all(&mut *self.filtered_read().await?).await?;
        Ok(window.page(sessions, |session| (session.created_at, session.id.0)))
    }
}
