//! Messages for webhooks, stored with the change that they tell of and sent at least once.

use std::time::Duration;

use secrecy::SecretString;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{Ledger, Result, Topic, executions::LockedExecution, tx::Tx};
use crate::domain::{NoticeFormat, NotifierId};

#[derive(Clone, Debug, strum::Display)]
pub(crate) enum Addressee {
    /// By its name in the settings.
    #[strum(to_string = "channel {0}")]
    Channel(String),
    #[strum(to_string = "notifier {id}")]
    Notifier { id: NotifierId, format: NoticeFormat, url: SecretString, secret: SecretString },
    /// A notifier that an admin has removed since.
    Removed,
}

#[derive(Clone, Debug)]
pub(crate) struct Letter {
    pub(crate) id: Uuid,
    pub(crate) to: Addressee,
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
        self.hint(Topic::Outbox);
        Ok(())
    }
}

impl Ledger {
    pub(crate) async fn has_letters(&self) -> Result<bool> {
        Ok(sqlx::query!("select from outbox limit 1").fetch_optional(&self.pool).await?.is_some())
    }

    /// The first of each queue that is due. They are due again after `lease`, unless they are settled.
    pub(crate) async fn take_letters(&self, limit: usize, lease: Duration) -> Result<Vec<Letter>> {
        let rows = sqlx::query!(
            r#"with taken as (
                   update outbox set attempts = attempts + 1, not_before = now() + make_interval(secs => $1)
                   where id = any(array(
                       select id from outbox o
                       where not_before <= now() and not exists (select from outbox where queue = o.queue and number < o.number)
                       order by attempts, number limit $2 for update skip locked))
                   returning id, target, notifier_id, payload, attempts)
               select t.id as "id!", t.target, t.payload as "payload!", t.attempts as "attempts!", n.id as "notifier?: NotifierId",
                      n.format as "format?: NoticeFormat", n.url as "url?", n.secret as "secret?"
               from taken t left join notifiers n on n.id = t.notifier_id"#,
            lease.as_secs_f64(),
            i64::try_from(limit).unwrap_or(i64::MAX),
        );
        let letters = rows.fetch_all(&self.pool).await?.into_iter().map(|row| {
            let to = match (row.target, row.notifier, row.format, row.url, row.secret) {
                (Some(channel), ..) => Addressee::Channel(channel),
                (_, Some(id), Some(format), Some(url), Some(secret)) => {
                    Addressee::Notifier { id, format, url: url.into(), secret: secret.into() }
                }
                _ => Addressee::Removed,
            };
            Letter { id: row.id, to, payload: row.payload, attempts: row.attempts }
        });
        Ok(letters.collect())
    }

    /// Without `again_in`, it is done with.
    pub(crate) async fn settle_letter(
        &self,
        id: Uuid,
        failure: Option<&str>,
        again_in: Option<Duration>,
    ) -> Result<()> {
        sqlx::query!(
            "with dropped as (delete from outbox where id = $1 and $3::float8 is null),
                  put_off as (update outbox set not_before = now() + make_interval(secs => $3) where id = $1 and $3 is not null)
             update notifiers set failure = $2, last_sent_at = case when $2::text is null then now() else last_sent_at end
             where id = (select notifier_id from outbox where id = $1)",
            id,
            failure,
            again_in.map(|delay| delay.as_secs_f64()),
        )
        .execute(&self.pool)
        .await?;
        Ok(())
    }
}
