//! One repository's pull requests, checks and reviews, in our terms.

use std::convert::identity;

use reqwest::Method;
use serde::Deserialize;
use serde_json::json;

use super::{Result, transport::Transport};
use crate::domain::{CiCheck, CiState, Commit, PullRequest, PullState, Remark, text::headline};

/// Anyone can comment on a public repository, so only these may instruct an agent.
const TRUSTED: [&str; 3] = ["OWNER", "MEMBER", "COLLABORATOR"];

pub(crate) struct Repository<'a> {
    pub(super) transport: &'a Transport,
    /// `owner/name`.
    pub(crate) name: String,
}

#[derive(Deserialize)]
struct Pull {
    number: i64,
    html_url: String,
    state: String,
    merged_at: Option<String>,
    /// Null until GitHub has tried the merge, and absent in a list.
    mergeable: Option<bool>,
    head: Side,
    base: Side,
}

#[derive(Deserialize)]
struct Side {
    r#ref: String,
    sha: Commit,
}

impl From<Pull> for PullRequest {
    fn from(pull: Pull) -> Self {
        let state = match pull.merged_at {
            Some(_) => PullState::Merged,
            None if pull.state == "open" => PullState::Open,
            None => PullState::Closed,
        };
        let has_conflicts = pull.mergeable == Some(false);
        Self {
            number: pull.number,
            url: pull.html_url,
            state,
            head: pull.head.sha,
            base: pull.base.r#ref,
            has_conflicts,
        }
    }
}

#[derive(Deserialize)]
struct Details {
    default_branch: String,
}

#[derive(Deserialize)]
struct Runs {
    check_runs: Vec<Run>,
}

#[derive(Deserialize)]
struct Run {
    name: String,
    conclusion: Option<String>,
    html_url: Option<String>,
    output: RunOutput,
}

#[derive(Deserialize)]
struct RunOutput {
    title: Option<String>,
    summary: Option<String>,
    text: Option<String>,
}

#[derive(Deserialize)]
struct Statuses {
    statuses: Vec<Status>,
}

#[derive(Deserialize)]
struct Status {
    context: String,
    state: String,
    description: Option<String>,
    target_url: Option<String>,
}

/// A review, or a comment on a line.
#[derive(Deserialize)]
struct Writing {
    id: i64,
    user: Option<User>,
    author_association: String,
    body: Option<String>,
    state: Option<String>,
    pull_request_review_id: Option<i64>,
    path: Option<String>,
    line: Option<i64>,
}

#[derive(Deserialize)]
struct User {
    login: String,
}

impl Repository<'_> {
    fn path(&self, rest: impl std::fmt::Display) -> String {
        format!("repos/{}{rest}", self.name)
    }

    pub(crate) async fn pull(&self, number: i64) -> Result<PullRequest> {
        self.transport.get::<Pull>(&self.path(format!("/pulls/{number}"))).await.map(Into::into)
    }

    /// The newest one from this branch, open or not.
    pub(crate) async fn latest_pull(&self, branch: &str) -> Result<Option<PullRequest>> {
        let owner = self.name.split('/').next().unwrap_or_default();
        let path = self.path(format!("/pulls?head={owner}:{branch}&state=all&sort=created&direction=desc"));
        let pulls: Vec<Pull> = self.transport.get(&path).await?;
        Ok(pulls.into_iter().find(|pull| pull.head.r#ref == branch).map(Into::into))
    }

    /// Without a `base`, it goes into the default branch.
    pub(crate) async fn open_pull(
        &self,
        branch: &str,
        base: Option<&str>,
        title: &str,
        body: &str,
    ) -> Result<PullRequest> {
        let base = match base {
            Some(base) => base.to_owned(),
            None => self.transport.get::<Details>(&self.path("")).await?.default_branch,
        };
        let new = json!({"title": title, "body": body, "head": branch, "base": base});
        self.transport.send::<Pull>(Method::POST, &self.path("/pulls"), Some(new)).await.map(Into::into)
    }

    pub(crate) async fn reopen_pull(&self, number: i64) -> Result<PullRequest> {
        let path = self.path(format!("/pulls/{number}"));
        self.transport
            .send::<Pull>(Method::PATCH, &path, Some(json!({"state": "open"})))
            .await
            .map(Into::into)
    }

    /// Both check runs and commit statuses. GitHub leaves out those that a later run has replaced.
    pub(crate) async fn checks(&self, commit: &Commit) -> Result<Vec<CiCheck>> {
        let at = |kind| self.path(format!("/commits/{commit}/{kind}"));
        let runs = self.transport.list(&at("check-runs"), |page: Runs| page.check_runs).await?;
        let statuses = self.transport.list(&at("status"), |page: Statuses| page.statuses).await?;
        let check = |name: String, word: &str, report: Vec<Option<String>>| CiCheck {
            name: headline(&name, 200),
            state: match word {
                "success" => CiState::Passed,
                "failure" | "error" | "timed_out" | "startup_failure" => CiState::Failed,
                "skipped" | "neutral" => CiState::Skipped,
                "cancelled" | "stale" => CiState::Cancelled,
                _ => CiState::Running,
            },
            report: report.into_iter().flatten().collect::<Vec<_>>().join("\n"),
        };
        let runs = runs.into_iter().map(|Run { name, conclusion, html_url, output }| {
            check(
                name,
                &conclusion.unwrap_or_default(),
                vec![output.title, output.summary, output.text, html_url],
            )
        });
        let statuses =
            statuses.into_iter().map(|it| check(it.context, &it.state, vec![it.description, it.target_url]));
        Ok(runs.chain(statuses).collect())
    }

    /// What trusted people have written in reviews that neither approve nor are drafts or dismissed.
    pub(crate) async fn remarks(&self, number: i64) -> Result<Vec<Remark>> {
        let at = |kind| self.path(format!("/pulls/{number}/{kind}"));
        let mut reviews = self.transport.list(&at("reviews"), identity::<Vec<Writing>>).await?;
        let mut comments = self.transport.list(&at("comments"), identity::<Vec<Writing>>).await?;
        reviews.retain(|review| matches!(review.state.as_deref(), Some("CHANGES_REQUESTED" | "COMMENTED")));
        comments.retain(|comment| {
            comment.pull_request_review_id.is_none_or(|id| reviews.iter().any(|review| review.id == id))
        });
        let all = reviews
            .into_iter()
            .map(|it| ("review", it))
            .chain(comments.into_iter().map(|it| ("comment", it)));
        let remarks =
            all.filter(|(_, it)| TRUSTED.contains(&&*it.author_association)).filter_map(|(kind, it)| {
                let asks = (it.state.as_deref() == Some("CHANGES_REQUESTED"))
                    .then(|| "Changes are requested.".to_owned());
                Some(Remark {
                    key: format!("{kind} {}", it.id),
                    author: it.user.map_or("A reviewer".to_owned(), |user| user.login),
                    place: it.path.map(|path| it.line.map_or(path.clone(), |line| format!("{path}:{line}"))),
                    text: it.body.filter(|body| !body.trim().is_empty()).or(asks)?,
                })
            });
        Ok(remarks.collect())
    }
}
