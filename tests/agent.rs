//! The built-in agent in a daemon: slices, sessions, and what its model is shown.

use crate::support::*;

fn look() -> Answer {
    Answer::call("list_files", json!({}))
}

#[tokio::test]
async fn l1_a_slice_at_its_step_limit_hands_on_to_the_next() {
    let world =
        World::scripted(vec![look(), look(), look(), look(), Answer::text("Seen.").usage(100, 7)]).await;
    let daemon = world.configure("slice = { steps = 2 }").daemon().await;

    let done = daemon.api.execution_reaches(&daemon.api.say("Look around", None).await, "DONE").await;

    assert_eq!(
        (&done["output"], &done["slices"], &done["usage"]["steps"]),
        (&json!("Seen."), &json!(3), &json!(5))
    );
    assert_eq!(world.provider.requests().iter().map(|seen| seen.turn).collect::<Vec<_>>(), [0, 1, 2, 3, 4]);
    let frames =
        daemon.api.stream("/v1/events", None).await.through(|frame| frame.name == "execution_ended").await;
    let outcomes: Vec<_> = frames.iter().filter_map(|frame| frame.data["outcome"].as_str()).collect();
    assert_eq!(outcomes, ["CONTINUATION_REQUIRED", "CONTINUATION_REQUIRED", "DONE"]);
}

#[tokio::test]
async fn l3_inputs_to_one_session_run_in_order_and_two_sessions_share_nothing() {
    let hold = Hold::new();
    let held = hold.clone();
    let world = World::new(FakeProvider::start(move |seen| {
        match (seen.user_texts.last().unwrap().as_str(), seen.turn) {
            ("first", 0) => write("mine.txt", "x").held(&held),
            ("other", 0) => Answer::call("read_file", json!({"path": "mine.txt"})),
            _ => Answer::text(format!(
                "{} {:?}",
                seen.user_texts.join(","),
                seen.results.iter().map(|result| result.starts_with("Error")).collect::<Vec<_>>()
            )),
        }
    }))
    .await;
    let daemon = world.daemon().await;
    let first = daemon.api.say("first", None).await;
    let second = daemon.api.say("second", Some(&first)).await;
    let third = daemon.api.say("third", Some(&first)).await;
    world.provider.wait_for_request(1).await;

    hold.release();

    assert_eq!(daemon.api.execution_reaches(&third, "DONE").await["output"], "first,second,third [false]");
    assert_eq!(daemon.api.execution_reaches(&second, "DONE").await["output"], "first,second [false]");
    assert_eq!(daemon.api.execution_reaches(&first, "DONE").await["output"], "first [false]");
    assert_eq!(
        daemon.api.execution_reaches(&daemon.api.say("other", None).await, "DONE").await["output"],
        "other [true]"
    );
}

#[tokio::test]
async fn p6_after_a_restart_on_another_host_the_next_request_is_the_same_bytes() {
    let hold = Hold::new();
    let first = write("é.txt", "日本語\0")
        .thinking("Let me see.", "signature")
        .and_call("shell", json!({"command": "ls", "timeout_seconds": 9}));
    let world = World::scripted(vec![first, Answer::text("Done.").held(&hold)]).await;
    let mut daemon = world.daemon().await;
    let task = daemon.api.file(json!({"goal": "Write", "review": false})).await;
    let before = world.provider.wait_for_request(2).await;

    daemon.kill();
    let daemon = world.daemon_on("host-b").await;

    assert_eq!(world.provider.wait_for_request(3).await.raw, before.raw);
    hold.release();
    assert_eq!(daemon.api.task_reaches(&task, "DONE").await["usage"]["steps"], 2);
}

#[tokio::test]
async fn p1_nul_and_invalid_utf8_are_stored_wherever_they_turn_up() {
    let claim = json!({"summary": "a\0b", "evidence": ["c\0d"], "risks": ["e\0f"]});
    let answers = vec![
        shell(r"printf 'x\0y\377z'"),
        shell("echo \0"),
        Answer::call("harness_submission_request", claim),
    ];
    let world = World::scripted(answers).await;
    let daemon = world.daemon().await;
    let checks = json!([{"name": "noisy", "run": r"printf '\0\377'"}]);

    let task = daemon.api.file(json!({"goal": "Print", "checks": checks, "review": false})).await;

    daemon.api.task_reaches(&task, "DONE").await;
    let results = &world.provider.requests()[2].results;
    assert_eq!(results[0], "x\u{fffd}y\u{fffd}z\n[exit code 0]");
    assert!(results[1].starts_with("Error: ") && results[1].contains("NUL"), "{}", results[1]);
    let submission = daemon.api.submission(&task).await;
    assert_eq!(
        (text(&submission["summary"]), text(&submission["gates"][0]["output"])),
        ("a\u{fffd}b", "\u{fffd}\u{fffd}\n[exit code 0]")
    );
}

#[tokio::test]
async fn p7_a_command_far_longer_than_the_liveness_timeout_runs_once_under_one_lease() {
    let world =
        World::scripted(vec![shell("echo ran >> runs; sleep 5; cat runs"), Answer::text("Done.")]).await;
    let daemon = world.configure("[worker]\nstall_timeout = '4s'").daemon().await;
    let _rival = world.daemon_on("host-b").await;

    let done = daemon.api.execution_reaches(&daemon.api.say("Build", None).await, "DONE").await;

    assert_eq!(
        (&done["slices"], &*world.provider.requests()[1].results[0]),
        (&json!(1), "ran\n[exit code 0]")
    );
}

#[tokio::test]
async fn m2_m11_calls_that_cannot_run_get_results_that_say_why() {
    let answers = vec![
        Answer::cut_off_call("write_file", r#"{"path": "a.txt", "content": "hal"#),
        Answer::call("write_flie", json!({})).and_call("write_file", json!({"path": 7, "text": "x"})),
        Answer::call("read_file", json!({"path": "../outside"})).and_call("list_files", json!({})),
        Answer::text("Giving up."),
    ];
    let world = World::scripted(answers).await;
    let daemon = world.daemon().await;

    daemon.api.execution_reaches(&daemon.api.say("Try", None).await, "DONE").await;

    insta::assert_snapshot!(world.provider.requests()[3].results.join("\n"));
}

#[tokio::test]
async fn a_final_answer_that_was_cut_off_is_not_taken_for_one() {
    let cut = Answer::text("So what I").at_output_limit();
    let world = World::new(FakeProvider::start(move |seen| match seen.turn {
        1 if seen.contains("Cut once") => Answer::text("Done."),
        _ => cut.clone(),
    }))
    .await;
    let daemon = world.daemon().await;

    let (once, always) = (daemon.api.say("Cut once", None).await, daemon.api.say("Cut always", None).await);

    assert_eq!(daemon.api.execution_reaches(&once, "DONE").await["output"], "Done.");
    assert_eq!(daemon.api.execution_reaches(&always, "model_refused").await["usage"]["steps"], 3);
}

#[tokio::test]
async fn a_retried_model_call_leaves_a_notice_and_one_reply() {
    let world =
        World::new(FakeProvider::in_order(vec![Answer::error(529, "overloaded"), Answer::text("Hello.")]))
            .await;
    let daemon = world.daemon().await;

    let done = daemon.api.execution_reaches(&daemon.api.say("Hi", None).await, "DONE").await;

    let transcript = daemon.api.transcript(&done).await;
    assert_eq!(
        transcript.iter().map(|entry| text(&entry["type"])).collect::<Vec<_>>(),
        ["input", "notice", "reply"]
    );
    assert!(text(&transcript[1]["text"]).contains("overloaded"));
}

#[tokio::test]
async fn t4_a_command_sees_none_of_the_daemons_secrets() {
    if confinement::is_skipped() {
        return;
    }
    let world = World::new(FakeProvider::start(|seen| match seen.turn {
        0 => shell(&format!(
            "env; cat /proc/*/environ {0}/settings.toml {0}/host-a/url; ls {0}/host-a",
            seen.user_texts[0]
        )),
        _ => Answer::text("Done."),
    }))
    .await;
    let mut serve = world.serve("host-a");
    serve.env("OPENAI_API_KEY", "sk-the-key");
    let daemon = Daemon::start(serve, world.dir()).await;

    daemon.api.execution_reaches(&daemon.api.say(world.dir().to_str().unwrap(), None).await, "DONE").await;

    let printed = &world.provider.requests()[1].results[0];
    assert!(printed.contains("PATH="), "{printed}");
    for secret in ["sk-the-key", ADMIN_TOKEN, &world.database.url, "base_url", &daemon.url] {
        assert!(!printed.contains(secret), "{secret} is in {printed}");
    }
}

#[tokio::test]
async fn what_the_model_is_shown_at_the_start_of_a_task() {
    let world = World::scripted(vec![Answer::text("Done.")]).await;
    let daemon = world.daemon().await;

    daemon
        .api
        .file(json!({"goal": "Fix the flaky test", "checks": [{"name": "tests", "run": "true"}]}))
        .await;

    let seen = world.provider.wait_for_request(1).await;
    let mut shown = format!("{}\n\n# user\n{}\n", seen.system, seen.user_texts.join("\n"));
    for tool in seen.body["tools"].as_array().unwrap().iter().map(|tool| &tool["function"]) {
        shown += &format!(
            "\n# tool {}\n{}\n{}\n",
            text(&tool["name"]),
            text(&tool["description"]),
            tool["parameters"]
        );
    }
    insta::assert_snapshot!(shown);
}
