//! `run` on a terminal, where it asks in place.

use nix::sys::signal::Signal;

use super::*;

#[tokio::test]
async fn run_asks_in_place_and_what_was_typed_ahead_answers_nothing() {
    let hold = Hold::new();
    let first = Answer::text("Let me try.").and_call("shell", json!({"command": "touch denied.txt"}));
    let world =
        World::scripted(vec![first.held(&hold), hand_in(), shell("echo 42 > answer.txt"), hand_in()]).await;
    let (repo, daemon) = (world.repo(BUGGY), world.configure(ASKS_FOR_SHELL).daemon().await);
    let user = User::of(&daemon);
    let run = Job::on_terminal(user.command(&["run", "Fix it", "--repo", repo.path.to_str().unwrap()]));
    run.type_line("yes");
    run.shows("yes").await;
    hold.release();

    for (question, times, answer) in [
        ("[q]uit", 1, "n"),
        ("A comment", 1, "Not that."),
        ("[q]uit", 2, "r"),
        ("What should change?", 1, "Make it 42."),
        ("[q]uit", 3, "y"),
        ("[q]uit", 4, "a"),
    ] {
        run.shows_times(question, times).await;
        run.type_line(answer);
    }

    let ended = run.end().await;
    let shown = console::strip_ansi_codes(ended.exit(0));
    assert!(ended.stdout.contains("\x1b[32m+42"), "{shown}");
    assert_eq!(shown.matches("Let me try.").count(), 1);
    assert_in_order(&shown, &["Denied: Not that.", "This change is empty.", "+42", "DONE", "git -C"]);
    let task = &daemon.api.items("/v1/tasks").await[0];
    assert_eq!(repo.git(&["diff", "--name-only", "main", text(&task["branch"])]), "answer.txt\n");
    assert!(world.provider.requests()[2].contains("Make it 42."));
}

#[tokio::test]
async fn a_question_goes_when_it_is_answered_elsewhere_and_ctrl_c_at_one_detaches() {
    let world = World::scripted(vec![shell("true"), hand_in()]).await;
    let daemon = world.configure(ASKS_FOR_SHELL).daemon().await;
    let user = User::of(&daemon).with("NO_COLOR", 1);
    let run = Job::on_terminal(user.command(&["run", "Fix it"]));
    run.shows("Run this call?").await;
    let task = &daemon.api.items("/v1/tasks").await[0];

    daemon.api.answer(&daemon.api.open_waits(task, 1).await[0], json!({"approved": true})).await.ok();
    run.shows("Accept this change?").await;
    run.signal(Signal::SIGINT);

    let ended = run.end().await;
    assert_in_order(
        ended.exit(130),
        &["decided elsewhere", "Detached", &format!("task follow {}", &id(task)[..8])],
    );
    assert!(!["\x1b[0m", "\x1b[36m"].iter().any(|style| ended.stdout.contains(style)), "{:?}", ended.stdout);
    assert_eq!(daemon.api.task(task).await["reason"]["code"], "awaiting_review");
}
