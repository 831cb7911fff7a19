//! Makes the engine's sandbox containers agree with the ledger: stopped while their work waits, and gone
//! once it has ended or moved. A container with a command is left until `commands` has stopped that.

use std::time::Duration;

use chrono::{TimeDelta, Utc};
use futures::{StreamExt, stream};

use super::{Host, patience::once};
use crate::{
    ledger::{ContainerFate, ContainerUse, Ledger},
    runtime::Halt,
    sandbox::Container,
};

const INTERVAL: Duration = Duration::from_secs(1);
/// No ledger knows the probe of a `doctor` that was killed.
const PROBE_LIFETIME: TimeDelta = TimeDelta::minutes(10);

/// Never returns.
pub(super) async fn keep_reconciling(ledger: &Ledger, host: &Host, host_grace: Duration) {
    loop {
        if let Err(cause) = reconcile(ledger, host, host_grace).await {
            tracing::debug!(%cause, "containers were not looked after");
        }
        tokio::time::sleep(INTERVAL).await;
    }
}

pub(super) async fn reconcile(ledger: &Ledger, host: &Host, host_grace: Duration) -> Result<(), Halt> {
    let containers = host.containers.list().await?;
    if !containers.is_empty() {
        let uses = containers.iter().map(|&Container { host, owner, created_at, .. }| ContainerUse {
            host,
            owner,
            created_at,
        });
        let uses: Vec<_> = uses.collect();
        let fates = once(ledger.container_fates(host.id, host_grace, &uses)).await?;
        let deal_with = |(container, fate)| settle(host, container, fate);
        stream::iter(containers.iter().zip(fates)).for_each_concurrent(4, deal_with).await;
    }
    Ok(host.containers.tidy(&containers).await?)
}

async fn settle(host: &Host, container: &Container, fate: ContainerFate) {
    let is_old_probe = container.owner.is_nil() && Utc::now() - container.created_at > PROBE_LIFETIME;
    let settled = match if is_old_probe { ContainerFate::Remove } else { fate } {
        ContainerFate::Remove => host.containers.remove(container).await,
        ContainerFate::Stop if container.running => host.containers.stop(container).await,
        ContainerFate::Stop | ContainerFate::Keep => Ok(()),
    };
    if let Err(error) = settled {
        tracing::warn!(container = container.name, %error, "cannot look after a container");
    }
}
