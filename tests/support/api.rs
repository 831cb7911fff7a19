//! The HTTP API as any client sees it: plain JSON.

use std::time::Duration;

use eventsource_stream::Eventsource;
use futures::{StreamExt, stream::BoxStream};
use reqwest::{Client, Method, RequestBuilder};
use serde_json::{Value, json};

use super::{until, world::PATIENCE};

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_else(|| panic!("{value} is not a string"))
}

pub fn id(record: &Value) -> &str {
    text(&record["id"])
}

#[derive(Clone)]
pub struct Api {
    client: Client,
    url: String,
    token: String,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    /// A string if it is not JSON.
    pub body: Value,
}

impl Reply {
    /// The body of a request that must have worked.
    #[track_caller]
    pub fn ok(self) -> Value {
        assert!((200..300).contains(&self.status), "{self:#?}");
        self.body
    }

    /// The status and the code of a problem.
    pub fn problem(&self) -> (u16, &str) {
        (self.status, self.body["code"].as_str().unwrap_or_default())
    }
}

/// One server-sent event.
#[derive(Clone, Debug, PartialEq)]
pub struct Frame {
    pub id: String,
    pub name: String,
    pub data: Value,
}

pub struct Frames(BoxStream<'static, Frame>);

impl Frames {
    pub async fn next(&mut self) -> Option<Frame> {
        tokio::time::timeout(PATIENCE, self.0.next()).await.expect("an event comes")
    }

    /// The frames up to and including the first that is `wanted`.
    pub async fn through(&mut self, wanted: impl Fn(&Frame) -> bool) -> Vec<Frame> {
        let mut frames = Vec::new();
        while !frames.last().is_some_and(&wanted) {
            frames.push(self.next().await.unwrap_or_else(|| panic!("the stream ended after {frames:#?}")));
        }
        frames
    }
}

/// What a browser holds once it is signed in to the console.
#[derive(Clone)]
pub struct Visitor {
    pub api: Api,
    pub cookie: String,
    pub key: String,
}

impl Visitor {
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.api.client.request(method, format!("{}{path}", self.api.url));
        request.header("cookie", &self.cookie).header("longhaul-key", &self.key)
    }
}

impl Api {
    pub fn new(url: &str, token: &str) -> Self {
        // Loading the system's certificates takes longer than most tests do.
        let client =
            Client::builder().no_proxy().tls_certs_only([]).pool_idle_timeout(Duration::from_secs(5));
        Self { client: client.build().unwrap(), url: url.to_owned(), token: token.to_owned() }
    }

    pub fn with_token(&self, token: &str) -> Self {
        Self { token: token.to_owned(), ..self.clone() }
    }

    /// A client with a new token, named after its role.
    pub async fn with_role(&self, role: &str, project: Option<&str>) -> Self {
        let issued =
            self.post("/v1/tokens", json!({"name": role, "role": role, "project": project})).await.ok();
        self.with_token(text(&issued["token"]))
    }

    /// Signs in to the console with the token. If that is refused, the cookie and the key are empty.
    pub async fn visitor(&self) -> Visitor {
        let offer = self.request(Method::POST, "/sign-in").header("longhaul-key", "none");
        let answer = offer.body(format!("token={}", self.token)).send().await.unwrap();
        let cookie =
            answer.headers().get("set-cookie").and_then(|line| line.to_str().ok()?.split(';').next());
        let cookie = cookie.unwrap_or_default().to_owned();
        let key = answer.json::<Value>().await.map(|body| text(&body["key"]).to_owned()).unwrap_or_default();
        Visitor { api: self.clone(), cookie, key }
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.client.request(method, format!("{}{path}", self.url)).bearer_auth(&self.token)
    }

    pub async fn try_send(request: RequestBuilder) -> reqwest::Result<Reply> {
        let response = request.send().await?;
        let (status, body) = (response.status().as_u16(), response.text().await?);
        Ok(Reply { status, body: serde_json::from_str(&body).unwrap_or(Value::String(body)) })
    }

    pub async fn send(request: RequestBuilder) -> Reply {
        Self::try_send(request).await.unwrap()
    }

    pub async fn get(&self, path: &str) -> Reply {
        Self::send(self.request(Method::GET, path)).await
    }

    pub async fn post(&self, path: &str, body: Value) -> Reply {
        Self::send(self.request(Method::POST, path).json(&body)).await
    }

    pub async fn put(&self, path: &str, body: Value) -> Reply {
        Self::send(self.request(Method::PUT, path).json(&body)).await
    }

    pub async fn items(&self, path: &str) -> Vec<Value> {
        self.get(path).await.ok()["items"].as_array().unwrap().clone()
    }

    pub async fn stream(&self, path: &str, last_event_id: Option<&str>) -> Frames {
        let request =
            self.request(Method::GET, path).header("Last-Event-ID", last_event_id.unwrap_or_default());
        let events = request.send().await.unwrap().error_for_status().unwrap().bytes_stream().eventsource();
        let frames = events.filter_map(async |event| {
            event.ok().map(|event| Frame {
                id: event.id,
                name: event.event,
                data: serde_json::from_str(&event.data).unwrap(),
            })
        });
        Frames(frames.boxed())
    }

    /// Files a task.
    pub async fn file(&self, task: Value) -> Value {
        self.post("/v1/tasks", task).await.ok()
    }

    /// Starts an execution without a task, in the session of `after` if there is one.
    pub async fn say(&self, input: &str, after: Option<&Value>) -> Value {
        self.post(
            "/v1/executions",
            json!({"input": input, "session_id": after.map(|record| &record["session_id"])}),
        )
        .await
        .ok()
    }

    /// `verb` is `cancel`, `retry` and the like.
    pub async fn tell(&self, task: &Value, verb: &str) -> Reply {
        self.post(&format!("/v1/tasks/{}/{verb}", id(task)), json!({})).await
    }

    pub async fn guide(&self, task: &Value, text: &str) -> Reply {
        self.post(&format!("/v1/tasks/{}/guidance", id(task)), json!({"text": text})).await
    }

    pub async fn task(&self, task: &Value) -> Value {
        self.get(&format!("/v1/tasks/{}", id(task))).await.ok()
    }

    /// Waits for the task to have this status, or this reason's code.
    pub async fn task_reaches(&self, task: &Value, state: &str) -> Value {
        self.reaches(&format!("/v1/tasks/{}", id(task)), state).await
    }

    pub async fn execution_reaches(&self, execution: &Value, state: &str) -> Value {
        self.reaches(&format!("/v1/executions/{}", id(execution)), state).await
    }

    async fn reaches(&self, path: &str, state: &str) -> Value {
        until(&format!("{path} is {state}"), async || {
            let Reply { status, body } = self.get(path).await;
            let has_arrived = status == 200 && (body["status"] == state || body["reason"]["code"] == state);
            let is_stuck =
                ["BLOCKED", "FAILED", "DONE", "CANCELLED"].iter().any(|end| body["status"] == *end);
            assert!(has_arrived || !is_stuck, "it will never be {state}: {body:#}");
            has_arrived.then_some(body)
        })
        .await
    }

    /// The task's latest submission.
    pub async fn submission(&self, task: &Value) -> Value {
        let task = self.task(task).await;
        self.get(&format!("/v1/submissions/{}", text(&task["submission_id"]))).await.ok()
    }

    pub async fn review(&self, submission: &Value, verdict: &str, comment: Option<&str>) -> Reply {
        self.post(
            &format!("/v1/submissions/{}/reviews", id(submission)),
            json!({"verdict": verdict, "comment": comment}),
        )
        .await
    }

    /// Waits for the task's review, approves it, and waits until the task is DONE.
    pub async fn approve_and_finish(&self, task: &Value) -> Value {
        self.task_reaches(task, "awaiting_review").await;
        self.review(&self.submission(task).await, "APPROVED", None).await.ok();
        self.task_reaches(task, "DONE").await
    }

    /// Waits until the task has exactly `count` open waits.
    pub async fn open_waits(&self, task: &Value, count: usize) -> Vec<Value> {
        let path = format!("/v1/waits?task={}&status=OPEN", id(task));
        until(&format!("{count} waits are open"), async || {
            Some(self.items(&path).await).filter(|waits| waits.len() == count)
        })
        .await
    }

    pub async fn answer(&self, wait: &Value, answer: Value) -> Reply {
        self.post(&format!("/v1/waits/{}/answer", id(wait)), answer).await
    }

    /// The first 500 entries of the session of a task or an execution.
    pub async fn transcript(&self, record: &Value) -> Vec<Value> {
        self.items(&format!("/v1/sessions/{}/transcript?limit=500", text(&record["session_id"]))).await
    }
}
