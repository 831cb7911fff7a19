//! The forms that steer a task, answer a wait and judge what agents propose.

use axum::{Router, extract::State, routing::post};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::{Value, json};

use super::{
    Console,
    fault::Result,
    visit::{Action, Done, Path},
};
use crate::domain::{
    DecisionId, FactId, Fork, Guidance, Invalidation, NewAnswer, NewTask, Power, Reconciled, Refusal, Ruling,
    SkillId, TaskId, WaitId, WaitRequest, field, rules::TaskCommand, text::headline,
};

pub(super) fn routes() -> Router<Console> {
    let commands = [
        (TaskCommand::Start, "Started."),
        (TaskCommand::Pause, "It pauses after the step under way."),
        (TaskCommand::Resume, "Resumed."),
        (TaskCommand::Complete, "Completed."),
        (TaskCommand::Cancel, "Cancelled."),
    ];
    let router = commands.into_iter().fold(Router::new(), |router, (command, notice)| {
        let tell = async move |Path(id): Path<TaskId>, action: Action<IgnoredAny>| {
            action.ledger.command_task(&action.caller, id, command).await?;
            Done::saying(notice)
        };
        router.route(&format!("/tasks/{{id}}/{command}"), post(tell))
    });
    router
        .route("/tasks/{id}/retry", post(retry))
        .route("/tasks/{id}/guidance", post(guide))
        .route("/tasks/{id}/fork", post(fork))
        .route("/waits/{id}/answer", post(answer))
        .route("/decisions/{id}", post(judge_decision))
        .route("/skills/{id}", post(judge_skill))
        .route("/facts/{id}/invalidate", post(invalidate))
}

#[derive(Deserialize)]
struct Words {
    #[serde(default)]
    text: String,
}

async fn guide(Path(id): Path<TaskId>, Action { ledger, caller, form, .. }: Action<Words>) -> Result<Done> {
    ledger.guide_task(&caller, id, &Guidance { text: form.text }).await?;
    Done::saying("The agent hears it before its next step.")
}

/// Guidance starts a blocked task again too.
async fn retry(Path(id): Path<TaskId>, Action { ledger, caller, form, .. }: Action<Words>) -> Result<Done> {
    if form.text.is_empty() {
        ledger.command_task(&caller, id, TaskCommand::Retry).await?;
    } else {
        ledger.guide_task(&caller, id, &Guidance { text: form.text }).await?;
    }
    Done::saying("It is trying again.")
}

async fn invalidate(
    Path(id): Path<FactId>,
    Action { ledger, caller, form, .. }: Action<Words>,
) -> Result<Done> {
    ledger.invalidate_fact(&caller, id, &Invalidation { reason: form.text }).await?;
    Done::saying("Agents are no longer shown this fact.")
}

async fn fork(
    State(console): State<Console>,
    Path(id): Path<TaskId>,
    Action { ledger, caller, form, .. }: Action<Fork>,
) -> Result<Done> {
    if caller.actor.may(Power::Steer) && (form.agent.is_some() || form.model.is_some()) {
        form.validate()?;
        let agent = form.agent.clone().unwrap_or(ledger.task(&caller.actor, id).await?.agent);
        (console.admit)(&NewTask { agent: Some(agent), model: form.model.clone(), ..NewTask::default() })?;
    }
    let task = ledger.fork_task(&caller, id, &form).await?;
    Done::going(format!("/tasks/{}", task.id), "This is the fork.")
}

#[derive(Deserialize)]
struct Reply {
    approved: Option<bool>,
    grant: Option<bool>,
    /// As JSON.
    arguments: Option<String>,
    outcome: Option<Reconciled>,
    comment: Option<String>,
    text: Option<String>,
    /// What to add to the limit that was reached.
    amount: Option<f64>,
}

impl Reply {
    fn to(self, request: &WaitRequest) -> Result<NewAnswer> {
        let is_approved = self.approved == Some(true);
        let read = |text: String| match serde_json::from_str(&text) {
            Ok(value) if !field::is_too_deep(&value) => Ok(value),
            Ok(_) => Err(Refusal::invalid("arguments", "are nested too deeply")),
            Err(error) => Err(Refusal::invalid("arguments", format!("are not JSON: {error}"))),
        };
        let value = match request {
            WaitRequest::Budget(shortfall) => {
                // A limit that is a count takes only a whole number.
                let number =
                    |amount: f64| if amount.fract() == 0.0 { json!(amount as u64) } else { json!(amount) };
                self.amount.map(|amount| json!({&shortfall.limit: number(amount)}))
            }
            WaitRequest::Signal { .. } => {
                let as_json =
                    |text: &str| serde_json::from_str(text).ok().filter(|value| !field::is_too_deep(value));
                Some(self.text.map_or(Value::Null, |text| as_json(&text).unwrap_or(Value::String(text))))
            }
            _ => self.text.map(Value::String),
        };
        Ok(NewAnswer {
            approved: self.approved,
            grant: self.grant.filter(|_| is_approved),
            arguments: self.arguments.filter(|_| is_approved).map(read).transpose()?,
            outcome: self.outcome,
            comment: self.comment,
            value,
        })
    }
}

async fn answer(Path(id): Path<WaitId>, Action { ledger, caller, form, .. }: Action<Reply>) -> Result<Done> {
    caller.actor.require(Power::Steer, "answer a wait")?;
    let answer = form.to(&ledger.wait(&caller.actor, id).await?.request)?;
    let given = ledger.answer_wait(&caller, id, &answer).await?.answer;
    Done::saying(given.map(|given| headline(&given.describe(), 80)).unwrap_or_default())
}

#[derive(Deserialize)]
struct Judgement {
    accepted: bool,
    comment: Option<String>,
}

async fn judge_decision(
    Path(id): Path<DecisionId>,
    Action { ledger, caller, form, .. }: Action<Judgement>,
) -> Result<Done> {
    let ruling = Ruling { comment: form.comment };
    if form.accepted {
        ledger.accept_decision(&caller, id, &ruling).await?;
        return Done::saying("Accepted.");
    }
    ledger.reject_decision(&caller, id, &ruling).await?;
    Done::saying("Rejected.")
}

async fn judge_skill(
    Path(id): Path<SkillId>,
    Action { ledger, caller, form, .. }: Action<Judgement>,
) -> Result<Done> {
    if form.accepted {
        ledger.promote_skill(&caller, id).await?;
        return Done::saying("Promoted.");
    }
    ledger.retire_skill(&caller, id).await?;
    Done::saying("Turned down.")
}
