//! The morning's work: approvals, questions and reviews.

use super::*;

#[tokio::test]
async fn an_approval_arrives_in_the_open_inbox_shows_its_command_and_is_answered_there() {
    let command = "printf '%s\\n' \"a  b\" > out.txt\ncat out.txt";
    let question = Answer::call("harness_wait", json!({"question": "Which *branch*?"}));
    let world =
        World::scripted(vec![shell("rm -r ."), shell(command), question, Answer::text("Done.")]).await;
    let daemon = world.configure(ASK_FOR_SHELL).daemon().await;
    let browser = Browser::signed_in(&daemon).await;

    for width in WIDTHS {
        browser.resize(width).await;
        browser.shows(".empty", "Nothing needs you").await;
        let task = daemon.api.file(json!({"goal": "Tidy up", "review": false})).await;

        browser.shows(".card .command", "rm -r .").await;
        browser.shows("#inbox-count", "1").await;
        browser.fill(".card [name=comment]", "Not all of it.").await;
        browser.press("Deny").await;
        browser.shows(".card .command", command).await;
        browser.assert_sound().await;
        browser.press("Approve").await;
        browser.shows(".card em", "branch").await;
        browser.fill(".card [name=text]", "The second.").await;
        browser.press("Answer").await;

        daemon.api.task_reaches(&task, "DONE").await;
        let results = world.provider.requests().pop().unwrap().results.clone();
        let heard = ["Their comment: Not all of it.", "a  b", "The second."];
        assert!(heard.iter().zip(&results).all(|(heard, result)| result.contains(heard)), "{results:#?}");
    }
}

#[tokio::test]
async fn a_comment_on_a_line_reaches_the_agent_and_the_repair_is_approved() {
    let world = World::scripted(vec![
        write("price.txt", "net = 10\ntax = 3\n")
            .and_call("write_file", json!({"path": "tests/price.sh", "content": "true\n"})),
        Answer::call(
            "harness_submission_request",
            json!({"summary": "Added tax.", "known_gaps": ["One rate only."]}),
        ),
        write("price.txt", "net = 10\ntax = 2\n"),
        submit("Corrected the rate."),
    ])
    .await;
    let (repo, daemon) = (world.repo(&[("price.txt", "net = 10\n")]), world.daemon().await);
    let (api, browser) = (&daemon.api, Browser::signed_in(&daemon).await);

    for width in WIDTHS {
        browser.resize(width).await;
        let checks = json!([{"name": "has tax", "run": "grep tax price.txt"}]);
        let task = api.file(json!({"goal": "Add tax", "repo": repo.json(), "checks": checks})).await;
        browser.open("/").await;
        browser.press("Review").await;
        browser.shows("#claims", "One rate only.").await;
        browser.shows("#observed", "has tax").await;
        browser.shows("#flagged", "tests/price.sh").await;

        browser.press("Request changes").await;
        browser.shows("[role=alert]", "say what should change").await;
        browser.click("#file-0 [data-side=new][data-line='2']").await;
        browser.keys("The rate is 20%.").await;
        browser.press("Request changes").await;
        browser.shows("#notice", "Add or discard this comment first.").await;
        browser.press("Add the comment").await;
        browser.shows(".comment", "Not sent yet").await;
        browser.assert_sound().await;
        browser.fill("#verdict [name=comment]", "Typed before a detour.").await;
        let review = browser.path().await;
        browser.open("/tasks").await;
        browser.open(&review).await;
        browser.press("Request changes").await;

        browser.press("Open the latest submission").await;
        browser.shows("#claims", "Corrected the rate.").await;
        let heard = world.provider.requests().pop().unwrap().user_texts.concat();
        assert!(heard.contains("price.txt") && heard.contains("> tax = 3\nThe rate is 20%."), "{heard}");
        assert!(heard.contains("Typed before a detour."), "{heard}");
        browser.press("Approve").await;
        browser.shows("#status", "Done").await;
        assert_eq!(repo.delivered(&api.task(&task).await, "price.txt"), "net = 10\ntax = 2\n");
    }
}

#[tokio::test]
async fn a_blocked_task_is_retried_with_what_was_typed() {
    let world = World::new(FakeProvider::start(|seen| match seen.contains("Use the other key") {
        true => Answer::text("Done."),
        false => Answer::error(401, "The key is wrong"),
    }))
    .await;
    let daemon = world.daemon().await;
    daemon.api.file(json!({"goal": "Go"})).await;
    let browser = Browser::signed_in(&daemon).await;

    browser.fill(".card [name=text]", "Use the other key").await;
    browser.press("Retry").await;

    browser.shows(".card header .pill", "Review").await;
}
