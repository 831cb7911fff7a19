//! Finds the one record whose id starts with what a person typed.

use uuid::Uuid;

use super::{Client, ClientError, Result};
use crate::domain::{Submission, SubmissionQuery, Task, TaskId, TaskQuery, Token, Wait, WaitQuery, ids_from};

/// Enough to show that a prefix is ambiguous.
pub(super) const LIMIT: Option<u16> = Some(2);

pub(crate) enum Reviewable {
    Task(Box<Task>),
    Submission(Box<Submission>),
}

impl Client {
    pub(crate) async fn find_task(&self, prefix: &str) -> Result<Task> {
        let query = TaskQuery { prefix: digits("task", prefix)?, limit: LIMIT, ..TaskQuery::default() };
        only("task", prefix, self.tasks(&query).await?.items, |task| task.id.to_string())
    }

    /// The ids of the tasks that `prefixes` name.
    pub(crate) async fn task_ids(&self, prefixes: impl IntoIterator<Item = &String>) -> Result<Vec<TaskId>> {
        let mut ids = Vec::new();
        for prefix in prefixes {
            ids.push(self.find_task(prefix).await?.id);
        }
        Ok(ids)
    }

    pub(crate) async fn find_wait(&self, prefix: &str) -> Result<Wait> {
        let query = WaitQuery { prefix: digits("wait", prefix)?, limit: LIMIT, ..WaitQuery::default() };
        only("wait", prefix, self.waits(&query).await?.items, |wait| wait.id.to_string())
    }

    pub(crate) async fn find_token(&self, prefix: &str) -> Result<Token> {
        among("token", prefix, self.tokens().await?, |token| token.id.0)
    }

    pub(crate) async fn find_reviewable(&self, typed: &str) -> Result<Reviewable> {
        const NOUN: &str = "task or submission";
        let prefix = digits(NOUN, typed)?;
        let tasks =
            self.tasks(&TaskQuery { prefix: prefix.clone(), limit: LIMIT, ..TaskQuery::default() }).await?;
        let submissions =
            self.submissions(&SubmissionQuery { prefix, limit: LIMIT, task: None, cursor: None }).await?;
        let mut found = tasks.map(|task| Reviewable::Task(task.into())).items;
        found.extend(submissions.map(|submission| Reviewable::Submission(submission.into())).items);
        only(NOUN, typed, found, |found| match found {
            Reviewable::Task(task) => task.id.to_string(),
            Reviewable::Submission(submission) => submission.id.to_string(),
        })
    }
}

/// An empty prefix, as from a shell variable that is not set, must not pick whatever record there is.
pub(super) fn digits(noun: &'static str, prefix: &str) -> Result<Option<String>> {
    if prefix.starts_with(|c: char| c.is_ascii_hexdigit()) && ids_from(Some(prefix)).is_ok() {
        return Ok(Some(prefix.to_owned()));
    }
    Err(ClientError::UnknownId { noun, prefix: prefix.to_owned() })
}

/// For a list whose route takes no prefix.
pub(super) fn among<T>(
    noun: &'static str,
    prefix: &str,
    mut all: Vec<T>,
    id: impl Fn(&T) -> Uuid,
) -> Result<T> {
    let ids = ids_from(digits(noun, prefix)?.as_deref()).ok();
    all.retain(|one| ids.as_ref().is_some_and(|ids| ids.contains(&id(one))));
    only(noun, prefix, all, |one| id(one).to_string())
}

pub(super) fn only<T>(
    noun: &'static str,
    prefix: &str,
    mut found: Vec<T>,
    id: impl Fn(&T) -> String,
) -> Result<T> {
    let prefix = prefix.to_owned();
    if let [first, second, ..] = &found[..] {
        return Err(ClientError::AmbiguousId {
            noun,
            prefix,
            examples: format!("{} and {}", id(first), id(second)),
        });
    }
    found.pop().ok_or(ClientError::UnknownId { noun, prefix })
}
