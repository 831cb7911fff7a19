//! What each release stored and promised, kept in a folder named after it, must work with this build.

mod openapi;
mod record;

use std::{fs, path::PathBuf};

use longhaul::{Agent, Approval, Session, Turn};
use sqlx::AssertSqlSafe;

use crate::{harness::embedded::agent, support::*};

const FOLDER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/release");
const SETTINGS: &str = "approval = { mode = 'risk', tools = ['shell'] }";

fn releases() -> Vec<PathBuf> {
    let paths = fs::read_dir(FOLDER).unwrap().map(|entry| entry.unwrap().path());
    let releases: Vec<_> = paths.filter(|path| path.is_dir()).collect();
    assert_ne!(releases.len(), 0);
    releases
}

/// Each task writes a file, parks as its goal says, and then reads the file.
fn model(seen: &Seen) -> Answer {
    match (seen.user_texts[0].as_str(), seen.turn) {
        (goal, 0) => write("kept.txt", &format!("Before the {goal}.\n")),
        ("approval", 1) => shell("echo approved"),
        ("timer", 1) => Answer::call("harness_wait", json!({"seconds": 10})),
        ("review", 1) => submit("First try."),
        (_, 2) => Answer::call("read_file", json!({"path": "kept.txt"})),
        _ => Answer::text("Done."),
    }
}

/// It pauses at its first to-do list.
fn embedded(provider: &FakeProvider, session: Session) -> Agent {
    agent(provider).approval(Approval::for_tools(["todo_write"])).session(session).build().unwrap()
}

fn planner() -> FakeProvider {
    let todos = json!({"todos": [{"content": "Prüfe die 請求書", "status": "pending"}]});
    FakeProvider::scripted(vec![
        Answer::text("A list first.").and_call("todo_write", todos),
        Answer::text("Listed."),
    ])
}

#[tokio::test]
async fn a_database_with_an_approval_a_review_and_a_timer_opens_and_each_task_goes_on_with_its_files() {
    for release in releases() {
        let world = World::new(FakeProvider::start(model)).await;
        let dump = fs::read_to_string(release.join("database.sql")).unwrap();
        sqlx::raw_sql(AssertSqlSafe(dump)).execute(&mut world.database.connect().await).await.unwrap();
        let Daemon { api, .. } = &world.configure(SETTINGS).daemon().await;
        let [_, review, approval] = &api.items("/v1/tasks").await[..] else {
            panic!("there are three tasks")
        };

        api.answer(&api.open_waits(approval, 1).await[0], json!({"approved": true})).await.ok();
        api.review(&api.submission(review).await, "CHANGES_REQUESTED", Some("Read it again.")).await.ok();

        for task in api.items("/v1/tasks").await {
            let transcript = json!(api.transcript(&api.approve_and_finish(&task).await).await).to_string();
            // Once as it was written, and once as it was read.
            assert_eq!(
                transcript.matches(&format!("Before the {}.", text(&task["goal"]))).count(),
                2,
                "{transcript}"
            );
        }
        let mut turns: Vec<_> = world.provider.requests().iter().map(|seen| seen.turn).collect();
        turns.sort_unstable();
        assert_eq!(turns, [2, 2, 2, 3, 3, 3]);
    }
}

#[tokio::test]
async fn a_journal_file_opens_at_its_pause_and_goes_on() {
    for release in releases() {
        let (provider, copy) = (planner(), tempfile::NamedTempFile::new().unwrap());
        let stored = fs::read_to_string(release.join("session.jsonl")).unwrap();
        fs::write(&copy, &stored).unwrap();
        let mut agent = embedded(&provider, Session::open(copy.path()).unwrap());

        let turn = agent.approve(&agent.session().pauses()[0]).await.unwrap();

        assert_eq!((turn, provider.requests().len()), (Turn::Done("Listed.".to_owned()), 1));
        assert!(provider.requests()[0].contains("請求書") && agent.session().export().starts_with(&stored));
    }
}
