//! What a command can and cannot reach, and what happens when the sandbox cannot be set up.

use std::{
    fs,
    net::TcpListener,
    os::unix::fs::{PermissionsExt, symlink},
    path::Path,
    sync::Arc,
};

use serde_json::json;

use crate::{
    domain::Effect,
    sandbox::{environment::Environment, fixture::*, *},
};

/// Gives the fixture's daemon these variables on top of the test's own.
fn set_variables(fixture: &mut Fixture, variables: &[(&str, &str)]) {
    let mut environment = Environment::of_this_process();
    environment.0.extend(variables.iter().map(|(name, value)| (name.to_string(), value.to_string())));
    fixture.sandboxes.environment = Arc::new(environment);
}

fn put_program(path: &Path, script: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    // A child writes it: a descriptor of ours, caught in another test's fork, would make it "busy".
    let write = r#"printf '#!/bin/sh\n%s\n' "$1" > "$0""#;
    assert!(
        std::process::Command::new("sh")
            .args(["-c", write])
            .arg(path)
            .arg(script)
            .status()
            .unwrap()
            .success()
    );
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).unwrap();
}

#[tokio::test]
async fn t4_a_command_gets_only_allowed_variables() {
    for mut fixture in Fixture::with_commands() {
        let secrets =
            ["OPENAI_API_KEY", "LONGHAUL_DATABASE_URL", "CARGO_REGISTRY_TOKEN"].map(|name| (name, "hush"));
        set_variables(
            &mut fixture,
            &[&secrets[..], &[("no_proxy", "mirror"), ("ASKED_FOR", "yes")]].concat(),
        );
        fixture.settings.env = vec!["ASKED_FOR".into()];
        let seen = fixture.run("env; cat /proc/$$/environ /proc/$PPID/environ ; true").await;
        assert!(seen.contains("no_proxy=mirror\n") && seen.contains("ASKED_FOR=yes\n"));
        assert!(!seen.contains("hush") && !seen.contains("CARGO_MANIFEST_DIR"));
    }
}

#[tokio::test]
async fn a_local_command_has_no_privilege_and_writes_only_to_its_own_folders() {
    let Some(fixture) = Fixture::confined() else { return };
    let script = "grep CapEff /proc/self/status; echo $PWD $$; touch ~/kept /tmp/gone
        for path in / /etc /etc/passwd /usr /usr/bin /proc/sys/kernel/core_pattern /tmp . ~; do
            [ -w $path ] && echo writes $path
        done
        find /etc /proc -path '/proc/*/*' -prune -o -type f ! -perm -o=r -readable -print; ls /etc/shadow 2>/dev/null; true";
    let expected = "CapEff:\t0000000000000000\n/workspace 2\nwrites /tmp\nwrites .\nwrites /cache\n";
    assert_eq!(fixture.run(script).await, expected);
    assert_eq!(fixture.run("ls ~/kept; test ! -e /tmp/gone").await, "/cache/kept\n");
}

#[tokio::test]
async fn hidden_paths_stay_hidden_below_a_mount_under_any_name() {
    let Some(mut fixture) = Fixture::confined() else { return };
    let elsewhere = tempfile::tempdir().unwrap();
    let (root, alias) = (fixture.root.path().to_owned(), elsewhere.path().join("alias"));
    for (name, content) in [("longhaul.toml", "hush"), ("data/token", "hush"), ("open", "open\n")] {
        fs::write(root.join(name), content).unwrap();
    }
    symlink(&root, &alias).unwrap();
    fixture.settings.mounts = vec![root.clone(), alias.clone(), root.join("data/token")];
    for mount in [root, alias] {
        let script =
            format!("cd {}; cat longhaul.toml data/token open 2>/dev/null; ls -A data", mount.display());
        assert_eq!(fixture.run(&script).await, "open\n");
    }
}

#[tokio::test]
async fn toolchains_in_the_home_work_and_the_rest_of_it_is_absent() {
    let Some(mut fixture) = Fixture::confined() else { return };
    let home = fixture.root.path().join("home");
    put_program(&home.join(".cargo/bin/one"), "echo one");
    put_program(&home.join("conda/bin/two"), r#"cat "${0%/*}/../conda-meta/history""#);
    put_program(&home.join("bin/three"), "echo three");
    for secret in [".cargo/credentials.toml", "conda/.condarc", ".netrc"] {
        fs::write(home.join(secret), "hush").unwrap();
    }
    fs::create_dir(home.join("conda/conda-meta")).unwrap();
    fs::write(home.join("conda/conda-meta/history"), "two\n").unwrap();
    let home = home.to_str().unwrap();
    let path =
        format!("{home}/.cargo/bin:{home}/conda/bin:{home}/bin:{home}:{}", std::env::var("PATH").unwrap());
    set_variables(&mut fixture, &[("HOME", home), ("PATH", &path)]);
    assert_eq!(
        fixture.run(&format!("one; two; three; grep -rs hush {home}; true")).await,
        "one\ntwo\nthree\n"
    );
}

#[tokio::test]
async fn git_commits_in_the_local_sandbox() {
    let script = "git init -q . && touch a && git add a && git commit -qm first && git status -s && git log --format=%an:%s";
    let Some(fixture) = Fixture::confined() else { return };
    assert_eq!(fixture.run(script).await, "longhaul:first\n");
}

#[tokio::test]
async fn without_network_a_command_cannot_reach_the_hosts_ports() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    let script = format!("(: >/dev/tcp/127.0.0.1/{port}) 2>/dev/null && echo reached || echo cut off");
    let Some(mut fixture) = Fixture::confined() else { return };
    assert_eq!(
        (&*fixture.run(&script).await, fixture.settings.shell_effect()),
        ("reached\n", Some(Effect::Outside))
    );
    fixture.settings.network = false;
    assert_eq!(
        (&*fixture.run(&script).await, fixture.settings.shell_effect()),
        ("cut off\n", Some(Effect::Confined))
    );
    fixture.settings.kind = SandboxKind::Host;
    assert!(matches!(fixture.sandboxes.probe(&fixture.settings).await, Err(SandboxError::Unavailable(_))));
}

#[tokio::test]
async fn a_bubblewrap_that_fails_is_unavailable_and_the_command_can_start_later() {
    let Some(mut fixture) = Fixture::confined() else { return };
    let (programs, real) =
        (fixture.root.path().join("programs"), Environment::of_this_process().program("bwrap"));
    put_program(
        &programs.join("bwrap"),
        &format!(r#"exec {} --ro-bind /no/such/folder /x "$@""#, real.unwrap().display()),
    );
    set_variables(&mut fixture, &[("PATH", programs.to_str().unwrap())]);
    let command = command("exit 1");
    let Err(SandboxError::Unavailable(why)) = fixture.sandbox().start(command.clone()).await else {
        panic!()
    };
    assert!(why.contains("/no/such/folder"), "{why}");
    assert_eq!(fixture.commands.state(command.id).await.unwrap(), CommandState::NeverStarted);

    set_variables(&mut fixture, &[]);
    assert_eq!(
        fixture.finish(command).await,
        CommandState::Ended { end: CommandEnd::Exited(1), output: "".into() }
    );
}

#[tokio::test]
async fn the_probe_passes_or_says_what_to_do() {
    for fixture in Fixture::with_commands() {
        fixture.sandboxes.probe(&fixture.settings).await.unwrap();
        assert_eq!(fs::read_dir(&fixture.commands.dir).unwrap().count(), 0);
    }
    let mut fixture = Fixture::new(SandboxKind::Local);
    set_variables(&mut fixture, &[("PATH", "/no/such/folder")]);
    let Err(SandboxError::Unavailable(why)) = fixture.sandboxes.probe(&fixture.settings).await else {
        panic!()
    };
    for needed in ["not on the PATH", "apt install bubblewrap", "kind = \"host\""] {
        assert!(why.contains(needed), "{why}");
    }
}

#[test]
fn bad_settings_are_refused_by_name() {
    for (settings, fault) in [
        (json!({"netwrok": false}), "unknown field `netwrok`"),
        (json!({"mounts": ["~/tools"]}), "~/tools is not an absolute path"),
        (json!({"image": ""}), "`image` must be a name"),
        (json!({"cpus": 0}), "`cpus` must be from"),
        (json!({"memory": 512}), "no unit is bytes"),
        (json!({"memory": "lots"}), "lots"),
        (json!({"processes": 0}), "at least 32"),
        (json!({"env": ["CI=1"]}), "write \"CI\""),
    ] {
        let error = serde_json::from_value::<SandboxSettings>(settings).unwrap_err().to_string();
        assert!(error.contains(fault), "{error}");
    }
}

#[tokio::test]
#[ignore = "needs cargo, python3 and their package registries"]
async fn cargo_and_pip_fetch_and_build_in_the_local_sandbox() {
    let Some(fixture) = Fixture::confined() else { return };
    fixture.put("Cargo.toml", "[package]\nname = 'trial'\nedition = '2021'\n[dependencies]\nitoa = '1'\n");
    fixture.put("src/lib.rs", "#[test] fn formats() { assert_eq!(itoa::Buffer::new().format(7), \"7\"); }");
    assert!(fixture.run("cargo test").await.contains("test formats ... ok"));
    let script = "python3 -m venv .venv && .venv/bin/pip -q install six && .venv/bin/python -c 'import six; print(six.PY3)'";
    assert!(fixture.run(script).await.ends_with("True\n"));
}
