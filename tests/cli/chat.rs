//! `longhaul chat` and `longhaul session`.

use super::user::{Job, User};
use crate::support::*;

#[tokio::test]
async fn a_chat_on_a_terminal_asks_for_an_approval_and_can_be_continued_and_exported() {
    let world =
        World::scripted(vec![shell("echo 42"), Answer::text("It is 42."), Answer::text("Still 42.")]).await;
    let daemon = world.configure("approval.mode = 'step'").daemon().await;
    let user = User::of(&daemon);

    let chat = Job::on_terminal(user.command(&["chat"]));
    chat.shows("you ›").await;
    chat.type_line("What is it?");
    chat.shows("Run this call?").await;
    chat.type_line("y");
    chat.shows("It is 42.").await;
    chat.shows_times("you ›", 2).await;
    chat.type_line("\x04");
    chat.end().await.exit(0);

    assert_eq!(user.run(&["chat", "--continue", "And now?"]).await.exit(0).trim(), "● Still 42.");
    assert_eq!(world.provider.requests()[2].user_texts, ["What is it?", "And now?"]);
    let session = user.run(&["session", "list", "--json"]).await.json()["items"][0].take();
    let exported = user.run(&["session", "export", id(&session)]).await;
    assert_eq!(exported.exit(0).lines().filter(|line| line.contains(r#""entry":{"reply""#)).count(), 3);
    user.run(&["session", "close", id(&session)]).await.exit(0);
    assert_eq!(user.run(&["chat", "-c", "More"]).await.error(), "you have no open session to continue");
}

#[tokio::test]
async fn an_open_session_behind_a_page_of_closed_ones_is_listed_and_continued() {
    let world = World::scripted(vec![Answer::text("Hello.")]).await;
    let daemon = world.daemon().await;
    let (api, user) = (&daemon.api, User::of(&daemon));
    assert_eq!(user.run(&["session", "list"]).await.exit(0), "No sessions.\n");
    let open = api.post("/v1/sessions", json!({})).await.ok();
    while api.get("/v1/sessions").await.ok()["next_cursor"].is_null() {
        let later = api.post("/v1/sessions", json!({})).await.ok();
        api.post(&format!("/v1/sessions/{}/close", id(&later)), json!({})).await.ok();
    }

    let first = user.run(&["session", "list"]).await;
    let (_, cursor) = first.exit(0).trim_end().split_once("For older ones, add --cursor ").unwrap();
    assert!(user.run(&["session", "list", "--cursor", cursor]).await.exit(0).contains(id(&open)));
    let chat = user.run(&["chat", "--continue", "Hi"]).await;
    assert_eq!(chat.exit(0).trim(), "● Hello.");
    assert!(chat.stderr.contains(id(&open)), "{chat:?}");
}
