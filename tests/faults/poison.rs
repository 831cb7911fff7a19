//! Work that kills the workers that take it up.

use super::{outside::mark, scene::*};
use crate::support::*;

const POISON: &str = "Kill the worker";

/// The daemon is killed whenever the model sees the poison's goal.
#[tokio::test]
async fn p8_a_task_that_kills_every_worker_is_parked_and_one_that_shared_its_crashes_finishes() {
    let (cure, patience) = (Hold::new(), Hold::new());
    let answers = [submit("Done.").held(&patience), submit("Done.").held(&cure)];
    let provider = FakeProvider::start(move |request| answers[usize::from(request.contains(POISON))].clone());
    let scene = Scene::new(provider).await;
    let (mut daemon, innocent) = scene.begin().await;
    let poison = daemon.api.file(json!({"goal": POISON, "review": false})).await;
    let is_running = async |api: &Api, task| execution(api, task).await["status"] == "RUNNING";

    for crash in 1..=3 {
        scene.world.provider.wait_for_request(2 * crash).await;
        daemon.kill();
        daemon = scene.daemon("a").await;
    }
    // Each now runs alone, in either order: the poison twice, and the innocent task once.
    for nth in 7..=9 {
        if scene.world.provider.wait_for_request(nth).await.contains(POISON) {
            assert!(!is_running(&daemon.api, &innocent).await);
            daemon.kill();
            daemon = scene.daemon("a").await;
        } else {
            assert!(!is_running(&daemon.api, &poison).await);
            patience.release();
        }
    }

    daemon.api.task_reaches(&innocent, "DONE").await;
    assert_eq!(daemon.api.task_reaches(&poison, "repeated_crashes").await["status"], "BLOCKED");
    assert_eq!(scene.turns().len(), 9);
    cure.release();
    daemon.api.tell(&poison, "retry").await.ok();
    daemon.api.task_reaches(&poison, "DONE").await;
}

#[tokio::test]
async fn p8_a_task_that_gets_a_step_further_between_crashes_is_never_parked() {
    let never = Hold::new();
    let mut answers: Vec<_> = (0..6).flat_map(|_| [growing_edit(), submit("Done.").held(&never)]).collect();
    answers.push(submit("Done."));
    let scene = Scene::new(FakeProvider::in_order(answers)).await;
    let (mut daemon, task) = scene.begin().await;

    for crash in 1..=6 {
        scene.world.provider.wait_for_request(2 * crash).await;
        daemon.kill();
        daemon = scene.daemon("a").await;
    }

    assert_eq!(scene.delivered_notes(&daemon, &task).await, format!("start\n{}", "edited\n".repeat(6)));
}

#[tokio::test]
async fn p8_checks_that_get_further_between_crashes_are_never_parked() {
    let names = ["one", "two", "three", "four", "five", "six"];
    let scene = Scene::scripted(vec![growing_edit(), submit("Done.")]).await;
    let go = |name| scene.outside.dir.join(name);
    let check = |name| format!("{}; until test -e $OUTSIDE/{name}; do sleep 0.02; done", mark(name));
    let checks = names.map(|name| json!({"name": name, "run": check(name)}));
    let (mut daemon, task) = scene.begin_under(json!({"checks": checks})).await;

    for (done, name) in names.into_iter().enumerate() {
        until("the next check runs", async || {
            assert_ne!(daemon.api.task(&task).await["status"], "BLOCKED", "parked before {name}");
            (scene.outside.marks().len() > done).then_some(())
        })
        .await;
        daemon.kill();
        std::fs::write(go(name), "").unwrap();
        daemon = scene.daemon("a").await;
    }

    daemon.api.task_reaches(&task, "DONE").await;
    assert_eq!(scene.outside.marks(), names);
}
