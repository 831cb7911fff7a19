//! A task as it happens, in brief.

use console::truncate_str;

use super::{counted, head, review::gate_mark, tail, task::model_label, wait};
use crate::{
    cli::text::{Text, Tone, Tone::*},
    client::ClientError,
    domain::{
        Answer, Call, Event, Gate, GateStatus, Happened, InputSource, InvocationId, Reason, ReasonCode, Said,
        SubagentEntry, Submission, Task, TaskStatus, Verdict, WaitRequest, call_line, short,
    },
};

const SUBMIT: &str = "harness_submission_request";

pub(in crate::cli) struct Progress {
    width: usize,
    repair_rounds: u16,
    has_checks: bool,
    /// The user has just typed each message, and need not be shown it.
    is_chat: bool,
    model: Option<String>,
    status: TaskStatus,
    reason: Option<Reason>,
    round: u16,
    has_failed_gate: bool,
    running_gate: Option<String>,
    /// The calls of the latest reply that have no result yet.
    calls: Vec<Call>,
    /// The call that the last lines are about.
    shown_call: Option<InvocationId>,
    /// The text of the reply that is being written, and the part of it that is on the screen.
    heard: String,
    shown: String,
}

pub(in crate::cli) fn lost(cause: &ClientError) -> Text {
    let mut text =
        Text::of(Warn, "! The daemon does not answer. Nothing is lost; waiting for it to come back.");
    text.block(2, Faint, &cause.to_string());
    text
}

impl Progress {
    pub(in crate::cli) fn new(task: &Task, width: Option<usize>) -> Self {
        Self {
            repair_rounds: task.contract.repair_rounds,
            has_checks: !task.contract.checks.is_empty(),
            status: TaskStatus::Planned,
            is_chat: false,
            ..Self::of_session(task.model.as_deref(), width)
        }
    }

    pub(in crate::cli) fn of_session(model: Option<&str>, width: Option<usize>) -> Self {
        Self {
            width: width.unwrap_or(200).max(40),
            repair_rounds: 0,
            has_checks: false,
            model: model.map(str::to_owned).filter(|model| model.contains(':')),
            status: TaskStatus::Active,
            is_chat: true,
            reason: None,
            round: 0,
            has_failed_gate: false,
            running_gate: None,
            calls: Vec::new(),
            shown_call: None,
            heard: String::new(),
            shown: String::new(),
        }
    }

    /// A line for each call that a subagent makes.
    pub(in crate::cli) fn subagent(&mut self, SubagentEntry { subagent, entry, .. }: &SubagentEntry) -> Text {
        let Said::Reply { calls, .. } = &entry.said else { return Text::new() };
        let mut text = self.interrupt();
        for call in calls {
            text.append(
                self.under(Faint, &format!("{subagent}: {}", call_line(&call.tool, &call.arguments))),
            );
        }
        text
    }

    /// What is under way; `None` while text is streaming, which shows that by itself.
    pub(in crate::cli) fn doing(&self) -> Option<String> {
        let doing = match (&self.running_gate, &self.reason, self.calls.first()) {
            _ if !self.shown.is_empty() => return None,
            (Some(gate), ..) => format!("Checking {gate}"),
            (_, Some(reason), _) => reason.message.clone(),
            (_, _, Some(call)) => format!("Running {}", call.tool),
            _ if self.status == TaskStatus::Planned => "Waiting to start".to_owned(),
            _ => "Working (Ctrl-C detaches)".to_owned(),
        };
        Some(doing)
    }

    pub(in crate::cli) fn delta(&mut self, more: &str) -> Text {
        self.heard.push_str(more);
        self.write_up_to(&self.heard.clone())
    }

    /// Ends the line of a reply that is being written, so that something else can be shown.
    pub(in crate::cli) fn interrupt(&mut self) -> Text {
        let mut text = Text::new();
        self.heard.clear();
        if !std::mem::take(&mut self.shown).is_empty() {
            text.end();
        }
        text
    }

    /// Deltas can be dropped, so a reply that does not continue what is shown is written again.
    fn write_up_to(&mut self, reply: &str) -> Text {
        let reply = reply.trim().replace("\r\n", "\n");
        let mut text = if reply.starts_with(&self.shown) { Text::new() } else { self.interrupt() };
        if reply.len() > self.shown.len() {
            if self.shown.is_empty() {
                text.end().add(Plain, "● ");
            }
            text.flow(2, Plain, &reply[self.shown.len()..]);
            self.shown = reply;
        }
        text
    }

    pub(in crate::cli) fn entry(&mut self, said: &Said) -> Text {
        let mut text = match said {
            Said::Reply { text: reply, .. } => self.write_up_to(reply),
            _ => Text::new(),
        };
        text.append(self.interrupt());
        match said {
            Said::Input { source: InputSource::Message, .. } if self.is_chat => {}
            Said::Input { source: InputSource::Guidance | InputSource::Message, text: input } => {
                text.append(self.item(Accent, '›', input.trim()));
            }
            Said::Input { source: InputSource::Warning, .. } => {
                text.append(self.item(Warn, '!', "The agent repeats itself, and was told so"));
            }
            Said::Compacted { .. } => {
                _ = text.append(self.item(
                    Faint,
                    '◇',
                    "Older steps were summarised to fit the model's window",
                ))
            }
            Said::Input { .. }
            | Said::Snapshot { .. }
            | Said::Context { .. }
            | Said::CallRewritten { .. }
            | Said::WaitAnswered {
                answer: Answer::Process | Answer::Value { .. } | Answer::Signal { .. },
                ..
            } => {}
            Said::Reply { model, calls, .. } => {
                let earlier = self.model.replace(model.clone());
                let (tone, label) = model_label(model);
                if earlier.as_ref() != Some(model) && (earlier.is_some() || tone != Plain) {
                    text.append(self.item(Warn, '!', &format!("The replies come from {label}")));
                }
                self.calls.clone_from(calls);
            }
            Said::CallStarted { call_id, .. } => _ = text.append(self.call(*call_id)),
            Said::CallLost { call_id } => {
                text.append(self.call(*call_id))
                    .append(self.under(Warn, "Lost in a crash; its changes are undone."));
            }
            Said::CallEnded { call_id, text: output, is_error } => {
                text.append(self.call(*call_id));
                let ended: Vec<_> = self.calls.extract_if(.., |call| call.id == *call_id).collect();
                for call in &ended {
                    text.append(self.result(call, output, *is_error));
                }
            }
            Said::WaitOpened { request, .. } => {
                let why = match request {
                    WaitRequest::Approval(_) => "Needs approval",
                    WaitRequest::Reconciliation(_) => "Its result is unknown",
                    WaitRequest::Process { .. } => "Still running; the task waits for it",
                    other => &other.reason().message,
                };
                let first_open = self.calls.first().map(|call| call.id);
                let call = request
                    .invocation()
                    .filter(|id| self.calls.iter().any(|call| call.id == *id))
                    .or(first_open);
                text.append(self.call(call.unwrap_or_default())).append(self.under(Warn, why));
            }
            Said::WaitAnswered { answer, .. } => {
                let (tone, words) = wait::answer(answer);
                text.append(self.under(tone, &words));
            }
            Said::Notice { text: notice } => _ = text.append(self.item(Warn, '!', notice)),
        }
        text
    }

    /// `submission` comes with the event that made it, and with those of its gates that did not pass.
    pub(in crate::cli) fn event(&mut self, event: &Event, submission: Option<&Submission>) -> Text {
        let by = event.actor.as_deref().unwrap_or("the daemon");
        let (tone, mark, line) = match &event.happened {
            Happened::TaskChanged { status, reason } => {
                let before = std::mem::replace(&mut self.status, *status);
                self.reason.clone_from(reason);
                self.running_gate = None;
                match (before, status, reason) {
                    (
                        _,
                        TaskStatus::Active | TaskStatus::Waiting | TaskStatus::InReview,
                        Some(Reason {
                            code:
                                ReasonCode::Retrying
                                | ReasonCode::ModelUnavailable
                                | ReasonCode::Paused
                                | ReasonCode::AwaitingGate
                                | ReasonCode::AwaitingMerge,
                            message,
                        }),
                    ) => (Warn, '!', message.clone()),
                    (TaskStatus::InReview, TaskStatus::Active, _)
                        if event.actor.is_none() && !self.has_failed_gate =>
                    {
                        (Warn, '↻', "Sent back to the agent: its work conflicts with newer work".to_owned())
                    }
                    (TaskStatus::InReview, TaskStatus::Active, _) if self.has_failed_gate => {
                        self.has_failed_gate = false;
                        self.round += 1;
                        let (round, rounds) = (self.round, self.repair_rounds);
                        (Warn, '↻', format!("Sent back to the agent: repair round {round} of {rounds}"))
                    }
                    (TaskStatus::InReview | TaskStatus::Blocked, TaskStatus::Active, _) => {
                        (self.round, self.has_failed_gate) = (0, false);
                        (Warn, '↻', format!("Sent back to the agent by {by}"))
                    }
                    _ => return Text::new(),
                }
            }
            Happened::Submitted { commit, .. } => {
                let is_empty = submission.is_some_and(|submission| submission.files.is_empty());
                let size = submission.map(Submission::size).unwrap_or_default();
                let next = if self.has_checks { "; the daemon checks a clean checkout of it" } else { "" };
                (
                    if is_empty { Warn } else { Accent },
                    '◆',
                    format!("Committed as {} ({size}){next}", short(commit)),
                )
            }
            Happened::GateChanged { name, status, .. } => {
                let mut gates = submission.iter().flat_map(|submission| &submission.gates);
                return self.gate(
                    name,
                    *status,
                    gates.find(|gate| gate.name == *name && gate.status == *status),
                );
            }
            Happened::Reviewed { verdict: Verdict::Approved, .. } => (Good, '◆', format!("Approved by {by}")),
            Happened::PullRequestOpened { url } => (Accent, '◆', format!("Opened {url}")),
            Happened::PullRequestReturned { cause, .. } => {
                self.has_failed_gate = true;
                (Warn, '!', format!("The pull request has {cause}"))
            }
            Happened::LeaseRevoked { worker } => {
                (Warn, '!', format!("The worker {worker} is gone; the task goes on from its last step"))
            }
            _ => return Text::new(),
        };
        self.item(tone, mark, &line)
    }

    fn gate(&mut self, name: &str, status: GateStatus, failed: Option<&Gate>) -> Text {
        let mut text = Text::new();
        self.running_gate = (status == GateStatus::Running).then(|| name.to_owned());
        self.has_failed_gate |= status == GateStatus::Failed;
        if !matches!(status, GateStatus::Pending | GateStatus::Running) {
            let (tone, mark) = gate_mark(status);
            text.add(tone, format_args!("  {mark} {status} ")).line(Plain, name);
        }
        if let Some(gate) = failed {
            text.block(4, Faint, &self.fit(&tail(&gate.output, 10)));
        }
        text
    }

    fn item(&mut self, tone: Tone, mark: char, lines: &str) -> Text {
        let mut text = self.interrupt();
        self.shown_call = None;
        text.end().add(tone, format_args!("{mark} ")).hanging(2, tone, lines);
        text
    }

    /// The line that names a call, unless the last lines are about it already.
    fn call(&mut self, id: InvocationId) -> Text {
        let mut text = Text::new();
        let Some(call) = self.calls.iter().find(|call| call.id == id) else { return text };
        if self.shown_call.replace(id) != Some(id) {
            if call.tool == SUBMIT {
                let summary = call.arguments["summary"].as_str().unwrap_or_default().trim();
                text.end().add(Accent, "● ").add(Strong, "submit ").hanging(2, Plain, &head(summary, 8));
                return text;
            }
            let (tool, line) = (&call.tool, call_line("", &call.arguments));
            let about = if line == "{}" { "" } else { &line };
            let about = truncate_str(about, self.width.saturating_sub(tool.len() + 3).max(20), "…");
            text.end().add(Accent, "● ").add(Strong, tool).line(Plain, format_args!(" {about}"));
        }
        text
    }

    fn result(&self, call: &Call, output: &str, is_error: bool) -> Text {
        let tone = if is_error { Bad } else { Faint };
        match (call.tool.as_str(), is_error) {
            (SUBMIT, false) => Text::new(),
            ("read_file", false) => self.under(tone, &counted(output.lines().count(), "line")),
            ("edit_file", false) => {
                let mut text = Text::new();
                for (tone, sign, name) in [(Bad, '-', "old_string"), (Good, '+', "new_string")] {
                    let lines = self.fit(&head(call.arguments[name].as_str().unwrap_or_default(), 6));
                    for line in lines.lines() {
                        text.line(tone, format_args!("  {sign} {line}"));
                    }
                }
                text
            }
            ("shell" | "process_output", _) => self.under(tone, &tail(output, 5)),
            _ => self.under(tone, &head(output, 3)),
        }
    }

    fn under(&self, tone: Tone, lines: &str) -> Text {
        let mut text = Text::new();
        text.add(Faint, "  └ ").hanging(4, tone, &self.fit(lines));
        text
    }

    /// Cuts each line to the terminal's width, so that a result stays short.
    fn fit(&self, lines: &str) -> String {
        let fit = |line: &str| truncate_str(&line.replace('\t', "    "), self.width - 4, "…").into_owned();
        lines.lines().map(fit).collect::<Vec<_>>().join("\n")
    }
}
