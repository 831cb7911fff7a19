//! `run` and `logs`: where a task starts, and following it.

use std::fs;

use nix::sys::signal::Signal;

use super::*;

const CHECK: &str = "grep -qx 42 answer.txt || { echo \"got $(cat answer.txt)\"; exit 1; }";

#[tokio::test]
async fn with_only_a_key_run_starts_a_daemon_and_the_task_ends_as_a_branch() {
    let provider = FakeProvider::scripted(vec![Answer::text("All tests pass."), fix(), hand_in()]);
    let user = User::new().with("OPENAI_API_KEY", "a-key").with("OPENAI_BASE_URL", provider.base_url());
    let repo = Repo::create(user.path("repo"), BUGGY);

    let ran = user.run_in(&repo.path, &["run", "Fix it", "--model", "openai:fake", "--check", CHECK]).await;

    let progress = [
        "All tests pass.",
        "(no files changed)",
        "FAILED",
        "got 41",
        "repair round 1 of 3",
        "write_file answer.txt",
        "PASSED",
        "IN_REVIEW",
    ];
    assert_in_order(ran.exit(3), &progress);
    assert_in_order(&ran.stderr, &["Started a daemon", "longhaul stop"]);
    assert_in_order(user.run(&["inbox"]).await.exit(0), &["REVIEW", "Fix it", "longhaul review"]);
    let review = [
        "agent claims",
        "Fixed it.",
        "I looked.",
        "No docs.",
        "Few.",
        "daemon saw",
        "PASSED",
        "sha256",
        "\n-41\n+42\n",
    ];
    assert_in_order(user.take_offer(&ran.stdout, "look").await.exit(0), &review);

    let approved = user.take_offer(&ran.stdout, "approve").await;

    let task = &user.run(&["task", "list", "--json"]).await.json()["items"][0];
    assert_in_order(approved.exit(0), &["DONE", text(&task["branch"]), "merge"]);
    assert_eq!(repo.delivered(task, "answer.txt"), "42\n");
    assert_eq!(user.run(&["inbox"]).await.exit(0), "Nothing needs you.\n");
    assert_eq!(user.run(&["stop", "--json"]).await.json(), json!({"stopped": true}));
    assert_eq!(user.run(&["stop", "--json"]).await.json(), json!({"stopped": false}));
    assert_in_order(user.run(&["inbox"]).await.error(), &["no daemon answers", "longhaul start"]);
}

#[tokio::test]
async fn two_runs_at_once_share_one_daemon_which_outlives_ctrl_c() {
    let hold = Hold::new();
    let world = World::scripted(vec![Answer::text("Done.").held(&hold)]).await;
    let user = User::new()
        .with("LONGHAUL_CONFIG", world.path("settings.toml").display())
        .with("LONGHAUL_DATABASE_URL", &world.database.url);
    let jobs = ["One", "Two"].map(|goal| user.start(&["run", goal, "--no-review"]));
    world.provider.wait_for_request(2).await;

    let mut ended = Vec::new();
    for job in jobs {
        job.shows("Task ").await;
        job.signal(Signal::SIGINT);
        ended.push(job.end().await);
    }
    hold.release();

    assert_eq!(ended.iter().filter(|run| run.stderr.contains("Started a daemon")).count(), 1);
    for run in ended {
        run.exit(130);
        assert_in_order(user.take_offer(&run.stderr, "follow").await.exit(0), &["Done.", "DONE"]);
    }
}

#[tokio::test]
async fn a_daemon_that_cannot_start_says_why_through_run() {
    let user = User::new().with("LONGHAUL_PG_BIN", "/nonexistent");
    let ran = user.run(&["run", "Fix it", "--model", "scripted:demo"]).await;
    assert_in_order(ran.error(), &["the daemon did not start: LONGHAUL_PG_BIN is /nonexistent"]);
}

#[tokio::test]
async fn d7_uncommitted_changes_are_left_alone_and_the_user_is_told() {
    let world = World::scripted(vec![fix(), hand_in()]).await;
    let (repo, daemon) = (world.repo(BUGGY), world.daemon().await);
    repo.write(&[("staged.txt", "staged\n")]);
    repo.git(&["add", "staged.txt"]);
    // The unchanged file's new time would make a plain `git status` rewrite the index.
    repo.write(&[("answer.txt", "mine\n"), ("sub/keep", "")]);
    let state = || {
        ["answer.txt", "staged.txt", ".git/index", ".git/HEAD", ".git/refs/heads/main"]
            .map(|name| fs::read(repo.path.join(name)).unwrap())
    };
    let before = state();

    let ran = User::of(&daemon).run_in(&repo.path, &["run", "Fix it", "--no-review", "--json"]).await;

    assert!(ran.stderr.contains("uncommitted changes. The task starts from the last commit"), "{ran:#?}");
    assert_eq!(state(), before);
    let task: Value = serde_json::from_str(ran.exit(0).lines().last().unwrap()).unwrap();
    assert_eq!(repo.git(&["diff", "--name-only", "main", text(&task["branch"])]), "answer.txt\n");
}

#[tokio::test]
async fn a_task_starts_from_the_head_of_wherever_the_user_is() {
    let world = World::scripted(vec![fix(), hand_in()]).await;
    let (repo, daemon) = (world.repo(BUGGY), world.daemon().await);
    let user = User::of(&daemon);
    repo.git(&["worktree", "add", "--quiet", "--detach", "../linked"]);
    let linked = Repo { path: world.path("linked") };
    linked.commit(&[("only-here.txt", "on no branch\n")]);
    let unborn = Repo { path: world.path("unborn") };
    repo.git(&["init", "--quiet", "../unborn"]);

    for (dir, home, files) in [
        (repo.path.join("sub"), &repo, "answer.txt\nsub\n"),
        (linked.path, &repo, "answer.txt\nonly-here.txt\nsub\n"),
        (unborn.path.clone(), &unborn, "answer.txt\n"),
    ] {
        let task = user.run_in(&dir, &["run", "Fix it", "--no-review", "--detach", "--json"]).await.json();
        let task = daemon.api.task_reaches(&task, "DONE").await;
        assert_eq!(home.git(&["ls-tree", "--name-only", text(&task["branch"])]), files);
    }
}

#[tokio::test]
async fn a_goal_is_the_same_from_a_file_or_stdin_with_a_bom_or_crlf() {
    let world = World::scripted(vec![hand_in()]).await;
    let daemon = world.daemon().await;
    let user = User::of(&daemon);
    fs::write(user.path("goal.md"), "\u{feff}Fix it\r\n\r\nWell.\r\n").unwrap();

    let from_file = user.run(&["run", "--file", "goal.md", "--detach", "--json"]).await.json();
    let mut piped = user.command(&["run", "-", "--detach", "--json"]);
    let from_stdin =
        Job::start(piped.stdin(fs::File::open(user.path("goal.md")).unwrap())).end().await.json();

    assert_eq!([&from_file["goal"], &from_stdin["goal"]], ["Fix it\n\nWell."; 2]);
}

#[tokio::test]
async fn a_blocked_task_ends_run_with_its_own_code_and_can_be_retried_and_cancelled() {
    let world = World::new(FakeProvider::in_order(vec![Answer::error(401, "bad key"), hand_in()])).await;
    let daemon = world.daemon().await;
    let user = User::of(&daemon);

    let blocked = user.run(&["run", "Fix it"]).await;
    assert_in_order(blocked.exit(4), &["BLOCKED", "bad key"]);

    let retried = user.take_offer(&blocked.stdout, "retry").await;
    let followed = user.take_offer(retried.exit(0), "follow").await;
    assert!(user.take_offer(followed.exit(3), "look").await.exit(0).contains("This change is empty."));
    user.take_offer(&blocked.stdout, "cancel").await.exit(0);
    assert_in_order(user.take_offer(&retried.stdout, "follow").await.exit(5), &["CANCELLED"]);
}

#[tokio::test]
async fn logs_f_goes_on_across_a_restart_with_no_gap_and_no_repeat() {
    let hold = Hold::new();
    let world = World::scripted(vec![fix(), hand_in().held(&hold)]).await;
    let (repo, mut daemon) = (world.repo(BUGGY), world.daemon().await);
    // The daemon comes back on another port, which its data folder gives.
    let user = User::new()
        .with("LONGHAUL_DATA_DIR", world.path("host-a").display())
        .with("LONGHAUL_TOKEN", ADMIN_TOKEN);
    let task = daemon.api.file(json!({"goal": "Fix it", "repo": repo.json(), "review": false})).await;
    let logs = user.start(&["logs", "-f", id(&task), "--json"]);
    logs.shows("call_ended").await;

    daemon.kill();
    logs.shows("does not answer").await;
    hold.release();
    let daemon = world.daemon().await;

    let lines: Vec<Value> =
        logs.end().await.exit(0).lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let (entries, events): (Vec<_>, Vec<_>) = lines.into_iter().partition(|line| line["seq"].is_number());
    assert_eq!(entries, daemon.api.transcript(&task).await);
    let mut stream = daemon.api.stream(&format!("/v1/tasks/{}/events", id(&task)), None).await;
    let all =
        stream.through(|frame| frame.data["type"] == "task_changed" && frame.data["status"] == "DONE").await;
    assert_eq!(events, all.into_iter().map(|frame| frame.data).collect::<Vec<_>>());
    let story =
        ["filed: Fix it", "goal", "write_file", "content:", "result", "submitted", "delivered", "DONE"];
    assert_in_order(user.run(&["logs", id(&task)]).await.exit(0), &story);
}

#[tokio::test]
async fn nothing_from_an_agent_a_tool_or_a_repository_can_steer_the_terminal() {
    const TRICK: &str = "\x1b]0;title\x07\u{9b}2J\r\u{202e}";
    let claim = json!({"summary": TRICK, "evidence": [TRICK], "known_gaps": [TRICK], "risks": [TRICK]});
    let world = World::scripted(vec![
        Answer::text(TRICK).and_call("shell", json!({"command": format!("echo '{TRICK}' | tee '{TRICK}'")})),
        Answer::call("harness_submission_request", claim),
    ])
    .await;
    let daemon = world.configure(ASKS_FOR_SHELL).daemon().await;
    let user = User::of(&daemon);
    let task =
        user.run(&["run", &format!("Fix{TRICK}"), "--check", "cat ./*", "--detach", "--json"]).await.json();
    let wait = daemon.api.open_waits(&task, 1).await.remove(0);
    let (task_id, wait_id) = (id(&task), id(&wait));

    let commands: [&[&str]; 8] = [
        &["inbox"],
        &["wait", "list"],
        &["wait", "approve", wait_id],
        &["task", "follow", task_id],
        &["task", "list"],
        &["task", "show", task_id],
        &["review", task_id],
        &["logs", task_id],
    ];
    for command in commands {
        for format in [&["--json"][..], &[]] {
            let Ended { stdout, stderr, .. } = user.run(&[command, format].concat()).await;
            assert!(stdout.contains("]0;title"), "{command:?} {stdout}{stderr}");
            assert!(!stdout.contains(['\x1b', '\x07', '\u{9b}', '\r', '\u{202e}']), "{command:?} {stdout:?}");
        }
    }
}

#[tokio::test]
async fn a_task_is_forked_and_guided_by_its_prefix() {
    let world = World::scripted(vec![fix(), hand_in(), hand_in()]).await;
    let daemon = world.daemon().await;
    let user = User::of(&daemon);
    let task = daemon.api.file(json!({"goal": "Fix it"})).await;
    daemon.api.task_reaches(&task, "awaiting_review").await;

    let fork = ["task", "fork", &id(&task)[..8], "--step", "1", "--guidance", "Think again.", "--json"];
    let fork = user.run(&fork).await.json();
    daemon.api.task_reaches(&fork, "awaiting_review").await;
    let guided = user.run(&["task", "guide", &id(&fork)[..8], "Once more."]).await;

    let story =
        ["write_file", "Forked from", "Think again.", "Sent back to the agent by admin", "Once more."];
    assert_in_order(user.take_offer(guided.exit(0), "follow").await.exit(3), &story);
}

#[tokio::test]
async fn characters_that_draw_nothing_are_spelled_out_and_json_keeps_them() {
    const GOAL: &str = "Fix it\nr\u{200b}m\u{e0041}.";
    let world = World::scripted(Vec::new()).await;
    let daemon = world.daemon().await;
    let user = User::of(&daemon);

    let filed = user.run(&["run", GOAL, "--no-start", "--json"]).await;

    let task = filed.json();
    assert_eq!(task["goal"], GOAL);
    assert_in_order(&filed.stdout, &[r"r\u200bm\udb40\udc41."]);
    assert_in_order(user.run(&["task", "show", id(&task)]).await.exit(0), &[r"r\u{200b}m\u{e0041}."]);
}
