//! The life of a command: starting, ending, stopping, and crashes on either side.

use std::{
    env, fs,
    io::Write,
    os::unix::process::{CommandExt, ExitStatusExt},
    path::PathBuf,
    process::{self, Stdio},
    time::Duration,
};

use futures::future::join_all;
use nix::{
    sys::signal::{Signal, kill, killpg},
    unistd::Pid,
};
use uuid::Uuid;

use crate::sandbox::{
    fixture::*,
    record::{Origin, Record},
    shim::Launch,
    *,
};

fn ended(end: CommandEnd, output: &str) -> CommandState {
    CommandState::Ended { end, output: output.to_owned() }
}

async fn shim_of(fixture: &Fixture, id: CommandId) -> Pid {
    Pid::from_raw(fixture.commands.read(id).await.unwrap().unwrap().0.session.unwrap())
}

/// What a starter would send a shim for the host sandbox.
fn request(fixture: &Fixture, script: &str) -> Vec<u8> {
    let launch = Launch {
        origin: Origin { workspace: fixture.place.files.clone(), ..Origin::default() },
        wrapper: Vec::new(),
        guest: None,
        shell: "/bin/sh".into(),
        script: script.to_owned(),
        variables: [("PATH".into(), "/usr/bin:/bin".into())].into(),
        timeout: PATIENCE,
    };
    serde_json::to_vec(&launch).unwrap()
}

fn feed(command: &mut process::Command, input: &[u8]) -> process::ExitStatus {
    let mut child = command.stdin(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input).unwrap();
    child.wait().unwrap()
}

#[tokio::test]
async fn a_command_reports_both_streams_and_how_it_ended() {
    for fixture in Fixture::with_commands() {
        for (script, code, output) in
            [("echo out; echo err >&2; exit 3", 3, "out\nerr\n"), ("kill -KILL $$", 137, ""), ("", 0, "")]
        {
            assert_eq!(fixture.finish(command(script)).await, ended(CommandEnd::Exited(code), output));
        }
    }
}

#[tokio::test]
async fn t1_what_a_command_leaves_running_is_killed_and_does_not_hold_it_up() {
    for fixture in Fixture::with_commands() {
        let script = format!("{TRACKED} sleep 300 & (setsid sleep 300 &); echo started");
        assert_eq!(fixture.run(&script).await, "started\n");
        assert!(!fixture.processes_remain());
    }
}

#[tokio::test]
async fn t1_nothing_waits_for_input_or_a_pager() {
    for fixture in Fixture::with_commands() {
        let script = "cat; read -r line || echo no input; (: </dev/tty) 2>/dev/null || echo no terminal; git var GIT_PAGER";
        assert_eq!(fixture.run(script).await, "no input\nno terminal\ncat\n");
    }
}

#[tokio::test]
async fn t2_endless_output_keeps_its_head_and_tail_in_bounded_space() {
    for fixture in Fixture::with_commands() {
        let whole: String = (1..=500_000).map(|number| format!("{number}\n")).collect();
        let (head, tail) = (&whole[..128 * 1024], &whole[whole.len() - 128 * 1024..]);
        let note = format!("[{} bytes of output; only the start and the end are kept]", whole.len());
        assert!(fixture.run("seq 500000").await == format!("{note}\n{head}\n[...]\n{tail}"));

        let endless = Command { timeout: Duration::from_millis(300), ..command("yes") };
        let stored = fixture.commands.dir.join(endless.id.to_string()).join("output");
        assert!(matches!(
            fixture.finish(endless).await,
            CommandState::Ended { end: CommandEnd::TimedOut, .. }
        ));
        assert!(fs::metadata(stored).unwrap().len() < 400_000);
    }
}

#[tokio::test]
async fn p1_nul_and_invalid_utf8_become_valid_text() {
    for fixture in Fixture::with_commands() {
        assert_eq!(fixture.run(r"printf 'a\0b\377c'").await, "a\u{FFFD}b\u{FFFD}c");
    }
}

#[tokio::test]
async fn t6_a_timeout_kills_even_a_command_that_ignores_term() {
    join_all(Fixture::with_commands().map(async |fixture| {
        let script = format!("{TRACKED} trap '' TERM; echo deaf; sleep 300 & sleep 300");
        let state = fixture.finish(Command { timeout: Duration::from_secs(1), ..command(&script) }).await;
        assert!(matches!(state, CommandState::Ended { end: CommandEnd::TimedOut, .. }), "{state:?}");
        assert!(!fixture.processes_remain());
    }))
    .await;
}

#[tokio::test]
async fn stop_lets_a_child_clean_up_and_returns_when_all_are_gone() {
    for fixture in Fixture::with_commands() {
        let child = "trap 'sleep 0.1; echo tidy; exit' TERM; sleep 300 & echo ready; wait";
        let id = fixture.start_until_ready(&format!("{TRACKED} sh -c \"{child}\"; echo went on")).await;
        fixture.sandbox().stop(id).await.unwrap();
        assert!(!fixture.processes_remain());
        assert_eq!(fixture.commands.state(id).await.unwrap(), ended(CommandEnd::Stopped, "ready\ntidy\n"));
    }
}

#[tokio::test]
async fn a_stop_before_the_start_prevents_it() {
    let (fixture, late) = (Fixture::usual(), command("touch ran"));
    assert_eq!(fixture.commands.wait(late.id, PATIENCE).await.unwrap(), CommandState::NeverStarted);
    fixture.commands.stop(late.id).await.unwrap();
    assert_eq!(fixture.finish(late).await, ended(CommandEnd::Stopped, ""));
    assert!(!fixture.file("ran").exists());
}

#[tokio::test(flavor = "multi_thread")]
async fn racing_starters_run_a_command_once_and_never_see_it_lost() {
    for fixture in Fixture::with_commands() {
        // Each starter in Docker costs a process of the engine's.
        for round in 1..=if fixture.settings.kind == SandboxKind::Docker { 2 } else { 5 } {
            let racing = command("echo ran >> log; echo done");
            let watch = async {
                loop {
                    match fixture.commands.state(racing.id).await.unwrap() {
                        CommandState::NeverStarted | CommandState::Running { .. } => {}
                        last => return last,
                    }
                }
            };
            let (states, watched) =
                tokio::join!(join_all((0..6).map(|_| fixture.finish(racing.clone()))), watch);
            assert_eq!([states, vec![watched]].concat(), vec![ended(CommandEnd::Exited(0), "done\n"); 7]);
            assert_eq!(fs::read_to_string(fixture.file("log")).unwrap(), "ran\n".repeat(round));
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stop_that_races_the_start_always_stops_it() {
    for fixture in Fixture::with_commands() {
        let (rounds, step) = if fixture.settings.kind == SandboxKind::Docker { (5, 50) } else { (15, 2) };
        for delay in 0..rounds {
            let racing = command("sleep 300");
            let stop = async {
                tokio::time::sleep(Duration::from_millis(step * delay)).await;
                fixture.commands.stop(racing.id).await.unwrap();
            };
            let (state, ()) = tokio::join!(fixture.finish(racing.clone()), stop);
            assert!(matches!(state, CommandState::Ended { end: CommandEnd::Stopped, .. }), "{state:?}");
        }
    }
}

#[tokio::test]
async fn a_starter_that_dies_halfway_starts_nothing() {
    let (fixture, retried) = (Fixture::new(SandboxKind::Host), command("echo second try"));
    let request = request(&fixture, "touch ran");
    let record = fixture.commands.dir.join(retried.id.to_string());
    assert!(
        !feed(process::Command::new(shim()).arg("__shim").arg(record), &request[..request.len() - 1])
            .success()
    );
    assert_eq!(fixture.finish(retried).await, ended(CommandEnd::Exited(0), "second try\n"));
    assert!(!fixture.file("ran").exists());
}

#[tokio::test]
async fn a_killed_shim_is_lost_and_leaves_no_process() {
    for fixture in Fixture::native() {
        let id = fixture.start_until_ready(&format!("{TRACKED} sleep 300 & echo ready; sleep 300")).await;
        let shim = shim_of(&fixture, id).await;
        let (state, ()) = tokio::join!(fixture.commands.wait(id, PATIENCE), async {
            kill(shim, Signal::SIGKILL).unwrap();
        });
        let lost = CommandState::Lost { output: "ready\n".into() };
        assert_eq!(state.unwrap(), lost);
        if fixture.settings.kind == SandboxKind::Host {
            fixture.commands.stop(id).await.unwrap();
        }
        until(async || !fixture.processes_remain()).await;
        assert_eq!(fixture.finish(Command { id, ..command("echo again") }).await, lost);
    }
}

#[tokio::test]
async fn a_command_survives_its_starters_process_group_and_a_successor_collects_it() {
    const ROLE: &str = "LONGHAUL_TEST_STARTER";
    if let Some(parent) = env::var_os(ROLE) {
        let fixture = Fixture::within(parent.as_ref(), usual_kind());
        fixture.start_until_ready("echo ready; until [ -e go ]; do sleep 0.01; done; exit 7").await;
        killpg(Pid::this(), Signal::SIGKILL).unwrap();
    }
    let parent = tempfile::tempdir().unwrap();
    let mut starter = process::Command::new(env::current_exe().unwrap());
    starter.arg("a_command_survives_its_starters").env(ROLE, parent.path()).process_group(0);
    // Waits for the pipes too, which the shim would keep open had it inherited them.
    assert_eq!(starter.output().unwrap().status.signal(), Some(9));

    let data = fs::read_dir(parent.path()).unwrap().next().unwrap().unwrap().path().join("data");
    let successor = Commands::new(data.join("commands"), shim());
    let [record] = successor.list().await.unwrap().try_into().unwrap();
    assert!(record.running);
    fs::write(record.workspace.join("go"), "").unwrap();
    assert_eq!(successor.wait(record.id, PATIENCE).await.unwrap(), ended(CommandEnd::Exited(7), "ready\n"));
}

#[tokio::test]
async fn a_shim_keeps_nothing_of_the_daemon_and_leaves_no_zombie() {
    let fixture = Fixture::new(SandboxKind::Host);
    fixture.put("daemons", "");
    let _inheritable = nix::unistd::dup(fs::File::open(fixture.file("daemons")).unwrap()).unwrap();
    let id = fixture.start_until_ready("echo ready; sleep 300").await;
    let shim = PathBuf::from(format!("/proc/{}", shim_of(&fixture, id).await));
    assert_eq!(fs::read(shim.join("environ")).unwrap(), b"");
    let mut open =
        fs::read_dir(shim.join("fd")).unwrap().map(|entry| fs::read_link(entry.unwrap().path()).unwrap());
    assert!(!open.any(|file| file.ends_with("daemons")));
    fixture.commands.stop(id).await.unwrap();
    until(async || !shim.exists()).await;
}

#[test]
fn a_full_disk_costs_output_and_not_the_result() {
    if confinement::is_skipped() {
        return;
    }
    let fixture = Fixture::new(SandboxKind::Host);
    let (disk, copy) = (fixture.file("disk"), fixture.file("copy"));
    let script = "echo before; cat /dev/zero > disk/filler 2>/dev/null; seq 100000; exit 5";
    let mut small_disk = process::Command::new("bwrap");
    small_disk.args(["--dev-bind", "/", "/", "--size", "65536", "--tmpfs"]).arg(&disk);
    small_disk.args(["sh", "-c", r#""$0" __shim "$1/id" && cp -r "$1/id" "$2""#]).args([
        &shim(),
        &disk,
        &copy,
    ]);
    assert!(feed(&mut small_disk, &request(&fixture, script)).success());
    let CommandState::Ended { end, output } = Record(copy).state().unwrap() else { panic!("no result") };
    assert_eq!(end, CommandEnd::Exited(5));
    assert!(output.ends_with("[later output could not be saved; the disk may be full]\n"), "{output}");
}

#[tokio::test]
async fn clean_up_lists_stops_and_forgets_by_workspace() {
    let mut fixture = Fixture::usual();
    let (first, first_place) =
        (fixture.start_until_ready("echo ready; sleep 300").await, fixture.place.clone());
    fixture.place =
        Place { files: fixture.root.path().join("data/files2"), owner: Uuid::new_v4(), ..fixture.place };
    fs::create_dir(&fixture.place.files).unwrap();
    let second = fixture.start_until_ready("echo ready; sleep 300").await;
    let commands = &fixture.commands;
    let listed = async || -> Vec<_> {
        commands
            .list()
            .await
            .unwrap()
            .iter()
            .map(|record| (record.id, record.owner, record.running))
            .collect()
    };

    assert!(matches!(fixture.sandbox().stop(first).await, Err(SandboxError::Invalid(_))));
    assert!(matches!(fixture.sandbox().wait(first, PATIENCE).await, Err(SandboxError::Invalid(_))));
    assert!(matches!(commands.forget(first).await, Err(SandboxError::Invalid(_))));
    commands.stop(first).await.unwrap();
    assert_eq!(listed().await, [(first, first_place.owner, false), (second, fixture.place.owner, true)]);
    commands.stop(second).await.unwrap();
    commands.forget(first).await.unwrap();
    assert_eq!(listed().await, [(second, fixture.place.owner, false)]);
}
