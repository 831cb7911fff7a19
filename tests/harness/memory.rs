//! Memory: notes, their merging, and whose they are.

use super::*;

fn save(note: &str) -> Answer {
    Answer::call("memory_save", json!({"note": note}))
}

fn is_scribe(seen: &Seen) -> bool {
    seen.system.starts_with("You keep the long-term memory")
}

async fn chat(api: &Api, user: &str, message: &str) -> Value {
    send(api, &open_session(api, json!({"user": user})).await, message).await.ok()
}

fn asked(world: &World, message: &str) -> std::sync::Arc<Seen> {
    world.provider.requests().into_iter().rfind(|seen| seen.user_texts.last().unwrap() == message).unwrap()
}

async fn count(world: &World, query: &'static str) -> i64 {
    sqlx::query_scalar(query).fetch_one(&mut world.database.connect().await).await.unwrap()
}

#[tokio::test]
async fn c5_notes_of_two_sessions_at_once_both_last_and_reach_no_other_user() {
    let both = Hold::new();
    let held = both.clone();
    let today = format!("/memory/{}.md", chrono::Utc::now().date_naive());
    let world = World::new(FakeProvider::start(move |seen| {
        match seen.user_texts.last().unwrap().strip_prefix("Remember: ") {
            Some(note) => turn(seen, &[save(note).held(&held)]),
            None => turn(
                seen,
                &[Answer::call("memory_search", json!({"query": "indenting with tab"}))
                    .and_call("session_search", json!({"query": "deploying fridays"}))
                    .and_call("read_file", json!({"path": today}))],
            ),
        }
    }))
    .await;
    let Daemon { api, .. } = &world.daemon().await;

    let releasing = async {
        world.provider.wait_for_request(2).await;
        both.release();
    };
    tokio::join!(
        chat(api, "a", "Remember: Indent with tabs."),
        chat(api, "a", "Remember: Never deploy on a Friday."),
        releasing
    );
    chat(api, "a", "As a").await;
    chat(api, "b", "As b").await;

    let (own, other) = (asked(&world, "As a"), asked(&world, "As b"));
    for shown in [&own.user_texts[0], &own.results[2]] {
        assert!(
            shown.contains(") Indent with tabs.") && shown.contains(") Never deploy on a Friday."),
            "{shown}"
        );
    }
    assert!(!own.system.contains("Indent with tabs"));
    assert!(
        own.results[0].ends_with(") Indent with tabs.") && !own.results[0].contains("Friday"),
        "{}",
        own.results[0]
    );
    assert!(own.results[1].ends_with("user) Remember: Never deploy on a Friday."), "{}", own.results[1]);
    assert_eq!(other.user_texts, ["As b"]);
    assert_eq!(other.results, ["Nothing was found.", "Nothing was found.", "[the file is empty]"]);
}

#[tokio::test]
async fn facts_are_extracted_after_the_reply_and_merged_also_across_a_kill_and_a_note_that_comes_meanwhile() {
    let (extracting, merging) = (Hold::new(), Hold::new());
    let (first, second) = (extracting.clone(), merging.clone());
    let world = World::new(FakeProvider::start(move |seen| {
        let last = seen.user_texts.last().unwrap();
        match last.as_str() {
            _ if is_scribe(seen) && last.starts_with("<memory>") => {
                let lines = last
                    .lines()
                    .filter_map(|line| line.strip_prefix("- "))
                    .map(|line| format!("- {}", line.rsplit(") ").next().unwrap()));
                Answer::text(lines.collect::<Vec<_>>().join("\n")).held(&second)
            }
            _ if is_scribe(seen) && last.contains("User: I use fish") => {
                Answer::text("Notes:\n- The user's shell is fish.").held(&first)
            }
            _ if is_scribe(seen) => Answer::text("NONE"),
            "Save" => turn(seen, &[save("Likes tea.")]),
            _ => turn(seen, &[read("/memory/MEMORY.md")]),
        }
    }))
    .await;
    let mut daemon = world.configure("memory = { extract_after = '0s', merge_every = '0s' }").daemon().await;
    let merges =
        || world.provider.requests().iter().filter(|seen| seen.user_texts[0].starts_with("<memory>")).count();

    let answered = chat(&daemon.api, "a", "I use fish").await;
    assert!(is_scribe(&*world.provider.wait_for_request(3).await));
    daemon.kill();
    extracting.release();
    let Daemon { api, .. } = &world.daemon().await;
    until("the merge has begun", async || (merges() == 1).then_some(())).await;
    chat(api, "a", "Save").await;
    merging.release();
    until("no job is left", async || {
        (count(&world, "select count(*) from memory_jobs").await == 0).then_some(())
    })
    .await;
    chat(api, "a", "Show").await;

    let shown = asked(&world, "Show");
    assert_eq!(shown.results, ["- The user's shell is fish.\n- Likes tea."]);
    insta::assert_snapshot!(shown.user_texts[0]);
    assert_eq!((merges(), count(&world, "select count(*) from memory_notes").await), (2, 2));
    let charged = api.get(&format!("/v1/executions/{}", id(&answered))).await.ok();
    assert!(charged["usage"]["input_tokens"].as_i64() > answered["usage"]["input_tokens"].as_i64());
}

#[tokio::test]
async fn a_merge_that_loses_everything_is_not_taken() {
    let world = World::new(FakeProvider::start(|seen| match is_scribe(seen) {
        true => Answer::text("I cannot help with that."),
        false => turn(seen, &[save("Likes tea.")]),
    }))
    .await;
    let daemon = world.configure("memory = { extract = false, merge_every = '0s' }").daemon().await;

    chat(&daemon.api, "a", "Save").await;
    until("the merge has failed", async || daemon.log().contains("the model wrote no memory").then_some(()))
        .await;
    chat(&daemon.api, "a", "Again").await;

    assert!(asked(&world, "Again").user_texts[0].contains(") Likes tea."));
}

#[tokio::test]
async fn c5_a_fork_by_another_user_takes_no_memory_with_it_and_a_new_note_does_not_change_a_run() {
    let world = World::new(FakeProvider::start(|seen| turn(seen, &[save("Likes tea.")]))).await;
    let Daemon { api, .. } = &world.configure("slice.steps = 1").daemon().await;
    chat(api, "a", "Save").await;
    assert_eq!(world.provider.requests()[1].user_texts, ["Save"]);
    let task =
        api.task_reaches(&api.file(json!({"goal": "Work", "user": "a"})).await, "awaiting_review").await;
    let other = api.with_role("submitter", None).await;

    let fork =
        other.post(&format!("/v1/tasks/{}/fork", id(&task)), json!({"step": 0, "start": false})).await.ok();

    let export = async |api: &Api, record: &Value| {
        api.get(&format!("/v1/sessions/{}/export", text(&record["session_id"]))).await.ok().to_string()
    };
    assert!(
        export(api, &task).await.contains("<memory>") && !export(&other, &fork).await.contains("Likes tea.")
    );
    assert!(!asked(&world, "Work").tools.contains(&"session_search".to_owned()));
}
