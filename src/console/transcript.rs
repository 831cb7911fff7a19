//! A journal by pages, with each call folded together with its result.

use askama::Template;
use axum::{Router, response::IntoResponse, routing::get};
use chrono::{DateTime, Utc};
use serde_json::Value;

use super::{
    Console, call,
    fault::Result,
    page::{Html, Section, Watch},
    task::Before,
    text::{EXCERPT_BYTES, Moment, Named, Written},
    visit::{Path, Query, Visit},
};
use crate::{
    domain::{
        Answer, Execution, ExecutionId, InputSource, InvocationId, Refusal, Said, SessionId, TranscriptEntry,
        WaitRequest, call_line,
    },
    ledger::LedgerError,
};

/// A page begins at a multiple of half of this, so that the latest one does not shift with every entry.
const ENTRIES_PER_PAGE: i32 = 200;
/// How far past its end a page looks for the results of its last step.
const LOOKAHEAD: i32 = 100;

pub(super) fn routes() -> Router<Console> {
    Router::new().route("/executions/{id}", get(execution)).route("/sessions/{id}/{seq}", get(whole_entry))
}

struct Folded {
    id: InvocationId,
    tool: String,
    gist: String,
    arguments: Html,
    /// The name of its icon, and its colour.
    mark: &'static str,
    state: &'static str,
    result: Option<String>,
    /// The positions of its entries that are shown only in part.
    cut: Vec<i32>,
}

enum Item {
    Input { source: InputSource, text: Html },
    Reply { step: i64, model: String, thinking: String, text: Option<Html>, calls: Vec<Folded> },
    Note { mark: &'static str, text: String, href: Option<String> },
    Fold { title: &'static str, text: String },
}

struct Shown {
    seq: i32,
    at: DateTime<Utc>,
    item: Item,
    is_cut: bool,
}

#[derive(Template)]
#[template(path = "transcript.html")]
struct Transcript<'a> {
    session: SessionId,
    path: &'a str,
    entries: Vec<Shown>,
    /// The last position before the page, and the last on it.
    span: (i32, i32),
    is_latest: bool,
    ending: Vec<Html>,
}

#[derive(Template)]
#[template(
    ext = "html",
    source = r#"<div class="empty"><h2>The transcript is gone</h2><p>{{ why }}</p></div>"#
)]
struct Removed {
    why: String,
}

/// Other entries belong with the last of these before them.
fn stands_alone(entry: &TranscriptEntry) -> bool {
    matches!(
        entry.said,
        Said::Input { .. } | Said::Reply { .. } | Said::Notice { .. } | Said::Compacted { .. }
    )
}

/// The page that ends at position `before`, or else the latest, which `ending` follows.
pub(super) async fn page(
    Visit { ledger, actor, .. }: &Visit,
    session: SessionId,
    path: &str,
    before: Option<i32>,
    ending: Vec<Html>,
) -> Result<Html> {
    ledger.admit_reader(actor, session).await?;
    match ledger.require_journal(session).await {
        Err(LedgerError::Refused(why)) => return Ok(Html::of(&Removed { why: why.to_string() })),
        checked => checked?,
    }
    let length = ledger.journal_length(session).await?;
    let end = before.unwrap_or(length).clamp(0, length);
    let half = ENTRIES_PER_PAGE / 2;
    let start = ((end - 1) / half - 1).max(0) * half;
    let lines = ledger
        .journal_lines(session, start, (end - start + if end < length { LOOKAHEAD } else { 0 }).into())
        .await?;
    let mut entries: Vec<_> = lines.into_iter().map(TranscriptEntry::from).collect();
    entries.truncate(
        entries.iter().position(|entry| entry.seq > end && stands_alone(entry)).unwrap_or(entries.len()),
    );
    // The page before has looked ahead for these.
    let shown_before = entries
        .iter()
        .take(if start > 0 { LOOKAHEAD as usize } else { 0 })
        .take_while(|entry| !stands_alone(entry))
        .count();
    let entries = fold(entries.split_off(shown_before), ledger.steps_before(session, start + 1).await?);
    Ok(Html::of(&Transcript { session, path, entries, span: (start, end), is_latest: end == length, ending }))
}

fn is_long(arguments: &Value) -> bool {
    format!("{arguments:#}").len() > EXCERPT_BYTES
}

fn find_call(shown: &mut [Shown], id: InvocationId) -> Option<&mut Folded> {
    shown.iter_mut().rev().find_map(|shown| match &mut shown.item {
        Item::Reply { calls, .. } => calls.iter_mut().find(|call| call.id == id),
        _ => None,
    })
}

fn gist(tool: &str, arguments: &Value) -> String {
    let line = call_line(tool, arguments);
    line.strip_prefix(tool).unwrap_or(&line).exact()
}

fn fold(entries: Vec<TranscriptEntry>, mut step: i64) -> Vec<Shown> {
    let mut shown: Vec<Shown> = Vec::new();
    for TranscriptEntry { seq, at, said } in entries {
        let is_cut = matches!(&said, Said::Input { text, .. } | Said::Reply { text, .. } | Said::CallEnded { text, .. } | Said::Compacted { summary: text } if text.len() > EXCERPT_BYTES);
        let note = |mark, text: &str| Item::Note { mark, text: text.excerpt(), href: None };
        let item = match said {
            Said::Input { source, text } => Item::Input { source, text: text.excerpt().prose() },
            Said::Reply { model, text, thinking, calls } => {
                step += 1;
                let calls = calls.into_iter().map(|asked| Folded {
                    id: asked.id,
                    gist: gist(&asked.tool, &asked.arguments),
                    arguments: call::in_brief(&asked.tool, &asked.arguments),
                    cut: is_long(&asked.arguments).then_some(seq).into_iter().collect(),
                    tool: asked.tool,
                    mark: "PENDING",
                    state: "No result yet",
                    result: None,
                });
                Item::Reply {
                    step,
                    model,
                    thinking: thinking.excerpt().printed(),
                    text: (!text.trim().is_empty()).then(|| text.excerpt().prose()),
                    calls: calls.collect(),
                }
            }
            Said::CallEnded { call_id, text, is_error } => match find_call(&mut shown, call_id) {
                Some(folded) => {
                    (folded.mark, folded.state) =
                        if is_error { ("FAILED", "Failed") } else { ("PASSED", "Ended") };
                    folded.result = Some(text.excerpt().printed());
                    folded.cut.extend(is_cut.then_some(seq));
                    continue;
                }
                None => Item::Fold {
                    title: "The result of a call on an earlier page",
                    text: text.excerpt().printed(),
                },
            },
            Said::CallStarted { call_id, .. } => {
                if let Some(folded) = find_call(&mut shown, call_id) {
                    (folded.mark, folded.state) = ("RUNNING", "Running");
                }
                continue;
            }
            Said::CallRewritten { call_id, arguments } => {
                if let Some(folded) = find_call(&mut shown, call_id) {
                    (folded.gist, folded.arguments) =
                        (gist(&folded.tool, &arguments), call::in_brief(&folded.tool, &arguments));
                    folded.cut = is_long(&arguments).then_some(seq).into_iter().collect();
                }
                continue;
            }
            Said::CallLost { .. } => {
                note("takeover", "A call was lost in a crash, and its changes to the files were undone.")
            }
            Said::Compacted { summary } => {
                Item::Fold { title: "The older steps were summarised for the model", text: summary.excerpt() }
            }
            Said::WaitOpened { request, .. } => {
                let href = match &request {
                    WaitRequest::Subagent { execution_id, .. } => Some(format!("/executions/{execution_id}")),
                    _ => None,
                };
                Item::Note { mark: "WAITING", text: request.reason().message.exact(), href }
            }
            Said::WaitAnswered { answer, .. } => match &answer {
                Answer::Approval { arguments: Some(edited), .. } => {
                    note("dot", &format!("{}\n{}", answer.describe(), edited.to_string().exact()))
                }
                _ => note("dot", &answer.describe()),
            },
            Said::Notice { text } => note("ERROR", &text),
            Said::Snapshot { .. } | Said::Context { .. } => continue,
        };
        shown.push(Shown { seq, at, item, is_cut });
    }
    shown
}

#[derive(Template)]
#[template(path = "execution.html")]
struct ExecutionPage {
    execution: Execution,
    transcript: Html,
}

/// For a subagent, and for a session without a task.
async fn execution(
    visit: Visit,
    Path(id): Path<ExecutionId>,
    Query(Before { before }): Query<Before<i32>>,
) -> Result {
    let execution = visit.ledger.execution(&visit.actor, id).await?;
    let transcript =
        page(&visit, execution.session_id, &format!("/executions/{id}"), before, Vec::new()).await?;
    let body = Html::of(&ExecutionPage { execution, transcript });
    visit.page(Section::Tasks, "Session", Watch::Execution(id), body).await
}

/// As plain text.
async fn whole_entry(
    Visit { ledger, actor, .. }: Visit,
    Path((session, seq)): Path<(SessionId, i32)>,
) -> Result {
    ledger.admit_reader(&actor, session).await?;
    let line =
        ledger.journal_lines(session, seq.saturating_sub(1), 1).await?.pop().filter(|line| line.seq == seq);
    let text = match Said::from(line.ok_or(Refusal::NotFound("entry"))?.entry) {
        Said::Input { text, .. } | Said::CallEnded { text, .. } | Said::Compacted { summary: text } => text,
        Said::Reply { text, calls, .. } => {
            calls.iter().fold(text, |text, call| format!("{text}\n\n{} {:#}", call.tool, call.arguments))
        }
        other => format!("{:#}", serde_json::json!(other)),
    };
    Ok(text.into_response())
}
