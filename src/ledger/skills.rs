//! Stored skills: anyone who may steer, and any agent, proposes a draft; only a reviewer puts it to use.

use std::collections::BTreeMap;

use sqlx::types::Json;

use super::{
    Caller, Ledger, LedgerError, Result,
    tx::{Subject, Tx},
};
use crate::domain::{
    Actor, Duty, ExecutionId, ExecutionStatus, Happened, NewSkill, Page, Power, ProjectId, Refusal, Skill,
    SkillDetails, SkillId, SkillQuery, SkillStatus, Window, field, ids_from,
};

pub(crate) struct ActiveSkill {
    pub(crate) id: SkillId,
    pub(crate) name: String,
    pub(crate) description: String,
}

impl Ledger {
    pub(crate) async fn add_skill(&self, caller: &Caller, new: &NewSkill) -> Result<SkillDetails> {
        let actor = &caller.actor;
        actor.require(Power::Steer, "propose a skill")?;
        new.validate()?;
        let mut tx = self.begin_as(actor).await?;
        let (project, owner) = tx.owner(actor, new.project.as_deref(), None).await?;
        let id = SkillId::generate();
        let earlier = tx.seen_before(caller, project, id.0).await?;
        if earlier.is_none() {
            tx.draft_skill(id, owner, new).await?;
        }
        tx.commit().await?;
        self.skill(actor, earlier.map_or(id, SkillId)).await
    }

    /// Proposing an id again changes nothing. The id and the text both come from a journalled call, so a worker
    /// that has lost its lease can write only the very row that its successor writes.
    pub(crate) async fn propose_skill(
        &self,
        execution: ExecutionId,
        id: SkillId,
        new: &NewSkill,
    ) -> Result<()> {
        let agent = sqlx::query_scalar!(
            r#"select 'agent:' || s.agent as "name!" from executions e join sessions s on s.id = e.session_id
               where e.id = $1"#,
            execution.0,
        );
        let agent = agent.fetch_one(&self.pool).await?;
        let mut tx = self.begin().await?;
        tx.actor = Some(&agent);
        let execution = tx.lock_execution(execution).await?;
        if execution.status != ExecutionStatus::Running {
            return Err(LedgerError::LeaseLost);
        }
        tx.draft_skill(id, execution.subject(), new).await?;
        tx.commit().await
    }

    /// Puts this version to use, in place of any other of its name. A retired one can come back.
    pub(crate) async fn promote_skill(&self, caller: &Caller, id: SkillId) -> Result<SkillDetails> {
        self.judge_skill(caller, id, SkillStatus::Active).await
    }

    /// Turns a draft down, or takes a skill out of use.
    pub(crate) async fn retire_skill(&self, caller: &Caller, id: SkillId) -> Result<SkillDetails> {
        self.judge_skill(caller, id, SkillStatus::Retired).await
    }

    async fn judge_skill(&self, caller: &Caller, id: SkillId, verdict: SkillStatus) -> Result<SkillDetails> {
        let actor = &caller.actor;
        actor.require(Power::Judge, "promote or retire a skill")?;
        let skill = self.skill(actor, id).await?.skill;
        let mut tx = self.begin_as(actor).await?;
        let (project, owner) = tx.owner(actor, Some(&skill.project), None).await?;
        tx.project_contract(project).await?.unwrap_or_default().entitle(actor, Duty::Review)?;
        if tx.seen_before(caller, project, id.0).await?.is_none() {
            // Any two verdicts on one name have a row in common here, so they take turns.
            sqlx::query!(
                "select id from skills where project_id = $1 and name = $2 order by created_at, id for no key update",
                project.0,
                skill.name,
            )
            .fetch_all(&mut *tx.db)
            .await?;
            let in_use = sqlx::query_scalar!(
                "select id from skills where project_id = $1 and name = $2 and status = 'ACTIVE' and id <> $3",
                project.0,
                skill.name,
                id.0,
            );
            if let Some(other) = in_use.fetch_optional(&mut *tx.db).await?
                && verdict == SkillStatus::Active
            {
                tx.set_skill_status(other, owner, SkillStatus::Retired).await?;
            }
            tx.set_skill_status(id, owner, verdict).await?;
        }
        tx.commit().await?;
        self.skill(actor, id).await
    }

    pub(crate) async fn skill(&self, actor: &Actor, id: SkillId) -> Result<SkillDetails> {
        let query = SkillQuery { prefix: Some(id.to_string()), ..SkillQuery::default() };
        let skill = self.skills(actor, &query).await?.items.pop().ok_or(Refusal::NotFound("skill"))?;
        let (content, files) = self.skill_texts(id).await?;
        Ok(SkillDetails { skill, content, files })
    }

    /// Its `SKILL.md`, and its other files by path.
    pub(crate) async fn skill_texts(&self, id: SkillId) -> Result<(String, BTreeMap<String, String>)> {
        let row = sqlx::query!(
            r#"select content, files as "files: Json<BTreeMap<String, String>>" from skills where id = $1"#,
            id.0
        );
        let row = row.fetch_optional(&self.pool).await?.ok_or(Refusal::NotFound("skill"))?;
        Ok((row.content, row.files.0))
    }

    /// Newest first.
    pub(crate) async fn skills(&self, actor: &Actor, query: &SkillQuery) -> Result<Page<Skill>> {
        field::optional_line("project", query.project.as_deref())?;
        field::optional_line("name", query.name.as_deref())?;
        let ids = ids_from(query.prefix.as_deref())?;
        let window = Window::new(query.limit, query.cursor.as_deref())?;
        let (before_at, before_id) = window.before();
        let skills = sqlx::query_as!(
            Skill,
            r#"select s.id, (select name from projects where id = s.project_id) as "project!", s.name, s.description,
                      s.status, s.proposed_by, s.execution_id, s.created_at, s.judged_by, s.judged_at
               from skills s
               where s.id between $1 and $2 and ($3::uuid is null or s.project_id = $3)
                 and ($4::text is null or s.project_id = (select id from projects where name = $4))
                 and ($5::text is null or s.name = $5) and ($6::text is null or s.status = $6)
                 and (s.created_at, s.id) < ($7, $8)
               order by s.created_at desc, s.id desc limit $9"#,
            ids.start(),
            ids.end(),
            actor.project as _,
            query.project,
            query.name,
            query.status as _,
            before_at,
            before_id,
            window.rows(),
        );
        let skills = skills.fetch_all(&mut *self.filtered_read().await?).await?;
        Ok(window.page(skills, |skill| (skill.created_at, skill.id.0)))
    }

    /// What the project's agents are offered.
    pub(crate) async fn active_skills(&self, project: ProjectId) -> Result<Vec<ActiveSkill>> {
        let skills = sqlx::query_as!(
            ActiveSkill,
            "select id, name, description from skills where project_id = $1 and status = 'ACTIVE'",
            project.0,
        );
        Ok(skills.fetch_all(&self.pool).await?)
    }
}

impl Tx<'_> {
    async fn draft_skill(&mut self, id: SkillId, owner: Subject, new: &NewSkill) -> Result<()> {
        let skill = new.validate()?;
        let inserted = sqlx::query!(
            "insert into skills (id, project_id, name, description, status, content, files, proposed_by, execution_id)
             values ($1, $2, $3, $4, 'DRAFT', $5, $6, $7, $8) on conflict do nothing",
            id.0,
            owner.project as _,
            skill.name,
            skill.description,
            new.content,
            Json(&new.files) as _,
            self.actor_or_daemon(),
            owner.execution as _,
        );
        if inserted.execute(&mut *self.db).await?.rows_affected() == 1 {
            self.emit(
                owner,
                Happened::SkillChanged { skill_id: id, name: skill.name, status: SkillStatus::Draft },
            );
        }
        Ok(())
    }

    async fn set_skill_status(&mut self, id: SkillId, owner: Subject, status: SkillStatus) -> Result<()> {
        let changed = sqlx::query_scalar!(
            "update skills set status = $2, judged_by = $3, judged_at = now() where id = $1 and status <> $2
             returning name",
            id.0,
            status as _,
            self.actor_or_daemon(),
        );
        if let Some(name) = changed.fetch_optional(&mut *self.db).await? {
            self.emit(owner, Happened::SkillChanged { skill_id: id, name, status });
        }
        Ok(())
    }
}
