//! Gates whose result a trusted system posts.

use super::{Caller, Ledger, Result, gates::GateEnd};
use crate::domain::{
    GateStatus, PostedGate, Producer, Refusal, Role, Submission, SubmissionId, SubmissionStatus,
};

impl Ledger {
    /// Posting the same result again changes nothing.
    pub(crate) async fn post_gate(
        &self,
        caller: &Caller,
        id: SubmissionId,
        posted: &PostedGate,
    ) -> Result<Submission> {
        let actor = &caller.actor;
        if matches!(actor.role, Role::Agent | Role::Viewer) {
            return Err(Refusal::Forbidden(format!(
                "A token with the role {} may not post a gate's result.",
                actor.role
            ))
            .into());
        }
        posted.validate()?;
        let mut tx = self.begin_as(actor).await?;
        if let Some((mut task, status)) = tx.lock_submission_for(caller, id).await? {
            let trusted = task.contract.external_gates.iter().find(|gate| gate.name == posted.name);
            let trusted = trusted
                .ok_or_else(|| Refusal::invalid("name", "is not an external gate of the task's contract"))?;
            if trusted.actor != actor.name {
                return Err(Refusal::Forbidden(format!(
                    "The contract lets only {} post the gate {:?}.",
                    trusted.actor, trusted.name
                ))
                .into());
            }
            tx.refuse_claimant(actor, &task).await?;
            let gate = sqlx::query!(
                "select id, status, commit from gates where submission_id = $1 and name = $2 order by attempt desc limit 1",
                id.0,
                posted.name,
            );
            let gate = gate.fetch_one(&mut *tx.db).await?;
            if gate.commit != posted.commit {
                let message = format!(
                    "The result is for another commit than the submission's candidate, {}.",
                    gate.commit
                );
                return Err(Refusal::Conflict { code: "wrong_commit", message }.into());
            }
            match (gate.status, status) {
                (GateStatus::Pending, SubmissionStatus::Checking) => {
                    let output = posted.output.as_deref().unwrap_or_default();
                    tx.end_gate(
                        &task,
                        gate.id,
                        GateEnd {
                            status: posted.status,
                            exit_code: None,
                            output,
                            producer: Producer::External,
                        },
                    )
                    .await?;
                    if !tx.has_job(&task).await? {
                        tx.advance(&mut task, id).await?;
                    }
                }
                (earlier, _) if earlier == posted.status => {}
                (earlier, _) => {
                    return Err(Refusal::wrong_state("gate", earlier, "take another result").into());
                }
            }
        }
        tx.commit().await?;
        self.submission(actor, id).await
    }

    /// A gate with no result by its deadline is not green: its task is BLOCKED, and says what it lacks.
    pub(crate) async fn expire_gates(&self) -> Result<()> {
        let overdue = sqlx::query!(
            "select g.id, g.name, g.run, g.submission_id, s.task_id from gates g join submissions s on s.id = g.submission_id
             where g.deadline <= now() and g.evidence_id is null order by g.deadline limit 100"
        );
        for gate in overdue.fetch_all(&self.pool).await? {
            let attempt = async {
                let mut tx = self.begin().await?;
                let mut task = tx.lock_task(gate.task_id).await?;
                let output =
                    &format!("The gate {:?} ({}) had no result by its deadline.", gate.name, gate.run);
                let end = GateEnd {
                    status: GateStatus::Error,
                    exit_code: None,
                    output,
                    producer: Producer::Daemon,
                };
                if tx.end_gate(&task, gate.id, end).await?.is_some() && !tx.has_job(&task).await? {
                    tx.advance(&mut task, gate.submission_id).await?;
                }
                tx.commit().await
            };
            super::unless_broken(attempt.await, gate.task_id, "end a task's overdue gate")?;
        }
        Ok(())
    }
}
