//! A worker's side of outside claims: what it offers, and what it was handed.

use sqlx::types::Json;

use super::{Lease, Ledger, Result, StoredPack, codec::storable, journal::entries_after, tx::Tx};
use crate::domain::{Claim, ClaimId, Commit, Entry, ExecutionId, InputSource, Reason, ReasonCode};

pub(crate) struct HandedIn {
    pub(crate) claim: ClaimId,
    pub(crate) start: Commit,
    pub(crate) commit: Commit,
    pub(crate) bundle: Option<Vec<u8>>,
    pub(crate) account: Json<Claim>,
    /// The workspace has its files. Taking them again would undo what was merged since.
    pub(crate) is_imported: bool,
    heard_seq: i32,
}

/// Where the next claim starts.
pub(crate) struct Start {
    pub(crate) commit: Commit,
    /// The snapshot with the same files.
    pub(crate) head: Commit,
    pub(crate) pack: Option<StoredPack>,
    pub(crate) bundle: Option<Vec<u8>>,
}

pub(super) fn unclaimed() -> Reason {
    ReasonCode::Unclaimed.because("It waits for an outside client to claim it.")
}

impl Tx<'_> {
    /// Workers leave the execution alone from here on.
    pub(super) async fn open_offer(&mut self, execution: ExecutionId) -> Result<()> {
        sqlx::query!(
            "with left_alone as (update executions set may_run = false, faults = 0 where id = $1)
             update offers set is_open = true where task_id = (select task_id from executions where id = $1)",
            execution.0,
        )
        .execute(&mut *self.db)
        .await?;
        Ok(())
    }
}

impl Ledger {
    pub(crate) async fn handed_in(&self, lease: &Lease) -> Result<Option<HandedIn>> {
        let handed = sqlx::query_as!(
            HandedIn,
            r#"select id as claim, start, commit as "commit!", bundle, account as "account!: Json<Claim>", is_imported, heard_seq
               from claims where execution_id = $1 and status = 'HANDED_IN'"#,
            lease.execution.0,
        );
        Ok(handed.fetch_optional(&self.pool).await?)
    }

    /// Whether a person has said something that the client had not been shown.
    pub(crate) async fn has_unheard(&self, lease: &Lease, handed: &HandedIn) -> Result<bool> {
        let since = entries_after(&self.pool, lease.session, handed.heard_seq).await?;
        Ok(since
            .iter()
            .any(|entry| matches!(entry, Entry::Input { source, .. } if *source != InputSource::Daemon)))
    }

    /// The commit that stands for this snapshot, if one does already.
    pub(crate) async fn start_at(&self, lease: &Lease, head: &Commit) -> Result<Option<Commit>> {
        let start = sqlx::query_scalar!(
            "select start from offers where task_id = $1 and head = $2",
            lease.task as _,
            head.0
        );
        Ok(start.fetch_optional(&self.pool).await?)
    }

    /// `imported` is the claim whose commit this is.
    pub(crate) async fn set_start(
        &self,
        lease: &Lease,
        start: &Start,
        imported: Option<ClaimId>,
    ) -> Result<()> {
        let mut tx = self.begin().await?;
        if let Some(pack) = &start.pack {
            tx.store_pack(lease.workspace, pack).await?;
        }
        tx.lock_leased(lease).await?;
        sqlx::query!(
            "with noted as (update claims set is_imported = true, bundle = null where id = $6)
             insert into offers (task_id, execution_id, start, head, bundle) values ($1, $2, $3, $4, $5)
             on conflict (task_id) do update set execution_id = $2, start = $3, head = $4, bundle = $5, is_open = false",
            lease.task as _,
            lease.execution.0,
            start.commit.0,
            start.head.0,
            start.bundle,
            imported as _,
        )
        .execute(&mut *tx.db)
        .await?;
        tx.commit().await
    }

    pub(crate) async fn return_claim(&self, lease: &Lease, claim: ClaimId, why: &str) -> Result<()> {
        let mut tx = self.begin().await?;
        tx.lock_leased(lease).await?;
        sqlx::query!(
            "update claims set status = 'RETURNED', why_returned = $2, bundle = null where id = $1",
            claim.0,
            &storable(why),
        )
        .execute(&mut *tx.db)
        .await?;
        tx.commit().await
    }
}
