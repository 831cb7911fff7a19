//! Carries hints between daemons, over NOTIFY. It runs apart from the verbs' transactions, because a
//! NOTIFY in them makes all their commits queue behind one lock.

use std::time::Duration;

use sqlx::postgres::{PgListener, PgPoolOptions};
use tokio::time::sleep;

use super::{
    Ledger, Result, Topic,
    codec::to_json,
    hints::{INTEREST, Note},
};

const CHANNEL: &str = "longhaul";
const MAX_PAYLOAD_BYTES: usize = 7999;
/// Hints that come within this time of a send go out together.
const SPACING: Duration = Duration::from_millis(10);

impl Ledger {
    /// Never returns.
    pub(crate) async fn relay_hints(&self) {
        let sending = async {
            loop {
                if let Err(error) = self.send_notes(self.hints.take_outgoing().await).await {
                    tracing::debug!(%error, "hints were not sent");
                }
                sleep(SPACING).await;
            }
        };
        let listening = async {
            loop {
                if let Err(error) = self.hear_notes().await {
                    tracing::debug!(%error, "not listening for hints");
                }
                sleep(Duration::from_millis(250)).await;
            }
        };
        let renewing = async {
            loop {
                sleep(INTEREST / 3).await;
                self.hints.renew_interest();
            }
        };
        tokio::join!(sending, listening, renewing);
    }

    async fn send_notes(&self, notes: Vec<Note>) -> Result<()> {
        // Postgres drops a payload that repeats within a transaction, so each carries its index.
        let payloads =
            notes.iter().enumerate().map(|(index, note)| to_json(&(&self.application_name, index, note)));
        let payloads: Vec<_> = payloads.filter(|payload| payload.len() <= MAX_PAYLOAD_BYTES).collect();
        sqlx::query!("select pg_notify($1, payload) from unnest($2::text[]) payload", CHANNEL, &payloads)
            .execute(&self.pool)
            .await?;
        Ok(())
    }

    /// Returns when the connection is lost.
    async fn hear_notes(&self) -> Result<()> {
        let pool = PgPoolOptions::new().max_connections(1).acquire_timeout(Duration::from_secs(2));
        let mut listener = PgListener::connect_with(&pool.connect_lazy_with((*self.direct).clone())).await?;
        listener.eager_reconnect(false);
        listener.listen(CHANNEL).await?;
        // Whatever was announced while nobody listened is found by looking.
        [Topic::Work, Topic::Jobs, Topic::Schedule, Topic::Leases, Topic::Outbox, Topic::Events]
            .into_iter()
            .for_each(|topic| self.hints.receive(Note::Topic(topic)));
        while let Some(notification) = listener.try_recv().await? {
            if let Ok((sender, _, note)) = serde_json::from_str::<(&str, usize, Note)>(notification.payload())
                && sender != &*self.application_name
            {
                self.hints.receive(note);
            }
        }
        Ok(())
    }
}
