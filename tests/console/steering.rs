//! Filing, finding, following and steering a task.

use super::*;

#[tokio::test]
async fn a_transcript_grows_while_it_is_open_keeps_what_is_typed_and_outlasts_a_restart() {
    let holds = WIDTHS.map(|_| Hold::new());
    let held = holds.clone();
    let world = World::new(FakeProvider::start(move |seen| match seen.turn {
        0 => Answer::text("First, a look.")
            .and_call("shell", json!({"command": "echo seen-$((6 * 7))"}))
            .held(&held[usize::from(seen.contains("1280 wide"))]),
        _ => Answer::call("harness_wait", json!({"signal": "go"})),
    }))
    .await;
    let mut daemon = world.daemon().await;
    let browser = Browser::signed_in(&daemon).await;

    for (width, hold) in WIDTHS.into_iter().zip(holds) {
        browser.resize(width).await;
        let task = daemon.api.file(json!({"goal": format!("Work, {width} wide")})).await;
        browser.open(&format!("/tasks/{}/transcript", id(&task))).await;
        browser.fill("[action$=guidance] textarea", "Half a thought").await;
        hold.release();

        browser.shows(".step", "First, a look.").await;
        browser.shows("#status", "Waiting").await;
        assert_eq!(browser.texts(".result").await.unwrap(), [""; 0], "calls are folded");
        browser.click(".step summary").await;
        browser.shows(".result", "seen-42").await;
        browser.assert_sound().await;

        daemon.kill();
        browser.shows("#connection", "Reconnecting").await;
        daemon = world.daemon_at(&daemon.url).await;
        daemon.api.tell(&task, "pause").await.ok();
        browser.shows("#commands", "Resume").await;
        until("it is connected", async || browser.texts("#connection").await.filter(Vec::is_empty)).await;
        assert_eq!(
            browser.run("return document.querySelector('[action$=guidance] textarea').value").await,
            "Half a thought"
        );
        browser.shows(".result", "seen-42").await;
    }
}

#[tokio::test]
async fn a_task_is_filed_found_by_keyboard_steered_forked_and_cancelled() {
    let world = World::new(FakeProvider::start(|seen| match seen.contains("Use the other key") {
        true => Answer::call("harness_wait", json!({"signal": "go"})),
        false => Answer::error(401, "The key is wrong"),
    }))
    .await;
    let daemon = world.daemon().await;
    let (api, browser) = (&daemon.api, Browser::signed_in(&daemon).await);
    browser.resize(1280).await;
    api.file(json!({"goal": "Something else", "start": false})).await;

    browser.keys("c").await;
    browser.fill("[name=goal]", "Prüfe die 請求書\nin full").await;
    browser.fill("[name=model]", "nobody:x").await;
    browser.press("File the task").await;
    browser.shows("[role=alert]", "nobody").await;
    browser.fill("[name=model]", "").await;
    browser.fill("[name=checks]", "true\n\ntest -d .").await;
    browser.press("File the task").await;
    browser.shows("#status", "Blocked").await;
    let task = api.items("/v1/tasks").await.remove(0);
    assert_eq!(
        (text(&task["goal"]), &task["contract"]["checks"][1]["run"]),
        ("Prüfe die 請求書\nin full", &json!("test -d ."))
    );

    browser.keys("gt").await;
    browser.shows("#tasks", "The key is wrong").await;
    browser.keys("/請求").await;
    until("one task is listed", async || (browser.texts("#tasks li").await?.len() == 1).then_some(())).await;
    browser.click("h1").await;
    browser.keys("j\n").await;
    browser.fill("[action$=guidance] textarea", "Use the other key").await;
    browser.press("Guide").await;
    browser.shows("#notice", "The agent hears it").await;
    browser.shows("#status", "Waiting").await;
    browser.shows("#timeline", "Waiting for the signal").await;
    assert!(!browser.texts("#timeline").await.unwrap()[0].contains("Waiting: "));
    browser.press("Pause").await;
    browser.press("Resume").await;
    browser.shows("#commands", "Pause").await;

    browser.press("Fork").await;
    browser.press("Create the fork").await;
    browser.shows("aside", "Forked from").await;
    browser.press("Cancel").await;
    browser.press("Cancel the task").await;
    browser.shows("#status", "Cancelled").await;
    let fork = api.items("/v1/tasks").await.remove(0);
    assert_eq!((&fork["forked_from"], text(&fork["status"])), (&task["id"], "CANCELLED"));
    assert_eq!(api.task(&task).await["status"], "WAITING");
    browser.assert_sound().await;
}
