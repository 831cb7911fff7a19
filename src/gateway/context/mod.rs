//! `harness_context_get`: the ledger's view of an agent's work, in answers of a bounded size.

mod paging;
mod records;
mod task;

use std::sync::LazyLock;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use strum::IntoEnumIterator;

use self::paging::{Part, Room};
use crate::{
    domain::{DecisionQuery, DecisionStatus, EvidenceQuery, FactQuery, FactStatus, InvocationId, Task},
    ledger::{Counts, Holder, Lease, Ledger},
    tool::{Definition, Tool, ToolError, ToolOutcome, parse},
};

/// No answer is longer, whatever the ledger holds.
const ANSWER_BYTES: usize = 20_000;
/// Kept back from each section's share, for its heading and the line that says how to get more.
const FRAME_BYTES: usize = 250;

pub(super) struct GetContext {
    pub(super) ledger: Ledger,
    pub(super) lease: Lease,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Arguments {
    /// Leave it out for an overview. `decisions` are your own; `project_decisions` are all that people accepted.
    section: Option<Section>,
    /// From the end of the previous answer for this section.
    cursor: Option<String>,
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema, strum::EnumIter)]
#[serde(rename_all = "snake_case")]
enum Section {
    Task,
    Checks,
    Submission,
    Guidance,
    Facts,
    Decisions,
    ProjectDecisions,
    Evidence,
}

impl Section {
    /// Its heading, and its weight in the overview.
    fn layout(self) -> (&'static str, usize) {
        match self {
            Self::Task => ("Task", 5),
            Self::Checks => ("Checks", 1),
            Self::Submission => ("Latest submission", 3),
            Self::Guidance => ("Guidance from people, newest first", 3),
            Self::Facts => ("Facts of the project, newest first", 3),
            Self::Decisions => ("Your decisions, newest first", 2),
            Self::ProjectDecisions => ("Accepted decisions of the project, newest first", 1),
            Self::Evidence => ("Evidence, newest first", 2),
        }
    }

    fn share(self) -> usize {
        ANSWER_BYTES * self.layout().1 / Self::iter().map(|section| section.layout().1).sum::<usize>()
    }
}

#[async_trait]
impl Tool for GetContext {
    fn definition(&self) -> &Definition {
        static DEFINITION: LazyLock<Definition> = LazyLock::new(|| {
            Definition::of::<Arguments>("harness_context_get", include_str!("../descriptions/context_get.md"))
        });
        &DEFINITION
    }

    fn only_reads(&self) -> bool {
        true
    }

    async fn run(&self, _: InvocationId, arguments: &Value) -> Result<ToolOutcome, ToolError> {
        let Arguments { section, cursor } = parse(arguments)?;
        let cursor = cursor.as_deref().map(str::trim).filter(|cursor| !cursor.is_empty());
        let context = Context::load(&self.ledger, &self.lease).await?;
        let text = match (section, cursor) {
            (Some(section), _) => {
                context
                    .show(section, Room { bytes: ANSWER_BYTES - FRAME_BYTES, cursor, is_brief: false })
                    .await?
            }
            (None, None) => context.overview().await?,
            (None, Some(_)) => {
                return Err(ToolError::Invalid("cursor: needs the `section` that it came from".to_owned()));
            }
        };
        Ok(ToolOutcome::success(text))
    }
}

struct Context<'a> {
    ledger: &'a Ledger,
    holder: Holder,
    task: Option<Task>,
    counts: Counts,
}

impl<'a> Context<'a> {
    async fn load(ledger: &'a Ledger, lease: &Lease) -> Result<Self, ToolError> {
        let holder = ledger.holder(lease).await?;
        let task = match holder.task {
            Some(task) => Some(ledger.task(&holder.actor, task).await?),
            None => None,
        };
        Ok(Self { ledger, counts: ledger.knowledge_counts(&holder).await?, holder, task })
    }

    async fn overview(&self) -> Result<String, ToolError> {
        let mut sections = Vec::new();
        for section in Section::iter() {
            let room = Room { bytes: section.share() - FRAME_BYTES, cursor: None, is_brief: true };
            sections.push(self.show(section, room).await?);
        }
        Ok(sections.join("\n\n"))
    }

    async fn show(&self, section: Section, room: Room<'_>) -> Result<String, ToolError> {
        let Part { text, count, more } = self.read(section, room).await?;
        let count = count.map(|count| format!(" ({count} in all)")).unwrap_or_default();
        let body = if text.is_empty() && more.is_none() { "None." } else { &text };
        let more = more.map(|more| {
            let arguments = match more.cursor {
                Some(cursor) => json!({"section": section, "cursor": cursor}),
                None => json!({"section": section}),
            };
            format!("\n[For more, call harness_context_get with {arguments}]")
        });
        Ok(format!("# {}{count}\n{body}{}", section.layout().0, more.unwrap_or_default()))
    }

    async fn read(&self, section: Section, room: Room<'_>) -> Result<Part, ToolError> {
        let Self { ledger, holder, counts, .. } = self;
        let (actor, task) = (&holder.actor, holder.task);
        let session = task.is_none().then_some(holder.session);
        let (cursor, limit) = (room.cursor.map(str::to_owned), Some(200));
        match section {
            Section::Task => match &self.task {
                Some(task) => room.text(&task::describe(task, &ledger.descendants(task.id).await?)),
                None => room.text(""),
            },
            Section::Checks => room.text(&self.task.as_ref().map(task::checks).unwrap_or_default()),
            Section::Submission => match self.task.as_ref().and_then(|task| task.submission_id) {
                Some(id) => room.text(&task::submission(&ledger.submission(actor, id).await?)),
                None => room.text(""),
            },
            Section::Guidance => room.text(&task::guidance(&ledger.guidance(holder).await?)),
            Section::Facts => {
                let query =
                    FactQuery { status: Some(FactStatus::Valid), cursor, limit, ..Default::default() };
                room.list(ledger.facts(actor, &query).await?, counts.valid_facts)
            }
            Section::Decisions => {
                let query = DecisionQuery { task, session, cursor, limit, ..Default::default() };
                room.list(ledger.decisions(actor, &query).await?, counts.own_decisions)
            }
            Section::ProjectDecisions => {
                let status = Some(DecisionStatus::Accepted);
                let query = DecisionQuery { status, cursor, limit, ..Default::default() };
                room.list(ledger.decisions(actor, &query).await?, counts.accepted_decisions)
            }
            Section::Evidence => {
                let query = EvidenceQuery { task, session, cursor, limit, ..Default::default() };
                room.list(ledger.list_evidence(actor, &query).await?, counts.own_evidence)
            }
        }
    }
}
