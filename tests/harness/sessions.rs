//! Chat over HTTP.

use eventsource_stream::Eventsource;
use futures::StreamExt;
use reqwest::Method;

use super::*;

/// The names and data of a message's events.
async fn streamed(api: &Api, path: &str, body: Value, key: &str, last_id: &str) -> Vec<Frame> {
    let request = api
        .request(Method::POST, path)
        .header("Idempotency-Key", key)
        .header("Last-Event-ID", last_id)
        .json(&body);
    let events = request.send().await.unwrap().error_for_status().unwrap().bytes_stream().eventsource();
    events
        .map(Result::unwrap)
        .map(|event| Frame {
            id: event.id,
            name: event.event,
            data: serde_json::from_str(&event.data).unwrap(),
        })
        .collect()
        .await
}

fn names(frames: &[Frame]) -> Vec<&str> {
    frames.iter().map(|frame| &*frame.name).filter(|name| *name != "delta").collect()
}

#[tokio::test]
async fn a_message_is_answered_whole_or_streamed_and_a_stream_goes_on_after_an_approval() {
    let world = World::scripted(vec![
        Answer::text("Hello."),
        Answer::call("list_files", json!({})),
        Answer::text("Nothing there."),
    ])
    .await;
    let Daemon { api, .. } = &world.daemon().await;
    let session = open_session(api, json!({"options": {"approval": {"mode": "step"}}})).await;
    let (path, body) =
        (format!("/v1/sessions/{}/messages", id(&session)), json!({"text": "Look", "stream": true}));

    let whole = send(api, &session, "Hi").await.ok();
    let paused = streamed(api, &path, body.clone(), "look", "").await;
    let end = paused.last().unwrap();
    api.answer(&end.data["waits"][0], json!({"approved": true})).await.ok();
    let rest = streamed(api, &path, body, "look", &end.id).await;

    assert_eq!((text(&whole["status"]), text(&whole["output"])), ("DONE", "Hello."));
    assert_eq!(names(&paused), ["input", "reply", "wait_opened", "end"]);
    assert_eq!(names(&rest), ["wait_answered", "call_ended", "reply", "end"]);
    assert_eq!(rest.last().unwrap().data["output"], "Nothing there.");
    assert_eq!(world.provider.requests()[2].user_texts, ["Hi", "Look"]);
}

#[tokio::test]
async fn a_disconnect_cancels_nothing_and_the_next_message_answers_a_question() {
    let hold = Hold::new();
    let world = World::scripted(vec![
        Answer::call("harness_wait", json!({"question": "Which?"})).held(&hold),
        Answer::text("Red it is."),
    ])
    .await;
    let Daemon { api, .. } = &world.daemon().await;
    let session = open_session(api, json!({})).await;

    tokio::select! {
        reply = send(api, &session, "Paint it") => panic!("{reply:?}"),
        _ = world.provider.wait_for_request(1) => hold.release(),
    }
    let question = until("it asks", async || api.items("/v1/inbox").await.pop()).await;
    let answered = send(api, &session, "Red").await.ok();

    assert_eq!(
        (text(&question["message"]), text(&answered["output"])),
        ("The agent asks: Which?", "Red it is.")
    );
    assert_eq!(world.provider.requests()[1].results, ["A person answered: Red"]);
}

#[tokio::test]
async fn a_session_narrows_its_agent_and_cannot_widen_it() {
    let world = World::scripted(vec![shell("true").and_call("list_files", json!({}))]).await;
    let settings = "approval = { mode = 'risk', tools = ['list_files'] }\n[agents.fixed]\nmodel = 'main'\nfeatures.session_prompt = false";
    let Daemon { api, .. } = &world.configure(settings).daemon().await;
    let options = json!({"system_prompt": "You sell hats.", "tools": ["list_files", "made_up"], "approval": {"mode": "auto"}, "context": {"org": "Hats Ltd"}});

    let turn = send(api, &open_session(api, json!({"options": options})).await, "Hi").await.ok();

    let seen = world.provider.wait_for_request(1).await;
    assert_eq!(
        seen.system,
        "You sell hats.\n\nThe application that you work in says this about the present session: {\"org\":\"Hats Ltd\"}"
    );
    assert_eq!(
        (&seen.tools[..], text(&turn["waits"][0]["request"]["tool"])),
        (&["list_files".to_owned()][..], "list_files")
    );
    for (body, field) in [
        (json!({"agent": "fixed", "options": {"system_prompt": "Mine"}}), "options.system_prompt"),
        (json!({"options": {"approval": {"commands": ["a && b"]}}}), "options.approval"),
        (json!({"options": {"tool": []}}), "options.tool"),
    ] {
        assert_eq!(api.post("/v1/sessions", body).await.body["field"], field);
    }
}

#[tokio::test]
async fn a_session_is_its_users_alone_and_once_closed_can_only_be_read_and_exported() {
    let world = World::scripted(vec![Answer::text("Hello."), Answer::text("Again.")]).await;
    let Daemon { api: admin, .. } = &world.daemon().await;
    let own = admin.with_role("submitter", None).await;
    let other = admin.with_token(text(
        &admin.post("/v1/tokens", json!({"name": "other", "role": "submitter"})).await.ok()["token"],
    ));
    let session = open_session(&own, json!({})).await;
    let path = format!("/v1/sessions/{}", id(&session));
    let turn = send(&own, &session, "Hi").await.ok();

    let mut refused =
        vec![send(&other, &session, "Hi").await, other.post(&format!("{path}/close"), json!({})).await];
    for route in [
        path.clone(),
        format!("{path}/transcript"),
        format!("{path}/events"),
        format!("{path}/export"),
        format!("/v1/executions/{}", id(&turn)),
    ] {
        refused.push(other.get(&route).await);
    }
    assert!(refused.iter().all(|reply| reply.status == 403), "{refused:#?}");
    assert_eq!(
        (own.items("/v1/sessions").await, other.items("/v1/sessions").await),
        (vec![session.clone()], vec![])
    );

    own.post(&format!("{path}/close"), json!({})).await.ok();
    assert_eq!(
        send(&own, &session, "More").await.body["detail"],
        "The session is closed, so it cannot take a message."
    );
    std::fs::write(world.path("export.jsonl"), text(&own.get(&format!("{path}/export")).await.ok())).unwrap();
    let mut agent = super::embedded::agent(&world.provider)
        .session(longhaul::Session::open(world.path("export.jsonl")).unwrap())
        .build()
        .unwrap();
    assert_eq!(agent.call("More").await.unwrap(), longhaul::Turn::Done("Again.".to_owned()));
}

#[tokio::test]
async fn m8_a_long_retry_after_goes_to_the_fallback_with_a_notice_and_cache_reads_are_reported() {
    let limited = Answer::error(429, "slow down").header("retry-after", "3600");
    let captured = include_bytes!("../fixtures/streams/openai_after_tool_result.sse");
    let world = World::new(FakeProvider::in_order(vec![limited, Answer::raw(&captured[..])])).await;
    let spare = format!(
        "fallback = ['spare']\n[models.spare]\nprovider = 'openai'\nmodel = 'spare'\nbase_url = '{}'",
        world.provider.base_url()
    );
    let Daemon { api, .. } = &world.configure(&spare).daemon().await;

    let turn = send(api, &open_session(api, json!({})).await, "Hi").await.ok();

    assert_eq!(
        entries(api, &turn, "notice").await[0]["text"],
        "main failed (HTTP 429: slow down); falling back to spare."
    );
    assert_eq!(turn["usage"]["cached_tokens"], 264);
}

#[tokio::test]
async fn another_user_can_neither_see_nor_answer_nor_cancel_a_chats_question() {
    let world = World::scripted(vec![Answer::call("harness_wait", json!({"question": "Which?"}))]).await;
    let Daemon { api, .. } = &world.daemon().await;
    let (turn, other) = (
        send(api, &open_session(api, json!({})).await, "Go").await.ok(),
        api.with_role("submitter", None).await,
    );

    let answered = other.answer(&turn["waits"][0], json!({"value": "This"})).await;
    let cancelled = other.post(&format!("/v1/executions/{}/cancel", id(&turn)), json!({})).await;

    assert_eq!((answered.status, cancelled.status), (404, 403));
    assert_eq!((other.items("/v1/waits").await, other.items("/v1/inbox").await), (vec![], vec![]));
}

#[tokio::test]
async fn the_subtasks_of_a_session_stay_under_its_options() {
    let manage = |arguments| Answer::call("harness_task_manage", arguments);
    let world = World::new(FakeProvider::start(move |seen| match &*seen.user_texts[0] {
        "Go" => turn(
            seen,
            &[
                manage(json!({"action": "create", "goal": "Whole"})),
                manage(json!({"action": "create", "goal": "Part"})),
            ],
        ),
        _ => shell("true"),
    }))
    .await;
    let Daemon { api, .. } = &world.daemon().await;
    let session =
        open_session(api, json!({"options": {"approval": {"mode": "risk", "tools": ["shell"]}}})).await;

    api.say("Go", Some(&json!({"session_id": session["id"]}))).await;

    let item = until("the subtask asks", async || api.items("/v1/inbox").await.pop()).await;
    assert_eq!((text(&item["title"]), text(&item["kind"])), ("Part", "APPROVAL"));
}
