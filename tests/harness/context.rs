//! Compaction, recovery from an overflow, and large results.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::*;

/// A model that gives `steps` in order, whatever was summarised meanwhile, and `summary` when asked for one.
fn stepping(steps: Vec<Answer>, summary: impl Fn(&Seen) -> Answer + Send + Sync + 'static) -> FakeProvider {
    let next = AtomicUsize::new(0);
    FakeProvider::start(move |seen| match is_summary(seen) {
        true => summary(seen),
        false => steps.get(next.fetch_add(1, Relaxed)).cloned().unwrap_or_else(|| Answer::text("Done.")),
    })
}

fn pair(number: usize) -> Answer {
    Answer::call("list_files", json!({"glob": format!("a{number}")}))
        .and_call("list_files", json!({"glob": format!("b{number}")}))
}

#[tokio::test]
async fn c1_c3_c4_after_compactions_the_request_has_whole_steps_and_all_that_must_last() {
    let (first, summarising) = (Hold::new(), Hold::new());
    let mut steps = vec![
        Answer::call("plan_write", json!({"plan": "The plan is to list."})).held(&first),
        Answer::call("todo_write", json!({"todos": [{"content": "List it all", "status": "in_progress"}]}))
            .and_call("harness_fact_record", json!({"statement": "The build needs clang."})),
    ];
    steps.extend((0..12).map(pair));
    let held = summarising.clone();
    let world = World::new(stepping(steps, move |_| Answer::text("Listed some.").held(&held))).await;
    let daemon = world.configure("context.max_messages = 9\nfeatures.plan = true").daemon().await;
    let (api, provider) = (&daemon.api, &world.provider);

    let task = api.file(json!({"goal": "Find every file.", "review": false})).await;
    provider.wait_for_request(1).await;
    api.guide(&task, "Be quick.").await.ok();
    first.release();
    api.answer(&api.open_waits(&task, 1).await[0], json!({"approved": true})).await.ok();
    let asked = until("a summary is asked for", async || {
        provider.requests().into_iter().find(|seen| is_summary(seen))
    })
    .await;
    api.guide(&task, "Skip the vendored ones.").await.ok();
    summarising.release();
    let done = api.task_reaches(&task, "DONE").await;

    let requests = provider.requests();
    assert_eq!(requests[asked.index + 1].user_texts.last().unwrap(), "Skip the vendored ones.");
    assert!(requests.iter().filter(|seen| is_summary(seen)).count() >= 3);
    assert_eq!(done["usage"]["steps"], 15);
    let last = requests.last().unwrap();
    assert_eq!(last.results.len(), 2 * last.turn);
    insta::with_settings!({filters => vec![(r"[0-9a-f]{8}-[0-9a-f-]{27}", "ID"), (r"\d{4}-\d\d-\d\d", "DAY")]}, {
        insta::assert_snapshot!(last.user_texts.join("\n=====\n"));
        insta::assert_snapshot!(format!("{}\n=====\n{}", asked.system, asked.user_texts[0]));
    });
}

#[tokio::test]
async fn c2_a_summary_that_is_empty_no_smaller_or_too_large_to_ask_for_parks_the_task_after_three_tries() {
    let cases = [
        (Answer::text(" "), "the model wrote none"),
        (Answer::text("word ".repeat(2000)), "no shorter"),
        (Answer::overflow(), "did not fit either"),
    ];
    for (summary, cause) in cases {
        let world = World::new(stepping((0..9).map(pair).collect(), move |_| summary.clone())).await;
        let daemon = world.configure("context.max_messages = 4").daemon().await;

        let blocked = daemon.api.task_reaches(&daemon.api.file(json!({"goal": "Go"})).await, "BLOCKED").await;

        assert_eq!(blocked["reason"]["code"], "context_overflow");
        assert!(text(&blocked["reason"]["message"]).contains(cause), "{blocked:#}");
        assert_eq!(world.provider.requests().iter().filter(|seen| is_summary(seen)).count(), 3);
    }
}

#[tokio::test]
async fn a_providers_overflow_is_met_by_one_compaction_and_one_more_try() {
    let long = || Answer::text("Thinking aloud. ".repeat(400)).and_call("list_files", json!({}));
    for (retry, status) in [(Answer::text("Done."), "DONE"), (Answer::overflow(), "BLOCKED")] {
        let steps = vec![long(), long(), Answer::overflow(), retry];
        let world = World::new(stepping(steps, |_| Answer::text("Looked twice."))).await;
        let daemon = world.daemon().await;

        let task = daemon.api.file(json!({"goal": "Look around", "review": false})).await;
        daemon.api.task_reaches(&task, status).await;

        let requests = world.provider.requests();
        assert_eq!(
            requests.iter().map(|seen| is_summary(seen)).collect::<Vec<_>>(),
            [false, false, false, true, false]
        );
        assert!(requests[4].raw.len() < requests[2].raw.len() - 6000);
        assert!(
            requests[4].user_texts[0].contains("Look around")
                && requests[4].user_texts[0].contains("Looked twice.")
        );
    }
}

#[tokio::test]
async fn a_large_result_is_stored_whole_and_can_be_read_on_after_a_restart() {
    let hold = Hold::new();
    let held = hold.clone();
    let world = World::new(FakeProvider::start(move |seen| {
        let stored = || seen.results[0].rsplit(' ').next().unwrap().trim_end_matches(".]");
        match seen.turn {
            0 => Answer::call("run_code", json!({"language": "shell", "code": "seq -f 'line %g é' 15000"})),
            1 => Answer::call("read_result", json!({"id": stored(), "find": "line 12345 "}))
                .and_call("read_result", json!({"id": stored(), "offset": 8}))
                .and_call("read_result", json!({"id": "other"}))
                .held(&held),
            _ => Answer::text("Done."),
        }
    }))
    .await;
    let mut daemon = world.daemon().await;
    let execution = daemon.api.say("Count", None).await;
    world.provider.wait_for_request(2).await;
    daemon.kill();
    hold.release();
    world.daemon().await.api.execution_reaches(&execution, "DONE").await;

    let results = world.provider.requests().last().unwrap().results.clone();
    let shown = &results[0];
    assert!(
        shown.len() < 8300
            && shown.starts_with("line 1 é\n")
            && shown.contains("line 15000 é\n[exit code 0]"),
        "{} bytes: {}",
        shown.len(),
        &shown[shown.floor_char_boundary(shown.len().saturating_sub(400))..]
    );
    assert_eq!(results[1], "161710: line 12345 é\n[bytes 0-198907 of 198907; the end]");
    assert!(results[2].starts_with("é\nline 2 é\n") && results[2].contains("go on with offset"));
    assert_eq!(results[3], "Error: no shortened result has the id \"other\"");
}

#[tokio::test]
async fn the_results_of_one_step_together_fit_a_small_window() {
    let many =
        (0..5).fold(read("big.txt"), |answer, _| answer.and_call("read_file", json!({"path": "big.txt"})));
    let world = World::scripted(vec![many, Answer::text("Done.")]).await;
    let repo = world.repo(&[("big.txt", &"some words\n".repeat(1500))]);
    let daemon = world.with_window(16_000, "").daemon().await;

    daemon
        .api
        .task_reaches(&daemon.api.file(json!({"goal": "Read", "repo": repo.json()})).await, "awaiting_review")
        .await;

    let last = world.provider.wait_for_request(2).await;
    assert!(last.results.iter().all(|result| result.contains("read_result")));
    assert!(last.raw.len() / 4 < 10_000, "{}", last.raw.len());
}

#[tokio::test]
async fn run_code_is_asked_about_wherever_a_shell_command_would_be() {
    let code = json!({"language": "python", "code": "print('it\\'s', 6 * 7)"});
    let world = World::scripted(vec![Answer::call("run_code", code), Answer::text("Done.")]).await;
    let daemon = world.configure("approval = { mode = 'risk', commands = ['git push*'] }").daemon().await;
    let task = daemon.api.file(json!({"goal": "Compute"})).await;

    daemon.api.answer(&daemon.api.open_waits(&task, 1).await[0], json!({"approved": true})).await.ok();

    let result = world.provider.wait_for_request(2).await.results[0].clone();
    let has_python =
        ["/usr/bin/python3", "/usr/local/bin/python3"].iter().any(|path| std::path::Path::new(path).exists());
    assert!(result == "it's 42\n[exit code 0]" || !has_python && result.contains("python3"), "{result}");
}

#[tokio::test]
async fn instructions_that_would_fill_a_small_window_are_cut_with_a_warning() {
    let world = World::scripted(vec![Answer::text("Done.")]).await;
    let repo = world.repo(&[("AGENTS.md", &"Mind the gap. ".repeat(2000))]);
    let daemon = world.with_window(16_000, "").daemon().await;

    let task = daemon
        .api
        .task_reaches(&daemon.api.file(json!({"goal": "Go", "repo": repo.json()})).await, "awaiting_review")
        .await;

    assert!(world.provider.requests()[0].system.len() < 10_000);
    assert!(
        text(&entries(&daemon.api, &task, "notice").await[0]["text"])
            .starts_with("The instructions in AGENTS.md")
    );
}
