//! The checker finds each kind of broken promise, and the fence is what prevents stale writes.

use fastrand::Rng;

use super::{Observations, Verdict, begin_audit, observe};
use crate::{
    chaos::{
        agent,
        client::{Acknowledged, Client},
        outside::Outside,
        rig::{Action, Node, QUICK_TAKEOVER, Rig, Stage},
    },
    support::{Daemon, FakeProvider, Hold, Value, json, until},
};

/// Every lease on an execution gets the same token, so none is ever old.
const NO_FENCE: &str = "
    create function keep_fence() returns trigger language plpgsql as $$ begin new.fence := 1; return new; end $$;
    create trigger keep_fence before update on executions for each row execute function keep_fence()";

/// A task whose first reply was on its way to the database when its worker was cut off, and which
/// arrived there while a successor was asking for that turn.
struct LateWrite {
    task: Value,
    successors_reply: Hold,
    daemons: [Daemon; 2],
    _nodes: [Node; 2],
    client: Client,
    rig: Rig,
}

impl LateWrite {
    async fn stage(change_to_the_database: &'static str) -> Self {
        let (outside, successors_reply) = (Outside::start().await, Hold::new());
        let (port, hold) = (outside.port, successors_reply.clone());
        let provider = FakeProvider::start(move |request| match request.index {
            1 => agent::answer(request, port).held(&hold),
            _ => agent::answer(request, port),
        });
        let rig = Rig::new(provider, agent::FILES, &format!("{QUICK_TAKEOVER}{}", agent::AGENTS)).await;
        let (client, nodes) = (Client::new(rig.repo.json(), outside), [rig.node("a"), rig.node("b")]);
        let first = rig.start(&nodes[0]).await;
        begin_audit(&rig).await;
        sqlx::raw_sql(change_to_the_database).execute(&mut rig.postgres.connect().await).await.unwrap();
        let write = nodes[0].link.trap(&agent::signature(0, 0), Action::Delay);
        client.add(&first);
        let task = client.file(0).await;
        write.reaches(Stage::Sprung).await;

        nodes[0].link.partition();
        let second = rig.start(&nodes[1]).await;
        rig.provider.wait_for_request(2).await;
        nodes[0].link.heal();
        write.reaches(Stage::Answered).await;
        Self { task, successors_reply, daemons: [first, second], _nodes: nodes, client, rig }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_partitioned_worker_is_taken_over_and_its_late_write_is_refused() {
    let LateWrite { task, successors_reply, daemons: [first, second], client, rig, .. } =
        &LateWrite::stage("").await;

    assert_eq!(rig.sender(&rig.provider.requests()[1]), second.pid().as_raw());
    assert_eq!(second.api.transcript(task).await.len(), 1, "it holds the goal alone");
    rig.present(2, 0.0).await;
    successors_reply.release();
    let task = first.api.approve_and_finish(task).await;

    assert_eq!(first.api.transcript(&task).await[1]["text"], agent::signature(0, 1));
    assert_eq!(Verdict::on(&observe(rig, client).await), Verdict::default());
}

#[tokio::test(flavor = "multi_thread")]
async fn without_the_fence_the_late_write_lands_and_the_checker_reports_it() {
    let LateWrite { task, daemons: [_, second], client, rig, .. } = &LateWrite::stage(NO_FENCE).await;

    let verdict = Verdict::on(&observe(rig, client).await);

    assert_eq!(second.api.transcript(task).await[1]["text"], agent::signature(0, 0));
    for what in ["append", "journal entry"] {
        assert!(verdict.stale_writes.iter().any(|write| write.starts_with(what)), "{verdict:#?}");
    }
}

/// One task with approvals, guidance and a review, and no fault.
async fn calm_run() -> Observations {
    let outside = Outside::start().await;
    let port = outside.port;
    let provider = FakeProvider::start(move |request| agent::answer(request, port));
    let rig = Rig::new(provider, agent::FILES, agent::AGENTS).await;
    let (client, node) = (Client::new(rig.repo.json(), outside), rig.node("a"));
    let daemon = rig.start(&node).await;
    client.add(&daemon);
    begin_audit(&rig).await;
    let task = client.file(2).await;
    daemon.api.guide(&task, "note-first").await.ok();
    client.record.lock().acknowledged.push((2, Acknowledged::Guidance { note: "note-first".into() }));
    let has_events = async || (!client.record.lock().events.is_empty()).then_some(());
    let working = async {
        tokio::join!(
            client.see_through(2, task.clone(), Rng::with_seed(1)),
            daemon.api.task_reaches(&task, "DONE")
        );
        until("an event was shown", has_events).await;
    };
    tokio::select! {
        () = working => {}
        () = client.follow_events() => {}
    }
    observe(&rig, &client).await
}

#[tokio::test(flavor = "multi_thread")]
async fn the_checker_finds_each_fault_in_doctored_observations() {
    let honest = calm_run().await;
    // Which of the four counts are not 0, and whether there are other faults.
    let found = |doctor: fn(&mut Observations)| {
        let mut seen = honest.clone();
        doctor(&mut seen);
        let verdict = Verdict::on(&seen);
        let counts = verdict.counts().into_iter().chain([verdict.other_faults.len()]);
        let names = ["lost", "step", "effect", "stale", "other"].into_iter().zip(counts);
        names.filter(|(_, count)| *count > 0).map(|(name, _)| name).collect::<Vec<_>>().join(" ")
    };

    assert_eq!(Verdict::on(&honest), Verdict::default());
    assert_eq!(found(|seen| seen.tasks.clear()), "lost");
    assert_eq!(found(|seen| seen.tasks[0].waits[0]["answer"] = Value::Null), "lost");
    assert_eq!(found(|seen| seen.tasks[0].submissions.clear()), "lost");
    assert_eq!(found(|seen| seen.tasks[0].transcript.retain(|entry| entry["type"] != "snapshot")), "lost");
    assert_eq!(found(|seen| seen.record.acknowledged.push((2, Acknowledged::Cancel))), "lost");
    assert_eq!(found(|seen| seen.events[0]["type"] = json!("guidance_given")), "lost");
    assert_eq!(found(|seen| seen.requests[1].replies[0] = agent::signature(0, 99)), "lost");
    assert_eq!(found(|seen| seen.requests.push(seen.requests[1].clone())), "step");
    assert_eq!(found(|seen| seen.effects.push(seen.effects[0].clone())), "step effect");
    assert_eq!(found(|seen| seen.effects.clear()), "other");
    assert_eq!(found(|seen| seen.record.events.push(seen.record.events[0].clone())), "other");
    assert_eq!(found(|seen| drop(seen.tasks[0].files.as_mut().unwrap().remove(agent::LOG))), "other");
}
