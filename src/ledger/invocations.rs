//! Tries at calls that act on the world, and what becomes of the commands behind them.

use std::time::Duration;

use uuid::Uuid;

use super::{
    Lease, Ledger, Result, Topic,
    codec::{storable, to_json},
    tx::Tx,
    waits::OpenWait,
};
use crate::domain::{
    Actor, Answer, CallQuestion, Effect, ExecutionId, HostId, Invocation, InvocationId, InvocationStatus,
    Page, ToolCall, WaitId, WaitRequest, Window, host_unreachable,
};

/// What the ledger wants of a command that a host has a record of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct CommandFate {
    /// Its work is unfinished and on this host. Otherwise it must be stopped.
    pub(crate) is_wanted: bool,
    /// An execution is parked until it ends.
    pub(crate) is_awaited: bool,
    /// No slice will collect its result, and the ledger has none.
    pub(crate) is_unreported: bool,
    /// It is an agent's call, which must never start twice.
    pub(crate) is_invocation: bool,
}

/// Where a call was started.
#[derive(Clone, Debug)]
pub(crate) struct StartedCall {
    pub(crate) arguments: serde_json::Value,
    pub(crate) host_id: HostId,
    pub(crate) host_name: String,
    pub(crate) folder: String,
}

/// How a command ended that no slice was there to collect.
#[derive(Clone, Debug)]
pub(crate) enum LateResult {
    Ended {
        succeeded: bool,
        text: String,
    },
    /// The string is for the person who is asked, if the call could reach the outside world.
    Lost(String),
}

impl Tx<'_> {
    pub(super) async fn start_invocation(
        &mut self,
        lease: &Lease,
        id: InvocationId,
        call: &ToolCall,
        effect: Effect,
        folder: &str,
    ) -> Result<()> {
        sqlx::query!(
            "insert into invocations (id, execution_id, call_id, tool, arguments, effect, status, host_id, folder)
             values ($1, $2, $3, $4, $5::text::json, $6, 'STARTED', $7, $8)",
            id.0,
            lease.execution.0,
            call.id.0,
            call.name,
            to_json(&call.arguments),
            effect as _,
            lease.host.0,
            folder,
        )
        .execute(&mut *self.db)
        .await?;
        Ok(())
    }

    pub(super) async fn settle_invocation(
        &mut self,
        id: InvocationId,
        status: InvocationStatus,
    ) -> Result<()> {
        sqlx::query!(
            "update invocations set status = $2, ended_at = case when $2 <> 'UNKNOWN' then now() end where id = $1",
            id.0,
            status as _,
        )
        .execute(&mut *self.db)
        .await?;
        Ok(())
    }
}

impl Ledger {
    /// Oldest first.
    pub(crate) async fn invocations(
        &self,
        actor: &Actor,
        execution: ExecutionId,
        window: Window,
    ) -> Result<Page<Invocation>> {
        self.execution(actor, execution).await?;
        let (at, id) = window.after();
        let invocations = sqlx::query_as!(
            Invocation,
            "select id, execution_id, tool, arguments, effect, status, late_result, started_at, ended_at
             from invocations where execution_id = $1 and (started_at, id) > ($2, $3) order by started_at, id limit $4",
            execution.0,
            at,
            id,
            window.rows(),
        );
        Ok(window.page(invocations.fetch_all(&self.pool).await?, |invocation| {
            (invocation.started_at, invocation.id.0)
        }))
    }

    /// None unless the lease's execution started it.
    pub(crate) async fn started_call(&self, lease: &Lease, id: InvocationId) -> Result<Option<StartedCall>> {
        let started = sqlx::query_as!(
            StartedCall,
            "select i.arguments, i.host_id, h.name as host_name, i.folder
             from invocations i join hosts h on h.id = i.host_id where i.id = $1 and i.execution_id = $2",
            id.0,
            lease.execution.0,
        );
        Ok(started.fetch_optional(&self.pool).await?)
    }

    /// For each command of `host`, given as its id and the id of the execution or job that owns it.
    pub(crate) async fn command_fates(
        &self,
        host: HostId,
        commands: &[(Uuid, Uuid)],
    ) -> Result<Vec<CommandFate>> {
        let (ids, owners): (Vec<_>, Vec<_>) = commands.iter().copied().unzip();
        let fates = sqlx::query_as!(
            CommandFate,
            r#"select coalesce(e.ended_at is null and e.host_id = $1 and i.status is distinct from 'UNKNOWN'
                               or j.host_id = $1 and g.evidence_id is null, false) as "is_wanted!",
                      i.id is not null as "is_invocation!",
                      exists (select from waits where invocation_id = c.id and status = 'OPEN' and kind = 'ASYNC_OPERATION')
                          as "is_awaited!",
                      coalesce(i.status = 'STARTED' and e.ended_at is not null or i.status = 'UNKNOWN' and i.late_result is null, false)
                          as "is_unreported!"
               from unnest($2::uuid[], $3::uuid[]) with ordinality as c (id, owner, n)
               left join executions e on e.id = c.owner
               left join invocations i on i.id = c.id
               left join jobs j on j.id = c.owner
               left join gates g on g.id = c.id
               order by c.n"#,
            host.0,
            &ids,
            &owners,
        );
        Ok(fates.fetch_all(&self.pool).await?)
    }

    /// The commands of `host` that something waits for and that have no result, for it to look for.
    pub(crate) async fn outstanding_commands(&self, host: HostId) -> Result<Vec<(Uuid, Uuid)>> {
        let rows = sqlx::query!(
            r#"select i.id as "id!: Uuid", i.execution_id as "owner!: Uuid"
               from invocations i join executions e on e.id = i.execution_id
               where i.host_id = $1 and i.ended_at is null and i.status = 'STARTED' and e.ended_at is not null
               union
               select w.invocation_id, w.execution_id from waits w join invocations i on i.id = w.invocation_id
               where w.status = 'OPEN' and w.kind = 'ASYNC_OPERATION' and w.invocation_id is not null and i.host_id = $1"#,
            host.0,
        );
        Ok(rows.fetch_all(&self.pool).await?.into_iter().map(|row| (row.id, row.owner)).collect())
    }

    /// Wakes what waits for a command. The next slice collects the result from the host.
    pub(crate) async fn command_ended(&self, id: InvocationId) -> Result<()> {
        let waits = sqlx::query_scalar!(
            "select id from waits where invocation_id = $1 and status = 'OPEN' and kind = 'ASYNC_OPERATION'",
            id.0
        );
        for wait in waits.fetch_all(&self.pool).await? {
            self.end_wait(wait, |_| Answer::Process).await?;
        }
        Ok(())
    }

    /// Records a result that no model will see. It settles a call of an execution that is over; a
    /// question that a person was already asked stays theirs to answer, with this to go by.
    pub(crate) async fn record_late_result(&self, id: InvocationId, result: &LateResult) -> Result<()> {
        let mut tx = self.begin().await?;
        let owner = sqlx::query_scalar!("select execution_id from invocations where id = $1", id.0);
        let owner = owner.fetch_one(&mut *tx.db).await?;
        let execution = tx.lock_execution(owner).await?;
        let (LateResult::Ended { text, .. } | LateResult::Lost(text)) = result;
        let call = sqlx::query!(
            "update invocations set late_result = $2 where id = $1 and ended_at is null returning tool, arguments, effect, status",
            id.0,
            &storable(text),
        );
        let call = call.fetch_optional(&mut *tx.db).await?;
        if let Some(call) =
            call.filter(|call| call.status == InvocationStatus::Started && execution.status.is_finished())
        {
            let status = match result {
                LateResult::Ended { succeeded: true, .. } => InvocationStatus::Succeeded,
                LateResult::Lost(reason) if call.effect == Effect::Outside => {
                    let question = CallQuestion {
                        invocation_id: id,
                        tool: call.tool,
                        arguments: call.arguments,
                        reason: reason.clone(),
                        ..CallQuestion::default()
                    };
                    tx.open_wait(
                        &execution,
                        &OpenWait {
                            id: WaitId::generate(),
                            call_id: None,
                            request: WaitRequest::Reconciliation(question),
                        },
                    )
                    .await?;
                    InvocationStatus::Unknown
                }
                LateResult::Ended { .. } | LateResult::Lost(_) => InvocationStatus::Failed,
            };
            tx.settle_invocation(id, status).await?;
            tx.hint(Topic::Jobs);
        }
        tx.commit().await
    }

    /// Stops waiting for the commands of hosts that have had no worker for `grace`.
    pub(crate) async fn give_up_on_absent_hosts(&self, grace: Duration) -> Result<()> {
        let absent = sqlx::query!(
            r#"select id as "id: HostId", name from hosts h
               where left_at < now() - make_interval(secs => $1) and not exists (select from workers where host_id = h.id)
                 and id in (select host_id from invocations where ended_at is null
                            union all
                            select i.host_id from waits w join invocations i on i.id = w.invocation_id
                            where w.status = 'OPEN' and w.kind = 'ASYNC_OPERATION' and w.invocation_id is not null)"#,
            grace.as_secs_f64(),
        );
        for host in absent.fetch_all(&self.pool).await? {
            let commands = self.outstanding_commands(host.id).await?;
            for ((id, _), fate) in commands.iter().zip(self.command_fates(host.id, &commands).await?) {
                if fate.is_unreported {
                    let lost = LateResult::Lost(host_unreachable(&host.name));
                    self.record_late_result(InvocationId(*id), &lost).await?;
                } else {
                    self.command_ended(InvocationId(*id)).await?;
                }
            }
        }
        Ok(())
    }
}
