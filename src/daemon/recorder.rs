//! Keeps this process's metrics until they are scraped.

use std::{sync::LazyLock, time::Duration};

use metrics_exporter_prometheus::{PrometheusBuilder, PrometheusHandle};

/// From a commit on a fast disk to a slow model's reply.
const BUCKET_SECONDS: [f64; 15] =
    [0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0];
const UPKEEP_INTERVAL: Duration = Duration::from_secs(5);

static RECORDER: LazyLock<PrometheusHandle> = LazyLock::new(|| {
    let builder = PrometheusBuilder::new().set_buckets(&BUCKET_SECONDS);
    let handle = builder.and_then(PrometheusBuilder::install_recorder).expect("this is the only recorder");
    crate::ledger::describe_metrics();
    metrics::describe_counter!("longhaul_retention_removed_total", "Records that retention removed.");
    handle
});

/// Nothing is recorded before the first call.
pub(super) fn handle() -> PrometheusHandle {
    RECORDER.clone()
}

/// Never returns. Without this, the samples of a daemon that nobody scrapes would pile up.
pub(super) async fn keep_folding_samples() {
    loop {
        tokio::time::sleep(UPKEEP_INTERVAL).await;
        RECORDER.run_upkeep();
    }
}
