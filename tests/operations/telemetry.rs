//! Metrics, JSON logs and readiness.

use std::collections::BTreeMap;

use crate::{
    faults::{outside::mark_and_block, scene::Scene},
    support::*,
};

async fn scrape(api: &Api) -> BTreeMap<String, f64> {
    let page = api.get("/metrics").await.ok();
    let samples = text(&page).lines().filter(|line| !line.starts_with('#'));
    let samples = samples.filter_map(|line| line.strip_prefix("longhaul_")?.rsplit_once(' '));
    samples.map(|(name, value)| (name.to_owned(), value.parse().unwrap())).collect()
}

async fn assert_metrics(api: &Api, wanted: &[(&str, f64)]) {
    let found = scrape(api).await;
    let picked: Vec<_> =
        wanted.iter().map(|(name, _)| (*name, found.get(*name).copied().unwrap_or(f64::NAN))).collect();
    assert_eq!(picked, wanted, "{found:#?}");
}

#[tokio::test]
async fn metrics_and_json_logs_follow_a_task_through_the_queue_a_takeover_and_a_wait() {
    let scene = Scene::scripted(vec![
        shell(&mark_and_block("run")),
        Answer::call("harness_wait", json!({"question": "Go on?"})).usage(100, 10),
        submit("Done.").usage(200, 20),
    ])
    .await;
    let start = |role: &str| {
        let mut serve = scene.serve("a");
        serve.args(["--role", role]).env("LONGHAUL__LOG_FORMAT", "json").env_remove("LONGHAUL_LOG");
        serve
            .env("LONGHAUL__MODELS__MAIN__PRICE__INPUT", "2")
            .env("LONGHAUL__MODELS__MAIN__PRICE__OUTPUT", "10");
        Daemon::start(serve, scene.world.dir())
    };
    let door = start("api").await;
    let api = &door.api;

    let task = api.file(json!({"goal": "Work", "review": false})).await;
    assert_metrics(
        api,
        &[(r#"queue_depth{queue="executions"}"#, 1.0), ("workers", 0.0), ("database_up", 1.0)],
    )
    .await;
    assert!(scrape(api).await[r#"queue_age_seconds{queue="executions"}"#] > 0.0);

    let mut first = start("worker").await;
    scene.outside.has_marks(1).await;
    assert_metrics(
        api,
        &[(r#"queue_depth{queue="executions"}"#, 0.0), (r#"running{queue="executions"}"#, 1.0)],
    )
    .await;
    first.kill();
    let worker = start("worker").await;
    scene.outside.release();
    api.task_reaches(&task, "WAITING").await;
    assert_metrics(api, &[(r#"waits_open{kind="USER_INPUT"}"#, 1.0), (r#"tasks{status="WAITING"}"#, 1.0)])
        .await;
    api.answer(&api.open_waits(&task, 1).await[0], json!({"value": "yes"})).await.ok();
    let task = api.task_reaches(&task, "DONE").await;

    let counted = [
        ("takeovers_total", 1.0),
        (r#"steps_total{model="openai:fake"}"#, 2.0),
        (r#"step_seconds_count{part="model"}"#, 2.0),
        (r#"tokens_total{model="openai:fake",direction="input"}"#, 300.0),
        (r#"tokens_total{model="openai:fake",direction="output"}"#, 30.0),
        (r#"cost_nanodollars_total{model="openai:fake"}"#, 900_000.0),
        (r#"waits_opened_total{kind="USER_INPUT"}"#, 1.0),
        (r#"waits_open{kind="USER_INPUT"}"#, 0.0),
    ];
    assert_metrics(&worker.api, &counted).await;
    let (viewer, limited) =
        (api.with_role("viewer", None).await, api.with_role("admin", Some("default")).await);
    let statuses = [
        viewer.get("/metrics").await,
        limited.get("/metrics").await,
        worker.api.with_token("").get("/metrics").await,
    ];
    assert_eq!(statuses.map(|reply| reply.status), [200, 403, 401]);

    let lines: Vec<Value> = worker.log().lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let takeover = lines.iter().find(|line| line["message"] == "the lease was taken back").unwrap();
    assert_eq!(
        (&takeover["span"]["task"], &takeover["span"]["execution"]),
        (&task["id"], &task["execution_id"])
    );
}

#[tokio::test]
async fn readiness_and_metrics_show_a_database_that_is_read_only_or_gone() {
    let (world, other) = (World::scripted(Vec::new()).await, postgres::Database::create().await);
    let mut serve = world.serve("a");
    serve.args(["--role", "worker"]);
    let Daemon { api, .. } = &Daemon::start(serve, world.dir()).await;
    let name: String = sqlx::query_scalar("select current_database()::text")
        .fetch_one(&mut world.database.connect().await)
        .await
        .unwrap();
    let alter = async |change: &str| {
        let mut db = other.connect().await;
        sqlx::raw_sql(sqlx::AssertSqlSafe(format!("alter database {name} {change}")))
            .execute(&mut db)
            .await
            .unwrap();
        let cut =
            sqlx::query("select pg_terminate_backend(pid, 5000) from pg_stat_activity where datname = $1");
        cut.bind(&name).execute(&mut db).await.unwrap();
    };
    let readiness_says = async |words: &str| {
        until(words, async || {
            Some(api.get("/readyz").await).filter(|reply| reply.body.to_string().contains(words))
        })
        .await
        .status
    };

    alter("set default_transaction_read_only = on").await;
    assert_eq!(readiness_says("it is read-only").await, 503);

    alter("allow_connections false").await;
    assert_eq!(readiness_says("not currently accepting connections").await, 503);
    let metrics = scrape(api).await;
    assert_eq!(
        (metrics["database_up"], metrics.get("workers"), api.get("/healthz").await.status),
        (0.0, None, 200)
    );

    alter("reset all").await;
    alter("allow_connections true").await;
    assert_eq!(readiness_says("\"ok").await, 200);
}
