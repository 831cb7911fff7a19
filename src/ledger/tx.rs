//! One verb's transaction, with the events and wake-ups that go out if it commits.

use sha2::{Digest, Sha256};
use sqlx::{AssertSqlSafe, Postgres, Transaction};
use uuid::Uuid;

use super::{Hints, Ledger, Live, Result, Topic, codec::to_json, pools::Pool};
use crate::domain::{Actor, ExecutionId, Happened, ProjectId, Refusal, SessionId, TaskId, field, id_of};

/// Who asks for a change, and how to recognise the request if it comes again.
#[derive(Clone, Debug)]
pub(crate) struct Caller {
    pub(crate) actor: Actor,
    pub(crate) key: Option<IdempotencyKey>,
}

impl Caller {
    /// Of an HTTP request, with its `Idempotency-Key` if it has one.
    pub(crate) fn of_request(
        actor: Actor,
        key: Option<&[u8]>,
        path: &str,
        body: &[u8],
    ) -> Result<Self, Refusal> {
        let key = key.map(|key| IdempotencyKey {
            key: String::from_utf8_lossy(key).into_owned(),
            fingerprint: Sha256::new()
                .chain_update(format!("{}\n{path}\n", actor.name))
                .chain_update(body)
                .finalize()
                .to_vec(),
        });
        field::optional_line("Idempotency-Key", key.as_ref().map(|key| key.key.as_str()))?;
        Ok(Self { actor, key })
    }

    /// An id for what the request makes. The same request under the same key gets the same one.
    pub(crate) fn request_id(&self) -> Uuid {
        self.key
            .as_ref()
            .map_or_else(Uuid::new_v4, |sent| id_of([&sent.fingerprint, sent.key.as_bytes()].concat()))
    }
}

#[derive(Clone, Debug)]
pub(crate) struct IdempotencyKey {
    pub(super) key: String,
    /// A hash of all else in the request.
    pub(super) fingerprint: Vec<u8>,
}

/// What an event is about.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Subject {
    pub(super) project: Option<ProjectId>,
    pub(super) task: Option<TaskId>,
    pub(super) execution: Option<ExecutionId>,
}

pub(super) struct Tx<'a> {
    pub(super) db: Transaction<'static, Postgres>,
    hints: &'a Hints,
    /// None when the daemon acts by itself.
    pub(super) actor: Option<&'a str>,
    events: Vec<(Subject, Happened)>,
    topics: Vec<Topic>,
    sessions: Vec<SessionId>,
}

impl Ledger {
    pub(super) async fn begin(&self) -> Result<Tx<'_>> {
        let db = self.pool.begin_with(AssertSqlSafe(self.begin.clone())).await?;
        Ok(Tx::new(db, &self.hints))
    }

    /// One view of the database, for queries with optional filters. Which index is right depends on
    /// which filters are given, so no plan is kept.
    pub(super) async fn filtered_read(&self) -> Result<Transaction<'static, Postgres>> {
        let begin =
            "begin isolation level repeatable read read only; set local plan_cache_mode = force_custom_plan";
        Ok(self.pool.begin_with(begin).await?)
    }

    pub(super) async fn begin_as<'a>(&'a self, actor: &'a Actor) -> Result<Tx<'a>> {
        Ok(Tx { actor: Some(&actor.name), ..self.begin().await? })
    }
}

impl Pool {
    pub(super) async fn begin(&self) -> Result<Tx<'_>> {
        Ok(Tx::new(self.connections.begin_with(AssertSqlSafe(self.begin.clone())).await?, &self.hints))
    }
}

impl<'a> Tx<'a> {
    fn new(db: Transaction<'static, Postgres>, hints: &'a Hints) -> Self {
        Self { db, hints, actor: None, events: Vec::new(), topics: Vec::new(), sessions: Vec::new() }
    }

    pub(super) fn actor_or_daemon(&self) -> String {
        self.actor.unwrap_or("longhaul").to_owned()
    }

    pub(super) fn emit(&mut self, subject: Subject, happened: Happened) {
        self.events.push((subject, happened));
    }

    pub(super) fn hint(&mut self, topic: Topic) {
        self.topics.push(topic);
    }

    pub(super) fn hint_journal(&mut self, session: SessionId) {
        self.sessions.push(session);
    }

    /// Ties the caller's key to `entity`. If the same request came before, returns what that one made
    /// or changed instead; a twin that is still in flight is waited for.
    pub(super) async fn seen_before(
        &mut self,
        caller: &Caller,
        project: ProjectId,
        entity: Uuid,
    ) -> Result<Option<Uuid>> {
        let Some(IdempotencyKey { key, fingerprint }) = &caller.key else { return Ok(None) };
        let inserted = sqlx::query!(
            "insert into idempotency_keys (project_id, key, fingerprint, entity_id) values ($1, $2, $3, $4)
             on conflict do nothing",
            project.0,
            key,
            fingerprint,
            entity,
        );
        if inserted.execute(&mut *self.db).await?.rows_affected() == 1 {
            return Ok(None);
        }
        let earlier = sqlx::query!(
            "select fingerprint, entity_id from idempotency_keys where project_id = $1 and key = $2",
            project.0,
            key,
        );
        let expired = || super::LedgerError::Unavailable("the Idempotency-Key expired just now".to_owned());
        let earlier = earlier.fetch_optional(&mut *self.db).await?.ok_or_else(expired)?;
        if earlier.fingerprint != *fingerprint {
            let message = "This Idempotency-Key was already used for a different request.".to_owned();
            return Err(Refusal::Conflict { code: "idempotency_key_reused", message }.into());
        }
        Ok(Some(earlier.entity_id))
    }

    pub(super) async fn commit(mut self) -> Result<()> {
        let events = std::mem::take(&mut self.events);
        if !events.is_empty() {
            let ids = |pick: fn(&Subject) -> Option<Uuid>| -> Vec<_> {
                events.iter().map(|(subject, _)| pick(subject)).collect()
            };
            let happened: Vec<_> = events.iter().map(|(_, happened)| to_json(happened)).collect();
            // Asked here, it costs a daemon without notifiers no round trip.
            let has_notifiers = sqlx::query_scalar!(
                r#"with written as (
                       insert into unnumbered_events (project_id, task_id, execution_id, actor, happened)
                       select project, task, execution, $5, happened::json
                       from unnest($1::uuid[], $2::uuid[], $3::uuid[], $4::text[]) as e (project, task, execution, happened))
                   select exists (select from notifiers) as "has_notifiers!""#,
                ids(|subject| subject.project.map(|id| id.0)) as _,
                ids(|subject| subject.task.map(|id| id.0)) as _,
                ids(|subject| subject.execution.map(|id| id.0)) as _,
                &happened,
                self.actor,
            )
            .fetch_one(&mut *self.db)
            .await?;
            if has_notifiers {
                for (subject, happened) in &events {
                    self.notify(*subject, happened).await?;
                }
            }
            self.topics.push(Topic::Unnumbered);
        }
        self.db.commit().await?;
        events.iter().for_each(|(subject, happened)| super::telemetry::observe(*subject, happened));
        let hints = self.hints;
        self.topics.into_iter().for_each(|topic| hints.announce(topic));
        self.sessions.into_iter().for_each(|session| hints.publish(session, || Live::Appended));
        Ok(())
    }
}
