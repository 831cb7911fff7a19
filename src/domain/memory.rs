//! What is remembered for one user of a project.

use std::time::Duration;

use chrono::NaiveDate;
use uuid::Uuid;

pub(crate) const MAX_MEMO_BYTES: usize = 1000;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Recalled {
    /// `MEMORY.md`.
    pub(crate) merged: String,
    /// Those that it does not hold yet, oldest first.
    pub(crate) notes: Vec<Note>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Note {
    pub(crate) id: Uuid,
    pub(crate) day: NaiveDate,
    pub(crate) text: String,
}

/// When the work on a memory is done.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MemoryTimes {
    /// How long after an execution or a compaction its journal is read, if it is at all.
    pub(crate) extract_after: Option<Duration>,
    pub(crate) merge_every: Duration,
}

pub(crate) fn note_lines(notes: &[Note]) -> String {
    notes.iter().map(|note| format!("- ({}) {}", note.day, note.text)).collect::<Vec<_>>().join("\n")
}
