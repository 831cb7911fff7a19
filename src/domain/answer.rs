//! What ends a wait, and which answers each kind takes from a person.

use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use utoipa::ToSchema;

use super::{
    Budget, CallQuestion, Power, Reason, Reconciled, Refusal, Shortfall, TaskId, TaskStatus, WaitRequest,
    field, short,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub(crate) enum Answer {
    Approval {
        approved: bool,
        grant: bool,
        /// What the call runs with, if the approver edited it.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        arguments: Option<Value>,
        comment: Option<String>,
    },
    Reconciliation {
        outcome: Reconciled,
        comment: Option<String>,
    },
    /// From a person.
    Value {
        value: Value,
    },
    Signal {
        name: String,
        value: Value,
    },
    /// The command has ended, or its host is gone.
    Process,
    Tasks {
        tasks: Vec<TaskBrief>,
    },
    /// Its final answer, or why it gave none.
    Subagent {
        succeeded: bool,
        output: String,
    },
    TopUp {
        added: Budget,
    },
    /// The time that was waited for has come.
    Elapsed,
    /// What held it up is gone: it was resumed, or its budget was raised.
    Released,
    /// The deadline passed with no answer.
    Expired,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, ToSchema)]
pub(crate) struct TaskBrief {
    pub(crate) id: TaskId,
    pub(crate) title: String,
    pub(crate) status: TaskStatus,
    pub(crate) reason: Option<Reason>,
}

impl Answer {
    pub(crate) fn describe(&self) -> String {
        let (words, comment) = match self {
            Self::Approval { approved: false, comment, .. } => ("Denied", comment),
            Self::Approval { arguments: Some(_), comment, .. } => ("Approved with other arguments", comment),
            Self::Approval { grant: true, comment, .. } => ("Approved for the whole task", comment),
            Self::Approval { comment, .. } => ("Approved", comment),
            Self::Reconciliation { outcome: Reconciled::Succeeded, comment } => ("It succeeded", comment),
            Self::Reconciliation { outcome: Reconciled::Failed, comment } => ("It failed", comment),
            Self::Reconciliation { outcome: Reconciled::Retry, comment } => ("Run it again", comment),
            Self::Process => ("The command has ended", &None),
            Self::Value { value } => {
                return format!(
                    "Answered: {}",
                    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
                );
            }
            Self::Signal { name, value } => return format!("The signal {name:?} came: {value}"),
            Self::TopUp { added } => return format!("Added {added}"),
            Self::Tasks { tasks } => {
                let line = |task: &TaskBrief| format!("{} {} {}", short(task.id), task.status, task.title);
                return tasks.iter().map(line).collect::<Vec<_>>().join("\n");
            }
            Self::Subagent { succeeded: true, .. } => ("The subagent has finished", &None),
            Self::Subagent { succeeded: false, .. } => ("The subagent did not finish", &None),
            Self::Elapsed => ("The time has passed", &None),
            Self::Released => ("Free to go on", &None),
            Self::Expired => ("Nobody answered in time", &None),
        };
        comment.as_ref().map_or(words.to_owned(), |comment| format!("{words}: {comment}"))
    }

    /// Whether `other` decides the same thing, whatever its comment.
    pub(crate) fn agrees_with(&self, other: &Self) -> bool {
        let decision = |answer: &Self| {
            let mut answer = answer.clone();
            if let Self::Approval { comment, .. } | Self::Reconciliation { comment, .. } = &mut answer {
                *comment = None;
            }
            answer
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
    /// APPROVAL: run the call with these instead.
    pub(crate) arguments: Option<Value>,
    /// RECONCILIATION: what became of the call, or RETRY to run it again.
    pub(crate) outcome: Option<Reconciled>,
    /// APPROVAL and RECONCILIATION: shown to the agent.
    pub(crate) comment: Option<String>,
    /// BUDGET: a budget, which is added to the one that ran out. Other kinds: any JSON, for the agent.
    #[serde(default, deserialize_with = "even_null", skip_serializing_if = "Option::is_none")]
    pub(crate) value: Option<Value>,
}

fn even_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Value>, D::Error> {
    Value::deserialize(deserializer).map(Some)
}

impl WaitRequest {
    /// What it takes to answer this wait.
    pub(crate) fn power(&self) -> Power {
        match self {
            Self::Budget(Shortfall { daily: true, .. }) => Power::Administer,
            Self::Approval(_) | Self::Reconciliation(_) | Self::Budget(_) => Power::Judge,
            Self::Question { .. }
            | Self::Signal { .. }
            | Self::Process { .. }
            | Self::Tasks { .. }
            | Self::Subagent { .. }
            | Self::Timer { .. }
            | Self::Retry { .. }
            | Self::Pause => Power::Steer,
        }
    }
}

impl NewAnswer {
    pub(crate) fn to(&self, request: &WaitRequest) -> Result<Answer, Refusal> {
        field::comment("comment", self.comment.as_deref())?;
        let kind = request.kind();
        let given = [
            ("approved", self.approved.is_some()),
            ("grant", self.grant.is_some()),
            ("arguments", self.arguments.is_some()),
            ("outcome", self.outcome.is_some()),
            ("comment", self.comment.is_some()),
            ("value", self.value.as_ref().is_some_and(|value| !value.is_null())),
        ];
        let only = |own: &[&str]| match given.iter().find(|(name, is_given)| *is_given && !own.contains(name))
        {
            Some((name, _)) => {
                Err(Refusal::invalid(*name, format!("does not apply to a wait of kind {kind}")))
            }
            None => Ok(()),
        };
        let missing = |name| Refusal::invalid(name, format!("is required for a wait of kind {kind}"));
        let value = || only(&["value"]).and_then(|()| self.value.clone().ok_or_else(|| missing("value")));
        let comment = self.comment.clone().filter(|comment| !comment.trim().is_empty());
        let unanswerable =
            |message: &str| Err(Refusal::Conflict { code: "not_answerable", message: message.to_owned() });
        match request {
            WaitRequest::Approval(call) => {
                only(&["approved", "grant", "arguments", "comment"])?;
                self.approval(self.approved.ok_or_else(|| missing("approved"))?, call, comment)
            }
            WaitRequest::Reconciliation(_) => {
                only(&["outcome", "comment"])?;
                Ok(Answer::Reconciliation {
                    outcome: self.outcome.ok_or_else(|| missing("outcome"))?,
                    comment,
                })
            }
            WaitRequest::Budget(shortfall) => top_up(value()?, shortfall),
            WaitRequest::Signal { name } => Ok(Answer::Signal { name: name.clone(), value: value()? }),
            WaitRequest::Question { .. } | WaitRequest::Timer { .. } | WaitRequest::Retry { .. } => {
                Ok(Answer::Value { value: value()? })
            }
            WaitRequest::Process { .. } => unanswerable("This wait ends by itself when its command does."),
            WaitRequest::Tasks { .. } => unanswerable("This wait ends by itself when its tasks do."),
            WaitRequest::Subagent { .. } => unanswerable("This wait ends by itself when its subagent does."),
            WaitRequest::Pause => unanswerable("This wait ends when the task that was paused is resumed."),
        }
    }

    fn approval(
        &self,
        approved: bool,
        call: &CallQuestion,
        comment: Option<String>,
    ) -> Result<Answer, Refusal> {
        let (grant, arguments) =
            (self.grant == Some(true), self.arguments.clone().filter(|edited| *edited != call.arguments));
        if !approved && (grant || arguments.is_some()) {
            return Err(Refusal::invalid(if grant { "grant" } else { "arguments" }, "needs approved: true"));
        }
        if let Some((edited, schema)) = arguments.as_ref().zip(call.parameters.as_ref())
            && let Some(Err(fault)) =
                jsonschema::validator_for(schema).ok().map(|validator| validator.validate(edited))
        {
            return Err(Refusal::invalid(
                "arguments",
                format!("do not fit {}: {}", call.tool, fault.masked()),
            ));
        }
        Ok(Answer::Approval { approved, grant, arguments, comment })
    }
}

fn top_up(value: Value, shortfall: &Shortfall) -> Result<Answer, Refusal> {
    let added: Budget = serde_json::from_value(value)
        .map_err(|error| Refusal::invalid("value", format!("must be a budget: {error}")))?;
    added.validate("value")?;
    if !added.has(&shortfall.limit) {
        return Err(Refusal::invalid(
            format!("value.{}", shortfall.limit),
            "is required, as it is the limit that was reached",
        ));
    }
    Ok(Answer::TopUp { added })
}
