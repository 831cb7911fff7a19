//! Sessions: which agent talks, for whom, and on which files.

use super::{Result, tx::Tx};
use crate::domain::{ProjectId, Repo, SessionId, WorkspaceId};

pub(super) struct NewSession<'a> {
    pub(super) project: ProjectId,
    pub(super) agent: &'a str,
    pub(super) model: Option<&'a str>,
    pub(super) user: &'a str,
    pub(super) repo: Option<&'a Repo>,
}

impl Tx<'_> {
    pub(super) async fn create_session(&mut self, new: NewSession<'_>) -> Result<SessionId> {
        let id = SessionId::generate();
        sqlx::query!(
            "insert into sessions (id, project_id, agent, model, user_name, repo, workspace_id)
             values ($1, $2, $3, $4, $5, $6, $7)",
            id.0,
            new.project.0,
            new.agent,
            new.model,
            new.user,
            new.repo as _,
            WorkspaceId::generate().0,
        )
        .execute(&mut *self.db)
        .await?;
        Ok(id)
    }

    /// Held by whoever adds an execution to the session or ends one, so that its queue stays in order.
    pub(super) async fn lock_session(&mut self, id: SessionId) -> Result<()> {
        sqlx::query!("select from sessions where id = $1 for no key update", id.0)
            .execute(&mut *self.db)
            .await?;
        Ok(())
    }
}
