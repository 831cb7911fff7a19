//! All that needs a person.

use super::{Ledger, Result};
use crate::domain::{
    Actor, InboxItem, Need, Page, Reason, SubmissionId, SubmissionStatus, TaskId, WaitId, WaitRequest, Window,
};

impl Ledger {
    /// Oldest first.
    pub(crate) async fn inbox(&self, actor: &Actor, window: Window) -> Result<Page<InboxItem>> {
        let (at, id) = window.after();
        let rows = sqlx::query!(
            r#"select i.since as "since!", i.id as "id!", p.name as project, i.task_id as "task_id: TaskId", t.title as "title?",
                      t.reason as "reason?: Reason", i.request as "request: WaitRequest", i.awaits as "awaits: SubmissionStatus"
               from (
                   (select created_at as since, id, project_id, task_id, request, null as awaits from waits
                    where status = 'OPEN' and needs_person and ($5::text is null or task_id is not null or is_open_to(execution_id, $5))
                      and ($1::uuid is null or project_id = $1) and (created_at, id) > ($2, $3)
                    order by created_at, id limit $4)
                   union all
                   (select updated_at, id, project_id, task_id, null, status from submissions
                    where status in ('AWAITING_REVIEW', 'AWAITING_COMPLETION')
                      and ($1::uuid is null or project_id = $1) and (updated_at, id) > ($2, $3)
                    order by updated_at, id limit $4)
                   union all
                   (select updated_at, id, project_id, id, null, null from tasks
                    where status = 'BLOCKED' and ($1::uuid is null or project_id = $1) and (updated_at, id) > ($2, $3)
                    order by updated_at, id limit $4)
               ) i
               join projects p on p.id = i.project_id
               left join tasks t on t.id = i.task_id
               order by i.since, i.id limit $4"#,
            actor.project as _,
            at,
            id,
            window.rows(),
            actor.limited_to(),
        );
        let page =
            window.page(rows.fetch_all(&mut *self.filtered_read().await?).await?, |row| (row.since, row.id));
        Ok(page.map(|row| {
            let (need, reason) = match row.request {
                Some(request) => {
                    (Need::Wait { wait_id: WaitId(row.id), kind: request.kind() }, Some(request.reason()))
                }
                None if row.awaits == Some(SubmissionStatus::AwaitingCompletion) => {
                    (Need::Completion { submission_id: SubmissionId(row.id) }, row.reason)
                }
                None if row.awaits.is_some() => {
                    (Need::Review { submission_id: SubmissionId(row.id) }, row.reason)
                }
                None => (Need::Blocked, row.reason),
            };
            let message = reason.map(|reason| reason.message).unwrap_or_default();
            InboxItem {
                since: row.since,
                project: row.project,
                task_id: row.task_id,
                title: row.title,
                message,
                need,
            }
        }))
    }
}
