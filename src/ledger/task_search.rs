//! Tasks as a list shows them, found by words, and how many there are. No read grows with the number of tasks.

use chrono::{DateTime, Utc};
use strum::IntoEnumIterator;

use super::{Ledger, Result};
use crate::domain::{Actor, Page, Reason, TaskId, TaskQuery, TaskStatus, Window, cursor_at, field, ids_from};

/// How many tasks one search reads. Its cursor goes on from the last of them.
pub(crate) const SEARCH_DEPTH: i64 = 20_000;
/// Counting stops here.
pub(crate) const COUNT_CAP: i64 = 1000;

pub(crate) struct TaskLine {
    pub(crate) id: TaskId,
    pub(crate) project: String,
    pub(crate) title: String,
    pub(crate) status: TaskStatus,
    pub(crate) reason: Option<Reason>,
    pub(crate) branch: Option<String>,
    pub(crate) is_subtask: bool,
    pub(crate) steps: i64,
    pub(crate) nano_usd: i64,
    pub(crate) created_at: DateTime<Utc>,
    pub(crate) updated_at: DateTime<Utc>,
}

impl Ledger {
    /// Newest first. Each of the `words` must be in the title or near the start of the goal. A page of a
    /// search may be short, or empty, and still have a cursor.
    pub(crate) async fn search_tasks(
        &self,
        actor: &Actor,
        query: &TaskQuery,
        words: Option<&str>,
    ) -> Result<Page<TaskLine>> {
        field::optional_line("project", query.project.as_deref())?;
        field::optional_line("search", words)?;
        let ids = ids_from(query.prefix.as_deref())?;
        let window = Window::new(query.limit, query.cursor.as_deref())?;
        let (before_at, before_id) = window.before();
        let words: Vec<_> = words.unwrap_or_default().split_whitespace().map(str::to_owned).collect();
        let mut db = self.filtered_read().await?;
        let Some(project) = project_filter(&mut db, actor, query.project.as_deref()).await? else {
            return Ok(Page { items: Vec::new(), next_cursor: None });
        };
        let lines = sqlx::query_as!(
            TaskLine,
            r#"select t.id as "id!: TaskId", (select name from projects where id = t.project_id) as "project!", t.title as "title!",
                      t.status as "status!: TaskStatus", t.reason as "reason: Reason", t.branch, t.parent_id is not null as "is_subtask!",
                      (select coalesce(sum(steps), 0)::bigint from executions where task_id = t.id) as "steps!",
                      (select coalesce(sum(nano_usd), 0)::bigint from executions where task_id = t.id) as "nano_usd!",
                      t.created_at as "created_at!", t.updated_at as "updated_at!"
               from (select * from tasks
                     where id between $1 and $2 and ($3::uuid is null or project_id = $3) and ($4::text is null or status = $4)
                       and (created_at, id) < ($5, $6)
                     order by created_at desc, id desc limit $7) t
               where not exists (
                   select from unnest($8::text[]) word where strpos(lower(t.title || ' ' || substr(t.goal, 1, 1000)), lower(word)) = 0 offset 0)
               order by t.created_at desc, t.id desc limit $9"#,
            ids.start(),
            ids.end(),
            project,
            query.status as _,
            before_at,
            before_id,
            if words.is_empty() { window.rows() } else { SEARCH_DEPTH },
            &words,
            window.rows(),
        );
        let mut page = window.page(lines.fetch_all(&mut *db).await?, |line| (line.created_at, line.id.0));
        if page.next_cursor.is_none() && !words.is_empty() {
            let last_read = sqlx::query!(
                "select created_at, id from tasks
                 where ($1::uuid is null or project_id = $1) and ($2::text is null or status = $2) and (created_at, id) < ($3, $4)
                 order by created_at desc, id desc offset $5 limit 1",
                project,
                query.status as _,
                before_at,
                before_id,
                SEARCH_DEPTH - 1,
            );
            page.next_cursor =
                last_read.fetch_optional(&mut *db).await?.map(|last| cursor_at(last.created_at, last.id.0));
        }
        Ok(page)
    }

    /// For each unfinished status, up to [`COUNT_CAP`].
    pub(crate) async fn count_tasks(
        &self,
        actor: &Actor,
        project: Option<&str>,
    ) -> Result<Vec<(TaskStatus, i64)>> {
        field::optional_line("project", project)?;
        let mut db = self.filtered_read().await?;
        let mut counts = Vec::new();
        let Some(project) = project_filter(&mut db, actor, project).await? else { return Ok(counts) };
        // One query each, because the right index depends on how common the status is.
        for status in TaskStatus::iter().filter(|status| !status.is_finished()) {
            let count = sqlx::query_scalar!(
                r#"select count(*) as "count!" from (
                       select from tasks where status = $1 and ($2::uuid is null or project_id = $2) order by created_at, id limit $3) t"#,
                status as _,
                project,
                COUNT_CAP,
            );
            counts.push((status, count.fetch_one(&mut *db).await?));
        }
        Ok(counts)
    }
}

/// The one project to read, if there is one; nothing if the actor sees none of that name. The planner needs
/// the id itself to tell a large project from a small one.
async fn project_filter(
    db: &mut sqlx::PgConnection,
    actor: &Actor,
    name: Option<&str>,
) -> Result<Option<Option<uuid::Uuid>>> {
    let Some(name) = name else { return Ok(Some(actor.project.map(|own| own.0))) };
    let id = sqlx::query_scalar!(
        "select id from projects where name = $1 and id = coalesce($2, id)",
        name,
        actor.project as _
    );
    Ok(id.fetch_optional(db).await?.map(|id| Some(id.0)))
}
