//! What people are told when they are needed or a task ends, where it goes, and how each place wants it.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;
use utoipa::ToSchema;

use super::{
    ExecutionId, NoticeFormat, NotifierId, Reason, Refusal, SubmissionId, TaskId, WaitId, field, short,
    text::head_and_tail,
};

const MAX_URL_BYTES: usize = 2000;
/// Slack takes 3,000 characters in a block, and ntfy makes a file of more than 4,096 bytes.
const CHAT_BYTES: usize = 2500;

#[derive(Clone, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewNotifier {
    /// It is never shown again.
    pub(crate) url: String,
    /// `webhook` by default.
    pub(crate) format: Option<NoticeFormat>,
    /// Limits it to this project.
    pub(crate) project: Option<String>,
}

impl NewNotifier {
    pub(crate) fn validate(&self) -> Result<(), Refusal> {
        let is_web = Url::parse(&self.url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
        if !is_web || self.url.len() > MAX_URL_BYTES || self.url.contains(char::is_control) {
            let message = format!("must be one http or https URL of at most {MAX_URL_BYTES} bytes");
            return Err(Refusal::invalid("url", message));
        }
        field::optional_line("project", self.project.as_deref())
    }
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Notifier {
    pub(crate) id: NotifierId,
    pub(crate) format: NoticeFormat,
    /// The rest of the URL is a secret.
    pub(crate) host: String,
    pub(crate) project: Option<String>,
    /// Notifications that it has yet to take.
    pub(crate) waiting: i64,
    pub(crate) last_sent_at: Option<DateTime<Utc>>,
    /// Why the last try failed, if it did.
    pub(crate) failure: Option<String>,
    pub(crate) created_by: String,
    pub(crate) created_at: DateTime<Utc>,
}

#[derive(Clone, Serialize, Deserialize, ToSchema)]
pub(crate) struct AddedNotifier {
    /// Signs what is sent, as Standard Webhooks. It is shown this once.
    pub(crate) secret: String,
    #[serde(flatten)]
    pub(crate) details: Notifier,
}

/// The body of a webhook, and a stored format.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Notice {
    #[serde(rename = "type")]
    pub(crate) kind: NoticeKind,
    pub(crate) timestamp: DateTime<Utc>,
    pub(crate) data: NoticeData,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum NoticeKind {
    #[serde(rename = "inbox.wait")]
    Wait,
    #[serde(rename = "inbox.review")]
    Review,
    #[serde(rename = "inbox.completion")]
    Completion,
    #[serde(rename = "inbox.blocked")]
    Blocked,
    #[serde(rename = "task.done")]
    Done,
    #[serde(rename = "task.cancelled")]
    Cancelled,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct NoticeData {
    pub(crate) project: String,
    pub(crate) task_id: Option<TaskId>,
    pub(crate) title: Option<String>,
    pub(crate) reason: Option<Reason>,
    pub(crate) execution_id: Option<ExecutionId>,
    pub(crate) wait_id: Option<WaitId>,
    pub(crate) submission_id: Option<SubmissionId>,
    pub(crate) branch: Option<String>,
}

impl Notice {
    /// Only the daemon's own words, so it is safe in a header and where markup is read.
    pub(crate) fn headline(&self) -> String {
        let who = self.data.task_id.map_or("An agent".to_owned(), |task| format!("Task {}", short(task)));
        let what = match self.kind {
            NoticeKind::Wait => "needs an answer",
            NoticeKind::Review => "needs a review",
            NoticeKind::Completion => "waits to be completed",
            NoticeKind::Blocked => "is BLOCKED",
            NoticeKind::Done => "is DONE",
            NoticeKind::Cancelled => "is CANCELLED",
        };
        format!("{who} {what}")
    }

    /// What an agent may have written, with nothing left that a chat reads as a mention or a URL.
    pub(crate) fn plain_text(&self) -> String {
        let NoticeData { project, title, reason, branch, .. } = &self.data;
        let lines = [
            Some(format!("[{project}] {}", title.as_deref().unwrap_or_default())),
            reason.as_ref().map(|reason| reason.message.clone()),
            branch.as_ref().map(|branch| format!("The work is on {branch}.")),
        ];
        let text = lines.into_iter().flatten().collect::<Vec<_>>().join("\n");
        let inert = text.replace("://", "[:]//").replace('<', "‹").replace('>', "›").replace('@', "＠");
        head_and_tail(&inert.replace(|c: char| c.is_control() && c != '\n', " "), CHAT_BYTES).into_owned()
    }

    /// For an incoming webhook.
    pub(crate) fn for_slack(&self) -> String {
        let block =
            |kind, text| json!({"type": kind, "text": {"type": "plain_text", "text": text, "emoji": false}});
        let blocks = [block("header", self.headline()), block("section", self.plain_text())];
        json!({"text": self.headline(), "blocks": blocks, "unfurl_links": false, "unfurl_media": false})
            .to_string()
    }
}
