//! What was observed, and by whom.

use sha2::{Digest, Sha256};
use sqlx::types::Json;

use super::{
    Caller, Lease, Ledger, Result,
    codec::storable,
    tx::{Subject, Tx},
};
use crate::domain::{
    Actor, AttachedFile, Attachment, Evidence, EvidenceDetails, EvidenceId, EvidenceQuery, ExecutionId,
    Happened, Observation, Page, Power, Producer, Refusal, TaskId, Testimony, Window, field, ids_from,
};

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
            "insert into evidence (id, project_id, task_id, execution_id, producer, summary, content, sha256, recorded_by)
             select $1, e.project_id, e.task_id, e.id, $3, $4, $5, $6,
                    case when $3 = 'agent' then 'agent:' || s.agent else $7 end
             from executions e join sessions s on s.id = e.session_id where e.id = $2
             on conflict do nothing",
            new.id.0,
            new.execution.0,
            new.producer as _,
            &storable(new.summary),
            new.content,
            hex::encode(Sha256::digest(new.content)),
            self.actor_or_daemon(),
        )
        .execute(&mut *self.db)
        .await?;
        Ok(new.id)
    }

    /// What a submission cites: the id of evidence that an agent or a person recorded for its task, or else a
    /// claim in words. An earlier check's result cannot be cited, as it was about another commit.
    pub(super) async fn cite(
        &mut self,
        task: TaskId,
        execution: ExecutionId,
        item: &str,
    ) -> Result<EvidenceId> {
        let recorded = sqlx::query_scalar!(
            "select v.id from evidence v left join executions e on e.id = v.execution_id
             where v.id = $1 and coalesce(v.task_id, e.task_id) = $2 and v.producer in ('agent', 'person')",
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

    /// Stores an observation with its files, unless its id is taken, and says whether it did.
    async fn add_observation(
        &mut self,
        owner: Subject,
        id: EvidenceId,
        producer: Producer,
        observation: &Observation,
    ) -> Result<bool> {
        let inserted = sqlx::query!(
            "insert into evidence (id, project_id, task_id, execution_id, producer, summary, content, sha256, recorded_by)
             values ($1, $2, $3, $4, $5, $6, $7, encode(sha256($7), 'hex'), $8) on conflict do nothing",
            id.0,
            owner.project as _,
            owner.task as _,
            owner.execution as _,
            producer as _,
            observation.summary,
            observation.content,
            self.actor_or_daemon(),
        );
        if inserted.execute(&mut *self.db).await?.rows_affected() == 0 {
            return Ok(false);
        }
        for (number, file) in (1..).zip(observation.files()) {
            sqlx::query!(
                "insert into attachments (evidence_id, number, name, content) values ($1, $2, $3, $4)",
                id.0,
                number,
                file.name,
                file.content,
            )
            .execute(&mut *self.db)
            .await?;
        }
        Ok(true)
    }
}

impl Ledger {
    /// Whatever an agent records is its claim. Recording an id again changes nothing.
    pub(crate) async fn record_agent_evidence(
        &self,
        lease: &Lease,
        id: EvidenceId,
        observation: &Observation,
    ) -> Result<EvidenceDetails> {
        let holder = self.holder(lease).await?;
        let mut tx = self.begin_as(&holder.actor).await?;
        // The upload comes before the fence, so that the execution's row is not locked for its length.
        let owner =
            Subject { project: Some(lease.project), task: holder.task, execution: Some(lease.execution) };
        let is_new = tx.add_observation(owner, id, Producer::Agent, observation).await?;
        let execution = tx.lock_leased(lease).await?;
        if is_new {
            tx.emit(execution.subject(), Happened::EvidenceRecorded { evidence_id: id });
        }
        tx.commit().await?;
        self.evidence(&holder.actor, id).await
    }

    /// Whatever comes with a token is a person's word, and counts for no gate.
    pub(crate) async fn record_evidence(&self, caller: &Caller, new: &Testimony) -> Result<EvidenceDetails> {
        let actor = &caller.actor;
        actor.require(Power::Steer, "record evidence")?;
        let observation = new.observation()?;
        let mut tx = self.begin_as(actor).await?;
        let (project, owner) = tx.owner(actor, new.project.as_deref(), new.task_id).await?;
        let id = EvidenceId::generate();
        if let Some(earlier) = tx.seen_before(caller, project, id.0).await? {
            drop(tx);
            return self.evidence(actor, EvidenceId(earlier)).await;
        }
        tx.add_observation(owner, id, Producer::Person, &observation).await?;
        tx.emit(owner, Happened::EvidenceRecorded { evidence_id: id });
        tx.commit().await?;
        self.evidence(actor, id).await
    }

    pub(crate) async fn evidence(&self, actor: &Actor, id: EvidenceId) -> Result<EvidenceDetails> {
        let query = EvidenceQuery { prefix: Some(id.to_string()), ..EvidenceQuery::default() };
        Ok(self.list_evidence(actor, &query).await?.items.pop().ok_or(Refusal::NotFound("evidence"))?)
    }

    /// Newest first.
    pub(crate) async fn list_evidence(
        &self,
        actor: &Actor,
        query: &EvidenceQuery,
    ) -> Result<Page<EvidenceDetails>> {
        field::optional_line("project", query.project.as_deref())?;
        let ids = ids_from(query.prefix.as_deref())?;
        let window = Window::new(query.limit, query.cursor.as_deref())?;
        let (before_at, before_id) = window.before();
        let rows = sqlx::query!(
            r#"select v.id, (select name from projects where id = v.project_id) as "project!",
                      coalesce(v.task_id, (select task_id from executions where id = v.execution_id)) as "task_id: TaskId",
                      v.execution_id, v.producer, v.summary, v.sha256, v.recorded_by, v.created_at,
                      length(v.content) as "bytes!", substring(v.content for 400) as "excerpt!",
                      array(select json_build_object('number', number, 'name', name, 'bytes', length(a.content), 'sha256', a.sha256)
                            from attachments a where evidence_id = v.id order by number)::jsonb[]
                          as "attachments!: Vec<Json<Attachment>>"
               from evidence v
               where v.id between $1 and $2 and ($3::uuid is null or v.project_id = $3)
                 and ($4::text is null or v.project_id = (select id from projects where name = $4))
                 and ($5::uuid is null or v.task_id = $5
                      or v.execution_id = any(array(select id from executions where task_id = $5)))
                 and ($6::uuid is null or v.execution_id = any(array(select id from executions where session_id = $6)))
                 and ($7::text is null or v.producer = $7) and (v.created_at, v.id) < ($8, $9)
               order by v.created_at desc, v.id desc limit $10"#,
            ids.start(),
            ids.end(),
            actor.project as _,
            query.project,
            query.task as _,
            query.session as _,
            query.producer as _,
            before_at,
            before_id,
            window.rows(),
        );
        let rows = rows.fetch_all(&mut *self.filtered_read().await?).await?;
        Ok(window.page(rows, |row| (row.created_at, row.id.0)).map(|row| EvidenceDetails {
            evidence: Evidence {
                id: row.id,
                producer: row.producer,
                summary: row.summary,
                sha256: row.sha256,
                created_at: row.created_at,
            },
            project: row.project,
            task_id: row.task_id,
            execution_id: row.execution_id,
            recorded_by: row.recorded_by,
            bytes: row.bytes,
            excerpt: String::from_utf8_lossy(&row.excerpt).into_owned(),
            attachments: row.attachments.into_iter().map(|attachment| attachment.0).collect(),
        }))
    }

    pub(crate) async fn evidence_content(&self, actor: &Actor, id: EvidenceId) -> Result<Vec<u8>> {
        let evidence = sqlx::query!("select project_id, content from evidence where id = $1", id.0);
        let evidence = evidence.fetch_optional(&self.pool).await?.ok_or(Refusal::NotFound("evidence"))?;
        actor.sees(evidence.project_id, "evidence")?;
        Ok(evidence.content)
    }

    pub(crate) async fn attachment(
        &self,
        actor: &Actor,
        id: EvidenceId,
        number: i32,
    ) -> Result<AttachedFile> {
        let file = sqlx::query_as!(
            AttachedFile,
            "select a.name, a.content from attachments a join evidence v on v.id = a.evidence_id
             where v.id = $1 and a.number = $2 and v.project_id = coalesce($3, v.project_id)",
            id.0,
            number,
            actor.project as _,
        );
        Ok(file.fetch_optional(&self.pool).await?.ok_or(Refusal::NotFound("attachment"))?)
    }
}
