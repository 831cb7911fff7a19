//! Starting a daemon: its settings, its database and its roles.

use std::fs;

use futures::future::join_all;

use crate::support::*;

/// What a daemon that must not start says.
fn refusal(mut serve: std::process::Command) -> String {
    let output = serve.output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    String::from_utf8(output.stderr).unwrap()
}

#[tokio::test]
async fn daemons_that_start_together_migrate_once_and_share_the_work() {
    let world = World::scripted(vec![Answer::text("Done.")]).await;

    let daemons = join_all(["a", "a", "b", "c"].map(|host| world.daemon_on(host))).await;

    for daemon in &daemons {
        let execution = daemon.api.say("Hi", None).await;
        daemons[0].api.execution_reaches(&execution, "DONE").await;
    }
    assert_eq!(world.provider.requests().len(), 4);
}

#[tokio::test]
async fn a_mistake_in_the_settings_is_named() {
    let world = World::scripted(Vec::new()).await;
    let mistakes = [
        ("aproval = { mode = 'step' }", &["`aproval`", "agents.default"][..]),
        ("approval = { mode = 'sometimes' }", &["sometimes", "agents.default.approval.mode"]),
        ("slice = { steps = 0 }", &["agents.default.slice.steps"]),
        ("fallback = ['spare']", &["agents.default", "[models.spare]"]),
        ("[worker.liveness]\ntimeout = 'soon'", &["worker.liveness.timeout"]),
        ("[modles.x]\nmodel = 'x'", &["`modles`"]),
        ("[models.x]\nprovider = 'scripted'\nmodel = 'x'\nscript = 'gone.toml'", &["models.x", "gone.toml"]),
        ("system_prompt = 'unclosed", &["settings.toml", "line 11"]),
    ];
    for (settings, named) in mistakes {
        let said = refusal(world.configure(settings).serve("host"));
        assert!(named.iter().all(|name| said.contains(name)), "{settings}: {said}");
    }
    let mut serve = world.configure("").serve("host");
    serve.env("LONGHAUL__WORKER__CONCURENCY", "2");
    assert!(refusal(serve).contains("`concurency`"));
    let mut serve = world.serve("host");
    serve.args(["--database-url", "mysql://me:hunter2@localhost/db"]);
    assert_eq!(
        refusal(serve),
        "error: the database URL must have the form postgres://USER:PASSWORD@HOST:PORT/DATABASE\n"
    );
}

#[tokio::test]
async fn the_environment_overrides_a_file_saved_with_a_bom_and_crlf() {
    let world = World::scripted(vec![Answer::call("list_files", json!({})), Answer::text("Done.")]).await;
    let path = world
        .configure("system_prompt = 'Réponds en français.'\nslice = { steps = 9 }\nskills.enabled = false")
        .path("settings.toml");
    fs::write(&path, format!("\u{feff}{}", fs::read_to_string(&path).unwrap().replace('\n', "\r\n")))
        .unwrap();
    let mut serve = world.serve("a folder with spaces");
    serve.env("LONGHAUL__AGENTS__DEFAULT__SLICE__STEPS", "1").env("LONGHAUL_DATABASE", "typo");
    let daemon = Daemon::start(serve, world.dir()).await;

    let done = daemon.api.execution_reaches(&daemon.api.say("Hi", None).await, "DONE").await;

    assert_eq!((&done["slices"], &*world.provider.requests()[0].system), (&json!(2), "Réponds en français."));
    assert!(daemon.log().contains("LONGHAUL_DATABASE is not a setting"));
}

#[tokio::test]
async fn the_example_settings_load_with_every_line_in_force() {
    let world = World::scripted(Vec::new()).await;
    // A setting is commented out with `#` alone, and prose with `# `.
    let lines = include_str!("../config/longhaul.toml").lines();
    let settings: Vec<_> = lines
        .map(|line| line.strip_prefix('#').filter(|rest| !rest.starts_with(' ')).unwrap_or(line))
        .collect();
    let settings = settings.iter().filter(|line| !line.starts_with("direct_url"));
    fs::write(world.path("settings.toml"), settings.copied().collect::<Vec<_>>().join("\n")).unwrap();

    let daemon = world.daemon().await;

    assert_eq!(daemon.api.get("/readyz").await.status, 200);
}

#[tokio::test]
async fn an_api_daemon_does_no_work_and_a_worker_serves_no_api() {
    let world = World::scripted(vec![Answer::text("Done.")]).await;
    let start = |role| {
        let mut serve = world.serve(role);
        serve.args(["--role", role]);
        Daemon::start(serve, world.dir())
    };
    let door = start("api").await;
    let execution = door.api.say("Hi", None).await;

    let worker = start("worker").await;

    door.api.execution_reaches(&execution, "DONE").await;
    let frames = door.api.stream("/v1/events", None).await.through(|frame| frame.name == "slice_ended").await;
    assert!(text(&frames.last().unwrap().data["worker"]).ends_with(&format!(":{}", worker.pid())));
    assert_eq!(
        [worker.api.get("/readyz").await.status, worker.api.get("/v1/tasks").await.status],
        [200, 404]
    );
}

#[tokio::test]
async fn with_no_url_and_no_token_it_makes_its_own_and_keeps_them_across_a_restart() {
    let world = World::scripted(Vec::new()).await;
    let start = || {
        let mut serve = world.serve("data");
        serve.env_remove("LONGHAUL_DATABASE_URL").env_remove("LONGHAUL_ADMIN_TOKEN");
        Daemon::start(serve, world.dir())
    };
    let mut daemon = start().await;
    let token = fs::read_to_string(world.path("data/admin-token")).unwrap();
    let task = daemon.api.with_token(token.trim()).file(json!({"goal": "Keep me", "start": false})).await;

    daemon.signal(nix::sys::signal::SIGTERM);
    assert!(daemon.exited().await.success());

    assert_eq!(start().await.api.with_token(token.trim()).task(&task).await, task);
}
