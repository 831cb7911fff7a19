//! What was observed, and by whom.

use sha2::{Digest, Sha256};

use super::{Lease, Ledger, Result, codec::storable, tx::Tx};
use crate::domain::{Actor, EvidenceId, ExecutionId, Producer, Refusal, TaskId};

pub(super) struct NewEvidence<'a> {
    pub(super) id: EvidenceId,
    pub(super) execution: ExecutionId,
    pub(super) producer: Producer,
    pub(super) summary: &'a str,
    pub(super) content: &'a [u8],
}

impl Tx<'_> {
    /// Recording an id again changes nothing.
    pub(super) async fn add_evidence(&mut self, new: NewEvidence<'_>) -> Result<EvidenceId> {
        sqlx::query!(
            "insert into evidence (id, project_id, execution_id, producer, summary, content, sha256)
             select $1, project_id, id, $3, $4, $5, $6 from executions where id = $2
             on conflict do nothing",
            new.id.0,
            new.execution.0,
            new.producer as _,
            &storable(new.summary),
            new.content,
            hex::encode(Sha256::digest(new.content)),
        )
        .execute(&mut *self.db)
        .await?;
        Ok(new.id)
    }

    /// What a submission cites: the id of evidence that its task has, or else a claim in words.
    pub(super) async fn cite(
        &mut self,
        task: TaskId,
        execution: ExecutionId,
        item: &str,
    ) -> Result<EvidenceId> {
        let recorded = sqlx::query_scalar!(
            "select v.id from evidence v join executions e on e.id = v.execution_id
             where v.id = $1 and e.task_id = $2 and v.producer = 'agent'",
            item.trim().parse::<uuid::Uuid>().ok(),
            task.0,
        );
        if let Some(id) = recorded.fetch_optional(&mut *self.db).await? {
            return Ok(id);
        }
        let id = EvidenceId::generate();
        self.add_evidence(NewEvidence {
            id,
            execution,
            producer: Producer::Agent,
            summary: item,
            content: item.as_bytes(),
        })
        .await
    }
}

impl Ledger {
    /// Whatever an agent records is its claim.
    pub(crate) async fn record_evidence(
        &self,
        lease: &Lease,
        id: EvidenceId,
        summary: &str,
        content: &[u8],
    ) -> Result<()> {
        let mut tx = self.begin().await?;
        tx.lock_leased(lease).await?;
        tx.add_evidence(NewEvidence {
            id,
            execution: lease.execution,
            producer: Producer::Agent,
            summary,
            content,
        })
        .await?;
        tx.commit().await
    }

    pub(crate) async fn evidence_content(&self, actor: &Actor, id: EvidenceId) -> Result<Vec<u8>> {
        let evidence = sqlx::query!("select project_id, content from evidence where id = $1", id.0);
        let evidence = evidence.fetch_optional(&self.pool).await?.ok_or(Refusal::NotFound("evidence"))?;
        actor.sees(evidence.project_id, "evidence")?;
        Ok(evidence.content)
    }
}
