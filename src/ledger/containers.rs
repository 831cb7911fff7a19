//! Which sandbox containers the work still needs.

use std::time::Duration;

use chrono::{DateTime, Utc};
use uuid::Uuid;

use super::{Ledger, Result};
use crate::domain::HostId;

/// A container that `host` made for `owner`, an execution or a job.
pub(crate) struct ContainerUse {
    pub(crate) host: Uuid,
    pub(crate) owner: Uuid,
    pub(crate) created_at: DateTime<Utc>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum ContainerFate {
    Keep,
    /// Its execution waits.
    Stop,
    /// Its work has ended or moved.
    Remove,
}

impl Ledger {
    /// What `host` is to do with each container of its engine. Those of other hosts are theirs, unless
    /// the host belongs to this ledger, made them before it left, and has had no worker for `grace`.
    pub(crate) async fn container_fates(
        &self,
        host: HostId,
        grace: Duration,
        containers: &[ContainerUse],
    ) -> Result<Vec<ContainerFate>> {
        let (hosts, owners, created): (Vec<_>, Vec<_>, Vec<_>) = containers
            .iter()
            .map(|container| (container.host, container.owner, container.created_at))
            .collect();
        let rows = sqlx::query!(
            r#"select e.id is null and j.id is null and (c.host = $1 or exists (
                          select from hosts h
                          where h.id = c.host and h.left_at between c.created_at and now() - make_interval(secs => $2)
                            and not exists (select from workers where host_id = h.id))) as "is_spare!",
                      coalesce(c.host = $1 and (e.status = 'WAITING' or e.status = 'READY' and not e.may_run), false)
                          as "is_idle!"
               from unnest($3::uuid[], $4::uuid[], $5::timestamptz[]) with ordinality as c (host, owner, created_at, n)
               left join executions e on e.id = c.owner and e.host_id = c.host and e.ended_at is null
               left join jobs j on j.id = c.owner and j.host_id = c.host
               order by c.n"#,
            host.0,
            grace.as_secs_f64(),
            &hosts,
            &owners,
            &created,
        );
        let fates =
            rows.fetch_all(&self.pool).await?.into_iter().map(|row| match (row.is_spare, row.is_idle) {
                (true, _) => ContainerFate::Remove,
                (false, true) => ContainerFate::Stop,
                (false, false) => ContainerFate::Keep,
            });
        Ok(fates.collect())
    }
}
