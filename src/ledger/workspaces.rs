//! What is durable of a workspace: the commit that it began at, and its snapshots.

use std::time::Duration;

use super::{Lease, Ledger, Result, tx::Tx};
use crate::domain::{Commit, HostId, SessionId, WorkspaceId};

/// Far below Postgres's limit of 1 GB for a value, and small enough to keep a server's memory flat.
const PIECE_BYTES: usize = 8 << 20;

#[derive(Clone, Debug)]
pub(crate) struct WorkspaceState {
    pub(crate) base: Commit,
    /// The snapshot that matches the journal.
    pub(crate) head: Commit,
    /// The host that last had the files.
    pub(crate) host: HostId,
}

/// The git objects that `commit` has and `parent` lacks.
#[derive(Debug)]
pub(crate) struct StoredPack {
    pub(crate) commit: Commit,
    pub(crate) parent: Commit,
    pub(crate) bytes: Vec<u8>,
}

impl Tx<'_> {
    pub(super) async fn store_pack(&mut self, workspace: WorkspaceId, pack: &StoredPack) -> Result<()> {
        for (piece, bytes) in (0..).zip(pack.bytes.chunks(PIECE_BYTES)) {
            let inserted = sqlx::query!(
                "insert into packs (workspace_id, commit, piece, parent, bytes) values ($1, $2, $3, $4, $5)
                 on conflict do nothing",
                workspace.0,
                pack.commit.0,
                piece,
                pack.parent.0,
                bytes,
            );
            // The commit is stored already, perhaps packed differently, so no piece may be added to it.
            if inserted.execute(&mut *self.db).await?.rows_affected() == 0 {
                return self.take_over_pack(workspace, &pack.commit).await;
            }
        }
        Ok(())
    }

    /// Its first owner may be one whose packs retention is deleting.
    async fn take_over_pack(&mut self, workspace: WorkspaceId, commit: &Commit) -> Result<()> {
        let taken =
            sqlx::query!("update packs set workspace_id = $1 where commit = $2", workspace.0, commit.0);
        if taken.execute(&mut *self.db).await?.rows_affected() == 0 {
            return Err(super::LedgerError::Unavailable("the snapshot was removed just now".to_owned()));
        }
        Ok(())
    }

    pub(super) async fn move_head(
        &mut self,
        workspace: WorkspaceId,
        head: &Commit,
        base: &Commit,
    ) -> Result<()> {
        sqlx::query!("update workspaces set head = $2, base = $3 where id = $1", workspace.0, head.0, base.0)
            .execute(&mut *self.db)
            .await?;
        Ok(())
    }

    /// Gives session `to` the files that `from` has now, or had at a snapshot (a head and its base; none
    /// for the very start). Packs are shared, so this copies one row.
    pub(super) async fn copy_workspace(
        &mut self,
        from: SessionId,
        to: SessionId,
        at: Option<Option<&(Commit, Commit)>>,
    ) -> Result<Option<WorkspaceState>> {
        let copy = sqlx::query_as!(
            WorkspaceState,
            "insert into workspaces (id, origin, base, head, host_id)
             select (select workspace_id from sessions where id = $2), origin,
                    case when $3 then coalesce($5, origin) else base end, case when $3 then coalesce($4, origin) else head end, host_id
             from workspaces where id = (select workspace_id from sessions where id = $1)
             returning base, head, host_id as host",
            from.0,
            to.0,
            at.is_some(),
            at.flatten().map(|(head, _)| &head.0) as _,
            at.flatten().map(|(_, base)| &base.0) as _,
        );
        Ok(copy.fetch_optional(&mut *self.db).await?)
    }

    /// Starts a child's workspace from its parent's snapshot.
    pub(super) async fn branch_workspace(
        &mut self,
        child: SessionId,
        snapshot: &Commit,
        host: HostId,
    ) -> Result<()> {
        sqlx::query!(
            "insert into workspaces (id, origin, base, head, host_id) select workspace_id, $2, $2, $2, $3 from sessions where id = $1",
            child.0,
            snapshot.0,
            host.0,
        )
        .execute(&mut *self.db)
        .await?;
        Ok(())
    }
}

impl Ledger {
    /// Records that the lease's host has the files now. `base` counts only the first time.
    pub(crate) async fn hold_workspace(&self, lease: &Lease, base: &Commit) -> Result<WorkspaceState> {
        let mut tx = self.begin().await?;
        tx.lock_leased(lease).await?;
        let state = sqlx::query_as!(
            WorkspaceState,
            "with noted as (update executions set host_id = $3 where id = $4)
             insert into workspaces (id, origin, base, head, host_id) values ($1, $2, $2, $2, $3)
             on conflict (id) do update set host_id = $3
             returning base, head, host_id as host",
            lease.workspace.0,
            base.0,
            lease.host.0,
            lease.execution.0,
        );
        let state = state.fetch_one(&mut *tx.db).await?;
        tx.commit().await?;
        Ok(state)
    }

    pub(crate) async fn pack(&self, commit: &Commit) -> Result<Option<StoredPack>> {
        let pieces =
            sqlx::query!("select parent, bytes from packs where commit = $1 order by piece", commit.0,);
        let mut pieces = pieces.fetch_all(&self.pool).await?.into_iter();
        Ok(pieces.next().map(|mut first| {
            pieces.for_each(|piece| first.bytes.extend(piece.bytes));
            StoredPack { commit: commit.clone(), parent: first.parent, bytes: first.bytes }
        }))
    }

    /// Those of `held` whose files `host` need not keep: they can be restored if they are wanted again.
    pub(crate) async fn spare_workspaces(
        &self,
        host: HostId,
        held: &[WorkspaceId],
        idle_for: Duration,
    ) -> Result<Vec<WorkspaceId>> {
        let spare = sqlx::query_scalar!(
            r#"select w.id
               from workspaces w
               where w.id = any($2) and (w.host_id <> $1 or not exists (
                   select from sessions s
                   left join tasks t on t.session_id = s.id
                   left join executions e on e.session_id = s.id
                   where s.workspace_id = w.id and (
                       t.status not in ('DONE', 'CANCELLED')
                       or e.status in ('READY', 'RUNNING', 'WAITING')
                       or e.task_id is null and e.ended_at > now() - make_interval(secs => $3))))"#,
            host.0,
            held as _,
            idle_for.as_secs_f64(),
        );
        Ok(spare.fetch_all(&self.pool).await?)
    }
}
