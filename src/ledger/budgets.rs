//! Limits on spending, checked before each model request.
//!
//! Requests that are already under way are not held back, so work can pass a limit by one reply for each
//! execution that runs at the time.

use sqlx::PgExecutor;
use uuid::Uuid;

use super::{Ledger, Result, executions::LockedExecution, tx::Tx};
use crate::domain::{
    Answer, Budget, Contract, ExecutionId, ProjectId, Shortfall, Spend, WaitId, WaitRequest,
};

/// Where an execution stands against its own budget and its project's.
#[derive(Clone, Debug, Default)]
pub(crate) struct Funds {
    pub(crate) shortfall: Option<Shortfall>,
    /// Its first reply had no price, so a limit in dollars cannot hold it.
    pub(crate) has_just_gone_blind: bool,
}

async fn funds(db: impl PgExecutor<'_>, execution: ExecutionId) -> Result<Funds> {
    let row = sqlx::query!(
        r#"select (select limits from budgets where id = e.budget_id) as "limits: Budget",
                  (select contract from projects where id = e.project_id) as "contract: Contract",
                  array(select added::text from daily_top_ups where project_id = e.project_id and day = (now() at time zone 'UTC')::date)
                      as "top_ups!",
                  e.steps = 1 and e.unpriced as "is_first_unpriced!",
                  (select array[sum(steps), sum(input_tokens + output_tokens), sum(nano_usd), sum(active_ms)]::bigint[]
                   from executions where budget_id = e.budget_id) as "own: Vec<Option<i64>>",
                  (select array[sum(steps), sum(tokens), sum(nano_usd), sum(active_ms)]::bigint[]
                   from daily_spend where project_id = e.project_id and day = (now() at time zone 'UTC')::date) as "today: Vec<Option<i64>>"
           from executions e where e.id = $1"#,
        execution.0,
    );
    let row = row.fetch_one(db).await?;
    let spend = |sums: Option<Vec<Option<i64>>>| {
        let [steps, tokens, nano_usd, active_ms] = sums
            .and_then(|sums| <[_; 4]>::try_from(sums).ok())
            .unwrap_or_default()
            .map(Option::unwrap_or_default);
        Spend { steps, tokens, nano_usd, active_ms }
    };
    let top_ups = row.top_ups.iter().filter_map(|added| serde_json::from_str(added).ok());
    let daily = top_ups
        .fold(row.contract.and_then(|contract| contract.daily_budget).unwrap_or_default(), Budget::topped_up);
    let own = row.limits.unwrap_or_default();
    Ok(Funds {
        shortfall: own.shortfall(spend(row.own), false).or(daily.shortfall(spend(row.today), true)),
        has_just_gone_blind: row.is_first_unpriced && (own.usd.is_some() || daily.usd.is_some()),
    })
}

impl Tx<'_> {
    /// None if nothing is limited.
    pub(super) async fn create_budget(&mut self, limits: Budget) -> Result<Option<Uuid>> {
        if limits.is_unlimited() {
            return Ok(None);
        }
        let id = Uuid::now_v7();
        sqlx::query!("insert into budgets (id, limits) values ($1, $2)", id, limits as _)
            .execute(&mut *self.db)
            .await?;
        Ok(Some(id))
    }

    pub(super) async fn top_up(
        &mut self,
        execution: &LockedExecution,
        daily: bool,
        added: Budget,
    ) -> Result<()> {
        if daily {
            sqlx::query!(
                "insert into daily_top_ups (project_id, day, added) values ($1, (now() at time zone 'UTC')::date, $2)",
                execution.project_id.0,
                added as _,
            )
            .execute(&mut *self.db)
            .await?;
            return Ok(());
        }
        let budget = sqlx::query!(
            "select id, limits from budgets where id = (select budget_id from executions where id = $1) for update",
            execution.id.0
        );
        let budget = budget.fetch_one(&mut *self.db).await?;
        sqlx::query!(
            "update budgets set limits = $2 where id = $1",
            budget.id,
            budget.limits.topped_up(added) as _
        )
        .execute(&mut *self.db)
        .await?;
        Ok(())
    }
}

impl Ledger {
    pub(crate) async fn funds(&self, execution: ExecutionId) -> Result<Funds> {
        funds(&self.pool, execution).await
    }

    /// Ends the project's BUDGET waits whose limit no longer holds them back. One that a crash makes
    /// this miss stays in the inbox, and goes with the next top-up.
    pub(super) async fn release_funded(&self, project: ProjectId) -> Result<()> {
        let waits = sqlx::query!(
            "select id, execution_id from waits where project_id = $1 and status = 'OPEN' and kind = 'BUDGET'",
            project.0
        );
        for wait in waits.fetch_all(&self.pool).await? {
            self.release_if_funded(wait.id, wait.execution_id).await?;
        }
        Ok(())
    }

    pub(super) async fn release_if_funded(&self, wait: WaitId, execution: ExecutionId) -> Result<()> {
        let request = sqlx::query_scalar!("select request from waits where id = $1", wait.0)
            .fetch_one(&self.pool)
            .await?;
        let now = funds(&self.pool, execution).await?.shortfall;
        // Another limit may hold it now; then it wakes, and asks about that one.
        let is_same = |now: Shortfall| matches!(&request, WaitRequest::Budget(then) if (then.daily, &then.limit) == (now.daily, &now.limit));
        if !now.is_some_and(is_same) {
            self.end_wait(wait, |_| Answer::Released).await?;
        }
        Ok(())
    }
}
