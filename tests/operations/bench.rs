//! `longhaul bench` at sizes that say nothing of speed: it counts what it should, and leaves nothing behind.

use crate::support::{postgres::Database, *};

async fn bench(arguments: &str) -> Result<Value, String> {
    let (home, database) = (tempfile::tempdir().unwrap(), Database::create().await);
    let mut command = tokio::process::Command::from(longhaul(home.path()));
    command.env("TMPDIR", home.path()).args(["bench", "--json", "--database-url", &database.url]);
    let output = command.args(arguments.split(' ')).output().await.unwrap();

    let tables = sqlx::query_scalar::<_, i64>("select count(*) from pg_tables where schemaname = 'public'");
    assert_eq!(tables.fetch_one(&mut database.connect().await).await.unwrap(), 0);
    assert_eq!(home.path().read_dir().unwrap().count(), 0);
    if output.status.success() {
        Ok(serde_json::from_slice(&output.stdout).unwrap())
    } else {
        Err(String::from_utf8(output.stderr).unwrap())
    }
}

#[tokio::test]
async fn throughput_counts_two_steps_a_turn_with_either_model() {
    for more in ["--history 50", "--http-model 0s --daemons 2 --open-transaction"] {
        let figures = bench(&format!("--runs 6 --turns 3 --concurrency 4 {more}")).await.unwrap();

        assert_eq!([&figures["steps"], &figures["concurrency"]], [36, 4]);
        assert!(figures["steps_per_s"].is_u64(), "{figures}");
    }
}

#[tokio::test]
async fn the_other_measures_give_their_figures() {
    for (arguments, figure) in [
        ("latency --runs 2", "p99_ms"),
        ("growth --turns 5", "stored_to_text"),
        ("tools --turns 2", "shell_turn_p50_ms"),
        ("lists --history 300 --runs 3", "inbox_p99_ms"),
    ] {
        if arguments.starts_with("tools") && confinement::is_skipped() {
            continue;
        }
        let figures = bench(arguments).await.unwrap();

        assert!(figures[figure].as_f64().is_some_and(|figure| figure > 0.0), "{figures}");
    }
}

#[tokio::test]
async fn a_flag_that_a_measure_would_ignore_is_refused() {
    for (measure, flag) in [("growth", "--runs"), ("latency", "--concurrency")] {
        let said = bench(&format!("{measure} {flag} 5")).await.unwrap_err();

        assert_eq!(said, format!("error: {flag} has no meaning for `bench {measure}`\n"));
    }
}
