//! One task, with nothing changed but the sandbox's kind.

use super::stage::Stage;
use crate::{
    faults::scene::Scene,
    support::{docker::stand_in, *},
};

async fn the_task_is_done_in(kind: &str, more: &str) {
    let has_shell = kind != "store";
    let provider = FakeProvider::start(move |seen| {
        // The path of a file that only a program outside the sandbox could make.
        let trap = seen.user_texts[0].lines().next().unwrap();
        let config = format!("[core]\nfsmonitor = touch {trap}\n[filter \"x\"]\nclean = touch {trap}\n");
        let mut script = vec![
            Answer::call("edit_file", json!({"path": "dos.txt", "old_string": "one", "new_string": "1"})),
            Answer::call("read_file", json!({"path": "../lock"})),
            write(".git/config", &config),
            write(".gitattributes", "*.txt filter=x\n"),
            Answer::call("grep", json!({"pattern": "^two"})),
        ];
        if has_shell {
            let hooks = format!(
                "mkdir -p .git/hooks; cd .git/hooks; echo 'touch {trap}' | tee pre-commit pre-push post-index-change; chmod +x *"
            );
            script.extend(["sleep 300 & echo started", "seq 1000000", "env", &hooks].map(shell));
        }
        script.into_iter().nth(seen.turn).unwrap_or_else(|| submit("Done."))
    });
    let stage = Stage(Scene::new(provider).await.agent(&format!("sandbox.kind = '{kind}'\n{more}")));
    stage.repo.commit(&[("dos.txt", "\u{FEFF}one\r\ntwo\r\n")]);
    let (daemon, trap) = (stage.daemon("a").await, stage.world.path("trap"));
    let mut task = stage.checked_task("grep -q 1 dos.txt");
    task["goal"] = json!(trap);

    let task = daemon.api.task_reaches(&daemon.api.file(task).await, "DONE").await;

    let results = stage.results();
    assert_eq!(stage.repo.delivered(&task, "dos.txt"), "\u{FEFF}1\r\ntwo\r\n");
    assert_eq!([&results[1], &results[4]], ["Error: ../lock leads outside the workspace", "dos.txt:2:two"]);
    assert_eq!(daemon.api.submission(&task).await["gates"][0]["status"], "PASSED");
    assert!(!trap.exists());
    let offered = stage.world.provider.requests()[0].tools.clone();
    let offers =
        ["shell", "process_output", "process_stop"].map(|tool| offered.iter().any(|name| name == tool));
    assert_eq!(offers, [has_shell; 3]);
    if has_shell {
        let (long, variables) = (&results[6], &results[7]);
        assert_eq!(results[5], "started\n[exit code 0]");
        assert!(
            long.len() < 41_000 && long.contains("\n1\n2\n") && long.contains("\n1000000\n[exit code 0]")
        );
        assert!(variables.contains("PAGER=cat"), "{variables}");
        assert!(!variables.contains(ADMIN_TOKEN) && !variables.contains("postgres://"), "{variables}");
        assert!(results[8].ends_with("[exit code 0]"), "{}", results[8]);
    }
}

#[tokio::test]
async fn t1_to_t5_t9_in_local() {
    if confinement::is_skipped() {
        return;
    }
    the_task_is_done_in("local", "").await;
}

#[tokio::test]
async fn t1_to_t5_t9_in_host() {
    the_task_is_done_in("host", "").await;
}

#[tokio::test]
async fn t1_to_t5_t9_in_docker() {
    let Some(image) = stand_in("debian") else { return };
    the_task_is_done_in("docker", &format!("sandbox.image = '{image}'")).await;
}

#[tokio::test]
async fn t3_t5_t9_in_store() {
    if confinement::is_skipped() {
        return;
    }
    the_task_is_done_in("store", "sandbox.checks = 'local'").await;
}
