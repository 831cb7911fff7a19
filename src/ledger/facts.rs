//! Recording facts, invalidating them and reading them. None is ever removed.

use super::{
    Caller, Lease, Ledger, Result,
    tx::{Subject, Tx},
};
use crate::domain::{
    Actor, EvidenceId, Fact, FactId, FactQuery, FactStatus, Happened, Invalidation, NewFact, Page, Power,
    Refusal, TaskId, Window, field, ids_from,
};

impl Ledger {
    pub(crate) async fn record_fact(&self, caller: &Caller, new: &NewFact) -> Result<Fact> {
        let actor = &caller.actor;
        actor.require(Power::Steer, "record a fact")?;
        new.validate()?;
        let project = match (new.supersedes, &new.project, new.task_id) {
            (Some(earlier), None, None) => Some(self.fact(actor, earlier).await?.project),
            _ => new.project.clone(),
        };
        let mut tx = self.begin_as(actor).await?;
        let (project, owner) = tx.owner(actor, project.as_deref(), new.task_id).await?;
        let id = FactId::generate();
        if let Some(earlier) = tx.seen_before(caller, project, id.0).await? {
            drop(tx);
            return self.fact(actor, FactId(earlier)).await;
        }
        tx.add_fact(owner, id, new).await?;
        tx.commit().await?;
        self.fact(actor, id).await
    }

    /// The fact is the execution's, whatever project or task `new` names. Recording an id again changes nothing.
    pub(crate) async fn record_agent_fact(&self, lease: &Lease, id: FactId, new: &NewFact) -> Result<()> {
        new.validate()?;
        let actor = lease.actor();
        let mut tx = self.begin_as(&actor).await?;
        let execution = tx.lock_leased(lease).await?;
        tx.add_fact(execution.subject(), id, new).await?;
        tx.commit().await
    }

    /// A fact that is invalid already keeps its first reason.
    pub(crate) async fn invalidate_fact(
        &self,
        caller: &Caller,
        id: FactId,
        invalidation: &Invalidation,
    ) -> Result<Fact> {
        let actor = &caller.actor;
        actor.require(Power::Steer, "invalidate a fact")?;
        invalidation.validate()?;
        let fact = self.fact(actor, id).await?;
        let mut tx = self.begin_as(actor).await?;
        let (project, owner) = tx.owner(actor, Some(&fact.project), fact.task_id).await?;
        if tx.seen_before(caller, project, id.0).await?.is_none() {
            tx.invalidate(owner, id, &invalidation.reason, None).await?;
        }
        tx.commit().await?;
        self.fact(actor, id).await
    }

    pub(crate) async fn invalidate_fact_as_agent(
        &self,
        lease: &Lease,
        id: FactId,
        invalidation: &Invalidation,
    ) -> Result<()> {
        invalidation.validate()?;
        let actor = lease.actor();
        let mut tx = self.begin_as(&actor).await?;
        let execution = tx.lock_leased(lease).await?;
        tx.invalidate(execution.subject(), id, &invalidation.reason, None).await?;
        tx.commit().await
    }

    pub(crate) async fn fact(&self, actor: &Actor, id: FactId) -> Result<Fact> {
        let query = FactQuery { prefix: Some(id.to_string()), ..FactQuery::default() };
        Ok(self.facts(actor, &query).await?.items.pop().ok_or(Refusal::NotFound("fact"))?)
    }

    /// Newest first.
    pub(crate) async fn facts(&self, actor: &Actor, query: &FactQuery) -> Result<Page<Fact>> {
        field::optional_line("project", query.project.as_deref())?;
        let ids = ids_from(query.prefix.as_deref())?;
        let window = Window::new(query.limit, query.cursor.as_deref())?;
        let (before_at, before_id) = window.before();
        let facts = sqlx::query_as!(
            Fact,
            r#"select f.id, (select name from projects where id = f.project_id) as "project!",
                      coalesce(f.task_id, (select task_id from executions where id = f.execution_id)) as "task_id: TaskId",
                      f.execution_id, f.status, f.statement, f.evidence as "evidence: Vec<EvidenceId>", f.recorded_by,
                      f.created_at, f.reason, f.superseded_by, f.invalidated_by, f.invalidated_at
               from facts f
               where f.id between $1 and $2 and ($3::uuid is null or f.project_id = $3)
                 and ($4::text is null or f.project_id = (select id from projects where name = $4))
                 and ($5::uuid is null or f.task_id = $5
                      or f.execution_id = any(array(select id from executions where task_id = $5)))
                 and ($6::text is null or f.status = $6) and (f.created_at, f.id) < ($7, $8)
               order by f.created_at desc, f.id desc limit $9"#,
            ids.start(),
            ids.end(),
            actor.project as _,
            query.project,
            query.task as _,
            query.status as _,
            before_at,
            before_id,
            window.rows(),
        );
        let facts = facts.fetch_all(&mut *self.filtered_read().await?).await?;
        Ok(window.page(facts, |fact| (fact.created_at, fact.id.0)))
    }
}

impl Tx<'_> {
    async fn add_fact(&mut self, owner: Subject, id: FactId, new: &NewFact) -> Result<()> {
        let evidence: Vec<_> = new.evidence.iter().map(|id| id.0).collect();
        let is_known = sqlx::query_scalar!(
            r#"select $1 <@ array(select id from evidence where id = any($1) and project_id = $2) as "is_known!""#,
            &evidence,
            owner.project as _,
        );
        if !is_known.fetch_one(&mut *self.db).await? {
            return Err(Refusal::NotFound("evidence").into());
        }
        let inserted = sqlx::query!(
            "insert into facts (id, project_id, task_id, execution_id, status, statement, evidence, recorded_by)
             values ($1, $2, $3, $4, 'VALID', $5, $6, $7) on conflict do nothing",
            id.0,
            owner.project as _,
            owner.task as _,
            owner.execution as _,
            new.statement,
            &evidence,
            self.actor_or_daemon(),
        );
        if inserted.execute(&mut *self.db).await?.rows_affected() == 0 {
            return Ok(());
        }
        self.emit(owner, Happened::FactRecorded { fact_id: id });
        if let Some((earlier, reason)) = new.supersedes.zip(new.reason.as_deref())
            && !self.invalidate(owner, earlier, reason, Some(id)).await?
        {
            // Its author has missed a correction, which this fact might undo.
            return Err(Refusal::wrong_state("fact", FactStatus::Invalidated, "be superseded").into());
        }
        Ok(())
    }

    /// Invalidates a fact of `subject`'s project, and says whether it was valid until now.
    async fn invalidate(
        &mut self,
        subject: Subject,
        id: FactId,
        reason: &str,
        successor: Option<FactId>,
    ) -> Result<bool> {
        let status = sqlx::query_scalar!(
            "select status from facts where id = $1 and project_id = $2 for no key update",
            id.0,
            subject.project as _,
        );
        if status.fetch_optional(&mut *self.db).await?.ok_or(Refusal::NotFound("fact"))? != FactStatus::Valid
        {
            return Ok(false);
        }
        sqlx::query!(
            "update facts set status = 'INVALIDATED', reason = $2, superseded_by = $3, invalidated_by = $4, invalidated_at = now()
             where id = $1",
            id.0,
            reason,
            successor as _,
            self.actor_or_daemon(),
        )
        .execute(&mut *self.db)
        .await?;
        self.emit(subject, Happened::FactInvalidated { fact_id: id });
        Ok(true)
    }
}
