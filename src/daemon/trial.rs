//! Sends one prompt through an agent's runtime, in an empty workspace and with no database.

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use async_trait::async_trait;
use parking_lot::{Mutex, MutexGuard};
use tokio_util::sync::CancellationToken;
use uuid::Uuid;

use super::{
    agents::Roster,
    doctor::{ScratchHost, scratch_parent},
    folder,
};
use crate::{
    config::Settings,
    domain::{Contract, Conversation, Entry, ExecutionId, InputSource, InvocationId, SessionId},
    runtime::{Halt, Journal, Outcome, SessionInfo, Slice},
    sandbox::{Place, SandboxKind},
    worker::Agents,
};

const PROMPT: &str = "This is a test of the connection. Use no tool, and answer with the one word: ready";
const PATIENCE: Duration = Duration::from_mins(3);

pub(super) async fn ask(settings: &Settings, name: &str) -> Result<String> {
    let agent = Roster::new(settings).agent(name, None).map_err(|reason| anyhow!(reason.message))?;
    let host = Uuid::new_v4();
    let uses_docker = agent.runtime.needs_files() && agent.sandbox.kind == SandboxKind::Docker;
    let ScratchHost { dir: scratch, containers, sandboxes } =
        ScratchHost::new(scratch_parent(settings, uses_docker), folder::hidden(settings), host).await?;
    let place = Place {
        files: scratch.path().join("files"),
        cache: scratch.path().join("cache"),
        owner: Uuid::nil(),
    };
    tokio::fs::create_dir(&place.files).await?;
    let sandbox = sandboxes.open(&agent.sandbox, place);
    let journal = Unstored(Mutex::new([&Entry::input(InputSource::Message, PROMPT)].into_iter().collect()));
    let session = SessionInfo {
        id: SessionId::generate(),
        execution: ExecutionId::generate(),
        ..SessionInfo::default()
    };
    let slice = Slice {
        journal: &journal,
        session: &session,
        tools: &[],
        files: agent.runtime.needs_files().then_some(&sandbox),
        memory: None,
        spawner: None,
        contract: &Contract::default(),
        is_task: false,
        allowance: agent.allowance,
        should_yield: &CancellationToken::new(),
    };
    let outcome = tokio::time::timeout(PATIENCE, agent.runtime.run_slice(&slice)).await;
    if uses_docker {
        for container in containers.list().await?.into_iter().filter(|container| container.host == host) {
            containers.remove(&container).await?;
        }
    }
    match outcome
        .with_context(|| format!("{name} gave no answer in {}", humantime::format_duration(PATIENCE)))??
    {
        Outcome::Done(claim) if !claim.summary.trim().is_empty() => Ok(claim.summary),
        Outcome::Done(_) => bail!("{name} gave an empty answer"),
        Outcome::Waiting | Outcome::ContinuationRequired => {
            bail!("{name} runs, but called tools and gave no answer")
        }
    }
}

struct Unstored(Mutex<Conversation>);

#[async_trait]
impl Journal for Unstored {
    fn conversation(&self) -> MutexGuard<'_, Conversation> {
        self.0.lock()
    }

    async fn append(&self, entries: Vec<Entry>) -> Result<(), Halt> {
        entries.iter().for_each(|entry| self.0.lock().apply(entry));
        Ok(())
    }

    async fn take_mail(&self) -> Result<(), Halt> {
        Ok(())
    }

    async fn check_budget(&self) -> Result<(), Halt> {
        Ok(())
    }

    async fn whole_result(&self, _: InvocationId) -> Result<Option<Arc<str>>, Halt> {
        Ok(None)
    }

    fn show(&self, _: &str) {}
}
