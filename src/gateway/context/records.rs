//! Facts, decisions and evidence as an agent reads them.

use chrono::{DateTime, Utc};
use uuid::Uuid;

use crate::domain::{Decision, EvidenceDetails, Fact, text::headline};

const BRIEF_CHARS: usize = 200;

pub(super) trait Record {
    /// Where it sorts in its list.
    fn place(&self) -> (DateTime<Utc>, Uuid);

    /// What the ledger vouches for: its id, its state and its author.
    fn label(&self) -> String;

    /// What its author wrote, with the gist in the first line.
    fn body(&self) -> String;

    fn in_brief(&self) -> String {
        format!("- [{}] {}", self.label(), headline(&self.body(), BRIEF_CHARS))
    }

    fn in_full(&self) -> String {
        format!("- [{}] {}", self.label(), indented(&self.body()))
    }
}

/// Keeps an item's later lines from passing for items or headings of their own.
pub(super) fn indented(text: &str) -> String {
    text.trim().replace('\n', "\n  ")
}

impl Record for Fact {
    fn place(&self) -> (DateTime<Utc>, Uuid) {
        (self.created_at, self.id.0)
    }

    fn label(&self) -> String {
        format!("{}, by {} on {}", self.id, self.recorded_by, self.created_at.date_naive())
    }

    fn body(&self) -> String {
        let evidence: String = self.evidence.iter().map(|id| format!("\nEvidence: {id}")).collect();
        format!("{}{evidence}", self.statement)
    }
}

impl Record for Decision {
    fn place(&self) -> (DateTime<Utc>, Uuid) {
        (self.created_at, self.id.0)
    }

    fn label(&self) -> String {
        let judge = self.judged_by.as_ref().map(|name| format!(" by {name}"));
        format!("{}, {}{}", self.id, self.status, judge.unwrap_or_default())
    }

    fn body(&self) -> String {
        let mut lines = vec![format!("{}: {}", self.title, self.choice), format!("Why: {}", self.rationale)];
        lines.extend(self.alternatives.iter().map(|text| format!("Turned down: {text}")));
        lines.extend(self.comment.iter().map(|text| format!("Comment with the verdict: {text}")));
        lines.join("\n")
    }
}

impl Record for EvidenceDetails {
    fn place(&self) -> (DateTime<Utc>, Uuid) {
        (self.evidence.created_at, self.evidence.id.0)
    }

    fn label(&self) -> String {
        format!("{}, producer {}", self.evidence.id, self.evidence.producer)
    }

    fn body(&self) -> String {
        let mut lines = vec![self.evidence.summary.clone()];
        if !self.evidence.summary.starts_with(&self.excerpt) {
            lines.push(format!("Its {} bytes begin: {}", self.bytes, self.excerpt.trim_end()));
        }
        lines.extend(
            self.attachments.iter().map(|file| format!("Attached: {} ({} bytes)", file.name, file.bytes)),
        );
        lines.join("\n")
    }
}
