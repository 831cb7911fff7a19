//! Messages for webhooks, stored with the change that they tell of and sent at least once.

use std::time::Duration;

use serde_json::{Value, json};
use uuid::Uuid;

use super::{Ledger, Result, Topic, executions::LockedExecution, tx::Tx};

#[derive(Clone, Debug)]
pub(crate) struct Letter {
    pub(crate) id: Uuid,
    pub(crate) target: String,
    pub(crate) payload: String,
    /// This one included.
    pub(crate) attempts: i32,
}

impl Tx<'_> {
    /// Does nothing unless the execution's replies go to a channel's webhook.
    pub(super) async fn tell_channel(
        &mut self,
        execution: &LockedExecution,
        kind: &str,
        mut data: Value,
    ) -> Result<()> {
        let Some(to) = &execution.reply_to else { return Ok(()) };
        data["channel"] = json!(to.channel);
        data["conversation"] = json!(to.conversation);
        data["sender"] = json!(to.sender);
        data["execution_id"] = json!(execution.id);
        data["session_id"] = json!(execution.session_id);
        sqlx::query!(
            "insert into outbox (queue, target, payload) values ($1, $2, $3)",
            execution.session_id.0,
            to.channel,
            json!({"type": format!("channel.{kind}"), "data": data}).to_string(),
        )
        .execute(&mut *self.db)
        .await?;
        self.hint(Topic::Jobs);
        Ok(())
    }
}

impl Ledger {
    /// The first of each queue that is due. They are due again after `lease`, unless they are settled.
    pub(crate) async fn take_letters(&self, lease: Duration) -> Result<Vec<Letter>> {
        let letters = sqlx::query_as!(
            Letter,
            "update outbox set attempts = attempts + 1, not_before = now() + make_interval(secs => $1)
             where id = any(array(
                 select id from outbox o
                 where not_before <= now() and not exists (select from outbox where queue = o.queue and number < o.number)
                 order by number limit 32 for update skip locked))
             returning id, target, payload, attempts",
            lease.as_secs_f64(),
        );
        Ok(letters.fetch_all(&self.pool).await?)
    }

    /// Without `again_in`, it is done with.
    pub(crate) async fn settle_letter(&self, id: Uuid, again_in: Option<Duration>) -> Result<()> {
        match again_in.map(|delay| delay.as_secs_f64()) {
            Some(delay) => sqlx::query!(
                "update outbox set not_before = now() + make_interval(secs => $2) where id = $1",
                id,
                delay
            ),
            None => sqlx::query!("delete from outbox where id = $1", id),
        }
        .execute(&self.pool)
        .await?;
        Ok(())
    }
}
