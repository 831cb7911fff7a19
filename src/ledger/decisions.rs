//! An agent proposes a decision and goes on; a person accepts or rejects it, once.

use super::{
    Caller, Lease, Ledger, Result,
    tx::{Subject, Tx},
};
use crate::domain::{
    Actor, Decision, DecisionId, DecisionQuery, DecisionStatus, ExecutionId, Happened, Page, Power, Proposal,
    Refusal, Ruling, TaskId, Window, field, ids_from, verdict_for_agent,
};

impl Ledger {
    /// Proposing an id again changes nothing.
    pub(crate) async fn propose_decision(&self, lease: &Lease, id: DecisionId, new: &Proposal) -> Result<()> {
        new.validate()?;
        let actor = lease.actor();
        let mut tx = self.begin_as(&actor).await?;
        let execution = tx.lock_leased(lease).await?;
        let inserted = sqlx::query!(
            "insert into decisions (id, project_id, task_id, execution_id, status, title, choice, rationale, alternatives, proposed_by)
             values ($1, $2, $3, $4, 'PROPOSED', $5, $6, $7, $8, $9) on conflict do nothing",
            id.0,
            execution.project_id.0,
            execution.task_id as _,
            execution.id.0,
            new.title,
            new.choice,
            new.rationale,
            &new.alternatives,
            actor.name,
        );
        if inserted.execute(&mut *tx.db).await?.rows_affected() == 1 {
            tx.emit(
                execution.subject(),
                Happened::DecisionProposed { decision_id: id, title: new.title.clone() },
            );
        }
        tx.commit().await
    }

    pub(crate) async fn accept_decision(
        &self,
        caller: &Caller,
        id: DecisionId,
        ruling: &Ruling,
    ) -> Result<Decision> {
        self.judge_decision(caller, id, DecisionStatus::Accepted, ruling).await
    }

    pub(crate) async fn reject_decision(
        &self,
        caller: &Caller,
        id: DecisionId,
        ruling: &Ruling,
    ) -> Result<Decision> {
        self.judge_decision(caller, id, DecisionStatus::Rejected, ruling).await
    }

    /// Giving the same verdict again changes nothing.
    async fn judge_decision(
        &self,
        caller: &Caller,
        id: DecisionId,
        verdict: DecisionStatus,
        ruling: &Ruling,
    ) -> Result<Decision> {
        let actor = &caller.actor;
        actor.require(Power::Judge, "accept or reject a decision")?;
        let comment = ruling.comment()?;
        let decision = self.decision(actor, id).await?;
        let mut tx = self.begin_as(actor).await?;
        let (project, owner) = tx.owner(actor, Some(&decision.project), decision.task_id).await?;
        if tx.seen_before(caller, project, id.0).await?.is_none() {
            let listener = tx.lock_listener(&decision).await?;
            let status =
                sqlx::query_scalar!("select status from decisions where id = $1 for no key update", id.0);
            match status.fetch_one(&mut *tx.db).await? {
                DecisionStatus::Proposed => {
                    sqlx::query!(
                        "update decisions set status = $2, comment = $3, judged_by = $4, judged_at = now() where id = $1",
                        id.0,
                        verdict as _,
                        comment,
                        actor.name,
                    )
                    .execute(&mut *tx.db)
                    .await?;
                    let subject = Subject { execution: Some(decision.execution_id), ..owner };
                    tx.emit(subject, Happened::DecisionJudged { decision_id: id, status: verdict });
                    let mail =
                        verdict_for_agent(&decision.title, verdict == DecisionStatus::Accepted, comment);
                    if let Some((execution, entry)) = listener.zip(mail) {
                        tx.post_mail(execution, &entry).await?;
                    }
                }
                status if status == verdict => {}
                status => return Err(Refusal::wrong_state("decision", status, "take another verdict").into()),
            }
        }
        tx.commit().await?;
        self.decision(actor, id).await
    }

    pub(crate) async fn decision(&self, actor: &Actor, id: DecisionId) -> Result<Decision> {
        let query = DecisionQuery { prefix: Some(id.to_string()), ..DecisionQuery::default() };
        Ok(self.decisions(actor, &query).await?.items.pop().ok_or(Refusal::NotFound("decision"))?)
    }

    /// Newest first.
    pub(crate) async fn decisions(&self, actor: &Actor, query: &DecisionQuery) -> Result<Page<Decision>> {
        field::optional_line("project", query.project.as_deref())?;
        let ids = ids_from(query.prefix.as_deref())?;
        let window = Window::new(query.limit, query.cursor.as_deref())?;
        let (before_at, before_id) = window.before();
        let decisions = sqlx::query_as!(
            Decision,
            r#"select d.id, (select name from projects where id = d.project_id) as "project!",
                      coalesce(d.task_id, e.task_id) as "task_id: TaskId", d.execution_id, d.status, d.title, d.choice,
                      d.rationale, d.alternatives, d.proposed_by, d.created_at, d.comment, d.judged_by, d.judged_at
               from decisions d join executions e on e.id = d.execution_id
               where d.id between $1 and $2 and ($3::uuid is null or d.project_id = $3)
                 and ($4::text is null or d.project_id = (select id from projects where name = $4))
                 and ($5::uuid is null or d.task_id = $5
                      or d.execution_id = any(array(select id from executions where task_id = $5)))
                 and ($6::uuid is null or e.session_id = $6)
                 and ($7::text is null or d.status = $7) and (d.created_at, d.id) < ($8, $9)
               order by d.created_at desc, d.id desc limit $10"#,
            ids.start(),
            ids.end(),
            actor.project as _,
            query.project,
            query.task as _,
            query.session as _,
            query.status as _,
            before_at,
            before_id,
            window.rows(),
        );
        let decisions = decisions.fetch_all(&mut *self.filtered_read().await?).await?;
        Ok(window.page(decisions, |decision| (decision.created_at, decision.id.0)))
    }
}

impl Tx<'_> {
    /// The unfinished execution that should hear a verdict: the task's, or without a task the proposer.
    async fn lock_listener(&mut self, decision: &Decision) -> Result<Option<ExecutionId>> {
        let latest = match decision.task_id {
            Some(task) => self.lock_task(task).await?.execution_id,
            None => None,
        };
        let execution = self.lock_execution(latest.unwrap_or(decision.execution_id)).await?;
        Ok((!execution.status.is_finished()).then_some(execution.id))
    }
}
