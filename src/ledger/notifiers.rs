//! The places that admins want notifications sent to.

use std::ops::RangeInclusive;

use base64::prelude::{BASE64_STANDARD, Engine};
use url::Url;
use uuid::Uuid;

use super::{Caller, Ledger, Result};
use crate::domain::{
    Actor, AddedNotifier, NewNotifier, NoticeFormat, Notifier, NotifierId, Page, Power, Refusal, Window,
};

impl Ledger {
    /// An admin of one project adds notifiers for that project only.
    pub(crate) async fn add_notifier(&self, caller: &Caller, new: &NewNotifier) -> Result<AddedNotifier> {
        let actor = &caller.actor;
        actor.require(Power::Administer, "add a notifier")?;
        new.validate()?;
        let mut tx = self.begin_as(actor).await?;
        let project = tx.confinement(actor, new.project.as_deref()).await?;
        let fresh = NotifierId::generate().0;
        let id = tx.seen_before(caller, project.unwrap_or_default(), fresh).await?.unwrap_or(fresh);
        if id == fresh {
            let key = [Uuid::new_v4().into_bytes(), Uuid::new_v4().into_bytes()].concat();
            sqlx::query!(
                "insert into notifiers (id, project_id, format, url, secret, created_by) values ($1, $2, $3, $4, $5, $6)",
                id,
                project as _,
                new.format.unwrap_or(NoticeFormat::Webhook) as _,
                new.url,
                format!("whsec_{}", BASE64_STANDARD.encode(key)),
                actor.name,
            )
            .execute(&mut *tx.db)
            .await?;
        }
        tx.commit().await?;
        let found = self.find_notifiers(actor, id..=id, Window::new(None, None)?).await?;
        Ok(found.into_iter().next().ok_or(Refusal::NotFound("notifier"))?)
    }

    /// Oldest first.
    pub(crate) async fn notifiers(&self, actor: &Actor, window: Window) -> Result<Page<Notifier>> {
        actor.require(Power::Administer, "list notifiers")?;
        let found = self.find_notifiers(actor, Uuid::nil()..=Uuid::max(), window).await?;
        Ok(window.page(found, |it| (it.details.created_at, it.details.id.0)).map(|it| it.details))
    }

    /// What it has yet to take is dropped when its turn comes.
    pub(crate) async fn remove_notifier(&self, actor: &Actor, id: NotifierId) -> Result<()> {
        actor.require(Power::Administer, "remove a notifier")?;
        let removed = sqlx::query!(
            "delete from notifiers where id = $1 and ($2::uuid is null or project_id = $2)",
            id.0,
            actor.project as _,
        );
        match removed.execute(&self.pool).await?.rows_affected() {
            0 => Err(Refusal::NotFound("notifier").into()),
            _ => Ok(()),
        }
    }

    async fn find_notifiers(
        &self,
        actor: &Actor,
        ids: RangeInclusive<Uuid>,
        window: Window,
    ) -> Result<Vec<AddedNotifier>> {
        let (at, id) = window.after();
        let rows = sqlx::query!(
            r#"select n.id, format, url, secret, created_by, created_at, last_sent_at, failure,
                      (select name from projects where id = n.project_id) as project,
                      (select count(*) from outbox where notifier_id = n.id) as "waiting!"
               from notifiers n
               where n.id between $1 and $2 and ($3::uuid is null or project_id = $3) and (created_at, n.id) > ($4, $5)
               order by created_at, n.id limit $6"#,
            ids.start(),
            ids.end(),
            actor.project as _,
            at,
            id,
            window.rows(),
        );
        let notifiers = rows.fetch_all(&self.pool).await?.into_iter().map(|row| AddedNotifier {
            secret: row.secret,
            details: Notifier {
                id: row.id,
                format: row.format,
                host: Url::parse(&row.url)
                    .ok()
                    .and_then(|url| url.host_str().map(str::to_owned))
                    .unwrap_or_default(),
                project: row.project,
                waiting: row.waiting,
                last_sent_at: row.last_sent_at,
                failure: row.failure,
                created_by: row.created_by,
                created_at: row.created_at,
            },
        });
        Ok(notifiers.collect())
    }
}
