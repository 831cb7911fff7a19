//! `demo`.

use std::{fs, os::unix::fs::PermissionsExt, path::Path};

use nix::sys::signal::Signal;

use super::*;

/// Whether the folder of the demo that printed `output` is gone, and every process that was using it.
fn has_left_nothing(output: &str) -> bool {
    let repo = output.split_whitespace().find(|word| word.contains("longhaul-demo.")).unwrap();
    let folder = Path::new(repo).parent().unwrap();
    let names_it = |process: fs::DirEntry| {
        let line = fs::read(process.path().join("cmdline")).unwrap_or_default();
        String::from_utf8_lossy(&line).contains(folder.to_str().unwrap())
    };
    !folder.exists() && !fs::read_dir("/proc").unwrap().flatten().any(names_it)
}

#[tokio::test]
async fn with_no_terminal_the_demo_goes_the_whole_way_whatever_the_users_settings() {
    let user = User::new()
        .with("LONGHAUL_CONFIG", "/nonexistent")
        .with("LONGHAUL_URL", "not a url")
        .with("LONGHAUL_DATABASE_URL", "not a url")
        .with("LONGHAUL_ADMIN_TOKEN", "short")
        .with("LONGHAUL__NO_SUCH_SETTING", 1);
    fs::write(user.path(".gitconfig"), "[commit]\ngpgsign = true\n").unwrap();

    let demo = user.run(&["demo"]).await;

    let story = [
        "scripted:demo (a script",
        "All tests pass.",
        "FAIL  2000: expected yes, got no",
        "repair round 1 of 3",
        "PASSED",
        "year % 400",
        "the demo approves",
        "DONE",
        "(longhaul/fix-the-leap-year-rule-",
    ];
    assert_in_order(demo.exit(0), &story);
    assert!(demo.stderr.is_empty() || !confinement::works(), "{}", demo.stderr);
    assert!(has_left_nothing(&demo.stdout) && !user.path("data").exists());
}

#[tokio::test]
async fn without_bubblewrap_the_demo_says_so_and_asks_and_kill_9_leaves_nothing() {
    let user = User::new();
    fs::write(user.path("bwrap"), "#!/bin/sh\necho 'no user namespaces' >&2\nexit 1\n").unwrap();
    fs::set_permissions(user.path("bwrap"), fs::Permissions::from_mode(0o755)).unwrap();
    let mut command = user.command(&["demo"]);
    command.env("PATH", format!("{}:{}", user.path("").display(), std::env::var("PATH").unwrap()));
    let demo = Job::on_terminal(command);

    let shown = demo.shows("Accept this change?").await;
    assert_in_order(&shown, &["`host` sandbox", "no user namespaces", "PASSED"]);
    assert!(!has_left_nothing(&shown));
    demo.signal(Signal::SIGKILL);

    until("the demo has left nothing", async || has_left_nothing(&shown).then_some(())).await;
}
