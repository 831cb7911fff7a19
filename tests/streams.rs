//! Server-sent events.

use crate::support::*;

fn is_done(frame: &Frame) -> bool {
    frame.name == "task_changed" && frame.data["status"] == "DONE"
}

#[tokio::test]
async fn p5_a_stream_that_reconnects_after_every_event_has_no_gap_and_no_repeat() {
    let world = World::scripted(vec![write("a", "1"), submit("Done.")]).await;
    let (repo, daemon) = (world.repo(&[]), world.daemon().await);
    let task = json!({"goal": "Go", "repo": repo.json(), "review": false, "checks": [{"name": "test", "run": "true"}]});
    let task = daemon.api.file(task).await;
    let path = format!("/v1/tasks/{}/events", id(&task));

    let mut pieced: Vec<Frame> = Vec::new();
    while !pieced.last().is_some_and(is_done) {
        let last = pieced.last().map(|frame| frame.id.clone());
        pieced.push(daemon.api.stream(&path, last.as_deref()).await.next().await.unwrap());
    }

    assert_eq!(pieced, daemon.api.stream(&path, None).await.through(is_done).await);
    let story: Vec<_> = pieced
        .iter()
        .map(|frame| format!("{} {}", frame.name, frame.data["status"].as_str().unwrap_or("-")))
        .collect();
    insta::assert_snapshot!(story.join("\n"), @r"
    task_created -
    execution_created -
    task_changed ACTIVE
    slice_ended -
    execution_ended DONE
    submitted -
    task_changed IN_REVIEW
    gate_changed RUNNING
    gate_changed PASSED
    task_changed IN_REVIEW
    delivered -
    task_changed DONE
    ");
    let session = format!("/v1/sessions/{}/events", text(&task["session_id"]));
    let rest = daemon.api.stream(&session, Some("2")).await.through(|frame| frame.id == "6").await;
    assert_eq!(
        rest.into_iter().map(|frame| frame.data).collect::<Vec<_>>(),
        daemon.api.transcript(&task).await[2..]
    );
}

#[tokio::test]
async fn a_replys_text_streams_before_it_is_stored_also_through_another_daemon() {
    let hold = Hold::new();
    let chunk = "data: {\"choices\":[{\"index\":0,\"delta\":{\"content\":\"on and \"}}]}\n\n";
    let world = World::scripted(vec![Answer::raw(chunk).then_forever(chunk).held(&hold)]).await;
    let worker = world.daemon().await;
    let mut serve = world.serve("host-b");
    serve.args(["--role", "api"]);
    let door = Daemon::start(serve, world.dir()).await;
    let execution = door.api.say("Talk", None).await;
    let path = format!("/v1/sessions/{}/events", text(&execution["session_id"]));
    let streams = [worker.api.stream(&path, None).await, door.api.stream(&path, None).await];

    hold.release();

    for mut stream in streams {
        let frames = stream.through(|frame| frame.name == "delta").await;
        assert_eq!((frames.len(), &frames[1].data["after"]), (2, &json!(1)));
        assert!(text(&frames[1].data["text"]).starts_with("on and "));
    }
}
