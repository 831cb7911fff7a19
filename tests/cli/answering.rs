//! Waits and reviews, answered with the commands that `run` prints when it has no terminal.

use super::*;

#[tokio::test]
async fn a_denied_call_never_runs_and_a_granted_one_is_not_asked_about_again() {
    let long = format!("echo one >> ran.txt\n# {}end", "x".repeat(300));
    let world = World::scripted(vec![shell("touch denied.txt"), shell(&long), shell(&long), hand_in()]).await;
    let (repo, daemon) = (world.repo(BUGGY), world.configure(ASKS_FOR_SHELL).daemon().await);
    let user = User::of(&daemon);
    let run = Job::start(user.command(&["run", "Fix it", "--no-review"]).current_dir(&repo.path));

    let denied = user.take_offer(&run.shows("wait deny").await, "deny").await;
    assert_in_order(denied.exit(0), &["command: touch denied.txt", "Denied: TEXT"]);
    let asked = run.shows_times("wait deny", 2).await;
    assert_in_order(&asked, &long.lines().collect::<Vec<_>>());
    user.take_offer(&asked, "always").await.exit(0);

    run.end().await.exit(0);
    let task = &daemon.api.items("/v1/tasks").await[0];
    assert_eq!(repo.git(&["diff", "--name-only", "main", text(&task["branch"])]), "ran.txt\n");
    assert_eq!(repo.delivered(task, "ran.txt"), "one\none\n");
    assert!(world.provider.requests()[1].contains("Their comment: TEXT"));
    assert_eq!(user.run(&["wait", "list"]).await.exit(0), "No waits.\n");
    assert_eq!(
        user.run(&["wait", "list", "--all", "--json"]).await.json()["items"].as_array().unwrap().len(),
        2
    );
}

#[tokio::test]
async fn a_call_whose_result_was_lost_is_reconciled() {
    let world = World::scripted(vec![shell("sleep 600"), hand_in()]).await;
    let daemon = world.daemon().await;
    let user = User::of(&daemon);
    let run = user.start(&["run", "Deploy", "--no-review"]);
    // The sandbox's probe is a command too, so one kill may not be the one that counts.
    until("the command is lost", async || {
        world.provider.requests().first().inspect(|_| world.kill_shims())?;
        run.stdout().contains("wait reconcile").then_some(())
    })
    .await;

    let answered = user.take_offer(&run.stdout(), "it worked").await;

    assert_in_order(answered.exit(0), &["command: sleep 600", "It succeeded"]);
    assert_in_order(run.end().await.exit(0), &["Its result is unknown", "It succeeded", "DONE"]);
}

#[tokio::test]
async fn a_verdict_on_an_earlier_submission_does_not_land_on_a_later_one() {
    let world = World::scripted(vec![hand_in(), fix(), hand_in()]).await;
    let daemon = world.daemon().await;
    let user = User::of(&daemon);
    let first = user.run(&["run", "Fix it"]).await;
    let sent_back = user.take_offer(first.exit(3), "send back").await;
    user.take_offer(sent_back.exit(0), "follow").await.exit(3);

    let stale = user.take_offer(&first.stdout, "approve").await;

    assert_eq!(stale.error(), "The submission is CHANGES_REQUESTED, so it cannot be reviewed.");
    assert_eq!(daemon.api.items("/v1/tasks").await[0]["reason"]["code"], "awaiting_review");
}
