//! A fake of the part of GitHub's REST API that the daemon uses, over a real repository.
//!
//! As documented, it wants a token and a user agent, pages its lists, answers an `If-None-Match`
//! that fits with 304, has both kinds of rate limit, and allows one open pull request for a branch.

use std::{
    collections::HashMap,
    process::Command,
    sync::Arc,
    time::{Duration, Instant},
};

use axum::{
    Router,
    extract::Query,
    http::{HeaderMap, Method, StatusCode, Uri},
    response::{IntoResponse, Response},
};
use parking_lot::{Mutex, MutexGuard};
use sha2::{Digest, Sha256};

use crate::support::*;

pub const TOKEN: &str = "token-of-the-fake";

#[derive(Clone)]
pub struct FakeGitHub {
    pub url: String,
    state: Arc<Mutex<State>>,
}

pub struct State {
    pub repo: Repo,
    pub pulls: Vec<Value>,
    /// Each has the `head_sha` that it is for, as has each status.
    pub runs: Vec<Value>,
    pub statuses: Vec<Value>,
    /// Of the first pull request.
    pub reviews: Vec<Value>,
    pub comments: Vec<Value>,
    /// The next pull request is made, and its answer never comes.
    pub loses_an_answer: bool,
    /// The next requests are refused for a second or two each: by the primary limit (403), or a secondary one (429).
    pub limits: Vec<u16>,
    limited_until: Instant,
    pub asked_while_limited: usize,
    pub unchanged_answers: usize,
}

impl FakeGitHub {
    /// `repo` is `acme/shop`.
    pub async fn start(repo: Repo) -> Self {
        let state = Arc::new(Mutex::new(State {
            repo,
            pulls: Vec::new(),
            runs: Vec::new(),
            statuses: Vec::new(),
            reviews: Vec::new(),
            comments: Vec::new(),
            loses_an_answer: false,
            limits: Vec::new(),
            limited_until: Instant::now(),
            asked_while_limited: 0,
            unchanged_answers: 0,
        }));
        let shared = state.clone();
        let handler = async move |method: Method, uri: Uri, headers: HeaderMap, body: String| {
            let answer = shared.lock().answer(&method, &uri, &headers, &body);
            if method == Method::POST && std::mem::take(&mut shared.lock().loses_an_answer) {
                std::future::pending::<()>().await;
            }
            answer
        };
        Self { url: super::serve(Router::new().fallback(handler)).await, state }
    }

    pub fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock()
    }
}

fn refusal(status: u16, message: &str) -> Response {
    (StatusCode::from_u16(status).unwrap(), axum::Json(json!({"message": message}))).into_response()
}

impl State {
    fn git(&self, arguments: &[&str]) -> Option<String> {
        let ended = Command::new("git").args(arguments).current_dir(&self.repo.path).output().unwrap();
        ended.status.success().then(|| String::from_utf8_lossy(&ended.stdout).trim().to_owned())
    }

    fn tip(&self, branch: &Value) -> Option<String> {
        self.git(&["rev-parse", "--verify", &format!("refs/heads/{}", text(branch))])
    }

    /// An open one follows its branches.
    pub fn pull(&mut self, number: usize) -> Value {
        let mut pull = self.pulls[number - 1].clone();
        if pull["state"] == "open" {
            let [head, base] = ["head", "base"].map(|side| self.tip(&pull[side]["ref"]).unwrap());
            pull["mergeable"] = json!(self.git(&["merge-tree", "--write-tree", &base, &head]).is_some());
            (pull["head"]["sha"], pull["base"]["sha"]) = (json!(head), json!(base));
            self.pulls[number - 1] = pull.clone();
        }
        pull
    }

    pub fn head(&mut self, number: usize) -> String {
        text(&self.pull(number)["head"]["sha"]).to_owned()
    }

    pub fn close(&mut self, number: usize) {
        self.pull(number);
        self.pulls[number - 1]["state"] = json!("closed");
    }

    /// Squashes it into the default branch, which is the one that is checked out.
    pub fn merge(&mut self, number: usize) {
        let head = self.head(number);
        self.repo.git(&["merge", "--quiet", "--squash", &head]);
        self.repo.commit(&[]);
        self.close(number);
        self.pulls[number - 1]["merged_at"] = json!("2026-01-01T00:00:00Z");
    }

    pub fn run(&mut self, commit: &str, name: &str, conclusion: &str, summary: &str) {
        let output = json!({"title": null, "summary": summary, "text": null});
        self.runs.push(json!({"head_sha": commit, "name": name, "status": "completed", "conclusion": conclusion, "html_url": null, "output": output}));
    }

    pub fn review(&mut self, association: &str, state: &str, body: &str, on_a_line: &str) {
        let (id, user) = (self.reviews.len() + 1, json!({"login": association.to_lowercase()}));
        self.reviews.push(
            json!({"id": id, "user": user, "author_association": association, "state": state, "body": body}),
        );
        self.comments.push(json!({
            "id": id, "pull_request_review_id": id, "user": user, "author_association": association,
            "path": "a.txt", "line": 1, "body": on_a_line,
        }));
    }

    fn limit(&mut self) -> Option<Response> {
        if Instant::now() < self.limited_until {
            self.asked_while_limited += 1;
            return Some(refusal(403, "API rate limit exceeded"));
        }
        let status = self.limits.pop()?;
        self.limited_until = Instant::now() + Duration::from_millis(900);
        let reset = (chrono::Utc::now().timestamp() + 2).to_string();
        Some(match status {
            403 => {
                ([("x-ratelimit-remaining", "0"), ("x-ratelimit-reset", &*reset)], refusal(403, "Forbidden"))
                    .into_response()
            }
            _ => ([("retry-after", "1")], refusal(status, "Too many requests")).into_response(),
        })
    }

    fn answer(&mut self, method: &Method, uri: &Uri, headers: &HeaderMap, body: &str) -> Response {
        let header = |name: &str| headers.get(name).map(|value| value.to_str().unwrap());
        if header("authorization") != Some(&format!("Bearer {TOKEN}")) || header("user-agent").is_none() {
            return refusal(401, "Bad credentials");
        }
        if let Some(refused) = self.limit() {
            return refused;
        }
        let Query(query) = Query::<HashMap<String, String>>::try_from_uri(uri).unwrap();
        let number = |name: &str, usual: usize| query.get(name).map_or(usual, |value| value.parse().unwrap());
        let size = number("per_page", 30).min(100);
        let page = |items: Vec<Value>| {
            items.into_iter().skip((number("page", 1) - 1) * size).take(size).collect::<Value>()
        };
        let of = |items: &[Value], commit: &str| {
            page(items.iter().filter(|it| it["head_sha"] == commit).cloned().collect())
        };
        let body: Value = serde_json::from_str(body).unwrap_or_default();
        let Some(path) = uri.path().strip_prefix("/repos/acme/shop") else {
            return refusal(404, "Not Found");
        };
        let answer = match (method.as_str(), &path.split('/').skip(1).collect::<Vec<_>>()[..]) {
            ("GET", []) => json!({"default_branch": self.git(&["branch", "--show-current"])}),
            ("GET", ["pulls"]) => {
                let state = query.get("state").map_or("open", String::as_str);
                let fits = |pull: &Value| {
                    pull["head"]["label"] == *query["head"] && (state == "all" || pull["state"] == state)
                };
                page((1..=self.pulls.len()).rev().map(|number| self.pull(number)).filter(fits).collect())
            }
            ("POST", ["pulls"]) => {
                let is_twin = self
                    .pulls
                    .iter()
                    .any(|pull| pull["state"] == "open" && pull["head"]["ref"] == body["head"]);
                if is_twin || self.tip(&body["head"]).and(self.tip(&body["base"])).is_none() {
                    return refusal(422, "Validation Failed");
                }
                let number = self.pulls.len() + 1;
                self.pulls.push(json!({
                    "number": number, "html_url": format!("https://forge.invalid/acme/shop/pull/{number}"),
                    "state": "open", "merged_at": null, "title": body["title"], "body": body["body"],
                    "head": {"ref": body["head"], "label": format!("acme:{}", text(&body["head"]))}, "base": {"ref": body["base"]},
                }));
                return (StatusCode::CREATED, axum::Json(self.pull(number))).into_response();
            }
            ("GET", ["pulls", number]) => self.pull(number.parse().unwrap()),
            ("PATCH", ["pulls", number]) => {
                let number: usize = number.parse().unwrap();
                if self.tip(&self.pulls[number - 1]["head"]["ref"]).is_none() {
                    return refusal(422, "Validation Failed");
                }
                self.pulls[number - 1]["state"] = body["state"].clone();
                self.pull(number)
            }
            ("GET", ["pulls", "1", "reviews"]) => page(self.reviews.clone()),
            ("GET", ["pulls", "1", "comments"]) => page(self.comments.clone()),
            ("GET", ["pulls", _, "reviews" | "comments"]) => json!([]),
            ("GET", ["commits", commit, "check-runs"]) => json!({"check_runs": of(&self.runs, commit)}),
            ("GET", ["commits", commit, "status"]) => json!({"statuses": of(&self.statuses, commit)}),
            _ => return refusal(404, "Not Found"),
        };
        let tag = format!("\"{}\"", hex::encode(Sha256::digest(answer.to_string())));
        if header("if-none-match") == Some(&tag) {
            self.unchanged_answers += 1;
            return (StatusCode::NOT_MODIFIED, [("etag", tag)]).into_response();
        }
        ([("etag", tag)], axum::Json(answer)).into_response()
    }
}
