//! What a daemon takes while it has nothing to run.

use std::{
    fs,
    path::Path,
    time::{Duration, Instant},
};

use anyhow::{Result, ensure};
use serde_json::{Value, json};

use super::{
    Arguments, latency, percentile,
    process::{Daemon, postgres_cpu},
    rig::{Ground, Plan, Rig},
    rounded,
    stand_ins::Workload,
};
use crate::domain::{Page, Wait, WaitKind};

const WATCH: Duration = Duration::from_secs(20);
/// For what follows a burst of work, such as numbering its events.
const SETTLE: Duration = Duration::from_secs(3);
const ANSWERS: usize = 100;
const WARM_UP_RUNS: usize = 256;

fn percent_of_a_core(time: Duration) -> f64 {
    rounded(time.div_duration_f64(WATCH) * 100.0)
}

/// Every execution is submitted and run up to its question, as any other would be.
pub(super) async fn waiting(ground: &Ground<'_>, arguments: &Arguments) -> Result<Value> {
    let (runs, ledger) = (arguments.runs(100_000), &ground.ledger);
    let mut rig =
        Rig::start(ground, Plan { concurrency: Some(arguments.concurrency()), ..Plan::USUAL }).await?;
    rig.run(Workload::Brief, WARM_UP_RUNS).await?;
    let before_mib = rig.daemons[0].resident_mib()?;
    rig.run(Workload::Asking, runs).await?;
    let open = ledger.backlog().await?.waits;
    ensure!(open == [(WaitKind::UserInput, runs.try_into()?)], "the runs do not all wait: {open:?}");

    tokio::time::sleep(SETTLE).await;
    let backends = ledger.other_backends().await?;
    let before = (rig.daemons[0].cpu()?, postgres_cpu(&backends));
    tokio::time::sleep(WATCH).await;
    let (daemon, postgres) = (rig.daemons[0].cpu()? - before.0, postgres_cpu(&backends).zip(before.1));
    let after_mib = rig.daemons[0].resident_mib()?;

    let mut samples = Vec::new();
    let waits: Page<Wait> = rig.get(&format!("/v1/waits?status=OPEN&limit={ANSWERS}"), &rig.token).await?;
    for wait in waits.items {
        let path = format!("/v1/waits/{}/answer", wait.id);
        samples.push(latency::sample::<Value>(&mut rig, &path, &json!({"value": "The first."})).await?.1);
    }
    Ok(json!({
        "waiting": runs,
        "daemon_mib_before": before_mib,
        "daemon_mib_after": after_mib,
        "daemon_cpu_percent": percent_of_a_core(daemon),
        "postgres_cpu_percent": postgres.map(|(now, before)| percent_of_a_core(now - before)),
        "resume_p50_ms": percentile(&mut samples, 50),
        "resume_p99_ms": percentile(&mut samples, 99),
    }))
}

/// A plain `longhaul serve`, with no stand-ins.
pub(super) async fn idle(folder: &Path, arguments: &Arguments) -> Result<Value> {
    fs::write(folder.join("config.toml"), "")?;
    let http = reqwest::Client::builder().no_proxy().tls_certs_only([]).build()?;
    let start = async || {
        let started = Instant::now();
        let daemon = Daemon::start(folder, &["serve"], &[]).await?;
        http.get(format!("{}/readyz", daemon.url)).send().await?.error_for_status()?;
        anyhow::Ok((daemon, started.elapsed()))
    };
    let (mut daemon, first) = start().await?;
    let mut warm = Vec::new();
    for _ in 0..arguments.runs(10) {
        daemon.stop().await?;
        let time;
        (daemon, time) = start().await?;
        warm.push(time);
    }
    tokio::time::sleep(SETTLE).await;
    let before = daemon.cpu()?;
    tokio::time::sleep(WATCH).await;
    let figures = json!({
        "daemon_mib": daemon.resident_mib()?,
        "daemon_cpu_percent": percent_of_a_core(daemon.cpu()? - before),
        "first_start_ms": super::milliseconds(first),
        "warm_start_p50_ms": percentile(&mut warm, 50),
        "warm_start_max_ms": percentile(&mut warm, 100),
    });
    daemon.stop().await?;
    Ok(figures)
}
