//! Runs a submission's checks on a clean checkout of its commit.
//!
//! A gate's command has the gate's id, so a successor on this host finds it running and collects it.

use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::{Workshop, host::Cache, packs::Packs, patience::persist};
use crate::{
    ledger::{GateResult, Job},
    runtime::Halt,
    sandbox::{Command, CommandEnd, CommandId, CommandState, Place},
    tool::command_result,
    workspace::Source,
};

const OUTPUT_BYTES: usize = 256 << 10;

pub(super) async fn run(
    workshop: &Workshop,
    job: &Job,
    should_yield: &CancellationToken,
) -> Result<(), Halt> {
    match should_yield.run_until_cancelled(run_gates(workshop, job)).await {
        Some(outcome) => outcome,
        None => Ok(persist(|| workshop.ledger.release_job(&job.lease)).await?),
    }
}

async fn run_gates(Workshop { ledger, host, agents, .. }: &Workshop, job: &Job) -> Result<(), Halt> {
    let settings = agents.sandbox(&job.agent).map_err(Halt::Failed)?.for_checks();
    let mut run = persist(|| ledger.gate_run(&job.lease)).await?;
    let files = match host.workspaces.existing_checkout(run.id) {
        Some(files) => files,
        None => {
            if run.has_begun {
                // A later gate may need what an earlier one built, so they all run again.
                run = persist(|| ledger.restart_gates(&job.lease, "The host that ran this check is gone."))
                    .await?;
            }
            let source =
                Source { url: job.repo.as_ref().map(|repo| repo.url.clone()), base: job.base.clone() };
            host.workspaces.checkout(run.id, &source, &job.commit, &Packs(ledger)).await?
        }
    };
    let sandbox = host.sandboxes.open(
        &settings,
        Place { files, cache: host.cache(job.project, Cache::Gates), owner: job.lease.id.0 },
    );
    for (gate, check) in run.remaining {
        persist(|| ledger.start_gate(&job.lease, gate)).await?;
        let id = CommandId(gate.0);
        sandbox.start(Command { id, timeout: check.timeout(), script: check.run, background: false }).await?;
        let result = match sandbox.wait(id, Duration::MAX).await? {
            CommandState::Ended { end: end @ (CommandEnd::Exited(_) | CommandEnd::TimedOut), output } => {
                GateResult {
                    passed: end == CommandEnd::Exited(0),
                    exit_code: if let CommandEnd::Exited(code) = end { Some(code) } else { None },
                    output: command_result(end, &output, OUTPUT_BYTES).text,
                }
            }
            _ => return Err(Halt::Fault(format!("The process of the check {:?} was lost.", check.name))),
        };
        if persist(|| ledger.finish_gate(&job.lease, gate, &result)).await? {
            break;
        }
    }
    Ok(())
}
