//! Why an execution is parked.

use std::time::Duration;

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::{
    Answer, ExecutionId, InvocationId, Reason, ReasonCode, Shortfall, TaskId, WaitId, WaitKind, WaitStatus,
    text::headline,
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
    pub(crate) deadline: Option<DateTime<Utc>>,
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
    /// The agent asks a person.
    Question {
        question: String,
    },
    Signal {
        name: String,
    },
    /// A command is still running.
    Process {
        process: InvocationId,
        command: String,
    },
    /// Until all of these have ended, or one is BLOCKED or CANCELLED.
    Tasks {
        tasks: Vec<TaskId>,
    },
    /// Until a subagent has ended.
    Subagent {
        execution_id: ExecutionId,
        name: String,
    },
    Timer {
        seconds: u32,
    },
    /// The model's provider is down or limits our rate.
    Retry {
        cause: String,
        seconds: u32,
    },
    Budget(Shortfall),
    Pause,
}

/// A call that a person is asked about.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct CallQuestion {
    pub(crate) invocation_id: InvocationId,
    pub(crate) tool: String,
    pub(crate) arguments: Value,
    /// Why the person is asked.
    pub(crate) reason: String,
    /// The JSON Schema that edited arguments must fit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) parameters: Option<Value>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) timeout_seconds: Option<u32>,
}

/// A call in one line: the tool, and the argument that says most about it.
pub(crate) fn call_line(tool: &str, arguments: &Value) -> String {
    let main = "command code pattern path summary action plan prompt statement title name question"
        .split(' ')
        .find_map(|name| arguments[name].as_str());
    let text = main.map_or_else(|| arguments.to_string(), str::to_owned);
    headline(&format!("{tool} {}", text.trim().replace('\n', " ⏎ ")), 120)
}

impl WaitRequest {
    /// `arguments` are those of the call that started the process.
    pub(crate) fn process(process: InvocationId, arguments: &Value) -> Self {
        Self::Process {
            process,
            command: arguments["command"]
                .as_str()
                .or(arguments["code"].as_str())
                .unwrap_or_default()
                .to_owned(),
        }
    }

    pub(crate) fn kind(&self) -> WaitKind {
        match self {
            Self::Approval(_) => WaitKind::Approval,
            Self::Reconciliation(_) => WaitKind::Reconciliation,
            Self::Question { .. } => WaitKind::UserInput,
            Self::Signal { .. } => WaitKind::ExternalEvent,
            Self::Process { .. } | Self::Tasks { .. } | Self::Subagent { .. } => WaitKind::AsyncOperation,
            Self::Timer { .. } => WaitKind::Timer,
            Self::Retry { .. } => WaitKind::Retry,
            Self::Budget(_) => WaitKind::Budget,
            Self::Pause => WaitKind::Pause,
        }
    }

    /// The invocation that the wait is about.
    pub(crate) fn invocation(&self) -> Option<InvocationId> {
        match self {
            Self::Approval(call) | Self::Reconciliation(call) => Some(call.invocation_id),
            Self::Process { process, .. } => Some(*process),
            Self::Subagent { execution_id, .. } => Some(InvocationId(execution_id.0)),
            _ => None,
        }
    }

    /// How long after it opens its deadline is.
    pub(crate) fn timeout(&self) -> Option<Duration> {
        let seconds = match self {
            Self::Approval(call) => call.timeout_seconds?,
            Self::Timer { seconds } | Self::Retry { seconds, .. } => *seconds,
            _ => return None,
        };
        Some(Duration::from_secs(seconds.into()))
    }

    /// What its deadline means: the very thing that it waits for, or the end of its chance.
    pub(crate) fn answer_at_deadline(&self) -> Answer {
        if matches!(self, Self::Timer { .. } | Self::Retry { .. } | Self::Budget(_)) {
            Answer::Elapsed
        } else {
            Answer::Expired
        }
    }

    pub(crate) fn reason(&self) -> Reason {
        let time = |seconds: &u32| humantime::format_duration(Duration::from_secs((*seconds).into()));
        let (code, message) = match self {
            Self::Approval(call) => {
                (ReasonCode::Approval, format!("Needs approval: {}", call_line(&call.tool, &call.arguments)))
            }
            Self::Reconciliation(call) => (
                ReasonCode::Reconciliation,
                format!("The result of this call is unknown: {}", call_line(&call.tool, &call.arguments)),
            ),
            Self::Question { question } => {
                (ReasonCode::Question, format!("The agent asks: {}", headline(question, 200)))
            }
            Self::Signal { name } => (ReasonCode::Signal, format!("Waiting for the signal {name:?}.")),
            Self::Process { command, .. } => {
                (ReasonCode::Process, format!("Waiting for a command: {}", headline(command, 120)))
            }
            Self::Tasks { tasks } if tasks.len() == 1 => {
                (ReasonCode::Subtasks, "Waiting for another task.".to_owned())
            }
            Self::Tasks { tasks } => {
                (ReasonCode::Subtasks, format!("Waiting for {} other tasks.", tasks.len()))
            }
            Self::Subagent { name, .. } => {
                (ReasonCode::Subagent, format!("Waiting for the subagent {name}."))
            }
            Self::Timer { seconds } => (ReasonCode::Timer, format!("Waiting for at most {}.", time(seconds))),
            Self::Retry { cause, seconds } => (
                ReasonCode::ModelUnavailable,
                format!("Asking the model again after {}: {cause}", time(seconds)),
            ),
            Self::Budget(shortfall) => (ReasonCode::Budget, shortfall.describe()),
            Self::Pause => (ReasonCode::Paused, "It is paused.".to_owned()),
        };
        code.because(message)
    }
}
