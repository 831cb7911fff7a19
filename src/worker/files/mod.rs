//! A workspace's files under a lease. They are put in place when first needed, and what may have changed
//! is noted, so that a step that touches nothing costs nothing. For that, the large futures of git are boxed.

mod doorkeeper;
mod merging;
mod outside;
mod sandbox;

use std::{
    path::{Path, PathBuf},
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use tokio::sync::{MappedMutexGuard, Mutex, MutexGuard, watch};
use uuid::Uuid;

use self::doorkeeper::LeaseCheck;
use super::{AgentSetup, Host, Workshop, host::Cache, packs::Packs, patience::persist};
use crate::{
    domain::{Check, Commit, Diff, InvocationId, ReasonCode, Repo},
    ledger::{Assignment, Lease, Ledger, StoredPack, WorkspaceState},
    runtime::Halt,
    sandbox::{Command, CommandEnd, CommandId, CommandState, Place, Sandbox, SandboxError},
    tool::command_result,
    workspace::{Changed, Folder, Open, Source},
};

const SETUP_OUTPUT_BYTES: usize = 2000;

pub(super) struct Files {
    ledger: Ledger,
    host: Arc<Host>,
    agent: Arc<AgentSetup>,
    lease: Lease,
    repo: Option<Repo>,
    setup: Option<Check>,
    /// The work that is about to be merged may be what the setup command needs.
    expects_merges: bool,
    state: Mutex<State>,
    /// None while a command is being waited for; otherwise since when none has been.
    idle_since: watch::Sender<Option<Instant>>,
}

pub(super) struct Snapshot {
    pub(super) pack: StoredPack,
    pub(super) base: Commit,
}

struct State {
    /// As the ledger has it.
    recorded: Option<WorkspaceState>,
    has_processes: bool,
    opened: Option<Opened>,
}

struct Opened {
    folder: Folder,
    base: Commit,
    sandbox: Arc<dyn Sandbox>,
    /// Since the last snapshot.
    changed: Option<Changed>,
    /// Those that were not seen to have ended before the last snapshot.
    background: Vec<CommandId>,
    /// Likewise for connected programs, each of which holds one of these while it lives.
    programs: Vec<Weak<()>>,
    last_foreground: Option<CommandId>,
}

impl Files {
    pub(super) fn new(workshop: &Workshop, work: &Assignment, agent: Arc<AgentSetup>) -> Self {
        let state =
            State { recorded: work.workspace.clone(), has_processes: work.has_processes, opened: None };
        let has_shell = agent.sandbox.shell_effect().is_some();
        let setup = work
            .contract
            .setup_check()
            .filter(|_| has_shell && (work.repo.is_some() || work.lease.task.is_some()));
        Self {
            ledger: workshop.ledger.clone(),
            host: workshop.host.clone(),
            agent,
            lease: work.lease.clone(),
            repo: work.repo.clone(),
            setup,
            expects_merges: work.has_merges,
            state: Mutex::new(state),
            idle_since: watch::Sender::new(Some(Instant::now())),
        }
    }

    /// Puts the files in place, and says where.
    pub(super) async fn open(&self) -> Result<PathBuf, Halt> {
        Ok(self.opened().await?.folder.files().to_owned())
    }

    /// Takes the folder in which a command was started, as it is. False if it is gone.
    pub(super) async fn reattach(&self, folder: &Path) -> Result<bool, Halt> {
        if !tokio::fs::try_exists(folder).await.unwrap_or(true) {
            return Ok(false);
        }
        let mut state = self.state.lock().await;
        state.opened = Some(Box::pin(self.take_folder(&mut state, Some(folder))).await?);
        Ok(true)
    }

    /// Gives up all changes since the last snapshot, and the background processes with them.
    pub(super) async fn discard(&self) {
        let mut state = self.state.lock().await;
        if let (Some(opened), Some(recorded)) = (state.opened.take(), &mut state.recorded) {
            (recorded.head, recorded.base) = (opened.folder.head().clone(), opened.base);
        }
        state.has_processes = false;
    }

    /// The changes since the last snapshot, which the caller must store or else end the slice; and
    /// whether there are background processes, if that has changed.
    pub(super) async fn snapshot(&self) -> Result<(Option<Snapshot>, Option<bool>), Halt> {
        if self.state.lock().await.has_processes {
            // Their work is saved at each step, whether or not the step touched the files itself.
            self.open().await?;
        }
        let state = &mut *self.state.lock().await;
        let Some(opened) = &mut state.opened else { return Ok((None, None)) };
        // Looked at before the scan, so that the scan has all that an ended process wrote.
        for id in std::mem::take(&mut opened.background) {
            opened.changed = Some(Changed::Anything);
            if matches!(self.host.commands.state(id).await?, CommandState::Running { .. }) {
                opened.background.push(id);
            }
        }
        if !opened.programs.is_empty() {
            opened.changed = Some(Changed::Anything);
            opened.programs.retain(|program| program.strong_count() > 0);
        }
        let pack = match opened.changed.take() {
            Some(changed) => Box::pin(opened.folder.snapshot(changed)).await?,
            None => None,
        };
        let has_processes = !opened.background.is_empty();
        let is_news = std::mem::replace(&mut state.has_processes, has_processes) != has_processes;
        Ok((
            pack.map(|pack| Snapshot { pack: pack.into(), base: opened.base.clone() }),
            is_news.then_some(has_processes),
        ))
    }

    pub(super) async fn stop_background(&self) -> Result<(), Halt> {
        if self.state.lock().await.has_processes {
            for id in &self.opened().await?.background {
                self.host.commands.stop(*id).await?;
            }
        }
        Ok(())
    }

    /// A background command's record stays, since its output may still be asked for.
    pub(super) async fn forget_foreground(&self, invocation: InvocationId) {
        let id = CommandId(invocation.0);
        let is_foreground =
            self.state.lock().await.opened.as_ref().is_some_and(|opened| opened.last_foreground == Some(id));
        if is_foreground && let Err(error) = self.host.commands.forget(id).await {
            tracing::debug!(%error, "a command's record stays for now");
        }
    }

    /// The last snapshot as one commit on the base, which is returned with it.
    pub(super) async fn commit(&self, message: &str) -> Result<(Commit, StoredPack, Diff), Halt> {
        let mut opened = self.opened().await?;
        let (pack, diff) = Box::pin(opened.folder.submit(message)).await?;
        Ok((opened.base.clone(), pack.into(), diff))
    }

    /// Lets the next slice on this host use the folder without looking it over.
    pub(super) async fn close(&self) {
        let opened = self.state.lock().await.opened.take();
        if let Some(opened) = opened.filter(|opened| {
            opened.changed.is_none() && opened.background.is_empty() && opened.programs.is_empty()
        }) && let Err(error) = opened.folder.release().await
        {
            tracing::warn!(%error, "the workspace will be reset before its next use");
        }
    }

    pub(super) async fn waiting_for_command(&self) {
        let _ = self.idle_since.subscribe().wait_for(Option::is_none).await;
    }

    pub(super) fn quiet_for(&self) -> Duration {
        self.idle_since.borrow().map(|since| since.elapsed()).unwrap_or_default()
    }

    async fn opened(&self) -> Result<MappedMutexGuard<'_, Opened>, Halt> {
        let mut state = self.state.lock().await;
        let opened = match state.opened.take() {
            Some(opened) => opened,
            None => Box::pin(self.take_folder(&mut state, None)).await?,
        };
        Ok(MutexGuard::map(state, |state| state.opened.insert(opened)))
    }

    async fn take_folder(&self, state: &mut State, reattach: Option<&Path>) -> Result<Opened, Halt> {
        let Self { ledger, host, lease, .. } = self;
        let url = self.repo.as_ref().map(|repo| &*repo.url);
        let was_here = state.recorded.as_ref().is_some_and(|recorded| recorded.host == lease.host);
        let recorded = match state.recorded.clone() {
            Some(recorded) if was_here => recorded,
            Some(recorded) => persist(|| ledger.hold_workspace(lease, &recorded.base)).await?,
            None => {
                let source = host.workspaces.resolve(url, self.repo.as_ref().and_then(Repo::start)).await?;
                persist(|| ledger.hold_workspace(lease, &source.base)).await?
            }
        };
        state.recorded = Some(recorded.clone());

        let keeps_processes = was_here && state.has_processes;
        let check = LeaseCheck::new(ledger, host, lease, keeps_processes);
        let mode = match reattach {
            Some(folder) => check.rejoin(folder).await.map(|()| Open::Reattach(folder.to_owned()))?,
            None => Open::Restore(&check),
        };
        let source = Source { url: url.map(str::to_owned), base: recorded.base };
        let folder =
            host.workspaces.open(lease.workspace, &source, &recorded.head, &Packs(ledger), mode).await?;
        let place = Place {
            files: folder.files().to_owned(),
            cache: host.cache(lease.project, Cache::Agents),
            owner: lease.execution.0,
        };
        let mut opened = Opened {
            sandbox: host.sandboxes.open(&self.agent.sandbox, place),
            folder,
            changed: reattach.map(|_| Changed::Anything),
            background: check.into_background(),
            last_foreground: None,
            programs: Vec::new(),
            base: source.base,
        };
        if let Some(setup) = self.setup.as_ref().filter(|_| reattach.is_none() && opened.folder.needs_setup())
        {
            self.set_up(&mut opened, setup).await?;
        }
        Ok(opened)
    }

    async fn set_up(&self, opened: &mut Opened, setup: &Check) -> Result<(), Halt> {
        let id = CommandId(Uuid::now_v7());
        opened.changed = Some(Changed::Anything);
        opened
            .sandbox
            .start(Command { id, script: setup.run.clone(), timeout: setup.timeout(), background: false })
            .await?;
        let CommandState::Ended { end, output } = self.wait_for(&*opened.sandbox, id, Duration::MAX).await?
        else {
            return Err(Halt::Fault("The setup command was lost.".to_owned()));
        };
        self.host.commands.forget(id).await?;
        if end != CommandEnd::Exited(0) {
            let result = command_result(end, &output, SETUP_OUTPUT_BYTES).text;
            if *opened.folder.head() == opened.base && !self.expects_merges {
                return Err(Halt::Failed(
                    ReasonCode::SetupFailed.because(format!("The setup command failed:\n{result}")),
                ));
            }
            // The agent's unfinished work may be what breaks it, and only the agent can mend that.
            tracing::warn!(result, "the setup command failed on a restored workspace");
        }
        Ok(opened.folder.setup_done().await?)
    }

    async fn wait_for(
        &self,
        sandbox: &dyn Sandbox,
        id: CommandId,
        patience: Duration,
    ) -> Result<CommandState, SandboxError> {
        if patience.is_zero() {
            return sandbox.wait(id, patience).await;
        }
        self.idle_since.send_replace(None);
        let state = sandbox.wait(id, patience).await;
        self.idle_since.send_replace(Some(Instant::now()));
        state
    }
}

impl From<SandboxError> for Halt {
    fn from(error: SandboxError) -> Self {
        match error {
            SandboxError::Unavailable(message) | SandboxError::Invalid(message) => {
                Self::Failed(ReasonCode::SandboxUnavailable.because(message))
            }
            SandboxError::Io { .. } => Self::Fault(error.to_string()),
        }
    }
}
