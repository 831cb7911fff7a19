//! Facts, decisions and evidence.

use chrono::{DateTime, Utc};

use super::{ago, older};
use crate::{
    cli::text::{Cell, Text, Tone::*},
    domain::{Decision, EvidenceDetails, Fact, Page, TaskId, short, text::headline},
};

fn list<T>(page: &Page<T>, head: [&str; 2], width: Option<usize>, row: impl Fn(&T) -> [Cell; 5]) -> Text {
    if page.items.is_empty() {
        return Text::of(Plain, "None.");
    }
    let mut text =
        Text::table(["ID", head[0], "TASK", "WHEN", head[1]], page.items.iter().map(row).collect(), width);
    text.append(older(page));
    text
}

fn row(id: String, state: impl ToString, task: Option<TaskId>, at: DateTime<Utc>, words: &str) -> [Cell; 5] {
    let task = task.map_or("-".to_owned(), short);
    [(Accent, id), (Plain, state.to_string()), (Plain, task), (Faint, ago(at)), (Plain, headline(words, 500))]
}

fn heading(noun: &str, id: String, state: impl std::fmt::Display) -> Text {
    let mut text = Text::new();
    text.add(Strong, format_args!("{noun} ")).add(Accent, id).line(Strong, format_args!("  {state}"));
    text
}

pub(in crate::cli) fn facts(page: &Page<Fact>, width: Option<usize>) -> Text {
    list(page, ["STATUS", "FACT"], width, |fact| {
        row(short(fact.id), fact.status, fact.task_id, fact.created_at, &fact.statement)
    })
}

pub(in crate::cli) fn fact(fact: &Fact) -> Text {
    let mut text = heading("Fact", short(fact.id), fact.status);
    text.field("fact", Plain, &fact.statement)
        .field("by", Plain, &fact.recorded_by)
        .fields([("why not", fact.reason.clone())]);
    text
}

pub(in crate::cli) fn decisions(page: &Page<Decision>, width: Option<usize>) -> Text {
    list(page, ["STATUS", "TITLE"], width, |one| {
        row(short(one.id), one.status, one.task_id, one.created_at, &one.title)
    })
}

pub(in crate::cli) fn decision(decision: &Decision) -> Text {
    let mut text = heading("Decision", short(decision.id), decision.status);
    text.field("question", Strong, &decision.title).field("choice", Plain, &decision.choice).field(
        "why",
        Plain,
        &decision.rationale,
    );
    text.fields(decision.alternatives.iter().map(|other| ("not", Some(other.clone()))));
    text.fields([
        ("task", decision.task_id.map(short)),
        ("judged by", decision.judged_by.clone()),
        ("comment", decision.comment.clone()),
    ]);
    text
}

pub(in crate::cli) fn evidence_list(page: &Page<EvidenceDetails>, width: Option<usize>) -> Text {
    list(page, ["FROM", "SUMMARY"], width, |EvidenceDetails { evidence, task_id, .. }| {
        row(short(evidence.id), evidence.producer, *task_id, evidence.created_at, &evidence.summary)
    })
}

pub(in crate::cli) fn evidence(details: &EvidenceDetails, content: &str) -> Text {
    let evidence = &details.evidence;
    let mut text = heading("Evidence", short(evidence.id), format_args!("from the {}", evidence.producer));
    text.field("summary", Plain, &evidence.summary).field("by", Plain, &details.recorded_by).field(
        "sha256",
        Faint,
        &evidence.sha256,
    );
    for file in &details.attachments {
        text.field(
            &format!("file {}", file.number),
            Plain,
            format_args!("{} ({} bytes)", file.name, file.bytes),
        );
    }
    if content != evidence.summary {
        text.field("content", Plain, content);
    }
    text
}
