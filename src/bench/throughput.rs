//! Durable steps a second, from the first submit to the last commit.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{
    Arguments,
    process::{Daemon, postgres_cpu},
    provider::Provider,
    rig::{Ground, Plan, REMOTE, Rig},
    rounded,
    stand_ins::Workload,
};

const WARM_UP_RUNS: usize = 8;
/// The provider tells the turn from the history, which a longer run would have summarised.
const MOST_TURNS_OVER_HTTP: usize = 100;

pub(super) async fn measure(ground: &Ground<'_>, arguments: &Arguments) -> Result<Value> {
    let (runs, turns, daemons) = (arguments.runs(2000), arguments.turns(10), arguments.daemons.get());
    ensure!(
        arguments.http_model.is_none() || turns <= MOST_TURNS_OVER_HTTP,
        "with --http-model, --turns must be at most {MOST_TURNS_OVER_HTTP}"
    );
    ground.invent_history(arguments.history).await?;
    let provider = arguments.http_model.map(|delay| Provider::start(turns, delay)).transpose()?;
    let concurrency = (arguments.concurrency() / daemons).max(1);
    let plan = Plan {
        roles: &vec!["all"; daemons],
        turns,
        concurrency: Some(concurrency),
        provider: provider.as_ref().map(|provider| &*provider.url),
    };
    let mut rig = Rig::start(ground, plan).await?;
    rig.run(Workload::Brief, WARM_UP_RUNS).await?;
    ground.ledger.checkpoint().await;
    let held = if arguments.open_transaction { Some(ground.ledger.hold_snapshot().await?) } else { None };

    let cpu = |rig: &Rig| rig.daemons.iter().map(Daemon::cpu).sum::<Result<Duration>>();
    let before = (cpu(&rig)?, postgres_cpu(&ground.ledger.other_backends().await?));
    let agent = if provider.is_some() { REMOTE.to_owned() } else { Workload::Searching.to_string() };
    let started = Instant::now();
    let finished = rig.run(agent, runs).await?;
    let seconds = started.elapsed().as_secs_f64();
    drop(held);

    // A pool keeps each connection for minutes, so those that are left are the most that there were.
    let backends = ground.ledger.other_backends().await?;
    let steps = runs * turns * 2;
    let per_step = |time: Duration| (time.as_secs_f64() * 1e6 / steps as f64).round() as u64;
    let postgres = postgres_cpu(&backends).zip(before.1).and_then(|(now, before)| now.checked_sub(before));
    let peaks = rig.daemons.iter().map(Daemon::peak_mib).collect::<Result<Vec<_>>>()?;
    Ok(json!({
        "steps_per_s": (steps as f64 / seconds).round() as u64,
        "steps": steps,
        "seconds": rounded(seconds),
        "runs": runs,
        "turns": turns,
        "concurrency": concurrency * daemons,
        "daemons": daemons,
        "history": arguments.history,
        "daemon_cpu_us_per_step": per_step(cpu(&rig)? - before.0),
        "postgres_cpu_us_per_step": postgres.map(per_step),
        "daemon_peak_mib": peaks.into_iter().reduce(f64::max),
        "connections": backends.len(),
        "most_model_requests": provider.map(|provider| provider.most_requests_at_once()),
        "leases_lost": rig.verify(&finished, turns).await?,
    }))
}
