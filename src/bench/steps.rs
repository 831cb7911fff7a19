//! What the steps of one run cost: over a long run, and with real tools.

use std::time::Duration;

use anyhow::Result;
use chrono::{DateTime, Utc};
use serde_json::{Value, json};

use super::{
    Arguments, milliseconds, percentile,
    rig::{Ground, Plan, Rig},
    rounded,
    stand_ins::{STEP_BYTES, Workload},
};

pub(super) async fn growth(ground: &Ground<'_>, arguments: &Arguments) -> Result<Value> {
    let turns = arguments.turns(500);
    let mut rig = Rig::start(ground, Plan { turns, ..Plan::USUAL }).await?;
    rig.run(Workload::Brief, 1).await?;
    let before = ground.ledger.stored_bytes().await?;
    let runs = rig.run(Workload::Searching, 1).await?;
    let (stored, text) = (ground.ledger.stored_bytes().await? - before, 2 * turns * STEP_BYTES);
    rig.verify(&runs, turns).await?;
    let gaps = gaps(&rig.steps(&runs[0]).await?);
    let mean = |gaps: &[Duration]| milliseconds(gaps.iter().sum::<Duration>().div_f64(gaps.len() as f64));
    let fifth = gaps.len().div_ceil(5);
    Ok(json!({
        "turns": turns,
        "text_bytes": text,
        "stored_bytes": stored,
        "stored_to_text": rounded(stored as f64 / text as f64),
        "ms_per_step": mean(&gaps),
        "first_fifth_ms_per_step": mean(&gaps[..fifth]),
        "last_fifth_ms_per_step": mean(&gaps[gaps.len() - fifth..]),
        "daemon_peak_mib": rig.daemons[0].peak_mib()?,
    }))
}

/// A turn is timed from one reply to the next, so it has the tool, its snapshot and both commits.
pub(super) async fn tools(ground: &Ground<'_>, arguments: &Arguments) -> Result<Value> {
    let turns = arguments.turns(200);
    let mut rig = Rig::start(ground, Plan { turns, ..Plan::USUAL }).await?;
    let mut figures = json!({"turns": turns});
    for (name, workload) in
        [("stand_in", Workload::Searching), ("write_file", Workload::Writing), ("shell", Workload::Running)]
    {
        let run = rig.run(workload, 1).await?.remove(0);
        rig.finished(&run).await?;
        let replies: Vec<_> = rig.steps(&run).await?.into_iter().step_by(2).collect();
        let mut gaps = gaps(&replies);
        figures[format!("{name}_turn_p50_ms")] = percentile(&mut gaps, 50).into();
        figures[format!("{name}_turn_p99_ms")] = percentile(&mut gaps, 99).into();
    }
    Ok(figures)
}

fn gaps(steps: &[(String, DateTime<Utc>)]) -> Vec<Duration> {
    steps.windows(2).map(|pair| (pair[1].1 - pair[0].1).to_std().unwrap_or_default()).collect()
}
