//! A task's record in full, one item to a timed line.

use std::collections::HashMap;

use chrono::{DateTime, Local, NaiveDate, Utc};

use super::{review::gate_mark, task, wait};
use crate::{
    cli::text::{Text, Tone, Tone::*},
    domain::{Event, Happened, InvocationId, Reason, Said, TranscriptEntry, short},
};

const INDENT: usize = 20;

#[derive(Default)]
pub(in crate::cli) struct Log {
    day: Option<NaiveDate>,
    tools: HashMap<InvocationId, String>,
}

impl Log {
    pub(in crate::cli) fn entry(&mut self, entry: &TranscriptEntry) -> Text {
        let tool = |call| self.tools.get(call).cloned().unwrap_or_default();
        let (label, tone, body) = match &entry.said {
            Said::Input { source, text } => (source.into(), Plain, text.clone()),
            Said::Reply { model, text, calls, .. } => {
                let body = format!("{}\n{}", task::model_label(model).1, text.trim());
                let mut text = self.item(entry.at, "reply", Plain, &body);
                for call in calls {
                    self.tools.insert(call.id, call.tool.clone());
                    let body = format!("{}\n{}", call.tool, wait::spelled_out(&call.arguments));
                    text.append(self.item(entry.at, "call", Accent, &body));
                }
                return text;
            }
            Said::CallStarted { call_id, .. } => ("started", Faint, tool(call_id)),
            Said::CallLost { call_id } => {
                ("lost", Warn, format!("{}; its changes are undone", tool(call_id)))
            }
            Said::CallEnded { call_id, text, is_error } => {
                let (label, tone) = if *is_error { ("error", Bad) } else { ("result", Plain) };
                (label, tone, format!("{}\n{text}", tool(call_id)))
            }
            Said::CallRewritten { call_id, arguments } => {
                ("screened", Faint, format!("{}\n{}", tool(call_id), wait::spelled_out(arguments)))
            }
            Said::Context { name, sha256 } => ("context", Faint, format!("{name} {}", short(sha256))),
            Said::Compacted { summary } => ("compacted", Faint, summary.clone()),
            Said::Snapshot { commit } => ("snapshot", Faint, short(commit)),
            Said::WaitOpened { request, .. } => ("wait", Warn, request.reason().message),
            Said::WaitAnswered { answer, .. } => {
                let (tone, words) = wait::answer(answer);
                ("answer", tone, words)
            }
            Said::Notice { text } => ("notice", Warn, text.clone()),
        };
        self.item(entry.at, label, tone, &body)
    }

    pub(in crate::cli) fn event(&mut self, event: &Event) -> Text {
        let because = |reason: &Option<Reason>| {
            reason.as_ref().map(|reason| format!(": {}", reason.message)).unwrap_or_default()
        };
        let (label, tone, body) = match &event.happened {
            Happened::TaskCreated { title } => ("task", Strong, format!("filed: {title}")),
            Happened::TaskChanged { status, reason } => {
                ("task", task::tone(*status), format!("{status}{}", because(reason)))
            }
            Happened::GuidanceGiven => ("task", Plain, "guidance given".to_owned()),
            Happened::TaskEdited => ("task", Plain, "title changed".to_owned()),
            Happened::DependencyAdded { depends_on } => {
                ("task", Plain, format!("depends on {}", short(depends_on)))
            }
            Happened::DependencyRemoved { depends_on } => {
                ("task", Plain, format!("no longer depends on {}", short(depends_on)))
            }
            Happened::SignalSent { name } => ("signal", Plain, name.clone()),
            Happened::Completed { submission_id } => ("completed", Plain, short(submission_id)),
            Happened::FactRecorded { fact_id } => ("fact", Faint, format!("{} recorded", short(fact_id))),
            Happened::FactInvalidated { fact_id } => {
                ("fact", Faint, format!("{} invalidated", short(fact_id)))
            }
            Happened::DecisionProposed { decision_id, title } => {
                ("decision", Plain, format!("{} proposed: {title}", short(decision_id)))
            }
            Happened::SkillChanged { skill_id, name, status } => {
                ("skill", Plain, format!("{} {name} {status}", short(skill_id)))
            }
            Happened::DecisionJudged { decision_id, status } => {
                ("decision", Plain, format!("{} {status}", short(decision_id)))
            }
            Happened::EvidenceRecorded { evidence_id } => {
                ("evidence", Faint, format!("{} recorded", short(evidence_id)))
            }
            Happened::ExecutionCreated => ("execution", Faint, "created".to_owned()),
            Happened::SliceEnded { outcome, worker } => ("slice", Faint, format!("{outcome} on {worker}")),
            Happened::LeaseRevoked { worker } => ("lease", Warn, format!("taken back from {worker}")),
            Happened::ExecutionEnded { status, reason } => {
                ("execution", Faint, format!("{status}{}", because(reason)))
            }
            Happened::WaitOpened { wait_id, kind } => {
                ("wait", Faint, format!("{} opened: {kind}", short(wait_id)))
            }
            Happened::WaitClosed { wait_id, status } => {
                ("wait", Faint, format!("{} {status}", short(wait_id)))
            }
            Happened::Submitted { submission_id, commit } => {
                ("submitted", Plain, format!("{} at commit {}", short(submission_id), short(commit)))
            }
            Happened::GateChanged { name, status, .. } => {
                ("check", gate_mark(*status).0, format!("{status}: {name}"))
            }
            Happened::Reviewed { submission_id, verdict } => {
                ("review", Plain, format!("{} {verdict}", short(submission_id)))
            }
            Happened::PullRequestOpened { url } => ("pull", Plain, format!("opened: {url}")),
            Happened::PullRequestReturned { cause, .. } => ("pull", Warn, format!("has {cause}")),
            Happened::Delivered { branch, commit, .. } => {
                ("delivered", Good, format!("{branch} at {}", short(commit)))
            }
            Happened::ProjectChanged | Happened::TokenIssued { .. } | Happened::TokenRevoked { .. } => {
                return Text::new();
            }
        };
        let by = event.actor.as_ref().map(|actor| format!(" (by {actor})")).unwrap_or_default();
        self.item(event.at, label, tone, &format!("{body}{by}"))
    }

    fn item(&mut self, at: DateTime<Utc>, label: &str, tone: Tone, body: &str) -> Text {
        let (at, mut text) = (at.with_timezone(&Local), Text::new());
        if self.day.replace(at.date_naive()) != Some(at.date_naive()) {
            text.line(Faint, at.format("%Y-%m-%d (%:z)"));
        }
        text.add(Faint, at.format("%H:%M:%S ")).add(Strong, format_args!("{label:<0$}", INDENT - 9));
        text.hanging(INDENT, tone, body.trim_end());
        text
    }
}
