//! From a request to the step that it sets off, on daemons with nothing else to do.

use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use super::{
    Arguments, percentile,
    rig::{Ground, Plan, Rig},
    stand_ins::Workload,
};
use crate::{domain::Execution, worker::WorkerSettings};

const WARM_UP_RUNS: usize = 8;

pub(super) async fn measure(ground: &Ground<'_>, arguments: &Arguments) -> Result<Value> {
    ensure!(
        arguments.daemons.get() <= 2,
        "`bench latency` takes one daemon, or two: one for the API and one worker"
    );
    ground.invent_history(arguments.history).await?;
    let roles: &[_] = if arguments.daemons.get() == 1 { &["all"] } else { &["api", "worker"] };
    let mut rig = Rig::start(ground, Plan { roles, ..Plan::USUAL }).await?;
    rig.run(Workload::Brief, WARM_UP_RUNS).await?;
    let (mut runs, mut samples) = (Vec::new(), Vec::new());
    for _ in 0..arguments.runs(100) {
        let body = json!({"input": "go", "agent": Workload::Timed.to_string()});
        let (run, time) = sample::<Execution>(&mut rig, "/v1/executions", &body).await?;
        runs.push(run);
        samples.push(time);
    }
    rig.verify(&runs, 1).await?;
    Ok(json!({
        "p50_ms": percentile(&mut samples, 50),
        "p99_ms": percentile(&mut samples, 99),
        "samples": samples.len(),
        "daemons": roles.len(),
        "history": arguments.history,
    }))
}

/// Sends a request at a random moment between two polls. Gives its answer, and the time until the next timed step.
pub(super) async fn sample<T: serde::de::DeserializeOwned>(
    rig: &mut Rig,
    path: &str,
    body: &Value,
) -> Result<(T, Duration)> {
    tokio::time::sleep(WorkerSettings::default().poll.mul_f64(fastrand::f64())).await;
    let sent = SystemTime::now();
    let answer = rig.post(path, body).await?;
    let stepped = rig.daemons.last_mut().context("there is no daemon")?.next_step().await?;
    rig.until_at_rest().await?;
    Ok((answer, stepped.duration_since(sent)?))
}
