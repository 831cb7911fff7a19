//! Writes the folder of this version.

use std::process::Command;

use super::*;

#[tokio::test]
#[ignore = "run scripts/long-test release::record::this_version before a release"]
async fn this_version() {
    let folder = PathBuf::from(FOLDER).join(env!("CARGO_PKG_VERSION"));
    fs::create_dir(&folder).expect("a release's folder is written once");
    let world = World::new(FakeProvider::start(model)).await;
    let mut daemon = world.configure(SETTINGS).daemon().await;
    let api = daemon.api.clone();
    fs::write(folder.join("openapi.json"), format!("{:#}\n", api.get("/openapi.json").await.ok())).unwrap();
    for (goal, state) in [("approval", "WAITING"), ("review", "awaiting_review"), ("timer", "WAITING")] {
        let checks = json!([{"name": "kept", "run": "test -f kept.txt"}]);
        api.task_reaches(&api.file(json!({"goal": goal, "checks": checks})).await, state).await;
    }
    daemon.kill();

    let script = concat!(
        "source ",
        env!("CARGO_MANIFEST_DIR"),
        r#"/scripts/tools.sh; "$(postgres_bin)/pg_dump" --inserts --no-owner "$0""#
    );
    let dump = String::from_utf8(
        Command::new("bash").args(["-c", script, &world.database.url]).output().unwrap().stdout,
    )
    .unwrap();
    // What is left is plain SQL, with none of psql's commands.
    let statements =
        dump.lines().filter(|line| !(line.is_empty() || line.starts_with("--") || line.starts_with('\\')));
    fs::write(folder.join("database.sql"), statements.map(|line| format!("{line}\n")).collect::<String>())
        .unwrap();

    let turn = embedded(&planner(), Session::open(folder.join("session.jsonl")).unwrap()).call("Plan").await;
    assert!(matches!(turn, Ok(Turn::Paused(_))) && dump.contains("INSERT INTO public.waits"));
}
