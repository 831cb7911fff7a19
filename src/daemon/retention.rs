//! How long old records are kept, and the loop that removes them.

use std::time::Duration;

use serde::Deserialize;

use crate::ledger::{Ledger, LedgerError};

/// What has no age here is kept for ever.
#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct RetentionSettings {
    #[serde(with = "humantime_serde")]
    journals: Option<Duration>,
    #[serde(with = "humantime_serde")]
    snapshots: Option<Duration>,
    #[serde(with = "humantime_serde")]
    events: Option<Duration>,
    #[serde(with = "humantime_serde")]
    claims: Option<Duration>,
    #[serde(with = "humantime_serde")]
    idempotency_keys: Option<Duration>,
    #[serde(with = "humantime_serde")]
    pub(crate) interval: Duration,
}

impl Default for RetentionSettings {
    fn default() -> Self {
        Self {
            journals: None,
            snapshots: None,
            events: None,
            claims: None,
            idempotency_keys: None,
            interval: Duration::from_hours(1),
        }
    }
}

/// Never returns. Any number of daemons may do this at once.
pub(super) async fn keep_removing(ledger: &Ledger, settings: &RetentionSettings) {
    loop {
        if let Some(age) = settings.journals {
            report("journals", ledger.remove_journals(age).await);
        }
        if let Some(age) = settings.snapshots {
            report("workspaces", ledger.remove_workspaces(age).await);
            report("snapshots", ledger.remove_packs().await);
        }
        if let Some(age) = settings.events {
            report("events", ledger.remove_events(age).await);
        }
        if let Some(age) = settings.claims {
            report("claims", ledger.remove_claims(age).await);
        }
        if let Some(age) = settings.idempotency_keys {
            report("idempotency_keys", ledger.remove_idempotency_keys(age).await);
        }
        tokio::time::sleep(settings.interval).await;
    }
}

fn report(kind: &'static str, outcome: Result<u64, LedgerError>) {
    match outcome {
        Ok(0) => {}
        Ok(count) => {
            metrics::counter!("longhaul_retention_removed_total", "kind" => kind).increment(count);
            tracing::info!(kind, count, "retention removed old records");
        }
        Err(error) => tracing::warn!(kind, %error, "retention failed, and will try again"),
    }
}
