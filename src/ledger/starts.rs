//! Starts, by group commit, the executions that bring a new session with files of its own.
//!
//! It is a short way to the rows that `create_execution` writes, and leaves to that a project that does not
//! exist yet or has a budget for each execution, and a request whose key has been seen.

use chrono::{DateTime, Utc};
use sqlx::PgExecutor;

use super::{
    Caller, Ledger, Result, Topic,
    codec::{encode_entry, to_json},
    group_commit::{Grouped, column},
    pools::Pool,
};
use crate::domain::{
    Contract, DEFAULT_AGENT, DEFAULT_PROJECT, Entry, Execution, ExecutionId, ExecutionStatus, Happened,
    InputSource, NewExecution, ProjectId, Repo, Scope, SessionId, Usage, WorkspaceId,
};

pub(super) struct Opening {
    id: ExecutionId,
    session: SessionId,
    caller: Caller,
    project: Option<String>,
    agent: String,
    user: String,
    repo: Option<Repo>,
    scope: Scope,
    input: Vec<u8>,
}

struct Project {
    id: ProjectId,
    name: String,
    repo: Option<Repo>,
    contract: Option<Contract>,
}

impl Ledger {
    /// For a request that has been checked. None, with nothing changed, if it must go the long way.
    pub(super) async fn start_with_others(
        &self,
        caller: &Caller,
        new: &NewExecution,
        user: &str,
        scope: Scope,
    ) -> Result<Option<Execution>> {
        let is_fresh = new.session_id.is_none() && new.task_id.is_none() && new.auto_resume != Some(false);
        if !is_fresh || !matches!(scope, Scope::Session | Scope::Task) {
            return Ok(None);
        }
        let (id, session) = (ExecutionId::generate(), SessionId::generate());
        let opening = Opening {
            id,
            session,
            caller: caller.clone(),
            project: new.project.clone(),
            agent: new.agent.as_deref().unwrap_or(DEFAULT_AGENT).to_owned(),
            user: user.to_owned(),
            repo: new.repo.clone(),
            scope,
            input: encode_entry(&Entry::input(InputSource::Message, new.input.as_str())),
        };
        Ok(self.starts.write(opening.into()).await?.map(|created_at| Execution {
            id,
            status: ExecutionStatus::Ready,
            reason: None,
            session_id: session,
            task_id: None,
            parent_id: None,
            output: None,
            auto_resume: true,
            slices: 0,
            usage: Usage { usd: Some(0.0), ..Usage::default() },
            created_by: caller.actor.name.clone(),
            created_at,
            ended_at: None,
        }))
    }
}

impl Opening {
    fn is_for(&self, project: &Project) -> bool {
        let own = self.caller.actor.project;
        let name = self.project.as_deref().or(own.is_none().then_some(DEFAULT_PROJECT));
        own.is_none_or(|own| own == project.id) && name.is_none_or(|name| name == project.name)
    }
}

impl Grouped for Opening {
    /// When it was created, if it was.
    type Outcome = Option<DateTime<Utc>>;

    async fn write(pool: &Pool, batch: &[&Self]) -> Result<Vec<Self::Outcome>> {
        let db = &mut *pool.connections.acquire().await?;
        let projects = sqlx::query_as!(
            Project,
            "select id, name, repo, contract from projects
             where id = any($1::uuid[] || array(select id from projects where name = any($2)))",
            column(batch, |opening| opening.caller.actor.project.map(|id| id.0)) as _,
            column(batch, |opening| opening.project.as_deref().unwrap_or(DEFAULT_PROJECT)) as _,
        );
        let mut projects = projects.fetch_all(&mut *db).await?;
        projects.retain(|project| {
            project
                .contract
                .as_ref()
                .and_then(|contract| contract.budget)
                .is_none_or(|budget| budget.is_unlimited())
        });
        let placed = batch
            .iter()
            .filter_map(|opening| Some((*opening, projects.iter().find(|project| opening.is_for(project))?)));
        let created = insert(db, &placed.collect::<Vec<_>>()).await?;
        if !created.is_empty() {
            pool.hints.announce(Topic::Work);
            pool.hints.announce(Topic::Unnumbered);
        }
        Ok(column(batch, |opening| created.iter().find(|(id, _)| *id == opening.id).map(|(_, at)| *at)))
    }
}

async fn insert(
    db: impl PgExecutor<'_>,
    placed: &[(&Opening, &Project)],
) -> Result<Vec<(ExecutionId, DateTime<Utc>)>> {
    let batch: Vec<_> = placed.iter().map(|(opening, _)| *opening).collect();
    let repos =
        placed.iter().map(|(opening, project)| opening.repo.as_ref().or(project.repo.as_ref()).map(to_json));
    // Keys are taken in one order, so that two daemons with the same ones cannot deadlock.
    let created = sqlx::query!(
        r#"with asked as (
               select * from unnest($1::uuid[], $2::uuid[], $3::uuid[], $4::uuid[], $5::text[], $6::text[], $7::text[], $8::text[],
                                    $9::text[], $10::text[], $11::bytea[], $12::bytea[])
                   as a (id, session_id, workspace_id, project_id, agent, user_name, repo, scope, actor, key, fingerprint, input)),
           keyed as (
               insert into idempotency_keys (project_id, key, fingerprint, entity_id)
               select project_id, key, fingerprint, id from asked where key is not null order by project_id, key
               on conflict do nothing returning entity_id),
           new as (select * from asked where key is null or id = any(array(table keyed))),
           opened as (
               insert into sessions (id, project_id, agent, user_name, repo, workspace_id, scope)
               select session_id, project_id, agent, user_name, repo::json, workspace_id, scope from new),
           told as (insert into journal (session_id, seq, format, body) select session_id, 1, $13, input from new),
           announced as (
               insert into unnumbered_events (project_id, execution_id, actor, happened)
               select project_id, id, actor, $14::text::json from new)
           insert into executions (id, project_id, session_id, status, priority, auto_resume, may_run, created_by, lane, ready_at)
           select id, project_id, session_id, 'READY', 0, true, true, actor, agent || E'\n', now() from new
           returning id, created_at"#,
        &column(&batch, |opening| opening.id.0),
        &column(&batch, |opening| opening.session.0),
        &column(&batch, |_| WorkspaceId::generate().0),
        &placed.iter().map(|(_, project)| project.id.0).collect::<Vec<_>>(),
        column(&batch, |opening| opening.agent.as_str()) as _,
        column(&batch, |opening| opening.user.as_str()) as _,
        repos.collect::<Vec<_>>() as _,
        column(&batch, |opening| <&str>::from(opening.scope)) as _,
        column(&batch, |opening| opening.caller.actor.name.as_str()) as _,
        column(&batch, |opening| opening.caller.key.as_ref().map(|key| key.key.as_str())) as _,
        column(&batch, |opening| opening.caller.key.as_ref().map(|key| key.fingerprint.as_slice())) as _,
        column(&batch, |opening| opening.input.as_slice()) as _,
        Entry::FORMAT,
        to_json(&Happened::ExecutionCreated),
    );
    Ok(created.fetch_all(db).await?.into_iter().map(|row| (row.id, row.created_at)).collect())
}
