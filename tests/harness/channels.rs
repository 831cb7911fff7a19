//! Messages from chat systems.

use std::sync::Arc;

use axum::{
    Router,
    http::{HeaderMap, StatusCode},
    routing::post,
};
use parking_lot::Mutex;

use super::*;

const SECRET: &str = "whsec_c2VjcmV0IG9mIHRoZSB0ZXN0cyBhbG9uZQ==";

/// Answers with its system prompt and all that it was told.
fn echoing() -> FakeProvider {
    FakeProvider::start(|seen| {
        Answer::text(format!(
            "{} heard {}",
            seen.system.split_whitespace().next().unwrap(),
            seen.user_texts.join(",")
        ))
    })
}

async fn write_in(api: &Api, channel: &str, sender: &str, conversation: &str, text: &str) -> Reply {
    api.post(
        &format!("/v1/channels/{channel}/messages"),
        json!({"sender": sender, "conversation": conversation, "text": text}),
    )
    .await
}

#[tokio::test]
async fn the_most_specific_binding_picks_the_agent_and_each_sender_or_thread_has_its_session() {
    let world = World::new(echoing()).await;
    let agents = ["room", "boss", "both"]
        .map(|name| format!("[agents.{name}]\nmodel = 'main'\nsystem_prompt = '{name}'\n"))
        .concat();
    let channels = "
        [channels.chat]
        actor = 'submitter'
        bindings = [{ conversation = 'ops', agent = 'room' }, { sender = 'b', agent = 'boss' }, { sender = 'b', conversation = 'war', agent = 'both' }]
        [channels.threads]
        session = 'conversation'";
    let Daemon { api: admin, .. } =
        &world.configure(&format!("system_prompt = 'usual'\n{agents}{channels}")).daemon().await;
    let bridge = admin.with_role("submitter", None).await;

    let mut answers = Vec::new();
    for (number, (sender, conversation)) in
        [("a", "dm"), ("a", "ops"), ("b", "ops"), ("b", "war"), ("c", "dm"), ("a", "dm")]
            .into_iter()
            .enumerate()
    {
        answers.push(
            write_in(&bridge, "chat", sender, conversation, &number.to_string()).await.ok()["output"].take(),
        );
    }
    write_in(admin, "threads", "a", "t", "x").await.ok();
    answers.push(write_in(admin, "threads", "b", "t", "y").await.ok()["output"].take());

    assert_eq!(
        answers,
        [
            "usual heard 0",
            "room heard 1",
            "boss heard 2",
            "both heard 3",
            "usual heard 4",
            "usual heard 0,5",
            "usual heard a writes:\nx,b writes:\ny"
        ]
    );
    assert_eq!(write_in(&bridge, "threads", "a", "t", "z").await.status, 403);
    assert_eq!(write_in(admin, "other", "a", "t", "z").await.status, 404);
}

#[tokio::test]
async fn replies_reach_the_webhook_signed_and_in_order_after_it_has_failed() {
    let received = Arc::new(Mutex::new(Vec::new()));
    let kept = received.clone();
    let hook = post(async move |headers: HeaderMap, body: String| {
        standardwebhooks::Webhook::new(SECRET).unwrap().verify(body.as_bytes(), &headers).unwrap();
        let mut kept = kept.lock();
        kept.push((headers["webhook-id"].clone(), serde_json::from_str::<Value>(&body).unwrap()));
        if kept.len() == 1 { StatusCode::BAD_GATEWAY } else { StatusCode::OK }
    });
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let settings = format!(
        "system_prompt = 'usual'\n[channels.chat]\nwebhook = 'http://{}/'\nsecret_env = 'HOOK_SECRET'",
        listener.local_addr().unwrap()
    );
    tokio::spawn(axum::serve(listener, Router::new().route("/", hook)).into_future());
    let world = World::new(echoing()).await;
    let mut serve = world.configure(&settings).serve("host-a");
    serve.env("HOOK_SECRET", SECRET);
    let daemon = Daemon::start(serve, world.dir()).await;

    for message in ["1", "2"] {
        assert_eq!(write_in(&daemon.api, "chat", "a", "dm", message).await.status, 202);
    }
    let posts =
        until("all have come", async || Some(received.lock().clone()).filter(|posts| posts.len() == 3)).await;

    let texts: Vec<_> = posts.iter().map(|(_, body)| text(&body["data"]["text"])).collect();
    assert_eq!(texts, ["usual heard 1", "usual heard 1", "usual heard 1,2"]);
    assert!(posts[0].0 == posts[1].0 && posts[1].0 != posts[2].0);
    assert_eq!(
        (text(&posts[2].1["type"]), text(&posts[2].1["data"]["conversation"])),
        ("channel.reply", "dm")
    );
}
