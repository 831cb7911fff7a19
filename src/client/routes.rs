//! One method for each route.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Method;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use uuid::Uuid;

use super::{Client, Result};
use crate::domain::{
    Execution, ExecutionId, Filed, Fork, Guidance, InboxItem, IssuedToken, NewAnswer, NewDependencies,
    NewExecution, NewReview, NewTask, NewToken, Page, PageQuery, PostedGate, Project, ProjectSettings,
    Report, SessionId, SignInLink, SliceReport, Submission, SubmissionId, SubmissionQuery, Task, TaskId,
    TaskQuery, Token, TokenId, TranscriptEntry, Wait, WaitId, WaitQuery, WaitStatus, rules::TaskCommand,
};

const LARGEST_PAGE: Option<u16> = Some(500);

impl Client {
    pub(crate) async fn create_task(&self, new: &NewTask) -> Result<Filed> {
        self.post("/v1/tasks", new).await
    }

    pub(crate) async fn task(&self, id: TaskId) -> Result<Task> {
        self.get(&format!("/v1/tasks/{id}"), &()).await
    }

    pub(crate) async fn tasks(&self, query: &TaskQuery) -> Result<Page<Task>> {
        self.get("/v1/tasks", query).await
    }

    /// Oldest first.
    pub(crate) async fn children(&self, id: TaskId) -> Result<Vec<Task>> {
        let query = TaskQuery { parent: Some(id), limit: LARGEST_PAGE, ..TaskQuery::default() };
        Ok(self.tasks(&query).await?.items.into_iter().rev().collect())
    }

    /// For the commands that carry nothing: start, retry, pause, resume, complete and cancel.
    pub(crate) async fn command_task(&self, id: TaskId, command: TaskCommand) -> Result<Task> {
        self.post(&format!("/v1/tasks/{id}/{command}"), &json!({})).await
    }

    pub(crate) async fn guide_task(&self, id: TaskId, text: String) -> Result<Task> {
        self.post(&format!("/v1/tasks/{id}/guidance"), &Guidance { text }).await
    }

    pub(crate) async fn signal(&self, id: TaskId, name: &str, value: &Value) -> Result<Task> {
        self.post(&format!("/v1/tasks/{id}/signals/{}", segment(name)), value).await
    }

    pub(crate) async fn add_dependencies(&self, id: TaskId, depends_on: Vec<TaskId>) -> Result<Task> {
        self.post(&format!("/v1/tasks/{id}/dependencies"), &NewDependencies { depends_on }).await
    }

    pub(crate) async fn remove_dependency(&self, id: TaskId, depends_on: TaskId) -> Result<Task> {
        self.send(Method::DELETE, &format!("/v1/tasks/{id}/dependencies/{depends_on}"), |request| request)
            .await
    }

    pub(crate) async fn report(&self, id: TaskId) -> Result<Report> {
        self.get(&format!("/v1/tasks/{id}/report"), &()).await
    }

    pub(crate) async fn create_execution(&self, new: &NewExecution) -> Result<Execution> {
        self.post("/v1/executions", new).await
    }

    pub(crate) async fn execution(&self, id: ExecutionId) -> Result<Execution> {
        self.get(&format!("/v1/executions/{id}"), &()).await
    }

    pub(crate) async fn cancel_execution(&self, id: ExecutionId) -> Result<Execution> {
        self.post(&format!("/v1/executions/{id}/cancel"), &json!({})).await
    }

    /// A slice can outlast any request, so this asks again under the same key until it has ended.
    pub(crate) async fn run_slice(&self, id: ExecutionId) -> Result<SliceReport> {
        let (path, key) = (format!("/v1/executions/{id}/slices"), Uuid::new_v4().to_string());
        loop {
            match self.send(Method::POST, &path, |request| request.header("Idempotency-Key", &key)).await {
                Err(error) if error.may_pass() && self.probe().await.is_ok() => {}
                ended => return ended,
            }
        }
    }

    pub(crate) async fn projects(&self) -> Result<Vec<Project>> {
        self.every("/v1/projects", None).await
    }

    pub(crate) async fn project(&self, name: &str) -> Result<Project> {
        self.get(&format!("/v1/projects/{}", segment(name)), &()).await
    }

    pub(crate) async fn set_project(&self, name: &str, settings: &ProjectSettings) -> Result<Project> {
        self.send(Method::PUT, &format!("/v1/projects/{}", segment(name)), |request| request.json(settings))
            .await
    }

    pub(crate) async fn post_gate(&self, id: SubmissionId, gate: &PostedGate) -> Result<Submission> {
        self.post(&format!("/v1/submissions/{id}/gates"), gate).await
    }

    pub(crate) async fn fork_task(&self, id: TaskId, fork: &Fork) -> Result<Task> {
        self.post(&format!("/v1/tasks/{id}/fork"), fork).await
    }

    pub(crate) async fn inbox(&self) -> Result<Vec<InboxItem>> {
        self.every("/v1/inbox", None).await
    }

    pub(crate) async fn wait(&self, id: WaitId) -> Result<Wait> {
        self.get(&format!("/v1/waits/{id}"), &()).await
    }

    pub(super) async fn waits(&self, query: &WaitQuery) -> Result<Page<Wait>> {
        self.get("/v1/waits", query).await
    }

    pub(crate) async fn all_waits(
        &self,
        task: Option<TaskId>,
        status: Option<WaitStatus>,
    ) -> Result<Vec<Wait>> {
        let query = |cursor| WaitQuery { task, status, prefix: None, limit: LARGEST_PAGE, cursor };
        all_pages(None, async |cursor| self.waits(&query(cursor)).await).await
    }

    pub(crate) async fn answer_wait(&self, id: WaitId, answer: &NewAnswer) -> Result<Wait> {
        self.post(&format!("/v1/waits/{id}/answer"), answer).await
    }

    pub(crate) async fn submission(&self, id: SubmissionId) -> Result<Submission> {
        self.get(&format!("/v1/submissions/{id}"), &()).await
    }

    pub(super) async fn submissions(&self, query: &SubmissionQuery) -> Result<Page<Submission>> {
        self.get("/v1/submissions", query).await
    }

    pub(crate) async fn diff(&self, id: SubmissionId) -> Result<String> {
        let patch = self.fetch(Method::GET, &format!("/v1/submissions/{id}/diff"), |request| request).await?;
        Ok(String::from_utf8_lossy(&patch).into_owned())
    }

    pub(crate) async fn review(&self, id: SubmissionId, review: &NewReview) -> Result<Submission> {
        self.post(&format!("/v1/submissions/{id}/reviews"), review).await
    }

    /// The entries after position `after`. Those of a type that this version does not know are `None`.
    pub(crate) async fn transcript(
        &self,
        session: SessionId,
        after: i32,
    ) -> Result<Vec<Option<TranscriptEntry>>> {
        let entries =
            self.every(&format!("/v1/sessions/{session}/transcript"), Some(after.to_string())).await?;
        Ok(entries.into_iter().map(|entry| serde_json::from_value(entry).ok()).collect())
    }

    /// It is sent once: this route takes no idempotency key, and a second try could issue a second token.
    pub(crate) async fn create_token(&self, new: &NewToken) -> Result<IssuedToken> {
        self.without_retries().send(Method::POST, "/v1/tokens", |request| request.json(new)).await
    }

    /// A URL that signs one browser in, and when it expires.
    pub(crate) async fn console_link(&self) -> Result<(String, chrono::DateTime<chrono::Utc>)> {
        let link: SignInLink = self.send(Method::POST, "/v1/console-links", |request| request).await?;
        Ok((self.address().route().await?.url + &link.path, link.expires_at))
    }

    pub(crate) async fn tokens(&self) -> Result<Vec<Token>> {
        self.every("/v1/tokens", None).await
    }

    pub(crate) async fn revoke_token(&self, id: TokenId) -> Result<()> {
        self.fetch(Method::DELETE, &format!("/v1/tokens/{id}"), |request| request).await.map(drop)
    }

    pub(super) async fn every<T: DeserializeOwned>(
        &self,
        path: &str,
        from: Option<String>,
    ) -> Result<Vec<T>> {
        all_pages(from, async |cursor| self.get(path, &PageQuery { limit: LARGEST_PAGE, cursor }).await).await
    }
}

async fn all_pages<T>(
    mut cursor: Option<String>,
    read: impl AsyncFn(Option<String>) -> Result<Page<T>>,
) -> Result<Vec<T>> {
    let mut items = Vec::new();
    loop {
        let page = read(cursor).await?;
        items.extend(page.items);
        cursor = page.next_cursor;
        if cursor.is_none() {
            return Ok(items);
        }
    }
}

/// A name as one part of a path.
fn segment(name: &str) -> impl std::fmt::Display {
    utf8_percent_encode(name, NON_ALPHANUMERIC)
}
