//! A task with all that its tree has done and spent.

use super::{Ledger, Result, codec::usage_of};
use crate::domain::{Actor, DecisionQuery, FactQuery, Report, TaskBrief, TaskId, Usage};

const MOST_RECORDS: u16 = 500;

impl Ledger {
    pub(crate) async fn report(&self, actor: &Actor, id: TaskId) -> Result<Report> {
        let task = self.task(actor, id).await?;
        let subtasks = self.descendants(id).await?;
        let tree: Vec<_> = [id].into_iter().chain(subtasks.iter().map(|subtask| subtask.id)).collect();
        let (mut decisions, mut facts, limit) = (Vec::new(), Vec::new(), Some(MOST_RECORDS));
        for task in tree.iter().copied().map(Some) {
            decisions.extend(
                self.decisions(actor, &DecisionQuery { task, limit, ..Default::default() }).await?.items,
            );
            facts.extend(self.facts(actor, &FactQuery { task, limit, ..Default::default() }).await?.items);
        }
        decisions.sort_by_key(|decision| std::cmp::Reverse(decision.created_at));
        facts.sort_by_key(|fact| std::cmp::Reverse(fact.created_at));
        decisions.truncate(MOST_RECORDS.into());
        facts.truncate(MOST_RECORDS.into());
        let submission = match task.submission_id {
            Some(submission) => Some(self.submission(actor, submission).await?),
            None => None,
        };
        Ok(Report { task, submission, subtasks, decisions, facts, spend: self.spend(&tree).await? })
    }

    /// Oldest first. The caller has checked that its actor sees the task.
    pub(crate) async fn descendants(&self, id: TaskId) -> Result<Vec<TaskBrief>> {
        let below = sqlx::query_as!(
            TaskBrief,
            "with recursive below (id) as (
                 select id from tasks where parent_id = $1
                 union all select t.id from below b join tasks t on t.parent_id = b.id)
             select t.id, t.title, t.status, t.reason from tasks t join below using (id) order by t.created_at",
            id.0,
        );
        Ok(below.fetch_all(&self.pool).await?)
    }

    async fn spend(&self, tasks: &[TaskId]) -> Result<Usage> {
        let sums = sqlx::query!(
            "select sum(steps)::bigint as steps, sum(input_tokens)::bigint as input_tokens,
                    sum(output_tokens)::bigint as output_tokens, sum(cached_tokens)::bigint as cached_tokens, bool_or(estimated) as estimated,
                    sum(nano_usd)::bigint as nano_usd, bool_or(unpriced) as unpriced, sum(active_ms)::bigint as active_ms
             from executions where task_id = any($1)",
            tasks as _,
        );
        let sums = sums.fetch_one(&self.pool).await?;
        Ok(usage_of!(sums))
    }
}
