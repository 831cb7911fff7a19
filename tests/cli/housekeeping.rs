//! Ids, errors, tokens and the doctor.

use std::{collections::HashSet, fs};

use super::*;

#[tokio::test]
async fn a_prefix_names_one_record_or_is_refused() {
    let world = World::scripted(Vec::new()).await;
    let daemon = world.daemon().await;
    let user = User::of(&daemon);
    let mut by_digit = HashSet::new();
    let task = loop {
        let task = daemon.api.file(json!({"goal": "Later", "start": false})).await;
        if !by_digit.insert(id(&task)[..1].to_owned()) {
            break task;
        }
    };

    assert_eq!(user.run(&["task", "show", &id(&task)[..8].to_uppercase(), "--json"]).await.json(), task);
    assert!(user.run(&["task", "cancel", &id(&task)[..1]]).await.error().starts_with("more than one task"));
    for unknown in ["", "-", "xyz", "00000000000000"] {
        let expected = format!("no task has an id that starts with {unknown:?}");
        assert_eq!(user.run(&["task", "cancel", unknown]).await.error(), expected);
    }
    assert!(
        user.run(&["review", id(&task)])
            .await
            .error()
            .ends_with("has no submission to review; it is PLANNED")
    );
    assert!(user.run(&["logs", id(&task)]).await.exit(0).contains("filed: Later"));
    assert_eq!(user.run(&["task", "list", "--status", "cancelled"]).await.exit(0), "No tasks.\n");
}

#[tokio::test]
async fn every_error_is_one_line_and_starts_no_daemon() {
    let user = User::new();
    let repo = Repo::create(user.path("repo"), BUGGY);
    fs::write(user.path("bad.toml"), "listen = [\n").unwrap();
    let errors: [(&[&str], &str); 10] = [
        (&["inbx"], "unrecognized subcommand 'inbx'; tip: a similar subcommand exists: 'inbox'"),
        (&["run"], "required arguments were not provided: <GOAL>"),
        (&["run", " "], "goal: must not be empty"),
        (&["run", "--file", "absent"], "cannot read absent: No such file"),
        (&["run", "x", "--repo", "absent"], "absent is neither a folder nor a URL"),
        (&["run", "x", "--repo", "."], ". is not a git repository"),
        (
            &["run", "x", "--repo", repo.path.to_str().unwrap(), "--base", "v9"],
            "has no branch, tag or commit \"v9\"",
        ),
        (&["wait", "reconcile", "1", "maybe"], "[possible values: SUCCEEDED, FAILED, RETRY]"),
        (&["inbox", "--config", "bad.toml"], "bad.toml"),
        (&["inbox"], "no daemon has run on"),
    ];
    for (arguments, expected) in errors {
        assert_in_order(user.run(arguments).await.error(), &[expected]);
    }
    assert!(!user.path("data").exists());
}

#[tokio::test]
async fn a_mistake_in_the_settings_is_placed_and_its_secret_is_not_repeated() {
    let user = User::new();
    for (settings, place) in [
        ("[database]\nurl = 'postgres://me:hunter2@db/x\n", "line 2"),
        ("database = 'postgres://me:hunter2@db/x'", "`database`"),
        ("[agents.a]\nenv = 'KEY=\"hunter2\"'", "`agents.a.env`"),
        ("[channels.c]\nwebhook = 'hooks/hunter2'", "`channels.c.webhook`"),
    ] {
        fs::write(user.path("bad.toml"), settings).unwrap();
        let ended = user.run(&["inbox", "--config", "bad.toml"]).await;
        assert_in_order(ended.error(), &["bad.toml", place]);
        assert!(!ended.error().contains("hunter2"), "{ended:?}");
    }
}

#[tokio::test]
async fn a_skill_cannot_take_a_file_from_outside_its_folder() {
    let user = User::new();
    fs::create_dir(user.path("lint")).unwrap();
    fs::write(user.path("lint/SKILL.md"), "---\nname: lint\ndescription: Lints.\n---\nRun it.\n").unwrap();
    fs::write(user.path("key"), "secret").unwrap();
    std::os::unix::fs::symlink("../key", user.path("lint/notes.md")).unwrap();

    let added = user.run(&["skill", "add", "lint"]).await;

    assert_eq!(added.error(), "lint/notes.md is a link that leads out of the skill's folder");
}

#[tokio::test]
async fn the_token_does_not_go_to_whoever_takes_the_port_of_a_daemon_that_died() {
    let world = World::scripted(Vec::new()).await;
    let mut daemon = world.daemon().await;
    let user = User::new().with("LONGHAUL_DATA_DIR", world.path("host-a").display());
    fs::write(world.path("host-a/admin-token"), ADMIN_TOKEN).unwrap();
    user.run(&["inbox"]).await.exit(0);
    daemon.kill();
    let stranger = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    stranger.set_nonblocking(true).unwrap();
    fs::write(world.path("host-a/url"), format!("http://{}", stranger.local_addr().unwrap())).unwrap();

    assert_in_order(user.run(&["inbox"]).await.error(), &["no daemon answers at", "it has stopped"]);
    assert!(stranger.accept().is_err());
}

#[tokio::test]
async fn a_closed_pipe_ends_a_command_quietly() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let output = User::new().command(&["stop"]).stdout(writer).output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(141), Vec::new()));
}

#[tokio::test]
async fn a_token_works_within_its_role_until_it_is_revoked() {
    let world = World::scripted(Vec::new()).await;
    let daemon = world.daemon().await;
    // The proxy is a server that knows no route of the daemon's, so a request through it would fail.
    let admin = User::of(&daemon).with("ALL_PROXY", world.provider.base_url().replace("/v1", ""));
    let created = admin.run(&["token", "create", "ci", "--role", "viewer"]).await;
    let viewer = User::of(&daemon).with("LONGHAUL_TOKEN", created.exit(0).trim());

    assert_eq!(viewer.run(&["task", "list"]).await.exit(0), "No tasks.\n");
    assert!(viewer.run(&["run", "Fix it"]).await.error().starts_with("A token with the role viewer may not"));
    let listed = admin.run(&["token", "list"]).await;
    assert_in_order(listed.exit(0), &["viewer", "valid", "ci"]);

    admin.run(&["token", "revoke", &listed.stdout.lines().nth(1).unwrap()[..8]]).await.exit(0);

    assert_in_order(viewer.run(&["inbox"]).await.error(), &["does not accept the token in LONGHAUL_TOKEN"]);
}

#[tokio::test]
async fn the_doctor_passes_a_sound_machine_and_makes_nothing() {
    if confinement::is_skipped() {
        return;
    }
    let user = User::new();
    let findings = ["✓ settings", "✓ git", "✓ database", "✓ data folder", "✓ sandbox", "! model", "✓ daemon"];
    assert_in_order(user.run(&["doctor"]).await.exit(0), &findings);
    assert!(!user.path("data").exists());
}

#[tokio::test]
async fn the_doctor_names_each_fault_with_its_remedy_and_calls_no_model() {
    if confinement::is_skipped() {
        return;
    }
    let world = World::scripted(Vec::new()).await;
    let keyless = format!(
        "sandbox = {{ mounts = ['/nonexistent'] }}\n[models.keyless]\nprovider = 'openai'\nmodel = 'm'\nbase_url = '{}'\napi_key_env = 'MY_KEY'",
        world.provider.base_url()
    );
    world.configure(&keyless);
    let lossy = "do $$ begin execute format('alter database %I set synchronous_commit = off', current_database()); end $$";
    sqlx::raw_sql(lossy).execute(&mut world.database.connect().await).await.unwrap();
    let user = User::new()
        .with("LONGHAUL_CONFIG", world.path("settings.toml").display())
        .with("LONGHAUL_DATABASE_URL", &world.database.url)
        .with("LONGHAUL_TOKN", "x");

    let findings = [
        "LONGHAUL_TOKN means nothing",
        "runs PostgreSQL 1",
        "Set synchronous_commit = on",
        "✗ sandbox",
        "/nonexistent does not exist",
        "Set MY_KEY",
        "main is set up",
    ];
    assert_in_order(user.run(&["doctor"]).await.exit(1), &findings);
    assert!(world.provider.requests().is_empty());
}

#[tokio::test]
async fn the_doctor_sends_the_built_in_agent_one_prompt_if_asked() {
    let world = World::scripted(vec![Answer::text("ready")]).await;
    let user = User::new().with("LONGHAUL_CONFIG", world.path("settings.toml").display());

    let doctor = user.run(&["doctor", "--agent", "default"]).await;

    assert_in_order(doctor.exit(0), &["✓ agent", "default answered: ready"]);
    assert_eq!(world.provider.requests().len(), 1);
}

#[tokio::test]
async fn the_doctor_finds_a_channel_without_the_secret_that_a_daemon_needs_to_start() {
    let user = User::new();
    let settings = "[channels.chat]\nwebhook = 'https://chat.invalid/'\nsecret_env = 'CHAT_SECRET'\n";
    fs::write(user.path("chat.toml"), settings).unwrap();

    let examined = user.run(&["doctor", "--config", "chat.toml"]).await;

    assert_in_order(
        examined.exit(1),
        &["✗ channel", "channels.chat: the variable CHAT_SECRET", "1 fault to fix"],
    );
}
