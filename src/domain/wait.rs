//! Why an execution is parked, and what ends the wait.

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::{
    ExecutionId, InvocationId, Reason, ReasonCode, Reconciled, Refusal, TaskId, WaitId, WaitKind, WaitStatus,
    field, text::headline,
};

#[derive(Clone, Debug, Serialize, Deserialize, ToSchema)]
pub(crate) struct Wait {
    pub(crate) id: WaitId,
    pub(crate) kind: WaitKind,
    pub(crate) status: WaitStatus,
    pub(crate) request: WaitRequest,
    pub(crate) answer: Option<Answer>,
    pub(crate) answered_by: Option<String>,
    pub(crate) execution_id: ExecutionId,
    pub(crate) task_id: Option<TaskId>,
    pub(crate) created_at: DateTime<Utc>,
    pub(crate) closed_at: Option<DateTime<Utc>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum WaitRequest {
    /// May this exact call run?
    Approval(CallQuestion),
    /// This call began and its result is lost. What happened?
    Reconciliation(CallQuestion),
    /// A command is still running.
    Process { process: InvocationId, command: String },
}

/// A call that a person is asked about.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct CallQuestion {
    pub(crate) invocation_id: InvocationId,
    pub(crate) tool: String,
    pub(crate) arguments: Value,
    /// Why the person is asked.
    pub(crate) reason: String,
}

/// A call in one line: the tool, and the argument that says most about it.
pub(crate) fn call_line(tool: &str, arguments: &Value) -> String {
    let main = ["command", "pattern", "path", "summary"].iter().find_map(|name| arguments[name].as_str());
    let text = main.map_or_else(|| arguments.to_string(), str::to_owned);
    headline(&format!("{tool} {}", text.trim().replace('\n', " ⏎ ")), 120)
}

impl WaitRequest {
    /// `arguments` are those of the call that started the process.
    pub(crate) fn process(process: InvocationId, arguments: &Value) -> Self {
        Self::Process { process, command: arguments["command"].as_str().unwrap_or_default().to_owned() }
    }

    pub(crate) fn kind(&self) -> WaitKind {
        match self {
            Self::Approval(_) => WaitKind::Approval,
            Self::Reconciliation(_) => WaitKind::Reconciliation,
            Self::Process { .. } => WaitKind::AsyncOperation,
        }
    }

    /// The invocation that the wait is about.
    pub(crate) fn invocation(&self) -> InvocationId {
        match self {
            Self::Approval(call) | Self::Reconciliation(call) => call.invocation_id,
            Self::Process { process, .. } => *process,
        }
    }

    pub(crate) fn reason(&self) -> Reason {
        match self {
            Self::Approval(call) => ReasonCode::Approval
                .because(format!("Needs approval: {}", call_line(&call.tool, &call.arguments))),
            Self::Reconciliation(call) => ReasonCode::Reconciliation.because(format!(
                "The result of this call is unknown: {}",
                call_line(&call.tool, &call.arguments)
            )),
            Self::Process { command, .. } => {
                ReasonCode::Process.because(format!("Waiting for a command: {}", headline(command, 120)))
            }
        }
    }
}

/// What ended a wait.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Answer {
    Approval {
        approved: bool,
        grant: bool,
        comment: Option<String>,
    },
    Reconciliation {
        outcome: Reconciled,
        comment: Option<String>,
    },
    /// The command has ended, or its host is gone.
    Process,
}

impl Answer {
    /// Whether `other` decides the same thing, whatever its comment.
    pub(crate) fn agrees_with(&self, other: &Self) -> bool {
        let decision = |answer: &Self| match answer.clone() {
            Self::Approval { approved, grant, .. } => Self::Approval { approved, grant, comment: None },
            Self::Reconciliation { outcome, .. } => Self::Reconciliation { outcome, comment: None },
            Self::Process => Self::Process,
        };
        decision(self) == decision(other)
    }
}

/// An answer as a person sends it. Which fields apply depends on the wait's kind.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct NewAnswer {
    /// APPROVAL: whether the call may run.
    pub(crate) approved: Option<bool>,
    /// APPROVAL: also approve the same call, with the same arguments, for the rest of the task.
    pub(crate) grant: Option<bool>,
    /// RECONCILIATION: what became of the call, or RETRY to run it again.
    pub(crate) outcome: Option<Reconciled>,
    /// Shown to the agent.
    pub(crate) comment: Option<String>,
}

impl NewAnswer {
    pub(crate) fn to(&self, request: &WaitRequest) -> Result<Answer, Refusal> {
        field::comment("comment", self.comment.as_deref())?;
        let kind = request.kind();
        let only = |own: &[&str]| {
            let given = [
                ("approved", self.approved.is_some()),
                ("grant", self.grant.is_some()),
                ("outcome", self.outcome.is_some()),
            ];
            match given.iter().find(|(name, is_given)| *is_given && !own.contains(name)) {
                Some((name, _)) => {
                    Err(Refusal::invalid(*name, format!("does not apply to a wait of kind {kind}")))
                }
                None => Ok(()),
            }
        };
        let missing = |name| Refusal::invalid(name, format!("is required for a wait of kind {kind}"));
        let comment = self.comment.clone().filter(|comment| !comment.trim().is_empty());
        match request {
            WaitRequest::Approval(_) => {
                only(&["approved", "grant"])?;
                let (approved, grant) =
                    (self.approved.ok_or_else(|| missing("approved"))?, self.grant == Some(true));
                if grant && !approved {
                    return Err(Refusal::invalid("grant", "needs approved: true"));
                }
                Ok(Answer::Approval { approved, grant, comment })
            }
            WaitRequest::Reconciliation(_) => {
                only(&["outcome"])?;
                Ok(Answer::Reconciliation {
                    outcome: self.outcome.ok_or_else(|| missing("outcome"))?,
                    comment,
                })
            }
            WaitRequest::Process { .. } => Err(Refusal::Conflict {
                code: "not_answerable",
                message: "This wait ends by itself when its command does.".to_owned(),
            }),
        }
    }
}
