//! Leases of clients outside the daemon. They are fenced as a worker's are, and expire by time.
//!
//! However a claim ends, its execution goes back to the workers, who take its commit in or offer it again.

use std::time::{Duration, Instant};

use super::{
    Caller, Lease, Ledger, LedgerError, Result, Topic, codec::to_json, executions::LockedExecution,
    journal::entries_after, tasks::LockedTask, tx::Tx,
};
use crate::domain::{
    Actor, ClaimId, ClaimStatus, Entry, ExecutionStatus, HandIn, Happened, NewClaim, Offer, OfferQuery,
    Power, ReasonCode, Refusal, Role, SliceOutcome, SubmissionId, TaskClaim, TaskId, TaskStatus, field,
};

/// How long a request waits for a worker's part. It is less than a request may take.
const PATIENCE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(200);

fn conflict(code: &'static str, message: impl Into<String>) -> LedgerError {
    Refusal::Conflict { code, message: message.into() }.into()
}

/// The claiming agent holds this token, and must not be able to approve its own work with it.
fn may_claim(actor: &Actor) -> Result<(), Refusal> {
    match actor.role {
        role if actor.may(Power::Judge) => Err(Refusal::Forbidden(format!(
            "A token with the role {role} can approve work, so it may not claim any. Use the data folder's \
             client-token, or one from `longhaul token create NAME --role agent`."
        ))),
        Role::Agent | Role::Worker => Ok(()),
        _ => actor.require(Power::Steer, "claim a task"),
    }
}

impl Ledger {
    /// The first hundred, in the order in which they are handed out.
    pub(crate) async fn offers(
        &self,
        actor: &Actor,
        query: &OfferQuery,
        task: Option<TaskId>,
    ) -> Result<Vec<Offer>> {
        field::optional_line("project", query.project.as_deref())?;
        field::optional_line("agent", query.agent.as_deref())?;
        let offers = sqlx::query_as!(
            Offer,
            "select o.task_id, t.title, p.name as project, s.agent
             from offers o join executions e on e.id = o.execution_id join tasks t on t.id = o.task_id
             join projects p on p.id = t.project_id join sessions s on s.id = e.session_id
             where o.is_open and e.status = 'READY' and not e.may_run and p.id = coalesce($1, p.id)
               and p.name = coalesce($2, p.name) and s.agent = coalesce($3, s.agent) and t.id = coalesce($4, t.id)
             order by e.priority desc, e.created_at limit 100",
            actor.project as _,
            query.project,
            query.agent,
            task as _,
        );
        Ok(offers.fetch_all(&self.pool).await?)
    }

    pub(crate) async fn claim_task(&self, caller: &Caller, new: &NewClaim) -> Result<TaskClaim> {
        let (actor, seconds) = (&caller.actor, new.lifetime_seconds()?);
        may_claim(actor)?;
        // A repeat must find its claim without knowing the project, so the key makes the id.
        let id = ClaimId(caller.request_id());
        let query = OfferQuery { project: new.project.clone(), agent: new.agent.clone() };
        let (started, mut news) = (Instant::now(), self.hints.listen(Topic::Events));
        loop {
            // Read first, so that an offer which opens in between is not refused for its own reason.
            let named = match new.task_id {
                Some(task) => Some(self.task(actor, task).await?),
                None => None,
            };
            let offers = self.offers(actor, &query, new.task_id).await?;
            // Read last, so that an offer which a twin of this request has taken is not missed.
            match self.task_claim(actor, id).await {
                Err(LedgerError::Refused(Refusal::NotFound(_))) => {}
                earlier => return earlier,
            }
            for offer in offers {
                if self.take_offer(caller, id, offer.task_id, seconds).await? {
                    return self.task_claim(actor, id).await;
                }
            }
            let Some(task) = named else {
                return Err(conflict("nothing_to_claim", "No task is ready to be claimed."));
            };
            // A worker may be making it ready.
            if task.status != TaskStatus::Active || task.reason.is_some() || started.elapsed() > PATIENCE {
                let why =
                    task.reason.map_or("The daemon's workers have it.".to_owned(), |reason| reason.message);
                return Err(conflict(
                    "not_claimable",
                    format!("The task is {} and cannot be claimed. {why}", task.status),
                ));
            }
            news.wait(POLL).await;
        }
    }

    /// False if another was quicker, unless that was a twin of this request.
    async fn take_offer(&self, caller: &Caller, id: ClaimId, task: TaskId, seconds: i32) -> Result<bool> {
        let actor = &caller.actor;
        let mut tx = self.begin_as(actor).await?;
        let Some(mut task) = tx.lock_task_for(caller, task).await? else { return Ok(true) };
        let Some(execution) = task.execution_id else { return Ok(false) };
        tx.lock_session(task.session_id).await?;
        let reason = ReasonCode::Claimed.because(format!("Claimed by {}.", actor.name));
        let taken = sqlx::query!(
            "with leased as (
                 update executions set status = 'RUNNING', worker_id = $1, fence = nextval('fences'), slices = slices + 1, reason = $3
                 where id = $2 and status = 'READY' and not may_run and exists (select from offers where execution_id = $2 and is_open)
                 returning id, fence),
             closed as (update offers o set is_open = false from leased l where o.execution_id = l.id returning o.start, l.fence)
             insert into claims (id, execution_id, fence, holder, status, seconds, expires_at, start, heard_seq)
             select $1, $2, fence, $4, 'HELD', $5, now(), start, 0 from closed on conflict (id) do nothing",
            id.0,
            execution.0,
            reason as _,
            actor.name,
            seconds,
        );
        if taken.execute(&mut *tx.db).await?.rows_affected() == 0 {
            return Ok(false);
        }
        let execution = tx.lock_execution(execution).await?;
        tx.extend_claim(id, &execution).await?;
        tx.set_status(&mut task, TaskStatus::Active, Some(reason)).await?;
        tx.commit().await.map(|()| true)
    }

    /// Only its holder sees a claim.
    pub(crate) async fn task_claim(&self, actor: &Actor, id: ClaimId) -> Result<TaskClaim> {
        let row = sqlx::query!(
            r#"select c.status, c.fence, c.expires_at, c.start, c.heard_seq, c.why_returned, e.session_id, e.asked_at_seq, o.task_id,
                      o.start = c.start and o.bundle is not null as "has_bundle!", c.expires_at <= now() as "is_late!",
                      e.ended_at is not null as "has_ended!",
                      (select id from submissions where execution_id = e.id and c.status = 'HANDED_IN') as "submission: SubmissionId"
               from claims c join executions e on e.id = c.execution_id join offers o on o.task_id = e.task_id
               where c.id = $1 and c.holder = $2 and e.project_id = coalesce($3, e.project_id)"#,
            id.0,
            actor.name,
            actor.project as _,
        );
        let row = row.fetch_optional(&self.pool).await?.ok_or(Refusal::NotFound("claim"))?;
        let entries = entries_after(&self.pool, row.session_id, row.asked_at_seq).await?;
        let heard =
            entries.into_iter().zip(row.asked_at_seq..row.heard_seq).filter_map(|(entry, _)| match entry {
                Entry::Input { text, .. } => Some(text.to_string()),
                _ => None,
            });
        let task = self.task(actor, row.task_id).await?;
        Ok(TaskClaim {
            id,
            status: match row.status {
                _ if row.submission.is_some() => ClaimStatus::Submitted,
                ClaimStatus::Held | ClaimStatus::HandedIn if row.has_ended => ClaimStatus::Lost,
                ClaimStatus::Held if row.is_late => ClaimStatus::Expired,
                status => status,
            },
            fence: row.fence,
            expires_at: row.expires_at,
            start: row.start,
            has_bundle: row.has_bundle,
            messages: [task.goal.clone()].into_iter().chain(heard).collect(),
            reason: row.why_returned,
            submission_id: row.submission,
            task,
        })
    }

    /// The lease of a claim that is still held. Each write checks its fence again.
    pub(crate) async fn claim_lease(&self, actor: &Actor, id: ClaimId) -> Result<Lease> {
        may_claim(actor)?;
        let row = sqlx::query!(
            r#"select c.execution_id, c.fence, e.project_id, e.session_id, e.task_id, s.workspace_id, s.agent, w.host_id,
                      c.expires_at > now() and e.fence = c.fence and e.status = 'RUNNING' as "is_held!"
               from claims c join executions e on e.id = c.execution_id join sessions s on s.id = e.session_id
               join workspaces w on w.id = s.workspace_id
               where c.id = $1 and c.holder = $2 and e.project_id = coalesce($3, e.project_id)"#,
            id.0,
            actor.name,
            actor.project as _,
        );
        let row = row.fetch_optional(&self.pool).await?.ok_or(Refusal::NotFound("claim"))?;
        let lease = Lease {
            execution: row.execution_id,
            fence: row.fence,
            project: row.project_id,
            session: row.session_id,
            task: row.task_id,
            is_subagent: false,
            workspace: row.workspace_id,
            host: row.host_id,
            agent: row.agent.into(),
        };
        if row.is_held { Ok(lease) } else { Err(LedgerError::LeaseLost) }
    }

    pub(crate) async fn claim_bundle(&self, actor: &Actor, id: ClaimId) -> Result<Vec<u8>> {
        let lease = self.claim_lease(actor, id).await?;
        let bundle = sqlx::query_scalar!("select bundle from offers where task_id = $1", lease.task as _);
        Ok(bundle
            .fetch_one(&self.pool)
            .await?
            .ok_or(Refusal::NotFound("bundle; the repository has the start"))?)
    }

    async fn lock_claim<'a>(
        &'a self,
        actor: &'a Actor,
        id: ClaimId,
    ) -> Result<(Tx<'a>, Option<LockedTask>, LockedExecution)> {
        let lease = self.claim_lease(actor, id).await?;
        let mut tx = self.begin_as(actor).await?;
        let task = tx.lock_task_of(lease.execution).await?;
        tx.lock_session(lease.session).await?;
        let execution = tx.lock_leased(&lease).await?;
        Ok((tx, task, execution))
    }

    pub(crate) async fn renew_claim(&self, actor: &Actor, id: ClaimId) -> Result<TaskClaim> {
        let (mut tx, _, execution) = self.lock_claim(actor, id).await?;
        tx.extend_claim(id, &execution).await?;
        tx.commit().await?;
        self.task_claim(actor, id).await
    }

    /// A claim that has ended already stays as it is.
    pub(crate) async fn release_claim(&self, actor: &Actor, id: ClaimId) -> Result<TaskClaim> {
        match self.lock_claim(actor, id).await {
            Ok((mut tx, task, execution)) => {
                tx.end_claim(id, ClaimStatus::Released, task, &execution).await?;
                tx.commit().await?;
            }
            Err(LedgerError::LeaseLost) => {}
            Err(error) => return Err(error),
        }
        self.task_claim(actor, id).await
    }

    /// Ends the claim with a commit, and gives a worker some time to take that in. It is safe to repeat.
    pub(crate) async fn hand_in(&self, actor: &Actor, id: ClaimId, work: &HandIn) -> Result<TaskClaim> {
        let (commit, bundle, account) = work.read()?;
        let (started, mut news) = (Instant::now(), self.hints.listen(Topic::Events));
        let repeat = sqlx::query!("select from claims where id = $1 and commit = $2", id.0, commit.0);
        if repeat.fetch_optional(&self.pool).await?.is_none() {
            let (mut tx, task, execution) = self.lock_claim(actor, id).await?;
            sqlx::query!(
                "update claims set commit = $2, bundle = $3, account = $4::text::json where id = $1",
                id.0,
                commit.0,
                bundle,
                to_json(&account),
            )
            .execute(&mut *tx.db)
            .await?;
            tx.end_claim(id, ClaimStatus::HandedIn, task, &execution).await?;
            tx.commit().await?;
        }
        loop {
            let claim = self.task_claim(actor, id).await?;
            if claim.status != ClaimStatus::HandedIn || started.elapsed() > PATIENCE {
                return Ok(claim);
            }
            news.wait(POLL).await;
        }
    }

    pub(crate) async fn expire_claims(&self) -> Result<()> {
        let due = sqlx::query!(
            "select id, execution_id from claims where status = 'HELD' and expires_at <= now() limit 100"
        );
        for claim in due.fetch_all(&self.pool).await? {
            let attempt = async {
                let mut tx = self.begin().await?;
                let (task, execution) = tx.lock_with_task(claim.execution_id).await?;
                let still_due = sqlx::query!(
                    "update claims set status = 'LOST' where id = $1 and status = 'HELD' and expires_at <= now() returning fence",
                    claim.id.0,
                );
                let fence = still_due.fetch_optional(&mut *tx.db).await?.map(|claim| claim.fence);
                if fence == Some(execution.fence) && execution.status == ExecutionStatus::Running {
                    tx.end_claim(claim.id, ClaimStatus::Expired, task, &execution).await?;
                }
                tx.commit().await
            };
            super::unless_broken(attempt.await, claim.id, "end a claim that has run out")?;
        }
        Ok(())
    }
}

impl Tx<'_> {
    /// Whoever has worked on a task under a claim does not vouch for it.
    pub(super) async fn refuse_claimant(&mut self, actor: &Actor, task: &LockedTask) -> Result<()> {
        let claim = sqlx::query!(
            "select from claims c join executions e on e.id = c.execution_id where e.task_id = $1 and c.holder = $2 limit 1",
            task.id.0,
            actor.name,
        );
        match claim.fetch_optional(&mut *self.db).await? {
            Some(_) => Err(Refusal::Forbidden(format!(
                "{} has claimed this task, and so may not judge it.",
                actor.name
            ))
            .into()),
            None => Ok(()),
        }
    }

    /// Starts the claim's time again, and lets its holder hear the mail.
    async fn extend_claim(&mut self, id: ClaimId, execution: &LockedExecution) -> Result<()> {
        self.deliver_mail(execution.id, execution.session_id).await?;
        sqlx::query!(
            "update claims set expires_at = now() + make_interval(secs => seconds),
                               heard_seq = (select coalesce(max(seq), 0) from journal where session_id = $2)
             where id = $1",
            id.0,
            execution.session_id.0,
        )
        .execute(&mut *self.db)
        .await?;
        Ok(())
    }

    async fn end_claim(
        &mut self,
        id: ClaimId,
        status: ClaimStatus,
        task: Option<LockedTask>,
        execution: &LockedExecution,
    ) -> Result<()> {
        let worker = sqlx::query_scalar!(
            "with freed as (update executions set status = 'READY', reason = null, worker_id = null, may_run = true where id = $3)
             update claims set status = $2 where id = $1 returning holder",
            id.0,
            status as _,
            execution.id.0,
        );
        let worker = worker.fetch_one(&mut *self.db).await?;
        let happened = match status {
            ClaimStatus::Expired => Happened::LeaseRevoked { worker },
            _ => Happened::SliceEnded { outcome: SliceOutcome::ContinuationRequired, worker },
        };
        self.emit(execution.subject(), happened);
        self.hint(Topic::Work);
        match task {
            Some(mut task) => self.set_status(&mut task, TaskStatus::Active, None).await,
            None => Ok(()),
        }
    }
}
