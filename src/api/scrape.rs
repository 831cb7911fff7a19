//! The metrics, in Prometheus's text format.

use axum::{extract::State, http::header::CONTENT_TYPE, response::IntoResponse};
use metrics::{describe_gauge, gauge};
use metrics_exporter_prometheus::PrometheusBuilder;
use strum::IntoEnumIterator;
use utoipa_axum::{router::OpenApiRouter, routes};

use super::{
    Api,
    auth::Auth,
    health::PROBE_TIME,
    problem::{ApiError, Problems},
};
use crate::{
    domain::{Refusal, TaskStatus, WaitKind},
    ledger::Backlog,
};

pub(super) fn routes() -> OpenApiRouter<Api> {
    OpenApiRouter::new().routes(routes!(get_metrics))
}

/// Metrics for Prometheus.
///
/// They cover all projects, so a token that is limited to one may not read them.
#[utoipa::path(get, path = "/metrics", tag = "health", responses((status = 200, body = str), Problems))]
async fn get_metrics(State(api): State<Api>, auth: Auth) -> Result<impl IntoResponse, ApiError> {
    if auth.actor.project.is_some() {
        let message = "The metrics cover all projects, and this token is limited to one.";
        return Err(Refusal::Forbidden(message.to_owned()).into());
    }
    let backlog = tokio::time::timeout(PROBE_TIME, api.ledger.backlog()).await.ok().and_then(Result::ok);
    // The gauges last for one scrape, so that none goes stale while the database is away.
    let gauges = PrometheusBuilder::new().build_recorder();
    metrics::with_local_recorder(&gauges, || {
        describe_gauge!("longhaul_database_up", "1 if the database answered this scrape.");
        gauge!("longhaul_database_up").set(u8::from(backlog.is_some()));
        backlog.iter().for_each(record);
    });
    let text = gauges.handle().render() + &api.metrics.render();
    Ok(([(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")], text))
}

fn record(backlog: &Backlog) {
    describe_gauge!("longhaul_queue_depth", "Work that is ready and that no worker has.");
    describe_gauge!("longhaul_queue_age_seconds", "How long the oldest ready work has been ready.");
    describe_gauge!("longhaul_running", "Work that a worker has.");
    describe_gauge!("longhaul_waits_open", "Open waits.");
    describe_gauge!("longhaul_tasks", "Unfinished tasks.");
    describe_gauge!("longhaul_workers", "Workers that are not known to be missing.");
    for queue in &backlog.queues {
        let label = [("queue", queue.name.clone())];
        gauge!("longhaul_queue_depth", &label).set(queue.ready as f64);
        gauge!("longhaul_queue_age_seconds", &label).set(queue.age_seconds);
        gauge!("longhaul_running", &label).set(queue.running as f64);
    }
    for kind in WaitKind::iter() {
        gauge!("longhaul_waits_open", "kind" => <&str>::from(kind)).set(count_of(&backlog.waits, kind));
    }
    for status in TaskStatus::iter().filter(|status| !status.is_finished()) {
        gauge!("longhaul_tasks", "status" => <&str>::from(status)).set(count_of(&backlog.tasks, status));
    }
    gauge!("longhaul_workers").set(backlog.workers as f64);
}

fn count_of<T: PartialEq>(counts: &[(T, i64)], wanted: T) -> f64 {
    counts.iter().find(|(key, _)| *key == wanted).map_or(0.0, |(_, count)| *count as f64)
}
