//! A submission: the agent's claims, what the daemon saw, the diff with comments on its lines, and the verdict.

use askama::Template;
use axum::{
    Router,
    routing::{get, post},
};
use serde::{Deserialize, de::IgnoredAny};
use uuid::Uuid;

use super::{
    Console,
    diff::{Piece, Row, paginate},
    fault::Result,
    page::Html,
    task::{self, Part},
    text::{Figure, Moment, Named, Written},
    visit::{Action, Done, Path, Query, Visit},
};
use crate::domain::{
    ChangedFile, DiffLine, DiffSide, Duty, Evidence, Flag, Gate, GateKind, GateStatus, LineComment, LineKind,
    NewLineComment, NewReview, Power, Producer, Refusal, Submission, SubmissionId, SubmissionStatus, Task,
    Verdict, read_patch, rules::may_review,
};

/// The pages reach the rest.
const MOST_LISTED: usize = 1000;
const MOST_FLAGS: usize = 8;
/// Pages part only between lines, and a minified file is one line.
const MOST_LINE_BYTES: usize = 20_000;

pub(super) fn routes() -> Router<Console> {
    Router::new()
        .route("/reviews/{id}", get(review).post(give_verdict))
        .route("/reviews/{id}/comments", post(draft))
        .route("/reviews/{id}/comments/{draft}/remove", post(remove_draft))
}

struct Comment<'a> {
    on: &'a LineComment,
    author: &'a str,
    /// Set until it is sent.
    draft: Option<Uuid>,
    href: String,
}

#[derive(Clone)]
struct Listed<'a> {
    index: usize,
    file: &'a ChangedFile,
    flag: Option<Flag>,
    href: String,
}

struct Shown<'a> {
    listed: Listed<'a>,
    is_continued: bool,
    /// The row, from 1, that the Tab key stops at. The arrow keys reach the others.
    first_line: usize,
    rows: Vec<(Row, Vec<&'a Comment<'a>>)>,
}

#[derive(Template)]
#[template(path = "review.html")]
struct Review<'a> {
    task: &'a Task,
    submission: &'a Submission,
    comments: &'a [Comment<'a>],
    listed: Vec<Listed<'a>>,
    shown: Vec<Shown<'a>>,
    /// From 1.
    page: usize,
    pages: usize,
    /// Why the actor may not review, if that is so.
    barred: Option<String>,
    may_complete: bool,
}

impl Review<'_> {
    fn is_open_to(&self, verdict: Verdict) -> bool {
        may_review(self.submission.status, verdict).is_ok()
    }

    fn takes_comments(&self) -> bool {
        self.barred.is_none() && self.is_open_to(Verdict::ChangesRequested)
    }

    fn drafts(&self) -> Vec<&Comment<'_>> {
        self.comments.iter().filter(|comment| comment.draft.is_some()).collect()
    }

    fn flagged(&self) -> Vec<&Listed<'_>> {
        self.listed.iter().filter(|listed| listed.flag.is_some()).take(MOST_FLAGS).collect()
    }

    fn evidence(&self, is_claim: bool) -> Vec<&Evidence> {
        self.submission
            .evidence
            .iter()
            .filter(|evidence| matches!(evidence.producer, Producer::Agent | Producer::Person) == is_claim)
            .collect()
    }

    fn gist(&self, evidence: &Evidence) -> String {
        let Submission { commit, candidate, .. } = self.submission;
        evidence.summary.replace(&commit.0, &commit.short()).replace(&candidate.0, &candidate.short())
    }

    fn took(&self, gate: &Gate) -> String {
        gate.started_at
            .zip(gate.ended_at)
            .map(|(start, end)| format!("in {}", (end - start).as_seconds_f64().span()))
            .unwrap_or_default()
    }
}

#[derive(Deserialize)]
struct Place {
    page: Option<usize>,
}

/// Which page of the diff has what.
struct Contents<'a> {
    submission: &'a Submission,
    files: Vec<Vec<DiffLine<'a>>>,
    pages: Vec<Vec<Piece>>,
    current: usize,
}

impl<'a> Contents<'a> {
    fn lines(&self, piece: &Piece) -> &[DiffLine<'a>] {
        self.files.get(piece.file).map_or(&[], |lines| &lines[piece.lines.clone()])
    }

    fn href(&self, page: usize, anchor: &str) -> String {
        if page == self.current {
            format!("#{anchor}")
        } else {
            format!("/reviews/{}?page={}#{anchor}", self.submission.id, page + 1)
        }
    }

    fn listed(&self, index: usize) -> Listed<'a> {
        let file = &self.submission.files[index];
        let page = self.pages.partition_point(|page| page.last().is_some_and(|last| last.file < index));
        Listed {
            index,
            file,
            flag: self.submission.flag_of(file),
            href: self.href(page, &format!("file-{index}")),
        }
    }

    fn comment(&self, on: &'a LineComment, author: &'a str, draft: Option<Uuid>) -> Comment<'a> {
        let file = self.submission.files.iter().position(|file| file.path == on.path).unwrap_or_default();
        let has_it = |piece: &Piece| {
            piece.file == file && self.lines(piece).iter().any(|line| line.number(on.side) == Some(on.line))
        };
        let page = self.pages.iter().position(|page| page.iter().any(has_it)).unwrap_or_default();
        Comment { on, author, draft, href: self.href(page, &format!("line-{file}-{}-{}", on.side, on.line)) }
    }

    fn shown(&self, piece: &Piece, comments: &'a [Comment<'a>]) -> Shown<'a> {
        let listed = self.listed(piece.file);
        let own: Vec<_> = comments.iter().filter(|comment| comment.on.path == listed.file.path).collect();
        let rows = Row::of_lines(self.lines(piece), MOST_LINE_BYTES).into_iter().map(|row| {
            let comments = own
                .iter()
                .copied()
                .filter(|comment| row.number(comment.on.side) == Some(comment.on.line))
                .collect();
            (row, comments)
        });
        let first_line = 1 + self.lines(piece).iter().take_while(|line| line.kind == LineKind::Note).count();
        Shown { rows: rows.collect(), first_line, is_continued: piece.lines.start > 0, listed }
    }
}

async fn review(visit: Visit, Path(id): Path<SubmissionId>, Query(Place { page }): Query<Place>) -> Result {
    let Visit { ledger, actor, .. } = &visit;
    let submission = ledger.submission(actor, id).await?;
    let task = ledger.task(actor, submission.task_id).await?;
    let drafts = ledger.draft_comments(actor, id).await?;
    let patch = ledger.diff(actor, id).await?;
    let body = {
        let patch = String::from_utf8_lossy(&patch);
        let files = read_patch(&patch);
        let pages = paginate(&files, submission.files.len());
        let page = page.unwrap_or(1).clamp(1, pages.len());
        let contents = Contents { submission: &submission, files, pages, current: page - 1 };
        let sent = submission
            .reviews
            .iter()
            .flat_map(|review| review.comments.iter().map(|on| contents.comment(on, &review.reviewer, None)));
        let comments: Vec<_> = sent
            .chain(drafts.iter().map(|draft| contents.comment(&draft.comment, &actor.name, Some(draft.id))))
            .collect();
        Html::of(&Review {
            task: &task,
            submission: &submission,
            comments: &comments,
            listed: (0..submission.files.len().min(MOST_LISTED))
                .map(|index| contents.listed(index))
                .collect(),
            shown: contents.pages[page - 1].iter().map(|piece| contents.shown(piece, &comments)).collect(),
            page,
            pages: contents.pages.len(),
            barred: task.contract.entitle(actor, Duty::Review).err().map(|why| why.to_string()),
            may_complete: submission.status == SubmissionStatus::AwaitingCompletion
                && task.contract.entitle(actor, Duty::Complete).is_ok(),
        })
    };
    task::show(visit, &task, Part::Review, body).await
}

#[derive(Deserialize)]
struct Drafted {
    /// Its place among the submission's files. A form could not carry every path unchanged.
    file: usize,
    line: u32,
    side: DiffSide,
    #[serde(default)]
    text: String,
}

async fn draft(
    Path(id): Path<SubmissionId>,
    Action { ledger, caller, form, .. }: Action<Drafted>,
) -> Result<Done> {
    caller.actor.require(Power::Judge, "review a submission")?;
    let file = ledger.submission(&caller.actor, id).await?.files.into_iter().nth(form.file);
    let path = file.ok_or_else(|| Refusal::invalid("file", "is not one that the submission changes"))?.path;
    ledger
        .draft_comment(
            &caller.actor,
            id,
            caller.request_id(),
            NewLineComment { path, line: form.line, side: Some(form.side), text: form.text },
        )
        .await?;
    Done::saying("Saved. It is sent with your verdict.")
}

async fn remove_draft(
    Path((id, draft)): Path<(SubmissionId, Uuid)>,
    action: Action<IgnoredAny>,
) -> Result<Done> {
    action.ledger.drop_draft_comments(&action.caller.actor, id, &[draft]).await?;
    Done::saying("Removed.")
}

#[derive(Deserialize)]
struct Given {
    verdict: Verdict,
    comment: Option<String>,
}

async fn give_verdict(
    Path(id): Path<SubmissionId>,
    Action { ledger, caller, form, .. }: Action<Given>,
) -> Result<Done> {
    let drafts = ledger.draft_comments(&caller.actor, id).await?;
    let (ids, comments): (Vec<_>, Vec<_>) =
        drafts.into_iter().map(|draft| (draft.id, draft.comment.into())).unzip();
    if form.verdict == Verdict::ChangesRequested && form.comment.is_none() && comments.is_empty() {
        caller.actor.require(Power::Judge, "review a submission")?;
        // Where it was already sent back, this may be the same request again, which the ledger knows by its key.
        if may_review(ledger.submission(&caller.actor, id).await?.status, form.verdict).is_ok() {
            return Err(
                Refusal::invalid("comment", "say what should change, here or on a line of the diff").into()
            );
        }
    }
    ledger.review(&caller, id, &NewReview { verdict: form.verdict, comment: form.comment, comments }).await?;
    ledger.drop_draft_comments(&caller.actor, id, &ids).await?;
    Done::saying(if form.verdict == Verdict::Approved { "Approved." } else { "Sent back to the agent." })
}
