//! What is particular to containers: limits, privileges, reuse, and an engine or an image that fails.

use std::{fs, net::TcpListener, os::unix::net::UnixListener, time::Duration};

use bytesize::ByteSize;

use crate::{
    domain::Effect,
    sandbox::{
        fixture::{engine::*, *},
        *,
    },
};

async fn only_container(fixture: &Fixture) -> Container {
    let mut listed = fixture.sandboxes.containers.list().await.unwrap();
    listed.retain(|container| container.owner == fixture.place.owner);
    <[_; 1]>::try_from(listed).unwrap().into_iter().next().unwrap()
}

async fn why_unavailable(fixture: &Fixture) -> String {
    let refused = command("true");
    let Err(SandboxError::Unavailable(why)) = fixture.sandbox().start(refused.clone()).await else {
        panic!()
    };
    assert_eq!(fixture.commands.state(refused.id).await.unwrap(), CommandState::NeverStarted);
    why
}

#[tokio::test]
async fn a_command_has_no_privilege_and_reaches_neither_its_shim_nor_the_records() {
    let Some(fixture) = Fixture::docker() else { return };
    let script = r#"grep -E '^(Cap(Prm|Eff|Amb)|NoNewPrivs)' /proc/self/status
        id -u | grep -x 0; id -G | grep -w 0
        for path in / /etc /usr/bin /.longhaul/kit /tmp . ~; do [ -w $path ] && echo writes $path; done
        { ls /.longhaul/private/commands /proc/$PPID/fd; kill -0 $PPID && echo signals; } 2>/dev/null
        echo $PWD $FROM_THE_IMAGE > /dev/stderr"#;
    let none = "0000000000000000";
    let expected = format!(
        "CapPrm:\t{none}\nCapEff:\t{none}\nCapAmb:\t{none}\nNoNewPrivs:\t1\nwrites /tmp\nwrites .\nwrites /cache\n/workspace yes\n"
    );
    assert_eq!(fixture.run(script).await, expected);
}

#[tokio::test]
async fn tools_and_commands_change_each_others_files_also_after_a_change_of_kind() {
    let Some(mut fixture) = Fixture::docker() else { return };
    fixture.sandbox().write("a/b", b"tool\n".into()).await.unwrap();
    let script =
        "echo docker >> a/b; git init -q . && git add a && git commit -qm first && git log --format=%an";
    assert_eq!(fixture.run(script).await, "longhaul\n");
    fixture.settings.kind = SandboxKind::Local;
    fixture.run("echo local >> a/b").await;
    assert_eq!(fixture.sandbox().read("a/b").await.unwrap(), b"tool\ndocker\nlocal\n");
}

#[tokio::test]
async fn the_limits_hold_and_cost_the_command_but_not_its_result() {
    let Some(mut fixture) = Fixture::docker() else { return };
    (fixture.settings.cpus, fixture.settings.memory, fixture.settings.processes) =
        (0.5, ByteSize::mib(64), 40);

    let quota = fixture
        .run("cd /sys/fs/cgroup; cat cpu.max 2>/dev/null || echo $(cat cpu/cpu.cfs_{quota,period}_us)");
    assert_eq!(quota.await, "50000 100000\n");
    let hungry = fixture.finish(command("head -c 200M /dev/zero | tail > /dev/null")).await;
    assert!(matches!(hungry, CommandState::Ended { end: CommandEnd::Exited(137), .. }), "{hungry:?}");
    let many = fixture.finish(command("sh -c 'for n in $(seq 60); do sleep 300 & done'")).await;
    assert!(
        matches!(&many, CommandState::Ended { output, .. } if output.contains("Cannot fork")),
        "{many:?}"
    );
    assert_eq!(fixture.run("echo again").await, "again\n");
}

#[tokio::test]
async fn without_network_a_container_has_only_its_loopback() {
    let Some(mut fixture) = Fixture::docker() else { return };
    let script = "tail -n +2 /proc/net/route | cut -f1 | uniq";
    assert_eq!(
        (&*fixture.run(script).await, fixture.settings.shell_effect()),
        ("eth0\n", Some(Effect::Outside))
    );
    fixture.settings.network = false;
    assert_eq!((&*fixture.run(script).await, fixture.settings.shell_effect()), ("", Some(Effect::Confined)));
}

#[tokio::test]
async fn t6_a_timeout_ends_the_commands_processes_in_the_container_and_no_others() {
    let Some(fixture) = Fixture::docker() else { return };
    let neighbour = fixture.start_until_ready("echo ready; exec sleep 301").await;
    let script = "trap '' TERM; (env -i setsid sleep 302 &); echo deaf; sleep 303";

    let state = fixture.finish(Command { timeout: Duration::from_secs(1), ..command(script) }).await;

    assert_eq!(state, CommandState::Ended { end: CommandEnd::TimedOut, output: "deaf\n".into() });
    let inside = docker(&["top", &only_container(&fixture).await.name]);
    assert_eq!(["301", "302", "303"].map(|n| inside.contains(&format!("sleep {n}"))), [true, false, false]);
    fixture.commands.stop(neighbour).await.unwrap();
}

#[tokio::test]
async fn t7_a_removed_container_loses_its_command_and_none_of_its_files() {
    let Some(fixture) = Fixture::docker() else { return };
    let id = fixture
        .start_until_ready(&format!("{TRACKED} echo kept | tee file > ~/file; echo ready; sleep 300"))
        .await;

    docker(&["rm", "--force", &only_container(&fixture).await.name]);

    assert_eq!(
        fixture.commands.wait(id, PATIENCE).await.unwrap(),
        CommandState::Lost { output: "ready\n".into() }
    );
    assert!(!fixture.processes_remain());
    assert_eq!(fixture.run("cat file ~/file").await, "kept\nkept\n");
}

#[tokio::test]
async fn a_killed_shim_is_lost_and_its_processes_go_while_the_container_stays() {
    let Some(fixture) = Fixture::docker() else { return };
    let id = fixture
        .start_until_ready(&format!("{TRACKED} echo $PPID > /tmp/shim; sleep 300 & echo ready; sleep 300"))
        .await;

    docker(&[
        "exec",
        "--user",
        "0",
        &only_container(&fixture).await.name,
        "sh",
        "-c",
        "kill -9 $(cat /tmp/shim)",
    ]);

    assert_eq!(
        fixture.commands.wait(id, PATIENCE).await.unwrap(),
        CommandState::Lost { output: "ready\n".into() }
    );
    until(async || !fixture.processes_remain()).await;
    assert!(only_container(&fixture).await.running);
}

#[tokio::test]
async fn a_container_is_stopped_or_removed_only_when_nothing_runs_in_it() {
    let Some(fixture) = Fixture::docker() else { return };
    let containers = &fixture.sandboxes.containers;
    let id = fixture.start_until_ready("echo kept > /tmp/note; echo ready; sleep 300").await;
    let container = only_container(&fixture).await;
    let resists = async || {
        containers.stop(&container).await.unwrap();
        containers.remove(&container).await.unwrap();
        only_container(&fixture).await == container
    };

    assert!(resists().await);
    fixture.commands.stop(id).await.unwrap();
    let program =
        fixture.sandbox().connect(Program { words: vec!["cat".into()], ..Default::default() }).await;
    assert!(resists().await);
    drop(program.unwrap());

    until(async || {
        containers.stop(&container).await.unwrap();
        !only_container(&fixture).await.running
    })
    .await;
    assert_eq!(fixture.run("cat /tmp/note; ls /.longhaul/private 2>/dev/null; true").await, "kept\n");
    until(async || {
        containers.remove(&container).await.unwrap();
        containers_of(&container.host.to_string(), "{{.Names}}").is_empty()
    })
    .await;
    containers.tidy(&[]).await.unwrap();
    assert_eq!(fs::read_dir(fixture.file("../docker/holds")).unwrap().count(), 0);
}

#[tokio::test]
async fn an_image_needs_neither_bash_nor_a_c_library() {
    let Some(mut fixture) = Fixture::docker() else { return };
    fixture.settings.image = stand_in("busybox").unwrap();
    assert_eq!(fixture.run("ls /lib /bin/bash 2>/dev/null; echo $0").await, "/bin/sh\n");
}

#[tokio::test]
async fn a_mount_is_read_only_and_may_not_show_the_data_folder() {
    let Some(mut fixture) = Fixture::docker() else { return };
    let tools = fixture.root.path().join("tools");
    fs::create_dir(&tools).unwrap();
    fixture.settings.mounts = vec![tools.clone()];
    let script = format!("touch {}/new 2>&1 | grep -o Read-only", tools.display());
    assert_eq!(fixture.run(&script).await, "Read-only\n");

    for (mount, fault) in [("", "would show"), ("data/commands", "would show"), ("absent", "does not exist")]
    {
        fixture.settings.mounts = vec![fixture.root.path().join(mount)];
        assert!(why_unavailable(&fixture).await.contains(fault), "{mount}");
    }
}

#[tokio::test]
async fn an_engine_that_cannot_be_used_is_named_with_the_cause() {
    let mut fixture = Fixture::new(SandboxKind::Docker);
    let (absent, closed) = (fixture.root.path().join("absent.sock"), fixture.root.path().join("closed.sock"));
    drop(UnixListener::bind(&closed).unwrap());
    let port = TcpListener::bind("127.0.0.1:0").unwrap();
    for (address, cause) in [
        (format!("unix://{}", absent.display()), "not found"),
        (format!("unix://{}", closed.display()), "cannot reach"),
        (format!("tcp://{}", port.local_addr().unwrap()), "needs a unix:// socket"),
    ] {
        fixture.sandboxes.containers.address = Some(address.clone());
        let why = why_unavailable(&fixture).await;
        assert!(why.contains(&address) && why.contains(cause), "{why}");
    }
}
