//! Runs one tool call so that a crash at any point neither repeats nor hides what it did: record the
//! intent, act, and let the caller record the result.

use super::{Halt, Slice};
use crate::{
    domain::{
        Answer, COMMAND_LOST, CallWait, Claim, Effect, Entry, InvocationId, ReasonCode, Reconciled, ToolCall,
        WaitId, WaitRequest,
    },
    tool::{Tool, ToolError, ToolOutcome, ToolOutput},
};

/// A repeatable call that is lost this often is probably what kills its host.
const MAX_ATTEMPTS: u32 = 3;

#[derive(Clone, Debug)]
pub(crate) enum ToolStep {
    Ended {
        output: ToolOutput,
        /// The result, if `output` is only a part of it.
        whole: Option<String>,
        claim: Option<Claim>,
    },
    Waiting,
}

impl ToolStep {
    pub(crate) fn ended(text: impl Into<String>, is_error: bool) -> Self {
        Self::Ended { output: ToolOutput { text: text.into(), is_error }, whole: None, claim: None }
    }

    /// Adds to what the model is told.
    pub(crate) fn noting(mut self, note: &str) -> Self {
        if let Self::Ended { output, .. } = &mut self {
            output.text += note;
        }
        self
    }

    /// Some protocols have no flag for a failed call, so the text says it too.
    pub(crate) fn error(message: &str) -> Self {
        Self::ended(format!("Error: {message}"), true)
    }
}

pub(crate) async fn invoke(slice: &Slice<'_>, tool: &dyn Tool, call: &ToolCall) -> Result<ToolStep, Halt> {
    let journal = slice.journal;
    let is_repeatable = tool.effect() == Effect::Repeatable;
    let effect = slice.contract.effects.get(&call.name).copied().unwrap_or(tool.effect());
    loop {
        let open = journal.conversation().open_call(call.id).cloned();
        let open = open.ok_or_else(|| Halt::Fault(format!("call {} has a result already", call.id)))?;
        let mut invocation = open.attempt.map_or(call.id, |attempt| attempt.invocation);
        let outcome = match (&open.wait, open.attempt) {
            (Some(CallWait { answer: None, .. }), _) => return Ok(ToolStep::Waiting),
            (Some(CallWait { answer: Some(Answer::Reconciliation { outcome, comment }), .. }), _)
                if *outcome != Reconciled::Retry =>
            {
                return Ok(reconciled(*outcome, comment.as_deref()));
            }
            // A repeatable tool starts no command, even where the contract has its intent recorded.
            (Some(CallWait { answer: Some(answer), .. }), attempt)
                if attempt.is_none_or(|attempt| is_repeatable && !attempt.lost) =>
            {
                tool.resume(call.id, &call.arguments, answer).await
            }
            (_, Some(attempt)) if !attempt.lost => tool.reattach(invocation, &call.arguments).await,
            (None, Some(lost)) if lost.effect != Effect::Repeatable || lost.number >= MAX_ATTEMPTS => {
                return Ok(ToolStep::error(include_str!("prompts/call_lost.md").trim_end()));
            }
            // The reply is intent enough for a call that can simply be made again.
            (None, None) if is_repeatable && effect == Effect::Repeatable => {
                tool.run(call.id, &call.arguments).await
            }
            (_, earlier) => {
                invocation = earlier.map_or(call.id, |_| InvocationId::generate());
                journal.append(vec![Entry::CallStarted { call: call.id, invocation, effect }]).await?;
                tool.run(invocation, &call.arguments).await
            }
        };
        let wait = |request| Entry::WaitOpened { call: call.id, wait: WaitId::generate(), request };
        let entries = match outcome {
            Ok(ToolOutcome::Finished(output)) => {
                return Ok(ToolStep::Ended { output, whole: None, claim: None });
            }
            Ok(ToolOutcome::Submitted(claim)) => {
                let text = include_str!("prompts/submitted.md").trim_end().to_owned();
                return Ok(ToolStep::Ended {
                    output: ToolOutput { text, is_error: false },
                    whole: None,
                    claim: Some(claim),
                });
            }
            Ok(ToolOutcome::Wait(requests)) => requests.into_iter().map(wait).collect(),
            Ok(ToolOutcome::StillRunning) => vec![wait(WaitRequest::process(invocation, &call.arguments))],
            Ok(ToolOutcome::Lost) => {
                match journal.conversation().open_call(call.id).and_then(|open| open.lose(COMMAND_LOST)) {
                    Some(entries) => entries,
                    None => {
                        return Err(Halt::Fault(format!(
                            "the tool {} lost a call that it had not started",
                            call.name
                        )));
                    }
                }
            }
            Err(ToolError::Invalid(message)) => return Ok(ToolStep::error(&message)),
            Err(ToolError::Unavailable(message)) => {
                return Err(Halt::Failed(ReasonCode::SandboxUnavailable.because(message)));
            }
            Err(ToolError::Interrupted(message)) => return Err(Halt::Fault(message)),
        };
        journal.append(entries).await?;
    }
}

fn reconciled(outcome: Reconciled, comment: Option<&str>) -> ToolStep {
    let is_error = outcome == Reconciled::Failed;
    let verdict = if is_error { "failed" } else { "succeeded" };
    let text = format!(
        include_str!("prompts/reconciled.md"),
        verdict = verdict,
        comment = comment.unwrap_or("(none)")
    );
    ToolStep::ended(text.trim_end(), is_error)
}
