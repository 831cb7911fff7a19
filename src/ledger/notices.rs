//! Turns a transaction's events into letters for the notifiers, before it commits.

use super::{
    Result, Topic,
    codec::to_json,
    tx::{Subject, Tx},
};
use crate::domain::{
    Happened, Notice, NoticeData, NoticeKind, Reason, ReasonCode, SubmissionId, TaskStatus, WaitRequest,
    text::head_and_tail,
};

const MESSAGE_BYTES: usize = 8000;

impl Tx<'_> {
    /// Does nothing unless the event puts something in the inbox or ends a task.
    pub(super) async fn notify(&mut self, subject: Subject, happened: &Happened) -> Result<()> {
        let (kind, reason, wait_id) = match happened {
            Happened::WaitOpened { wait_id, kind } if kind.needs_person() => {
                (NoticeKind::Wait, None, Some(*wait_id))
            }
            Happened::TaskChanged { status, reason } => {
                let kind = match (status, reason.as_ref().map(|reason| reason.code)) {
                    (TaskStatus::InReview, Some(ReasonCode::AwaitingReview)) => NoticeKind::Review,
                    (TaskStatus::InReview, Some(ReasonCode::AwaitingCompletion)) => NoticeKind::Completion,
                    (TaskStatus::Blocked, _) => NoticeKind::Blocked,
                    (TaskStatus::Done, _) => NoticeKind::Done,
                    (TaskStatus::Cancelled, _) => NoticeKind::Cancelled,
                    _ => return Ok(()),
                };
                (kind, reason.clone(), None)
            }
            _ => return Ok(()),
        };
        let facts = sqlx::query!(
            r#"select now() as "now!", p.name, t.title as "title?", t.branch, t.parent_id is not null as "is_subtask!",
                      t.submission_id as "submission_id: SubmissionId",
                      (select request from waits where id = $3 and status = 'OPEN') as "request: WaitRequest"
               from projects p left join tasks t on t.id = $2 where p.id = $1"#,
            subject.project as _,
            subject.task as _,
            wait_id as _,
        );
        let facts = facts.fetch_one(&mut *self.db).await?;
        let is_news = match kind {
            NoticeKind::Wait => facts.request.is_some(),
            // A subtask's end is news for its parent's agent.
            NoticeKind::Done | NoticeKind::Cancelled => !facts.is_subtask,
            NoticeKind::Review | NoticeKind::Completion | NoticeKind::Blocked => true,
        };
        if !is_news {
            return Ok(());
        }
        let reason = reason.or(facts.request.map(|request| request.reason()));
        let data = NoticeData {
            project: facts.name,
            task_id: subject.task,
            title: facts.title,
            reason: reason
                .map(|Reason { code, message }| code.because(head_and_tail(&message, MESSAGE_BYTES))),
            execution_id: subject.execution,
            wait_id,
            submission_id: facts.submission_id,
            branch: facts.branch,
        };
        // One queue for each notifier and task keeps a task's news in order, and lets no task hold up another's.
        sqlx::query!(
            "insert into outbox (queue, notifier_id, payload)
             select encode(substr(sha256(uuid_send(id) || uuid_send($2)), 1, 16), 'hex')::uuid, id, $3
             from notifiers where project_id is null or project_id = $1",
            subject.project as _,
            subject.task.map_or(subject.execution.unwrap_or_default().0, |task| task.0),
            to_json(&Notice { kind, timestamp: facts.now, data }),
        )
        .execute(&mut *self.db)
        .await?;
        self.hint(Topic::Outbox);
        Ok(())
    }
}
