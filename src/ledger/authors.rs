//! Who makes a fact, a decision or a piece of evidence, and whose record it becomes.

use super::{
    Lease, Ledger, LedgerError, Result,
    tx::{Subject, Tx},
};
use crate::domain::{Actor, ProjectId, Refusal, SessionId, TaskId};

/// The agent that holds a lease, as the ledger has it now.
#[derive(Clone, Debug)]
pub(crate) struct Holder {
    /// It is named `agent:NAME`, and sees its own project only.
    pub(crate) actor: Actor,
    /// An execution can come by a task in mid-slice, so this may be newer than the lease's.
    pub(crate) task: Option<TaskId>,
    pub(crate) session: SessionId,
}

impl Ledger {
    /// This takes no lock, so a write must still pass `lock_leased`.
    pub(crate) async fn holder(&self, lease: &Lease) -> Result<Holder> {
        let row = sqlx::query!(
            "select task_id from executions where id = $1 and fence = $2 and status = 'RUNNING'",
            lease.execution.0,
            lease.fence,
        );
        let row = row.fetch_optional(&self.pool).await?.ok_or(LedgerError::LeaseLost)?;

        Ok(Holder { actor: lease.actor(), task: row.task_id, session: lease.session })
    }
}

impl Tx<'_> {
    /// Where a person's record goes: to the task that the request names, or else to its project.
    pub(super) async fn owner(
        &mut self,
        actor: &Actor,
        project: Option<&str>,
        task: Option<TaskId>,
    ) -> Result<(ProjectId, Subject)> {
        let project = match task {
            None => self.project(actor, project).await?.id,
            Some(task) => {
                let found = sqlx::query_scalar!(
                    "select p.id from tasks t join projects p on p.id = t.project_id
                     where t.id = $1 and p.name = coalesce($2, p.name)",
                    task.0,
                    project,
                );
                found.fetch_optional(&mut *self.db).await?.ok_or(Refusal::NotFound("task"))?
            }
        };
        actor.sees(project, "task")?;
        Ok((project, Subject { project: Some(project), task, execution: None }))
    }
}
