//! Projects and their contracts.

use super::{
    Ledger, Result, Topic,
    tx::{Subject, Tx},
};
use crate::domain::{
    Actor, Contract, DEFAULT_PROJECT, Happened, Page, Power, Project, ProjectId, ProjectSettings, Refusal,
    Repo, Window, field,
};

pub(super) struct ProjectRow {
    pub(super) id: ProjectId,
    pub(super) repo: Option<Repo>,
    pub(super) contract: Option<Contract>,
}

impl Tx<'_> {
    pub(super) async fn project_contract(&mut self, id: ProjectId) -> Result<Option<Contract>> {
        Ok(sqlx::query_scalar!("select contract from projects where id = $1", id.0)
            .fetch_one(&mut *self.db)
            .await?)
    }

    /// The one project that a new token or notifier is limited to. An admin of one project can name no other.
    pub(super) async fn confinement(
        &mut self,
        actor: &Actor,
        name: Option<&str>,
    ) -> Result<Option<ProjectId>> {
        if name.is_none() && actor.project.is_none() {
            return Ok(None);
        }
        Ok(Some(self.project(actor, name).await?.id))
    }

    /// The project that a request means, made if this is its first use.
    pub(super) async fn project(&mut self, actor: &Actor, name: Option<&str>) -> Result<ProjectRow> {
        if let Some(own) = actor.project {
            let row = sqlx::query_as!(
                ProjectRow,
                "select id, repo, contract from projects where id = $1 and name = coalesce($2, name)",
                own.0,
                name,
            );
            return Ok(row.fetch_optional(&mut *self.db).await?.ok_or(Refusal::NotFound("project"))?);
        }
        let name = name.unwrap_or(DEFAULT_PROJECT);
        loop {
            let row =
                sqlx::query_as!(ProjectRow, "select id, repo, contract from projects where name = $1", name);
            if let Some(row) = row.fetch_optional(&mut *self.db).await? {
                return Ok(row);
            }
            let id = ProjectId::generate();
            sqlx::query!(
                "insert into projects (id, name) values ($1, $2) on conflict do nothing",
                id.0,
                name
            )
            .execute(&mut *self.db)
            .await?;
        }
    }
}

impl Ledger {
    /// Tasks that are already filed keep the contract that they were filed under.
    pub(crate) async fn set_project(
        &self,
        actor: &Actor,
        name: &str,
        settings: &ProjectSettings,
    ) -> Result<Project> {
        actor.require(Power::Administer, "change a project")?;
        field::line("name", name)?;
        settings.validate()?;
        let mut tx = self.begin_as(actor).await?;
        let id = tx.project(actor, Some(name)).await?.id;
        let project = sqlx::query_as!(
            Project,
            "update projects set repo = $2, contract = $3, concurrency = $4 where id = $1
             returning name, repo, contract, concurrency, created_at",
            id.0,
            settings.repo as _,
            settings.contract as _,
            settings.concurrency,
        );
        let project = project.fetch_one(&mut *tx.db).await?;
        tx.emit(Subject { project: Some(id), ..Subject::default() }, Happened::ProjectChanged);
        tx.hint(Topic::Work);
        tx.commit().await?;
        self.release_funded(id).await?;
        Ok(project)
    }

    pub(crate) async fn project(&self, actor: &Actor, name: &str) -> Result<Project> {
        field::line("name", name)?;
        let project = sqlx::query_as!(
            Project,
            "select name, repo, contract, concurrency, created_at from projects where name = $1 and id = coalesce($2, id)",
            name,
            actor.project as _,
        );
        Ok(project.fetch_optional(&self.pool).await?.ok_or(Refusal::NotFound("project"))?)
    }

    pub(crate) async fn projects(&self, actor: &Actor, window: Window) -> Result<Page<Project>> {
        let (at, id) = window.after();
        let rows = sqlx::query!(
            "select id, name, repo, contract, concurrency, created_at from projects
             where id = coalesce($1, id) and (created_at, id) > ($2, $3) order by created_at, id limit $4",
            actor.project as _,
            at,
            id,
            window.rows(),
        );
        let page = window.page(rows.fetch_all(&self.pool).await?, |row| (row.created_at, row.id.0));
        Ok(page.map(|row| Project {
            name: row.name,
            repo: row.repo,
            contract: row.contract,
            concurrency: row.concurrency,
            created_at: row.created_at,
        }))
    }
}
