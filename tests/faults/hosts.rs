//! Where work runs, and how its files follow it.

use std::collections::BTreeSet;

use super::{outside::mark, scene::*};
use crate::support::*;

#[tokio::test]
async fn an_execution_and_its_repair_round_stay_on_the_host_that_has_the_workspace() {
    let mut script = vec![growing_edit(); 6];
    script.extend([submit("Done."), write("fixed", ""), submit("Done.")]);
    let scene = Scene::scripted(script).await.agent("slice.steps = 1").worker("host_preference", "10m");
    let scene = scene.worker("poll", "10ms");
    let (first, _second) = (scene.daemon("a").await, scene.daemon("b").await);
    scene.has_workers(2).await;

    let task = first.api.file(scene.checked_task("test -e fixed")).await;

    let events = events_through(&first.api, &task, "/type", "delivered").await;
    let slices: Vec<_> = events.into_iter().filter(|event| event["type"] == "slice_ended").collect();
    assert_eq!((slices.len(), BTreeSet::from_iter(each(&slices, "worker")).len()), (9, 1), "{slices:#?}");
}

#[tokio::test]
async fn a_host_with_an_empty_disk_gets_the_journals_files_and_setup_rebuilds_the_rest() {
    let hold = Hold::new();
    let change = "rm notes.txt; mkdir bin; echo true > bin/run; chmod +x bin/run; ln -s bin/run link; \
                  printf '\\0\\377' > 'odd name'; echo scratch > build/scratch";
    let look = "find . -name .git -prune -o -type l -printf '%p -> %l\\n' -o -type f -executable -printf '%p*\\n' \
                -o -type f -print | LC_ALL=C sort; od -An -tx1 'odd name'";
    let scene = Scene::scripted(vec![shell(change), shell(look).held(&hold), submit("Done.")]).await;
    let setup = format!("{}; mkdir -p build; touch build/tool", mark("setup"));
    let (mut daemon, task) = scene.begin_under(json!({"setup": setup})).await;
    scene.world.provider.wait_for_request(2).await;

    daemon.kill();
    hold.release();
    scene.daemon("b").await.api.task_reaches(&task, "DONE").await;

    let files = "./.gitignore\n./bin/run*\n./build/tool\n./link -> bin/run\n./odd name\n";
    assert_eq!(scene.results()[1], format!("{files} 00 ff\n[exit code 0]"));
    assert_eq!(scene.outside.marks(), ["setup", "setup"]);
}

#[tokio::test]
async fn work_that_comes_back_to_a_host_does_not_use_the_old_files_there() {
    let never = Hold::new();
    let provider = FakeProvider::in_order(vec![
        write("gone.txt", "from the first host\n"),
        submit("Done.").held(&never),
        shell("rm gone.txt; echo second >> notes.txt"),
        submit("Done.").held(&never),
        shell("ls; echo first >> notes.txt"),
        submit("Done."),
    ]);
    let scene = Scene::new(provider).await;
    let (mut daemon, task) = scene.begin().await;

    for (request, next_host) in [(2, "b"), (4, "a")] {
        scene.world.provider.wait_for_request(request).await;
        daemon.kill();
        daemon = scene.daemon(next_host).await;
    }

    assert_eq!(scene.delivered_notes(&daemon, &task).await, "start\nsecond\nfirst\n");
    assert_eq!(scene.results()[2], "notes.txt\n[exit code 0]");
}
