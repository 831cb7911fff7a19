//! The loops that do the work: one file each.
//!
//! | Loop | Job |
//! |---|---|
//! | `presence` | Proves that this worker lives, evicts those that do not, and stops work whose lease is gone |
//! | `claim` | Takes executions (`slice`) and jobs (`gates`, `delivery`, `pull_request`) |
//! | `batch` | Instead of `claim`: takes a set number of executions, and ends when they rest |
//! | `schedule` | Acts on deadlines, and carries one task's change to its relatives |
//! | `commands` | Collects and stops this host's commands when no slice is there to |
//! | `containers` | Stops and removes the sandbox containers that no work needs |
//! | `memory` | Reads journals for things to remember, and merges the notes |
//! | `outbox` | Sends replies and notifications to webhooks |
//! | `cleanup` | Removes this host's folders once they are spare |

mod batch;
mod claim;
mod cleanup;
mod commands;
mod containers;
mod delivery;
mod files;
mod gates;
mod handoff;
mod held;
mod host;
mod journal;
mod memory;
mod outbox;
mod packs;
mod patience;
mod patient_tool;
mod presence;
mod pull_request;
mod schedule;
mod services;
mod slice;

use std::{collections::BTreeMap, num::NonZeroUsize, sync::Arc, time::Duration};

use serde::Deserialize;
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

pub(crate) use self::{handoff::External, host::Host, outbox::Webhook, packs::Packs, patience::persist};
use crate::{
    domain::Reason,
    ledger::{Ledger, LivenessSettings, ModelLimits},
    runtime::{Allowance, Runtime, Scribe},
    sandbox::SandboxSettings,
    tool::ToolSettings,
    workspace::GitHub,
};

const LAST_ROUND: Duration = Duration::from_secs(5);

/// The agents that the settings describe.
pub(crate) trait Agents: ModelLimits {
    /// `model` replaces the agent's own.
    fn agent(&self, name: &str, model: Option<&str>) -> Result<Arc<AgentSetup>, Reason>;

    /// Where the agent's work is checked. This needs no model.
    fn sandbox(&self, name: &str) -> Result<SandboxSettings, Reason>;
}

pub(crate) struct AgentSetup {
    pub(crate) runtime: Arc<dyn Runtime>,
    /// Its tasks are claimed by clients outside the daemon.
    pub(crate) is_external: bool,
    /// None if the agent has no memory.
    pub(crate) scribe: Option<Arc<dyn Scribe>>,
    pub(crate) sandbox: SandboxSettings,
    pub(crate) tools: ToolSettings,
    pub(crate) allowance: Allowance,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct WorkerSettings {
    /// Slices at once.
    pub(crate) concurrency: NonZeroUsize,
    /// Gate runs and deliveries at once.
    pub(crate) job_concurrency: NonZeroUsize,
    /// How often to look for work that no hint announced.
    #[serde(with = "humantime_serde")]
    pub(crate) poll: Duration,
    /// How long ready work waits for a busy host that has its files.
    #[serde(with = "humantime_serde")]
    pub(crate) host_preference: Duration,
    /// How long work waits for a host that has its commands and no daemon, as during an upgrade.
    #[serde(with = "humantime_serde")]
    pub(crate) host_grace: Duration,
    /// A slice that shows no sign of life for this long is ended and tried again.
    #[serde(with = "humantime_serde")]
    pub(crate) stall_timeout: Duration,
    /// How long a stopping daemon waits for model calls under way.
    #[serde(with = "humantime_serde")]
    pub(crate) drain_timeout: Duration,
    /// How long the files of an idle session without a task stay on disk.
    #[serde(with = "humantime_serde")]
    pub(crate) keep_idle_files: Duration,
    pub(crate) liveness: LivenessSettings,
}

impl Default for WorkerSettings {
    fn default() -> Self {
        Self {
            concurrency: const { NonZeroUsize::new(32).unwrap() },
            job_concurrency: const { NonZeroUsize::new(4).unwrap() },
            poll: Duration::from_millis(500),
            host_preference: Duration::from_secs(5),
            host_grace: Duration::from_secs(30),
            stall_timeout: Duration::from_mins(20),
            drain_timeout: Duration::from_secs(60),
            keep_idle_files: Duration::from_hours(24),
            liveness: LivenessSettings::default(),
        }
    }
}

/// What a slice or a job is run with.
#[derive(Clone)]
pub(crate) struct Workshop {
    pub(crate) ledger: Ledger,
    pub(crate) host: Arc<Host>,
    pub(crate) agents: Arc<dyn Agents>,
    pub(crate) github: Option<Arc<GitHub>>,
    pub(crate) webhooks: Arc<BTreeMap<String, Webhook>>,
    pub(crate) settings: Arc<WorkerSettings>,
}

/// Works until `drain` is cancelled, or until up to `batch` executions have come to rest. Then it hands
/// over what it holds and returns.
pub(crate) async fn run(workshop: Workshop, batch: Option<usize>, drain: CancellationToken) {
    let Workshop { ledger, host, settings, .. } = &workshop;
    let held = held::Held::new(drain.clone());
    let standing = watch::Sender::new(presence::Standing::default());
    let working = async {
        let claiming = async {
            if let Some(executions) = batch {
                return batch::work_off(&workshop, &held, standing.subscribe(), executions).await;
            }
            tokio::join!(
                claim::keep_claiming::<claim::Executions>(&workshop, &held, standing.subscribe()),
                claim::keep_claiming::<claim::Jobs>(&workshop, &held, standing.subscribe()),
            );
        };
        drain.run_until_cancelled(claiming).await;
        let worker = standing.borrow().worker.clone();
        let handing_over = async {
            if let Some(worker) = &worker {
                let _ = ledger.begin_draining(worker).await;
            }
            held.emptied().await;
        };
        if tokio::time::timeout(settings.drain_timeout, handing_over).await.is_err() {
            tracing::warn!(
                "some slices did not reach a step boundary in time; their steps will be made again"
            );
        }
        held.revoke_all();
    };
    tokio::select! {
        () = working => {}
        () = presence::keep_present(ledger, host, &settings.liveness, &held, &standing) => {}
        () = memory::keep_remembering(&workshop, standing.subscribe()), if batch.is_none() => {}
        () = outbox::keep_sending(&workshop) => {}
        // A batch schedules in its own loop, so that it cannot end while a nudge is being acted on.
        () = schedule::keep_scheduling(ledger, settings.poll), if batch.is_none() => {}
        () = commands::keep_tending(ledger, host, settings.host_grace) => {}
        () = containers::keep_reconciling(ledger, host, settings.host_grace) => {}
        () = cleanup::keep_cleaning(ledger, host, settings.keep_idle_files) => {}
    }
    let worker = standing.borrow().worker.clone();
    if let Some(worker) = worker
        && let Err(error) = patience::once(ledger.retire(&worker)).await
    {
        tracing::warn!(%error, "could not sign off; another worker will take over");
    }
    // No daemon may come after this one to do it.
    let _ = tokio::time::timeout(LAST_ROUND, containers::reconcile(ledger, host, settings.host_grace)).await;
}
