//! Memory and subagents for one slice, under its lease.

use std::time::Duration;

use async_trait::async_trait;
use chrono::NaiveDate;

use super::{Workshop, patience::persist};
use crate::{
    domain::{InvocationId, NewSubagent, Note, Recalled},
    ledger::Assignment,
    runtime::{Halt, Memory, Spawner},
    tool::ToolError,
};

pub(super) struct Services<'a> {
    pub(super) workshop: &'a Workshop,
    pub(super) work: &'a Assignment,
    pub(super) merge_every: Duration,
}

#[async_trait]
impl Memory for Services<'_> {
    fn is_worth_showing(&self) -> bool {
        self.work.starts_with_memory
    }

    async fn recall(&self) -> Result<Recalled, Halt> {
        Ok(persist(|| self.workshop.ledger.recall(self.work.lease.execution)).await?)
    }

    async fn save(&self, call: InvocationId, text: &str) -> Result<(), ToolError> {
        Ok(persist(|| self.workshop.ledger.save_note(&self.work.lease, call.0, text, self.merge_every))
            .await?)
    }

    async fn notes_of(&self, day: NaiveDate) -> Result<Vec<Note>, ToolError> {
        Ok(persist(|| self.workshop.ledger.notes_of(&self.work.lease, day)).await?)
    }

    async fn search(&self, query: &str) -> Result<Vec<Note>, ToolError> {
        Ok(persist(|| self.workshop.ledger.search_notes(&self.work.lease, query)).await?)
    }

    async fn search_sessions(&self, query: &str) -> Result<Vec<String>, ToolError> {
        Ok(persist(|| self.workshop.ledger.search_sessions(&self.work.lease, query)).await?)
    }
}

#[async_trait]
impl Spawner for Services<'_> {
    async fn spawn(&self, mut subagent: NewSubagent) -> Result<(), ToolError> {
        let Workshop { ledger, agents, .. } = self.workshop;
        // The name may come from a repository, so it can pick only among the models of the settings.
        subagent.model.take_if(|model| {
            model.contains(':') || agents.agent(&self.work.lease.agent, Some(model)).is_err()
        });
        Ok(persist(|| ledger.spawn(&self.work.lease, &subagent)).await?)
    }
}
