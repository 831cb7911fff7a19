//! Handing ready executions to a worker.
//!
//! Ready work is queued in lanes, one for each project, agent and model. A claim reads the head of each
//! lane and nothing behind it, so a long queue that a limit holds back costs the others nothing.

use std::{
    cmp::Reverse,
    collections::{HashMap, HashSet},
    sync::Arc,
    time::{Duration, Instant},
};

use sqlx::PgExecutor;

use super::{Lease, Ledger, Result, Worker, WorkspaceState};
use crate::domain::{
    Commit, Contract, ExecutionId, HostId, ProjectId, Repo, SessionOptions, SubagentRole, WorkspaceId,
    fairness::{self, Candidate, Load, ModelLimit},
    rules::CRASHES_BEFORE_ISOLATION,
};

/// With its second half, the advisory lock under which claims take turns if they could break a limit or share a workspace.
const LIMIT_LOCK: i32 = 0x6c68_0004;

/// A claimed execution, with all that its slice needs besides the journal.
#[derive(Clone, Debug)]
pub(crate) struct Assignment {
    pub(crate) lease: Lease,
    pub(crate) model: Option<String>,
    pub(crate) repo: Option<Repo>,
    pub(crate) user: String,
    pub(crate) options: SessionOptions,
    pub(crate) subagent: Option<SubagentRole>,
    pub(crate) task_title: Option<String>,
    /// The task's contract, or else the project's.
    pub(crate) contract: Contract,
    pub(crate) workspace: Option<WorkspaceState>,
    pub(crate) has_mail: bool,
    pub(crate) has_merges: bool,
    pub(crate) has_budget: bool,
    /// It has taken no step yet, and its user has a memory.
    pub(crate) starts_with_memory: bool,
    /// Other sessions may have changed its files since its last slice.
    pub(crate) shares_workspace: bool,
    /// It had background processes when its files were last saved.
    pub(crate) has_processes: bool,
    /// Workers that died holding it since it last made progress.
    pub(crate) crashes: i32,
    /// A slice has broken off since it last made progress.
    pub(crate) was_interrupted: bool,
    /// When the claim was sent.
    pub(crate) claimed: Instant,
}

/// Says which limit applies to an agent, with the model that replaces its own if there is one.
pub(crate) trait ModelLimits: Send + Sync {
    fn model_limit(&self, agent: &str, model: Option<&str>) -> Option<ModelLimit>;
}

/// What a worker will take.
#[derive(Clone, Copy)]
pub(crate) struct Taking<'a> {
    pub(crate) limit: usize,
    /// Only work that was in flight at repeated crashes, instead of only other work.
    pub(crate) suspects: bool,
    /// Only these executions.
    pub(crate) only: Option<&'a [ExecutionId]>,
    /// How long work waits for a busy host that has its files.
    pub(crate) host_preference: Duration,
    /// How long work waits for an absent host that has its processes.
    pub(crate) host_grace: Duration,
    pub(crate) models: &'a dyn ModelLimits,
}

impl Taking<'_> {
    fn limit_of(&self, lane: &str) -> Option<ModelLimit> {
        let (agent, model) = lane.split_once('\n')?;
        self.models.model_limit(agent, Some(model).filter(|model| !model.is_empty()))
    }
}

impl Ledger {
    pub(crate) async fn claim(&self, worker: &Worker, taking: Taking<'_>) -> Result<Vec<Assignment>> {
        let (candidates, must_take_turns) = self.candidates(worker, taking).await?;
        let Some(first) = candidates.first() else { return Ok(Vec::new()) };
        let is_contested = candidates.iter().any(|candidate| candidate.project != first.project);
        let claimed = if must_take_turns
            || candidates
                .iter()
                .any(|candidate| candidate.project_limit.is_some() || candidate.model_limit.is_some())
        {
            let mut tx = self.begin().await?;
            sqlx::query!("select pg_advisory_xact_lock($1, 0)", LIMIT_LOCK).execute(&mut *tx.db).await?;
            let picked = fairness::pick(candidates, self.load(&mut *tx.db, taking).await?, taking.limit);
            let claimed = lease_out(&mut *tx.db, worker, &picked).await?;
            tx.commit().await?;
            claimed
        } else {
            let load = if is_contested { self.load(&self.express, taking).await? } else { Load::default() };
            lease_out(&self.express, worker, &fairness::pick(candidates, load, taking.limit)).await?
        };
        self.last_served.lock().extend(claimed.iter().map(|work| (work.lease.project, work.lease.fence)));
        Ok(claimed)
    }

    /// At most one for each shared workspace, and whether there is such a one. Named executions and suspects
    /// are looked up, since they may be anywhere in a lane.
    async fn candidates(&self, worker: &Worker, taking: Taking<'_>) -> Result<(Vec<Candidate>, bool)> {
        let rows = sqlx::query!(
            r#"with recursive lanes as (
                   (select project_id, lane from executions where status = 'READY' and ready_at is not null and may_run
                    order by project_id, lane limit 1)
                   union all
                   select next.* from lanes l, lateral (
                       select project_id, lane from executions
                       where status = 'READY' and ready_at is not null and may_run and (project_id, lane) > (l.project_id, l.lane)
                       order by project_id, lane limit 1) next
               ),
               claimable as not materialized (
                   select e.id, e.shared_workspace, e.project_id, e.lane, e.priority, e.ready_at, e.may_run from executions e
                   where e.status = 'READY' and (e.crashes >= $2) = $3
                     and (e.shared_workspace is null or not is_anothers_turn(e.shared_workspace, e.id))
                     and (e.host_id is null or e.host_id = $1 or (
                         select case
                             when e.has_processes
                                  or exists (select from invocations i where i.execution_id = e.id and i.status = 'STARTED')
                             then not exists (select from workers where host_id = h.id)
                                  and h.left_at < now() - make_interval(secs => $5)
                             else not exists (select from workers where host_id = h.id and not draining)
                                  or e.ready_at < now() - make_interval(secs => $4)
                         end from hosts h where h.id = e.host_id))),
               found as (
                   select head.* from lanes l, lateral (
                       select * from claimable where project_id = l.project_id and lane = l.lane and may_run and ready_at <= now()
                       order by priority desc, ready_at limit $6) head
                   where $7::uuid[] is null and not $3
                   union all
                   select * from claimable
                   where id = any(coalesce($7, array(select id from executions where status = 'READY' and crashes > 0)))
                     and coalesce(may_run and ready_at <= now(), false) and ($7 is not null or $3))
               select id as "id!: ExecutionId", shared_workspace as "shared_workspace: WorkspaceId", project_id as "project_id!: ProjectId",
                      lane as "lane!", priority as "priority!", ready_at as "ready_at!",
                      (select concurrency from projects where id = found.project_id)
               from found"#,
            worker.host.0,
            CRASHES_BEFORE_ISOLATION,
            taking.suspects,
            taking.host_preference.as_secs_f64(),
            taking.host_grace.as_secs_f64(),
            i64::try_from(taking.limit).unwrap_or(i64::MAX),
            taking.only as _,
        );
        let (mut rows, mut shared) = (rows.fetch_all(&self.express).await?, HashSet::new());
        rows.sort_by_key(|row| (Reverse(row.priority), row.ready_at));
        rows.retain(|row| row.shared_workspace.is_none_or(|workspace| shared.insert(workspace)));
        let candidates = rows.into_iter().map(|row| Candidate {
            id: row.id,
            project: row.project_id,
            project_limit: row.concurrency.map(i64::from),
            model_limit: taking.limit_of(&row.lane),
            priority: row.priority,
            ready_at: row.ready_at,
        });
        Ok((candidates.collect(), !shared.is_empty()))
    }

    async fn load(&self, db: impl PgExecutor<'_>, taking: Taking<'_>) -> Result<Load> {
        let running = sqlx::query!(
            r#"select project_id, lane, count(*) as "count!" from executions where worker_id is not null group by 1, 2"#
        );
        let running = running.fetch_all(db).await?;
        let mut load = Load {
            by_project: HashMap::new(),
            by_model: HashMap::new(),
            last_served: self.last_served.lock().clone(),
        };
        for lane in running {
            *load.by_project.entry(lane.project_id).or_default() += lane.count;
            if let Some(limit) = taking.limit_of(&lane.lane) {
                *load.by_model.entry(limit.model).or_default() += lane.count;
            }
        }
        Ok(load)
    }
}

/// Those that another worker has taken meanwhile are left out.
async fn lease_out(
    db: impl PgExecutor<'_>,
    worker: &Worker,
    picked: &[ExecutionId],
) -> Result<Vec<Assignment>> {
    let claimed = Instant::now();
    // The lock on the worker's row makes an eviction wait for this claim, and so revoke it too.
    // `coalesce` hides the queue's index, which a plan made for an empty queue would read whole.
    let rows = sqlx::query!(
        r#"with claimed as (
               update executions
               set status = 'RUNNING', worker_id = $1, fence = nextval('fences'), slices = slices + 1, reason = null,
                   host_id = case when shared_workspace is null then host_id else $3 end
               where id = any(array(
                   select e.id from executions e
                   where e.id = any($2) and e.status = 'READY' and coalesce(e.may_run and e.ready_at <= now(), false)
                     and (e.shared_workspace is null or not is_anothers_turn(e.shared_workspace, e.id))
                     and exists (select from workers where id = $1 for key share)
                     and not exists (
                         select from invocations i join workers w on w.host_id = i.host_id
                         where i.execution_id = e.id and i.status = 'STARTED' and i.host_id <> $3)
                   for no key update skip locked))
               returning id, fence, steps, parent_id, shared_workspace, project_id, session_id, task_id, budget_id, has_mail, has_processes, crashes, was_interrupted
           )
           select c.id, c.fence, c.project_id, c.session_id, c.task_id, c.budget_id, c.has_mail, c.has_processes, c.crashes, c.was_interrupted,
                  s.workspace_id, s.agent, s.model, s.repo, s.user_name, s.options, s.subagent, t.title as "title?",
                  t.contract as "task_contract?: Contract", p.contract as project_contract,
                  w.base as "base?: Commit", w.head as "head?: Commit", w.host_id as "host?: HostId",
                  c.parent_id, c.shared_workspace,
                  c.steps = 0 and exists (select from memories where project_id = c.project_id and user_name = s.user_name) as "has_memory!",
                  exists (select from merges where (task_id = c.task_id and c.parent_id is null or execution_id = c.id) and conflicts is null)
                      as "has_merges!"
           from claimed c
           join sessions s on s.id = c.session_id
           join projects p on p.id = c.project_id
           left join tasks t on t.id = c.task_id
           left join workspaces w on w.id = s.workspace_id
           order by array_position($2, c.id)"#,
        worker.id.0,
        picked as _,
        worker.host.0,
    );
    let assignments = rows.fetch_all(db).await?.into_iter().map(|row| Assignment {
        lease: Lease {
            execution: row.id,
            fence: row.fence,
            project: row.project_id,
            session: row.session_id,
            task: row.task_id.filter(|_| row.parent_id.is_none()),
            is_subagent: row.parent_id.is_some(),
            workspace: row.workspace_id,
            host: worker.host,
            agent: Arc::from(row.agent),
        },
        model: row.model,
        repo: row.repo,
        user: row.user_name,
        options: row.options.unwrap_or_default(),
        subagent: row.subagent,
        task_title: row.title,
        has_budget: row.budget_id.is_some()
            || row.project_contract.as_ref().is_some_and(|contract| contract.daily_budget.is_some()),
        contract: row.task_contract.or(row.project_contract).unwrap_or_default(),
        workspace: row.base.zip(row.head).zip(row.host).map(|((base, head), host)| WorkspaceState {
            base,
            head,
            host,
        }),
        has_mail: row.has_mail,
        has_merges: row.has_merges,
        starts_with_memory: row.has_memory,
        shares_workspace: row.shared_workspace.is_some(),
        has_processes: row.has_processes,
        crashes: row.crashes,
        was_interrupted: row.was_interrupted,
        claimed,
    });
    Ok(assignments.collect())
}
