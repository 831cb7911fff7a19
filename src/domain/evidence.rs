//! Evidence as it is recorded and as it is shown in full, with its attachments.

use base64::prelude::{BASE64_STANDARD, Engine};
use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use super::{EvidenceId, ExecutionId, Producer, Refusal, SessionId, TaskId, field};

const MAX_ATTACHMENTS: usize = 10;
/// For all the attachments of one piece of evidence together.
const MAX_ATTACHED_BYTES: usize = 8 << 20;

/// Something that was observed.
#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Evidence {
    pub(crate) id: EvidenceId,
    pub(crate) producer: Producer,
    pub(crate) summary: String,
    /// The SHA-256 of the content, in hex.
    pub(crate) sha256: String,
    pub(crate) created_at: DateTime<Utc>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct EvidenceDetails {
    #[serde(flatten)]
    pub(crate) evidence: Evidence,
    pub(crate) project: String,
    pub(crate) task_id: Option<TaskId>,
    pub(crate) execution_id: Option<ExecutionId>,
    /// A token's name, `agent:NAME`, or `longhaul`.
    pub(crate) recorded_by: String,
    /// The length of the content.
    pub(crate) bytes: i32,
    /// The content's first 400 bytes, as text.
    pub(crate) excerpt: String,
    pub(crate) attachments: Vec<Attachment>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Attachment {
    /// From 1. It names the attachment in the route that downloads it.
    pub(crate) number: i32,
    /// As its author gave it, so not safe to use as a path.
    pub(crate) name: String,
    pub(crate) bytes: i32,
    /// In hex.
    pub(crate) sha256: String,
}

/// Evidence that is within the limits, ready to store.
#[derive(Debug)]
pub(crate) struct Observation {
    pub(crate) summary: String,
    pub(crate) content: Vec<u8>,
    files: Vec<AttachedFile>,
}

#[derive(Debug)]
pub(crate) struct AttachedFile {
    pub(crate) name: String,
    pub(crate) content: Vec<u8>,
}

impl Observation {
    /// Without content, the summary is the content.
    pub(crate) fn new(summary: &str, content: Option<&str>) -> Result<Self, Refusal> {
        field::note("summary", summary)?;
        let content = content.unwrap_or(summary);
        if content.len() > field::MAX_TEXT_BYTES {
            let message = format!("must be at most {} bytes long; attach a file", field::MAX_TEXT_BYTES);
            return Err(Refusal::invalid("content", message));
        }
        Ok(Self { summary: summary.to_owned(), content: content.into(), files: Vec::new() })
    }

    pub(crate) fn attach(&mut self, name: &str, content: Vec<u8>) -> Result<(), Refusal> {
        field::line(&format!("attachments[{}].name", self.files.len()), name)?;
        if self.files.len() == MAX_ATTACHMENTS {
            return Err(Refusal::invalid("attachments", format!("must be at most {MAX_ATTACHMENTS} files")));
        }
        let bytes = content.len() + self.files.iter().map(|file| file.content.len()).sum::<usize>();
        if bytes > MAX_ATTACHED_BYTES {
            let message =
                format!("must be at most {MAX_ATTACHED_BYTES} bytes in all; {name} makes it {bytes}");
            return Err(Refusal::invalid("attachments", message));
        }
        self.files.push(AttachedFile { name: name.to_owned(), content });
        Ok(())
    }

    pub(crate) fn files(&self) -> &[AttachedFile] {
        &self.files
    }
}

/// Evidence that a person records.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Testimony {
    pub(crate) summary: String,
    /// The text that shows it; the summary by default.
    pub(crate) content: Option<String>,
    /// By default that of the task, or the token's project, or else `default`.
    pub(crate) project: Option<String>,
    pub(crate) task_id: Option<TaskId>,
    #[serde(default)]
    pub(crate) attachments: Vec<NewAttachment>,
}

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewAttachment {
    pub(crate) name: String,
    /// In the standard alphabet, with padding.
    pub(crate) content_base64: String,
}

impl Testimony {
    pub(crate) fn observation(&self) -> Result<Observation, Refusal> {
        field::optional_line("project", self.project.as_deref())?;
        let mut observation = Observation::new(&self.summary, self.content.as_deref())?;
        for (index, attachment) in self.attachments.iter().enumerate() {
            let content = BASE64_STANDARD.decode(&attachment.content_base64).map_err(|error| {
                Refusal::invalid(
                    format!("attachments[{index}].content_base64"),
                    format!("is not base64: {error}"),
                )
            })?;
            observation.attach(&attachment.name, content)?;
        }
        Ok(observation)
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize, IntoParams)]
#[serde(deny_unknown_fields)]
#[into_params(parameter_in = Query)]
pub(crate) struct EvidenceQuery {
    pub(crate) project: Option<String>,
    pub(crate) task: Option<TaskId>,
    pub(crate) session: Option<SessionId>,
    pub(crate) producer: Option<Producer>,
    /// The first digits of an id.
    pub(crate) prefix: Option<String>,
    pub(crate) limit: Option<u16>,
    pub(crate) cursor: Option<String>,
}
