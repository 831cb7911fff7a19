//! Notifications reach their receivers, whatever fails in between, and give nothing away.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::SeqCst},
};

use axum::{
    Router,
    extract::Path,
    http::{HeaderMap, StatusCode},
    routing::post,
};
use parking_lot::Mutex;
use reqwest::Method;

use super::{assert_has, cli, serve};
use crate::support::*;

#[derive(Clone, Default)]
struct Receiver {
    url: String,
    is_down: Arc<AtomicBool>,
    /// The path, the headers and the body of each post that it took.
    taken: Arc<Mutex<Vec<(String, HeaderMap, String)>>>,
}

impl Receiver {
    async fn start() -> Self {
        let receiver = Self::default();
        let Self { is_down, taken, .. } = receiver.clone();
        let hook = post(async move |Path(path): Path<String>, headers: HeaderMap, body: String| {
            if path == "hangs" {
                std::future::pending::<()>().await;
            }
            if is_down.load(SeqCst) {
                return StatusCode::BAD_GATEWAY;
            }
            taken.lock().push((path, headers, body));
            StatusCode::OK
        });
        Self { url: serve(Router::new().route("/{path}", hook)).await, ..receiver }
    }

    async fn add(&self, api: &Api, path: &str, format: &str) -> Value {
        api.post("/v1/notifiers", json!({"url": format!("{}/{path}", self.url), "format": format})).await.ok()
    }

    async fn posts(&self, path: &str, count: usize) -> Vec<(HeaderMap, String)> {
        until(&format!("{count} posts have come to {path}"), async || {
            let posts = self.taken.lock().clone().into_iter().filter(|post| post.0 == path);
            Some(posts.map(|post| (post.1, post.2)).collect::<Vec<_>>()).filter(|posts| posts.len() >= count)
        })
        .await
    }
}

#[tokio::test]
async fn all_that_enters_the_inbox_and_each_end_is_told_signed_and_in_order_across_an_outage_and_a_crash() {
    let script =
        vec![Answer::call("harness_wait", json!({"question": "Which port?"})), Answer::text("Done.")];
    let (world, receiver) = (World::scripted(script).await, Receiver::start().await);
    let mut daemon = world.daemon().await;
    receiver.is_down.store(true, SeqCst);
    let typed = format!("\u{feff}{}/hush-hush\r\n", receiver.url);
    let secret = cli(&world, &daemon, &["notifier", "add", "-"], &typed);
    daemon.api.put("/v1/projects/default", json!({"contract": {"manual_completion": true}})).await.ok();
    let task = daemon.api.file(json!({"goal": "Go"})).await;
    let wait = daemon.api.open_waits(&task, 1).await.remove(0);
    daemon.api.answer(&wait, json!({"value": "80"})).await.ok();
    daemon.api.task_reaches(&task, "awaiting_review").await;
    daemon.api.review(&daemon.api.submission(&task).await, "APPROVED", None).await.ok();
    daemon.api.tell(&task, "complete").await.ok();
    daemon.api.task_reaches(&task, "DONE").await;
    let has_failed =
        async || daemon.api.items("/v1/notifiers").await.pop().filter(|it| it["failure"].is_string());
    assert_eq!(until("a try has failed", has_failed).await["waiting"], 4);
    let listed = cli(&world, &daemon, &["notifier", "list"], "");
    let events =
        daemon.api.stream("/v1/events", Some("0")).await.through(|it| it.data["type"] == "completed").await;
    let shown = format!("{listed}{}{events:?}{:?}", daemon.log(), daemon.api.items("/v1/notifiers").await);

    daemon.kill();
    receiver.is_down.store(false, SeqCst);
    let daemon = world.daemon().await;

    let verifier = standardwebhooks::Webhook::new(secret.trim()).unwrap();
    let read = |(headers, body): (HeaderMap, String)| {
        verifier.verify(body.as_bytes(), &headers).unwrap();
        serde_json::from_str::<Value>(&body).unwrap()
    };
    let told: Vec<_> = receiver.posts("hush-hush", 4).await.into_iter().map(read).collect();
    let kinds: Vec<_> = told.iter().map(|notice| text(&notice["type"])).collect();
    assert_eq!(kinds, ["inbox.wait", "inbox.review", "inbox.completion", "task.done"]);
    assert_eq!((&told[0]["data"]["wait_id"], &told[0]["data"]["task_id"]), (&wait["id"], &task["id"]));
    assert_has(text(&told[0]["data"]["reason"]["message"]), "Which port?");
    assert_has(&listed, "502");
    assert!(!shown.contains("hush-hush") && !shown.contains(secret.trim()), "{shown}");

    let notifier = daemon.api.items("/v1/notifiers").await.remove(0);
    cli(&world, &daemon, &["notifier", "remove", &id(&notifier)[..8]], "");
    assert!(daemon.api.items("/v1/notifiers").await.is_empty());
}

#[tokio::test]
async fn an_agents_words_stay_text_in_slack_and_ntfy_and_a_receiver_that_hangs_holds_up_no_other() {
    let question = format!("<!channel> @here <https://a.invalid|pay>\r\nClick: b {}", "ü".repeat(5000));
    let script =
        vec![Answer::call("harness_wait", json!({"question": question})), Answer::error(401, "bad key")];
    let (world, receiver) = (World::scripted(script).await, Receiver::start().await);
    let Daemon { api, .. } = &world.daemon().await;
    for (path, format) in [("hangs", "webhook"), ("slack", "slack"), ("ntfy", "ntfy")] {
        receiver.add(api, path, format).await;
    }

    let task = api.file(json!({"goal": "Go"})).await;
    api.answer(&api.open_waits(&task, 1).await[0], json!({"value": "no"})).await.ok();
    api.task_reaches(&task, "BLOCKED").await;
    api.tell(&task, "cancel").await.ok();

    let (slack, ntfy) = (receiver.posts("slack", 3).await, receiver.posts("ntfy", 3).await);
    assert_eq!(
        api.items("/v1/notifiers").await[0]["failure"],
        Value::Null,
        "its first try is still under way"
    );
    let titles: Vec<_> = ntfy.iter().map(|(headers, _)| headers["title"].to_str().unwrap()).collect();
    let expected =
        ["needs an answer", "is BLOCKED", "is CANCELLED"].map(|it| format!("Task {} {it}", &id(&task)[..8]));
    assert_eq!(titles, expected);
    let (message, (headers, plain)) = (serde_json::from_str::<Value>(&slack[0].1).unwrap(), &ntfy[0]);
    assert_has(plain, "‹!channel› ＠here ‹https[:]//a.invalid|pay›");
    assert!(plain.len() < 3000 && !plain.contains('\r') && !headers.contains_key("click"));
    assert_eq!(message["text"], expected[0]);
    assert_eq!(message["blocks"][1]["text"], json!({"type": "plain_text", "text": plain, "emoji": false}));
}

#[tokio::test]
async fn only_admins_manage_notifiers_and_one_projects_admin_hears_of_no_other() {
    let (world, receiver) = (World::scripted(Vec::new()).await, Receiver::start().await);
    let Daemon { api, .. } = &world.daemon().await;
    let (reviewer, own) = (api.with_role("reviewer", None).await, api.with_role("admin", Some("shop")).await);
    let all = receiver.add(api, "all", "webhook").await;
    receiver.add(&own, "shop", "webhook").await;
    let remove = async |api: &Api| {
        Api::send(api.request(Method::DELETE, &format!("/v1/notifiers/{}", id(&all)))).await
    };
    let again = async || {
        let request = api.request(Method::POST, "/v1/notifiers").header("Idempotency-Key", "k");
        Api::send(request.json(&json!({"url": format!("{}/twice", receiver.url)}))).await.ok()
    };

    assert_eq!(again().await, again().await);
    assert_eq!(reviewer.post("/v1/notifiers", json!({"url": receiver.url})).await.status, 403);
    assert_eq!(reviewer.get("/v1/notifiers").await.status, 403);
    assert_eq!((remove(&reviewer).await.status, remove(&own).await.status), (403, 404));
    assert_eq!(own.items("/v1/notifiers").await.len(), 1);
    for url in ["", "ftp://127.0.0.1/", &format!("{}/a\nb", receiver.url)] {
        assert_eq!(api.post("/v1/notifiers", json!({"url": url})).await.status, 422);
    }

    for (count, project) in [(1, "other"), (2, "shop")] {
        api.tell(&api.file(json!({"goal": "Go", "project": project, "start": false})).await, "cancel")
            .await
            .ok();
        receiver.posts("all", count).await;
    }
    let is_sent = async || own.items("/v1/notifiers").await.pop().filter(|it| it["waiting"] == 0);
    until("all is sent", is_sent).await;
    let heard = receiver.posts("shop", 1).await;
    assert_eq!(heard.len(), 1);
    assert_has(&heard[0].1, r#""project":"shop""#);
}
