//! Where in a journal a fork begins.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{Commit, Conversation, Entry, Next, Refusal, field};

#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub(crate) struct Fork {
    /// How many of the old task's steps to keep; 0 keeps only the goal. By default, all that are finished.
    pub(crate) step: Option<u32>,
    /// Heard before the first new step.
    pub(crate) guidance: Option<String>,
    pub(crate) agent: Option<String>,
    pub(crate) model: Option<String>,
    pub(crate) title: Option<String>,
    /// With `false` the new task stays PLANNED until it is started.
    pub(crate) start: Option<bool>,
}

impl Fork {
    pub(crate) fn validate(&self) -> Result<(), Refusal> {
        field::optional_lines(&[("agent", &self.agent), ("model", &self.model), ("title", &self.title)])?;
        self.guidance.as_deref().map_or(Ok(()), |guidance| field::text("guidance", guidance))
    }
}

/// A session as it stood when its model was asked for the reply after `step`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct ForkPoint {
    pub(crate) step: u32,
    /// How many entries lead up to it.
    pub(crate) entries: i64,
    /// With its base.
    pub(crate) snapshot: Option<(Commit, Commit)>,
}

pub(crate) fn fork_point(journal: &[Entry], step: Option<u32>) -> Result<ForkPoint, Refusal> {
    let mut conversation = Conversation::default();
    let (mut here, mut last_whole) = (ForkPoint::default(), ForkPoint::default());
    for entry in journal {
        match entry {
            Entry::Reply(_) if Some(here.step) == step => break,
            Entry::Reply(_) => here.step += 1,
            Entry::Snapshot { commit, base } => here.snapshot = Some((commit.clone(), base.clone())),
            _ => {}
        }
        here.entries += 1;
        conversation.apply(entry);
        if conversation.next() != Next::RunCalls {
            last_whole.clone_from(&here);
        }
    }
    if step.is_some_and(|step| step > last_whole.step) {
        return Err(Refusal::invalid(
            "step",
            format!("must be at most {}, the last step that has finished", last_whole.step),
        ));
    }
    Ok(last_whole)
}
